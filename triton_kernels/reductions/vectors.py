"""Reads aligned vectors for the reduction kernel, as `promote` leaves them."""

import triton
import triton.language as tl

from ..casts import promote
from ..pointwise.loads import load
from ..stencil.registers import stack, unstack


@triton.jit
def _read_vector(
    start: tl.tensor, in_range: tl.tensor, LENGTH: tl.constexpr, COMPUTE: tl.constexpr
) -> tl.tuple:
    """Return an aligned vector for each thread, as a tuple of its elements."""
    DTYPE: tl.constexpr = start.dtype.element_ty
    if DTYPE.primitive_bitwidth == 8 and LENGTH >= 4:
        # Loaded as bytes, these would be paired in 16-bit registers, at twice the instructions.
        pointers = start.to(tl.pointer_type(tl.int32))[:, None] + tl.arange(0, LENGTH // 4)[None, :]
        words = unstack(tl.load(pointers, in_range[:, None]))
        elements: tl.tuple = ()
        for i in tl.static_range(LENGTH):
            byte = words[i // 4] << 24 - i % 4 * 8 >> 24
            byte = byte if DTYPE.is_int_signed() else byte & 255
            elements = elements + (promote(byte, COMPUTE, IS_NUMBER=False),)
    else:
        pointers = start[:, None] + tl.arange(0, LENGTH)[None, :]
        elements = unstack(load(pointers, in_range[:, None], COMPUTE))
    return elements


@triton.jit
def read_channels(
    start: tl.tensor,
    in_range: tl.tensor,
    CHANNELS: tl.constexpr,
    LENGTH: tl.constexpr,
    COMPUTE: tl.constexpr,
) -> tl.tuple:
    """Return LENGTH aligned pixels for each thread, as a tile for each interleaved channel."""
    elements: tl.tuple = ()
    for i in tl.static_range(CHANNELS):
        elements = elements + _read_vector(start + i * LENGTH, in_range, LENGTH, COMPUTE)
    tiles: tl.tuple = ()
    for channel in tl.static_range(CHANNELS):
        pixels: tl.tuple = ()
        for pixel in tl.static_range(LENGTH):
            pixels = pixels + (elements[pixel * CHANNELS + channel],)
        tiles = tiles + (stack(pixels, LENGTH),)
    return tiles
