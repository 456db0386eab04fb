"""Device helpers that load and store a lane's run of one row, and cut it into columns.

COUNT is the pixels in a run. BEFORE and AFTER are those in its halo.
"""

import triton
import triton.language as tl

from ..casts import saturate
from ..pyramid.registers import stack, widen
from ..pyramid.taps import border
from .geometry import Plane


@triton.jit
def _load(addresses: tl.tensor, LEVEL: tl.constexpr, WALK: tl.constexpr) -> tl.tensor:
    pixels = tl.load(addresses)
    if pixels.dtype.is_int() and WALK.adjoint:
        # Shifted into the exponent, a sign reads as twice itself. A conversion is far slower.
        pixels = (pixels.to(tl.int32) << 30).to(tl.float32, bitcast=True)
    return widen(pixels if pixels.dtype == LEVEL else saturate(pixels, LEVEL))


@triton.jit
def _load_vectors(
    start: tl.tensor,
    LENGTH: tl.constexpr,
    PIECE: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    # From Triton 3.8 on, the compiler cannot follow the alignment of bytes this far by itself.
    BYTES: tl.constexpr = PIECE * ((start.dtype.element_ty.primitive_bitwidth + 7) // 8)
    first = tl.multiple_of(start + tl.arange(0, PIECE)[None, :], (1, BYTES))
    pieces: tl.tuple = ()
    for i in tl.static_range(0, LENGTH, PIECE):
        pieces = pieces + (_load(first + i, LEVEL, WALK),)
    return pieces


@triton.jit
def load_run(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    BEFORE: tl.constexpr,
    COUNT: tl.constexpr,
    AFTER: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """The pieces of the run from pixel ``first``, converted to LEVEL and widened.

    No load needs a mask. Past a border, single pixels are mirrored, and vectors are read from the
    run itself, for `mirrored` to mend.
    """
    start = plane.origin + row * plane.row_stride
    pieces: tl.tuple = ()
    if WALK.aligned:
        C: tl.constexpr = WALK.channels
        PIECE: tl.constexpr = COUNT if COUNT < 4 else 4
        start += first * C
        if BEFORE:
            LENGTH: tl.constexpr = (BEFORE * C + PIECE - 1) // PIECE * PIECE
            before = start - tl.where(first > 0, LENGTH, 0)
            pieces = _load_vectors(before, LENGTH, PIECE, LEVEL, WALK)
        pieces = pieces + _load_vectors(start, COUNT * C, COUNT, LEVEL, WALK)
        if AFTER:
            after = start + tl.where(first + COUNT < plane.width, COUNT * C, 0)
            pieces = pieces + _load_vectors(after, AFTER * C, PIECE, LEVEL, WALK)
    else:
        for i in tl.static_range(-BEFORE, COUNT + AFTER):
            pixel, _ = border(first + i, plane.width, MIRROR=True)
            pieces = pieces + (_load(start + pixel * plane.pixel_stride, LEVEL, WALK),)
    return pieces


@triton.jit
def prefetch(
    plane: Plane, row: tl.tensor, first: tl.tensor, COUNT: tl.constexpr, WALK: tl.constexpr
) -> None:
    """Start a run on its way into the L2 cache, which takes no registers."""
    start = plane.origin + tl.minimum(tl.maximum(row, 0), plane.height - 1) * plane.row_stride
    start += first * (WALK.channels if WALK.aligned else plane.pixel_stride)
    SECTOR: tl.constexpr = 256 // start.dtype.element_ty.primitive_bitwidth
    for i in tl.static_range(0, COUNT * WALK.channels if WALK.aligned else 1, SECTOR):
        address = (start + i).to(tl.int64)
        tl.inline_asm_elementwise(
            "prefetch.global.L2 [$1];", "=r,l", [address], tl.int32, is_pure=False, pack=1
        )


@triton.jit
def _columns(pieces: tl.tuple) -> tl.tuple:
    """Cut pieces into ``[lanes, 1]`` tiles. That costs no instruction."""
    found: tl.tuple = ()
    for i in tl.static_range(len(pieces)):
        if pieces[i].shape[1] == 1:
            found = found + (pieces[i],)
        else:
            pairs = tl.reshape(pieces[i], (pieces[i].shape[0], pieces[i].shape[1] // 2, 2))
            even, odd = tl.split(pairs)
            evens, odds = _columns((even,)), _columns((odd,))
            for j in tl.static_range(len(evens)):
                found = found + (evens[j], odds[j])
    return found


@triton.jit
def window(
    pieces: tl.tuple,
    BEFORE: tl.constexpr,
    COUNT: tl.constexpr,
    AFTER: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """The columns of a loaded run and its halo, without those that only filled up a vector."""
    SPARE: tl.constexpr = (-BEFORE * WALK.channels) & (pieces[0].shape[1] - 1)
    return _columns(pieces)[SPARE : SPARE + (BEFORE + COUNT + AFTER) * WALK.channels]


@triton.jit
def as_pieces(columns: tl.tuple, COUNT: tl.constexpr, WALK: tl.constexpr) -> tl.tuple:
    """Join a run's columns into the pieces that `load_run` would give."""
    pieces = columns
    if WALK.aligned:
        pieces = ()
        for i in tl.static_range(0, len(columns), COUNT):
            pieces = pieces + (stack(columns[i : i + COUNT], COUNT),)
    return pieces


@triton.jit
def replaced(
    columns: tl.tuple,
    condition: tl.tensor,
    PIXEL: tl.constexpr,
    BY: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """Where ``condition`` holds, one pixel of a row takes the value of another."""
    C: tl.constexpr = WALK.channels
    chosen: tl.tuple = ()
    for i in tl.static_range(len(columns)):
        if i // C == PIXEL:
            chosen = chosen + (tl.where(condition, columns[i + (BY - PIXEL) * C], columns[i]),)
        else:
            chosen = chosen + (columns[i],)
    return chosen


@triton.jit
def mirrored(
    columns: tl.tuple,
    first: tl.tensor,
    width: tl.tensor,
    BEFORE: tl.constexpr,
    COUNT: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """Mirror as much of an aligned run's halo as the coarse pixels within the image depend on."""
    END: tl.constexpr = BEFORE + COUNT
    columns = replaced(columns, first + COUNT >= width, END, END - 2, WALK)
    columns = replaced(columns, first == 0, BEFORE - 1, BEFORE + 1, WALK)
    return replaced(columns, first == 0, BEFORE - 2, BEFORE + 2, WALK)


@triton.jit
def piece_exists(
    exists: tl.tensor, first: tl.tensor, i: tl.constexpr, width: tl.tensor, WALK: tl.constexpr
) -> tl.tensor:
    """Which lanes have piece ``i`` of their run within the row."""
    if not WALK.aligned and i > 0:
        exists &= first + i < width
    return exists


@triton.jit
def store_run(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    pieces: tl.tuple,
    WALK: tl.constexpr,
) -> None:
    start = plane.origin + row * plane.row_stride
    if WALK.aligned:
        PIECE: tl.constexpr = pieces[0].shape[1]
        own = start + first * WALK.channels + tl.arange(0, PIECE)[None, :]
        for i in tl.static_range(len(pieces)):
            tl.store(own + i * PIECE, pieces[i], exists)
    else:
        for i in tl.static_range(len(pieces)):
            inside = piece_exists(exists, first, i, plane.width, WALK)
            tl.store(start + (first + i) * plane.pixel_stride, pieces[i], inside)
