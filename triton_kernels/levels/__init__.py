"""The engine of whole pyramids, blends and the loss. Start with the drawing in ``geometry.py``."""
