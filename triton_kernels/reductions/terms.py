"""The term that an element gives, and the ways to combine terms.

A term's function takes the operands as `promote` leaves them, and a count's bound.
"""

import triton
import triton.language as tl

from ..pointwise import formulas


@triton.jit
def itself(a: tl.tensor, b: tl.tensor, bound: tl.tuple, OUT: tl.constexpr) -> tl.tensor:
    return a.to(OUT)


@triton.jit
def distance(a: tl.tensor, b: tl.tensor, bound: tl.tuple, OUT: tl.constexpr) -> tl.tensor:
    return formulas.absdiff(a, b, OUT)


@triton.jit
def exceeds(a: tl.tensor, b: tl.tensor, bound: tl.tuple, OUT: tl.constexpr) -> tl.tensor:
    """Return 1 above ``bound``: a float64's bits, or an integer's low 64 bits and then the rest."""
    low = bound[0].to(tl.int64)
    if a.dtype.is_floating():
        above = formulas.absdiff(a, b, a.dtype) > low.to(tl.float64, bitcast=True).to(a.dtype)
    elif a.dtype.is_int32():
        above = formulas.absdiff(a, b, tl.int32) > low.to(tl.int32)
    else:
        bits, carry = formulas.distance_64(a, b)
        above = carry.to(tl.int32) + (bits > low.to(tl.uint64)).to(tl.int32) > bound[1]
    return above.to(OUT)


@triton.jit
def combine(total: tl.tensor, term: tl.tensor, HOW: tl.constexpr) -> tl.tensor:
    if HOW == "sum":
        total += term
    elif not total.dtype.is_floating():
        total = tl.maximum(total, term) if HOW == "max" else tl.minimum(total, term)
    elif HOW == "max":
        total = tl.maximum(total, term, tl.PropagateNan.ALL)
    else:
        total = tl.minimum(total, term, tl.PropagateNan.ALL)
    return total


@triton.jit
def fold(terms: tl.tensor, AXIS: tl.constexpr, HOW: tl.constexpr) -> tl.tensor:
    """Return the terms reduced along AXIS. Within a warp, threads combine them by shuffles."""
    if HOW == "sum":
        total = tl.sum(terms, AXIS)
    else:
        total = tl.max(terms, AXIS) if HOW == "max" else tl.min(terms, AXIS)
        if terms.dtype.is_floating():  # those two skip NaN
            has_nan = tl.max((terms != terms).to(tl.int32), AXIS) > 0
            total = tl.where(has_nan, float("nan"), total)
    return total


TERMS = {term.fn.__name__: term for term in (itself, distance, exceeds)}
