"""Reads and writes rows of any layout, pixel by pixel. Several channels must form a vector."""

import triton
import triton.language as tl

from ....stencil.taps import source_index
from ..records import Plane
from . import Method, ptx
from .vectors import vector_at


@triton.jit
def _load(
    plane: Plane, row: tl.tensor, first: tl.tensor, RUN: tl.constexpr, ACCESS: tl.constexpr
) -> tl.tuple:
    """Return a run and its halo, which follows the border's rule."""
    TAPS: tl.constexpr = RUN.taps
    start = plane.origin + row * plane.row_stride
    pieces: tl.tuple = ()
    for i in tl.static_range(-RUN.before, RUN.length + RUN.after):
        pixel = source_index(first + i, plane.width, TAPS)
        address = vector_at(start + pixel * plane.pixel_stride, ACCESS.channels)
        pieces = pieces + (ptx.load_element(address, ACCESS.in_ptx),)
    return pieces


@triton.jit
def _store(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    pieces: tl.tuple,
    ACCESS: tl.constexpr,
) -> None:
    start = plane.origin + row * plane.row_stride + first * plane.pixel_stride
    for i in tl.static_range(len(pieces)):
        target = vector_at(start + i * plane.pixel_stride, ACCESS.channels)
        tl.store(target, pieces[i], exists & (first + i < plane.width) if i else exists)


STRIDED = Method(_load, _store, lambda channels, pixels: channels)
