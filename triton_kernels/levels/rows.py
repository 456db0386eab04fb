"""Device helpers that load and store a thread's run of one row, and cut it into columns.

A piece is what one access moves: a vector, or a single element. RUN is a `Run`.
"""

import triton
import triton.language as tl

from ..casts import saturate
from ..stencil.registers import stack, widen
from ..stencil.taps import source_index
from .geometry import Plane


@triton.jit
def _load(addresses: tl.tensor, CONFIG: tl.constexpr) -> tl.tensor:
    pixels = tl.load(addresses)
    if pixels.dtype.is_int() and CONFIG.signs:
        # Shifted into the exponent, a sign reads as twice itself. A conversion is far slower.
        pixels = (pixels.to(tl.int32) << 30).to(tl.float32, bitcast=True)
    return widen(pixels if pixels.dtype == CONFIG.level else saturate(pixels, CONFIG.level))


@triton.jit
def _load_vectors(
    start: tl.tensor, LENGTH: tl.constexpr, PIECE: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    # From Triton 3.8 on, the compiler cannot follow the alignment of bytes this far by itself.
    BYTES: tl.constexpr = PIECE * ((start.dtype.element_ty.primitive_bitwidth + 7) // 8)
    first = tl.multiple_of(start + tl.arange(0, PIECE)[None, :], (1, BYTES))
    pieces: tl.tuple = ()
    for i in tl.static_range(0, LENGTH, PIECE):
        pieces = pieces + (_load(first + i, CONFIG),)
    return pieces


@triton.jit
def load_run(
    plane: Plane, row: tl.tensor, first: tl.tensor, RUN: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    """The pieces of the run from pixel ``first``, converted to the level's dtype and widened.

    No load needs a mask. Past a border, single pixels follow its rule, and vectors are read from
    the run itself, for `with_border` to replace.
    """
    start = plane.origin + row * plane.row_stride
    pieces: tl.tuple = ()
    if CONFIG.aligned:
        C: tl.constexpr = CONFIG.channels
        PIECE: tl.constexpr = RUN.length if RUN.length < 4 else 4
        start += first * C
        if RUN.before:
            LENGTH: tl.constexpr = (RUN.before * C + PIECE - 1) // PIECE * PIECE
            before = start - tl.where(first > 0, LENGTH, 0)
            pieces = _load_vectors(before, LENGTH, PIECE, CONFIG)
        pieces = pieces + _load_vectors(start, RUN.length * C, RUN.length, CONFIG)
        if RUN.after:
            after = start + tl.where(first + RUN.length < plane.width, RUN.length * C, 0)
            pieces = pieces + _load_vectors(after, RUN.after * C, PIECE, CONFIG)
    else:
        TAPS: tl.constexpr = CONFIG.shrinking
        for i in tl.static_range(-RUN.before, RUN.length + RUN.after):
            pixel = source_index(first + i, plane.width, TAPS)
            pieces = pieces + (_load(start + pixel * plane.pixel_stride, CONFIG),)
    return pieces


@triton.jit
def prefetch(
    plane: Plane, row: tl.tensor, first: tl.tensor, COUNT: tl.constexpr, CONFIG: tl.constexpr
) -> None:
    """Start a run on its way into the L2 cache, which takes no registers."""
    start = plane.origin + tl.minimum(tl.maximum(row, 0), plane.height - 1) * plane.row_stride
    start += first * (CONFIG.channels if CONFIG.aligned else plane.pixel_stride)
    SECTOR: tl.constexpr = 256 // start.dtype.element_ty.primitive_bitwidth
    for i in tl.static_range(0, COUNT * CONFIG.channels if CONFIG.aligned else 1, SECTOR):
        address = (start + i).to(tl.int64)
        tl.inline_asm_elementwise(
            "prefetch.global.L2 [$1];", "=r,l", [address], tl.int32, is_pure=False, pack=1
        )


@triton.jit
def as_columns(pieces: tl.tuple) -> tl.tuple:
    """Cut pieces into ``[threads, 1]`` tiles. That costs no instruction."""
    found: tl.tuple = ()
    for i in tl.static_range(len(pieces)):
        if pieces[i].shape[1] == 1:
            found = found + (pieces[i],)
        else:
            pairs = tl.reshape(pieces[i], (pieces[i].shape[0], pieces[i].shape[1] // 2, 2))
            even, odd = tl.split(pairs)
            evens, odds = as_columns((even,)), as_columns((odd,))
            for j in tl.static_range(len(evens)):
                found = found + (evens[j], odds[j])
    return found


@triton.jit
def window(pieces: tl.tuple, RUN: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    """The columns of a loaded run and its halo, without those that only filled up a vector."""
    SPARE: tl.constexpr = (-RUN.before * CONFIG.channels) & (pieces[0].shape[1] - 1)
    return as_columns(pieces)[
        SPARE : SPARE + (RUN.before + RUN.length + RUN.after) * CONFIG.channels
    ]


@triton.jit
def as_pieces(columns: tl.tuple, COUNT: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    """Join a run's columns into the pieces that `load_run` would give."""
    pieces = columns
    if CONFIG.aligned:
        pieces = ()
        for i in tl.static_range(0, len(columns), COUNT):
            pieces = pieces + (stack(columns[i : i + COUNT], COUNT),)
    return pieces


@triton.jit
def replaced(
    row: tl.tuple, where: tl.tensor, PIXEL: tl.constexpr, BY: tl.constexpr, C: tl.constexpr
) -> tl.tuple:
    """Where that holds, one pixel of a row's columns takes the C channels of another."""
    found: tl.tuple = ()
    for i in tl.static_range(len(row)):
        if i >= PIXEL * C and i < (PIXEL + 1) * C:
            found = found + (tl.where(where, row[i + (BY - PIXEL) * C], row[i]),)
        else:
            found = found + (row[i],)
    return found


@triton.jit
def with_border(
    row: tl.tuple, first: tl.tensor, width: tl.tensor, RUN: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    """Give an aligned run's halo as much border as the coarse pixels within the image depend on."""
    C: tl.constexpr = CONFIG.channels
    END: tl.constexpr = RUN.before + RUN.length
    row = replaced(row, first + RUN.length >= width, END, END + CONFIG.shrinking.after, C)
    for i in tl.static_range(2):
        row = replaced(
            row, first == 0, RUN.before - 1 - i, RUN.before + CONFIG.shrinking.before[i], C
        )
    return row


@triton.jit
def piece_exists(
    exists: tl.tensor, first: tl.tensor, i: tl.constexpr, width: tl.tensor, CONFIG: tl.constexpr
) -> tl.tensor:
    """Which threads have piece ``i`` of their run within the row."""
    if not CONFIG.aligned and i > 0:
        exists &= first + i < width
    return exists


@triton.jit
def store_run(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    pieces: tl.tuple,
    CONFIG: tl.constexpr,
) -> None:
    start = plane.origin + row * plane.row_stride
    if CONFIG.aligned:
        PIECE: tl.constexpr = pieces[0].shape[1]
        own = start + first * CONFIG.channels + tl.arange(0, PIECE)[None, :]
        for i in tl.static_range(len(pieces)):
            tl.store(own + i * PIECE, pieces[i], exists)
    else:
        for i in tl.static_range(len(pieces)):
            inside = piece_exists(exists, first, i, plane.width, CONFIG)
            tl.store(start + (first + i) * plane.pixel_stride, pieces[i], inside)
