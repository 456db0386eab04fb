"""stitch. ``_core/mosaic.py`` has its method, and the words that these modules use."""
