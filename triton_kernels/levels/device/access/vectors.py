"""Reads and writes rows of whole, aligned vectors, whose pixels lie side by side."""

import triton
import triton.language as tl

from ..records import Plane
from . import Method
from .ptx import bits_of


@triton.jit
def vector_at(start: tl.tensor, LENGTH: tl.constexpr) -> tl.tensor:
    """Return a vector's addresses, marked as aligned, which the compiler cannot see by itself."""
    if LENGTH > 1:
        BYTES: tl.constexpr = LENGTH * bits_of(start.dtype.element_ty) // 8
        start = tl.multiple_of(start + tl.arange(0, LENGTH)[None, :], (1, BYTES))
    return start


@triton.jit
def _load_vectors(start: tl.tensor, LENGTH: tl.constexpr, PIECE: tl.constexpr) -> tl.tuple:
    first = vector_at(start, PIECE)
    pieces: tl.tuple = ()
    for i in tl.static_range(0, LENGTH, PIECE):
        pieces = pieces + (tl.load(first + i),)
    return pieces


@triton.jit
def _load(
    plane: Plane, row: tl.tensor, first: tl.tensor, RUN: tl.constexpr, ACCESS: tl.constexpr
) -> tl.tuple:
    """Return a run and its halo. Past a border the halo wraps around, or else holds anything."""
    C: tl.constexpr = ACCESS.channels
    PIECE: tl.constexpr = RUN.length if RUN.length < 4 else 4
    start = plane.origin + row * plane.row_stride + first * C
    pieces: tl.tuple = ()
    if RUN.before:
        LENGTH: tl.constexpr = (RUN.before * C + PIECE - 1) // PIECE * PIECE
        back = tl.where(first > 0, LENGTH, LENGTH - plane.width * C if RUN.taps.wraps else 0)
        pieces = _load_vectors(start - back, LENGTH, PIECE)
    FITS: tl.constexpr = 128 // bits_of(start.dtype.element_ty)
    pieces = pieces + _load_vectors(
        start, RUN.length * C, RUN.length if RUN.length < FITS else FITS
    )
    if RUN.after:
        goes_on = first + RUN.length < plane.width
        after = start + tl.where(goes_on, RUN.length * C, -first * C if RUN.taps.wraps else 0)
        pieces = pieces + _load_vectors(after, RUN.after * C, PIECE)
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
    PIECE: tl.constexpr = pieces[0].shape[1]
    start = plane.origin + row * plane.row_stride + first * ACCESS.channels
    for i in tl.static_range(len(pieces)):
        tl.store(vector_at(start + i * PIECE, PIECE), pieces[i], exists)


VECTORS = Method(_load, _store, lambda channels, pixels: pixels, whole_pixels=True, whole_runs=True)
