"""The pointwise ops and their gradients, one element at a time, with torch's ties and NaN.

Operands arrive as `promote` leaves them. An op's formula returns a value of dtype OUT, and its
gradient formula returns the gradients of ``a`` and ``b``.
"""

import triton
import triton.language as tl

from ..._core import pointwise_table as table
from ..casts import promote, saturate


@triton.jit
def distance_64(a: tl.tensor, b: tl.tensor) -> tl.tuple:
    """Return the low 64 bits of ``|a - b|``, and whether it has a 65th."""
    a_bits, b_bits = a.to(tl.uint64), b.to(tl.uint64)
    opposite_signs = (a < 0) != (b < 0)
    a_larger = tl.where(opposite_signs, b < 0, a_bits > b_bits)
    high, low = tl.where(a_larger, a_bits, b_bits), tl.where(a_larger, b_bits, a_bits)
    distance = high - low
    return distance, opposite_signs & (distance < high)


@triton.jit
def _absdiff_64(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    distance, carry = distance_64(a, b)
    result = saturate(distance, OUT)
    if a.dtype != b.dtype:
        # The distance from a negative number to a uint64 can need 65 bits. It is halved, and the
        # bit that drops out is kept as a sticky bit, so that a float result rounds right.
        half = (distance >> 1) | (distance & 1) | tl.full((1,), 1 << 63, tl.uint64)
        if OUT.is_floating():
            beyond = saturate(half.to(tl.float64 if OUT.is_fp64() else tl.float32) * 2, OUT)
        else:
            beyond = tl.full((1,), OUT.get_int_max_value(), OUT)
        result = tl.where(carry, beyond, result)
    return result


@triton.jit
def absdiff(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    if a.dtype.is_int() and a.dtype.primitive_bitwidth == 64:
        result = _absdiff_64(a, b, OUT)
    else:
        result = saturate(tl.abs(a - b), OUT)
    return result


@triton.jit
def _extreme(
    a: tl.tensor, b: tl.tensor, OUT: tl.constexpr, LARGER: tl.constexpr, KEEP_NAN: tl.constexpr
) -> tl.tensor:
    if not OUT.is_floating():
        # Saturation keeps order, and gives the operands one type to be compared in.
        a, b = saturate(a, OUT), saturate(b, OUT)
    a_wins = a > b if LARGER else a < b
    a_wins |= a != a if KEEP_NAN else b != b
    return tl.where(a_wins, a, b).to(OUT)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=True, KEEP_NAN=True)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=False, KEEP_NAN=True)


@triton.jit
def fmax(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=True, KEEP_NAN=False)


@triton.jit
def fmin(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=False, KEEP_NAN=False)


@triton.jit
def _rounded(value: tl.tensor, COMPUTE: tl.constexpr) -> tl.tensor:
    """Return a number or a difference rounded to COMPUTE, as storing it in a tensor would."""
    return promote(value, COMPUTE, IS_NUMBER=False)


@triton.jit
def absdiff_grad(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    difference = _rounded(a - b, COMPUTE)
    signed = grad * tl.where(difference > 0, 1.0, tl.where(difference < 0, -1.0, 0.0))
    return signed, -signed


@triton.jit
def maximum_grad(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    a, b = _rounded(a, COMPUTE), _rounded(b, COMPUTE)
    own = tl.where(a == b, grad * 0.5, grad)
    return tl.where(a < b, 0.0, own), tl.where(a > b, 0.0, own)


@triton.jit
def minimum_grad(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    return maximum_grad(grad, -a, -b, COMPUTE)


@triton.jit
def fmax_grad(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    a_grad, b_grad = fmax_ties_to_a_grad(grad, a, b, COMPUTE)
    tie = _rounded(a, COMPUTE) == _rounded(b, COMPUTE)
    return tl.where(tie, grad * 0.5, a_grad), tl.where(tie, grad * 0.5, b_grad)


@triton.jit
def fmin_grad(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    return fmax_grad(grad, -a, -b, COMPUTE)


@triton.jit
def fmax_ties_to_a_grad(
    grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr
) -> tl.tuple:
    a_wins = (_rounded(a, COMPUTE) >= _rounded(b, COMPUTE)) | (b != b)
    return tl.where(a_wins, grad, 0.0), tl.where(a_wins, 0.0, grad)


@triton.jit
def fmin_ties_to_a_grad(
    grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr
) -> tl.tuple:
    return fmax_ties_to_a_grad(grad, -a, -b, COMPUTE)


def _by_name(*formulas: triton.JITFunction) -> dict[str, triton.JITFunction]:
    return {formula.fn.__name__.removesuffix("_grad"): formula for formula in formulas}


VALUES = _by_name(absdiff, maximum, minimum, fmax, fmin)
GRADIENTS = _by_name(absdiff_grad, maximum_grad, minimum_grad, fmax_grad, fmin_grad)
GRADIENTS |= _by_name(fmax_ties_to_a_grad, fmin_ties_to_a_grad)
table.check_complete("Triton formula", VALUES, table.ROWS)
table.check_complete("Triton gradient", GRADIENTS, table.GRADIENTS)
