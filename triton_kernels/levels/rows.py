"""Device helpers that find a lane's plane, and load and store its run of one row.

COUNT is the pixels in a run. BEFORE and AFTER are those in its halo.
"""

import triton
import triton.language as tl

from ..casts import saturate
from ..pyramid.registers import stack, widen
from ..pyramid.taps import border
from .geometry import Place, Plane, Sizes


@triton.jit
def dense_plane(
    image: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    sizes: Sizes,
    place: Place,
    COUNT: tl.constexpr,
    WALK: tl.constexpr,
) -> Plane:
    if WALK.aligned:
        # Written as a product, the width shows the compiler that every row is aligned.
        rest, row_length = place.plane // WALK.channels, width // COUNT * (COUNT * WALK.channels)
    else:
        rest, row_length = place.plane // sizes.inner, width * sizes.inner
    outer = rest // sizes.middle
    start = (rest + outer * (height - 1) * sizes.middle) * row_length
    if not WALK.aligned:
        start += place.plane - rest * sizes.inner
    return Plane(image + start, height, width, sizes.middle * row_length, sizes.inner)


@triton.jit
def strided_plane(
    image: tl.tensor, view: tl.tuple, batch: tl.tuple, sizes: Sizes, place: Place
) -> Plane:
    """``view`` has the strides of a row, a pixel, and each axis of the ``batch``."""
    rest = place.plane
    for axis in tl.static_range(len(batch) - 1):
        image += rest % batch[axis] * view[2 + axis]
        rest //= batch[axis]
    return Plane(image + rest * view[len(view) - 1], sizes.height, sizes.width, view[0], view[1])


@triton.jit
def columns(pieces: tl.tuple) -> tl.tuple:
    """Cut pieces into ``[lanes, 1]`` tiles. That costs no instruction."""
    found: tl.tuple = ()
    for i in tl.static_range(len(pieces)):
        if pieces[i].shape[1] == 1:
            found = found + (pieces[i],)
        else:
            pairs = tl.reshape(pieces[i], (pieces[i].shape[0], pieces[i].shape[1] // 2, 2))
            even, odd = tl.split(pairs)
            evens, odds = columns((even,)), columns((odd,))
            for j in tl.static_range(len(evens)):
                found = found + (evens[j], odds[j])
    return found


@triton.jit
def as_pieces(values: tl.tuple, COUNT: tl.constexpr, WALK: tl.constexpr) -> tl.tuple:
    """Join a run's columns into the pieces that `load_run` would give."""
    pieces = values
    if WALK.aligned:
        pieces = ()
        for i in tl.static_range(0, len(values), COUNT):
            pieces = pieces + (stack(values[i : i + COUNT], COUNT),)
    return pieces


@triton.jit
def _load(addresses: tl.tensor, exists: tl.tensor, LEVEL: tl.constexpr) -> tl.tensor:
    pixels = tl.load(addresses) if exists is None else tl.load(addresses, exists, 0)
    return widen(pixels if pixels.dtype == LEVEL else saturate(pixels, LEVEL))


@triton.jit
def _load_halo(
    run: tl.tensor,
    exists: tl.tensor,
    has_neighbour: tl.tensor,
    FIRST: tl.constexpr,
    STOP: tl.constexpr,
    PIECE: tl.constexpr,
    LEVEL: tl.constexpr,
) -> tl.tuple:
    """Past a border, it reads zeros if there is a mask, and else any pixels of the run."""
    start = run + tl.where(has_neighbour, FIRST, 0) + tl.arange(0, PIECE)[None, :]
    pieces: tl.tuple = ()
    for i in tl.static_range(0, STOP - FIRST, PIECE):
        pieces = pieces + (
            _load(start + i, None if exists is None else exists & has_neighbour, LEVEL),
        )
    return pieces


@triton.jit
def load_run(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    BEFORE: tl.constexpr,
    COUNT: tl.constexpr,
    AFTER: tl.constexpr,
    LEVEL: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """The pieces of the run from pixel ``first``, converted to LEVEL and widened.

    With a mask, ``exists``, there are zeros beyond the row's ends. With None they are mirrored,
    which for aligned runs is left to `mirrored`.
    """
    start = plane.origin + row * plane.row_stride
    pieces: tl.tuple = ()
    if WALK.aligned:
        RUN: tl.constexpr = COUNT * WALK.channels
        PIECE: tl.constexpr = COUNT if COUNT < 4 else 4
        start += first * WALK.channels
        if BEFORE:
            FIRST: tl.constexpr = -((BEFORE * WALK.channels + PIECE - 1) // PIECE * PIECE)
            pieces = _load_halo(start, exists, first > 0, FIRST, 0, PIECE, LEVEL)
        own = start + tl.arange(0, COUNT)[None, :]
        for i in tl.static_range(0, RUN, COUNT):
            pieces = pieces + (_load(own + i, exists, LEVEL),)
        if AFTER:
            STOP: tl.constexpr = RUN + AFTER * WALK.channels
            goes_on = first + COUNT < plane.width
            pieces = pieces + _load_halo(start, exists, goes_on, RUN, STOP, PIECE, LEVEL)
    else:
        for i in tl.static_range(-BEFORE, COUNT + AFTER):
            pixel, inside = border(first + i, plane.width, MIRROR=exists is None)
            address = start + pixel * plane.pixel_stride
            pieces = pieces + (_load(address, None if exists is None else exists & inside, LEVEL),)
    return pieces


@triton.jit
def window(
    pieces: tl.tuple,
    BEFORE: tl.constexpr,
    COUNT: tl.constexpr,
    AFTER: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """The columns of a loaded run and its halo, without those that only filled up a vector."""
    PIECE: tl.constexpr = pieces[0].shape[1]
    SPARE: tl.constexpr = (PIECE - BEFORE * WALK.channels % PIECE) % PIECE
    return columns(pieces)[SPARE : SPARE + (BEFORE + COUNT + AFTER) * WALK.channels]


@triton.jit
def replaced(
    values: tl.tuple,
    condition: tl.tensor,
    PIXEL: tl.constexpr,
    BY: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """Where ``condition`` holds, one pixel of a row's columns takes the value of another."""
    C: tl.constexpr = WALK.channels
    chosen: tl.tuple = ()
    for i in tl.static_range(len(values)):
        if i // C == PIXEL:
            chosen = chosen + (tl.where(condition, values[i + (BY - PIXEL) * C], values[i]),)
        else:
            chosen = chosen + (values[i],)
    return chosen


@triton.jit
def mirrored(
    values: tl.tuple,
    first: tl.tensor,
    width: tl.tensor,
    BEFORE: tl.constexpr,
    COUNT: tl.constexpr,
    WALK: tl.constexpr,
) -> tl.tuple:
    """Mirror as much of an aligned run's halo as the coarse pixels within the image depend on."""
    END: tl.constexpr = BEFORE + COUNT
    values = replaced(values, first + COUNT >= width, END, END - 2, WALK)
    values = replaced(values, first == 0, BEFORE - 1, BEFORE + 1, WALK)
    return replaced(values, first == 0, BEFORE - 2, BEFORE + 2, WALK)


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
    PIECE: tl.constexpr = pieces[0].shape[1]
    if not WALK.aligned:
        for i in tl.static_range(len(pieces)):
            inside = piece_exists(exists, first, i, plane.width, WALK)
            tl.store(start + (first + i) * plane.pixel_stride, pieces[i], inside)
    elif WALK.exchange and PIECE * pieces[0].dtype.primitive_bitwidth == 128:
        # As one tile, the lanes' pieces are exchanged so that each store fills whole sectors.
        SLOTS: tl.constexpr = PIECE * (4 if WALK.channels == 3 else WALK.channels)
        slot = tl.arange(0, SLOTS)[None, :]
        inside = exists & (slot < PIECE * WALK.channels)
        tl.store(start + first * WALK.channels + slot, stack(columns(pieces), SLOTS), inside)
    else:
        own = start + first * WALK.channels + tl.arange(0, PIECE)[None, :]
        for i in tl.static_range(len(pieces)):
            tl.store(own + i * PIECE, pieces[i], exists)
