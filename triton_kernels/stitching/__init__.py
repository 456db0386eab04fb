"""The kernels of stitch. ``_core/mosaic.py`` has its method and its words.

A program takes one bin of the canvas, and goes through the tiles that meet it in the mosaic's
order. So sums over tiles need no atomics, and tiles of all sizes share each launch.
"""
