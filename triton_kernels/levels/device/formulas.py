"""Calls a job's formulas with the values that their parameters name."""

import triton
import triton.language as tl

from ...casts import saturate
from ...stencil.registers import widen


@triton.jit
def call(FORMULA: tl.constexpr, first: tl.tuple, rest: tl.tuple) -> tl.tensor:
    """Return the formula's result. Its `sources` count through ``first``, and then ``rest``."""
    N: tl.constexpr = len(first)
    DTYPES: tl.constexpr = FORMULA.dtypes
    values = [None if i < 0 else first[i] if i < N else rest[i - N] for i in FORMULA.sources]
    return FORMULA.function(*values) if DTYPES is None else FORMULA.function(*values, DTYPES)


@triton.jit
def apply(FORMULA: tl.constexpr, runs: tl.tuple, per_plane: tl.tuple) -> tl.tuple:
    """Return the formula's result for each tile of the ``runs``, which are all cut alike."""
    results = runs[0]
    if FORMULA.function is not None:
        results = ()
        for i in tl.static_range(len(runs[0])):
            results = results + (call(FORMULA, [run[i] for run in runs], per_plane),)
    return results


@triton.jit
def as_level(pixels: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return the pixels in the level's dtype, held in at least 32 bits: the default `read`."""
    return widen(pixels if pixels.dtype == DTYPES.level else saturate(pixels, DTYPES.level))
