"""The engine of the single filters. Start with the drawing in ``geometry.py``."""
