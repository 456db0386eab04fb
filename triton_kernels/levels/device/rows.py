"""Loads and stores a thread's run of a row, whatever the access, and cuts it into columns.

INPUT is an `Input` and RUN a `Run`. A pair is fine row ``2 * row`` followed by the next.
"""

import triton
import triton.language as tl

from ...stencil.registers import stack, widen
from ...stencil.taps import source_index
from .access import ptx
from .formulas import apply
from .records import Place, Plane, Work


@triton.jit
def zeros(COUNT: tl.constexpr, WIDTH: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    return (widen(tl.zeros((CONFIG.threads, WIDTH), CONFIG.level)),) * int(COUNT)


@triton.jit
def as_columns(pieces: tl.tuple) -> tl.tuple:
    """Return the pieces as ``[threads, 1]`` tiles. That costs no instruction."""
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
def as_pieces(columns: tl.tuple, PIECE: tl.constexpr) -> tl.tuple:
    pieces = columns
    if PIECE > 1:
        pieces = ()
        for i in tl.static_range(0, len(columns), PIECE):
            pieces = pieces + (stack(columns[i : i + PIECE], PIECE),)
    return pieces


@triton.jit
def repeated(columns: tl.tuple, COUNT: tl.constexpr) -> tl.tuple:
    """Return each column COUNT times, as a shared input needs to match the others' channels."""
    found: tl.tuple = ()
    for i in tl.static_range(len(columns)):
        found = found + (columns[i],) * int(COUNT)
    return found


@triton.jit
def load_run(
    work: Work, row: tl.tensor, first: tl.tensor, RUN: tl.constexpr, INPUT: tl.constexpr
) -> tl.tuple:
    """Return the pieces of the run from pixel ``first``, as the input's `read` converts them."""
    ACCESS: tl.constexpr = INPUT.access
    READ: tl.constexpr = INPUT.read
    pieces = ACCESS.load(work.inputs[INPUT.index], row, first, RUN, ACCESS)
    return apply(READ, (pieces,), work.per_plane)


@triton.jit
def window(pieces: tl.tuple, RUN: tl.constexpr, INPUT: tl.constexpr) -> tl.tuple:
    """Return the columns of a loaded run and its halo, without those that only filled a vector."""
    C: tl.constexpr = INPUT.access.channels
    SPARE: tl.constexpr = (-RUN.before * C) & (pieces[0].shape[1] - 1)
    COUNT: tl.constexpr = (RUN.before + RUN.length + RUN.after) * C
    return repeated(as_columns(pieces)[SPARE : SPARE + COUNT], INPUT.repeats)


@triton.jit
def load_coarse(work: Work, row: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the columns of a coarse row, with their halo if the kernel keeps that."""
    RUN: tl.constexpr = CONFIG.coarse_run
    TAPS: tl.constexpr = CONFIG.up_y
    C: tl.constexpr = CONFIG.access.channels
    if TAPS.wraps:
        row = source_index(row, work.level.coarse_height, TAPS)
    else:
        row = tl.minimum(tl.maximum(row, 0), work.level.coarse_height - 1)
    columns = window(load_run(work, row, work.place.column, RUN, INPUT), RUN, INPUT)
    return columns if CONFIG.keeps_halo else columns[C : (CONFIG.pixels + 1) * C]


@triton.jit
def load_row(work: Work, row: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the pieces of a thread's own run in a fine row, cut alike for every input."""
    RUN: tl.constexpr = CONFIG.own_run
    row = tl.minimum(row, work.level.height - 1)
    pieces = load_run(work, row, 2 * work.place.column, RUN, INPUT)
    if INPUT.is_shared:
        pieces = as_pieces(repeated(as_columns(pieces), INPUT.repeats), CONFIG.access.piece)
    return pieces


@triton.jit
def load_pair(work: Work, row: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr) -> tl.tuple:
    return load_row(work, 2 * row, INPUT, CONFIG) + load_row(work, 2 * row + 1, INPUT, CONFIG)


@triton.jit
def store_run(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    pieces: tl.tuple,
    ACCESS: tl.constexpr,
) -> None:
    pieces = [x.to(plane.origin.dtype.element_ty) for x in pieces]
    ACCESS.store(plane, row, first, exists, pieces, ACCESS)


@triton.jit
def store_coarse(
    work: Work, row: tl.tensor, is_own: tl.tensor, columns: tl.tuple, CONFIG: tl.constexpr
) -> None:
    """Store a run of a descent's coarse row, if that exists and is the strip's own."""
    ACCESS: tl.constexpr = CONFIG.access
    exists = work.place.active & is_own & (row < work.level.coarse_height)
    pieces = as_pieces(columns, ACCESS.coarse_piece)
    store_run(work.coarse_outputs[0], row, work.place.column, exists, pieces, ACCESS)


@triton.jit
def store_pair(
    plane: Plane, row: tl.tensor, place: Place, pieces: tl.tuple, CONFIG: tl.constexpr
) -> None:
    ACCESS: tl.constexpr = CONFIG.output_access
    COUNT: tl.constexpr = len(pieces) // 2
    for i in tl.static_range(2):
        inside = place.active & (2 * row + i < place.stop_row)
        run = pieces[i * COUNT : (i + 1) * COUNT]
        store_run(plane, 2 * row + i, 2 * place.column, inside, run, ACCESS)


@triton.jit
def store_results(work: Work, row: tl.tensor, results: tl.tuple, CONFIG: tl.constexpr) -> None:
    """Store the fine outputs, given what `emit` returned for each piece of a pair of rows."""
    for k in tl.static_range(len(work.outputs)):
        pieces = results if CONFIG.results == 1 else [x[CONFIG.outputs[k]] for x in results]
        store_pair(work.outputs[k], row, work.place, pieces, CONFIG)


@triton.jit
def prefetch(work: Work, row: tl.tensor, INPUT: tl.constexpr, CONFIG: tl.constexpr) -> None:
    """Start a thread's own run on its way into the L2 cache, which takes no registers."""
    ACCESS: tl.constexpr = INPUT.access
    SCALE: tl.constexpr = 1 if INPUT.is_coarse else 2
    plane, first = work.inputs[INPUT.index], SCALE * work.place.column
    start = plane.origin + tl.minimum(tl.maximum(row, 0), plane.height - 1) * plane.row_stride
    start += first * (ACCESS.channels if ACCESS.whole_pixels else plane.pixel_stride)
    SECTOR: tl.constexpr = 256 // start.dtype.element_ty.primitive_bitwidth
    LENGTH: tl.constexpr = SCALE * CONFIG.pixels * ACCESS.channels if ACCESS.whole_pixels else 1
    for i in tl.static_range(0, LENGTH, SECTOR):
        ptx.prefetch(start + i)
