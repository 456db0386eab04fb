"""The engine of whole pyramids and the loss. Start with the drawing in ``geometry.py``."""
