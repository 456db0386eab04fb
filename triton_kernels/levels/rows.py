"""Device helpers that load and store a thread's run of one row, and cut it into columns.

A piece is what one access moves: a vector, or a single element. RUN is a `Run`.
"""

import triton
import triton.language as tl

from ..casts import saturate
from ..stencil.registers import or_else, stack, widen
from ..stencil.taps import has_gradient, source_index
from . import words
from .geometry import Plane


@triton.jit
def _as_level(pixels: tl.tensor, CONFIG: tl.constexpr) -> tl.tensor:
    if pixels.dtype.is_int() and CONFIG.signs:
        # Shifted into the exponent, a sign reads as twice itself. A conversion is far slower.
        pixels = (pixels.to(tl.int32) << 30).to(tl.float32, bitcast=True)
    return widen(pixels if pixels.dtype == CONFIG.level else saturate(pixels, CONFIG.level))


@triton.jit
def _vector(start: tl.tensor, PIECE: tl.constexpr) -> tl.tensor:
    """The compiler cannot follow the alignment this far by itself."""
    if PIECE > 1:
        BYTES: tl.constexpr = PIECE * ((start.dtype.element_ty.primitive_bitwidth + 7) // 8)
        start = tl.multiple_of(start + tl.arange(0, PIECE)[None, :], (1, BYTES))
    return start


@triton.jit
def _load_vectors(start: tl.tensor, LENGTH: tl.constexpr, PIECE: tl.constexpr) -> tl.tuple:
    first = _vector(start, PIECE)
    pieces: tl.tuple = ()
    for i in tl.static_range(0, LENGTH, PIECE):
        pieces = pieces + (tl.load(first + i),)
    return pieces


@triton.jit
def load_run(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    RUN: tl.constexpr,
    CONFIG: tl.constexpr,
    scale: tl.tensor = None,
) -> tl.tuple:
    """The pieces of the run from pixel ``first``, times any ``scale``, in the level's wide dtype.

    Past a border, single pixels follow its rule. Packed ones wrap around, or else are left for
    `with_border` to replace.
    """
    C: tl.constexpr = CONFIG.channels
    TAPS: tl.constexpr = RUN.taps
    start = plane.origin + row * plane.row_stride
    loaded: tl.tuple = ()
    if CONFIG.aligned:
        PIECE: tl.constexpr = RUN.length if RUN.length < 4 else 4
        start += first * C
        if RUN.before:
            LENGTH: tl.constexpr = (RUN.before * C + PIECE - 1) // PIECE * PIECE
            back = tl.where(first > 0, LENGTH, LENGTH - plane.width * C if TAPS.wraps else 0)
            loaded = _load_vectors(start - back, LENGTH, PIECE)
        loaded = loaded + _load_vectors(start, RUN.length * C, RUN.length)
        if RUN.after:
            goes_on = first + RUN.length < plane.width
            after = start + tl.where(goes_on, RUN.length * C, -first * C if TAPS.wraps else 0)
            loaded = loaded + _load_vectors(after, RUN.after * C, PIECE)
    elif CONFIG.packed:
        loaded = words.load(plane, row, first, RUN, CONFIG)
    else:
        for i in tl.static_range(-RUN.before, RUN.length + RUN.after):
            pixel = source_index(first + i, plane.width, TAPS)
            address = _vector(start + pixel * plane.pixel_stride, C)
            loaded = loaded + (words.load_element(address, CONFIG.in_ptx),)
    pieces: tl.tuple = ()
    for i in tl.static_range(len(loaded)):
        pixels = loaded[i]
        if scale is not None:  # this comes first, since float32 may not hold the pixels
            pixels = pixels.to(tl.float64) if CONFIG.level.is_fp64() else widen(pixels)
            pixels *= scale.to(pixels.dtype)
        pieces = pieces + (_as_level(pixels, CONFIG),)
    return pieces


@triton.jit
def prefetch(
    plane: Plane, row: tl.tensor, first: tl.tensor, COUNT: tl.constexpr, CONFIG: tl.constexpr
) -> None:
    """Start a run on its way into the L2 cache, which takes no registers."""
    start = plane.origin + tl.minimum(tl.maximum(row, 0), plane.height - 1) * plane.row_stride
    start += first * (CONFIG.channels if CONFIG.packed else plane.pixel_stride)
    SECTOR: tl.constexpr = 256 // start.dtype.element_ty.primitive_bitwidth
    for i in tl.static_range(0, COUNT * CONFIG.channels if CONFIG.packed else 1, SECTOR):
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
    COUNT: tl.constexpr = (RUN.before + RUN.length + RUN.after) * CONFIG.channels
    return as_columns(pieces)[SPARE : SPARE + COUNT]


@triton.jit
def as_pieces(columns: tl.tuple, COUNT: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    """Join the columns of a run of COUNT pixels into the pieces that `load_run` would give."""
    PIECE: tl.constexpr = COUNT if CONFIG.aligned else CONFIG.piece
    pieces = columns
    if PIECE > 1:
        pieces = ()
        for i in tl.static_range(0, len(columns), PIECE):
            pieces = pieces + (stack(columns[i : i + PIECE], PIECE),)
    return pieces


@triton.jit
def replaced(
    row: tl.tuple, where: tl.tensor, PIXEL: tl.constexpr, BY: tl.constexpr, C: tl.constexpr
) -> tl.tuple:
    """Where that holds, one pixel of a row's columns takes the C channels of another."""
    pixel = or_else(where, row[BY * C : (BY + 1) * C], row[PIXEL * C : (PIXEL + 1) * C])
    return row[0 : PIXEL * C] + pixel + row[(PIXEL + 1) * C : len(row)]


@triton.jit
def with_border(
    row: tl.tuple, first: tl.tensor, width: tl.tensor, RUN: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    """Give a packed run's halo as much border as the coarse pixels within the image depend on."""
    C: tl.constexpr = CONFIG.channels
    TAPS: tl.constexpr = RUN.taps
    END: tl.constexpr = RUN.before + RUN.length
    for gap in tl.static_range(0 if CONFIG.aligned else -1, 1 if CONFIG.aligned else RUN.after):
        ends_there = first + (RUN.length + gap) == width
        for i in tl.static_range(1 + (gap & 1)):  # an odd row's last coarse pixel reads two more
            row = replaced(row, ends_there, END + gap + i, END + gap + TAPS.after[i], C)
    for i in tl.static_range(2):
        row = replaced(row, first == 0, RUN.before - 1 - i, RUN.before + TAPS.before[i], C)
    return row


@triton.jit
def with_zero_border(
    row: tl.tuple, first: tl.tensor, width: tl.tensor, RUN: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    TAPS: tl.constexpr = RUN.taps
    found: tl.tuple = ()
    for i in tl.static_range(len(row)):
        value = row[i]
        if TAPS.wraps:
            pixel = first + (i // CONFIG.channels - RUN.before)
            value = tl.where(has_gradient(pixel, width, TAPS), value, 0.0)
        elif i < RUN.before * CONFIG.channels:
            value = tl.where(first >= RUN.before - i // CONFIG.channels, value, 0.0)
        elif i >= (RUN.before + (RUN.length if CONFIG.aligned else 1)) * CONFIG.channels:
            value = tl.where(first + (i // CONFIG.channels - RUN.before) < width, value, 0.0)
        found = found + (value,)
    return found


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
    C: tl.constexpr = CONFIG.channels
    PIECE: tl.constexpr = pieces[0].shape[1]
    start = plane.origin + row * plane.row_stride
    start += first * (C if CONFIG.packed else plane.pixel_stride)
    if CONFIG.packed and not CONFIG.aligned:
        count = tl.minimum((plane.width - first) * C, len(pieces))
        words.store(start, pieces, exists, count, CONFIG)
    else:
        for i in tl.static_range(len(pieces)):
            target = _vector(start + i * (PIECE if CONFIG.packed else plane.pixel_stride), PIECE)
            tl.store(target, pieces[i], piece_exists(exists, first, i, plane.width, CONFIG))
