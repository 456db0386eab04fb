"""The engine of the filters and the loss. Start with the drawing in ``geometry.py``."""
