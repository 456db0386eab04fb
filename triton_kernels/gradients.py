"""The gradients of the pointwise ops, one element at a time, with torch's ties and NaN.

A formula takes its operands as `promote` leaves them and returns the gradients of ``a`` and ``b``.
"""

import triton
import triton.language as tl

from .formulas import promote


@triton.jit
def _rounded(value: tl.tensor, COMPUTE: tl.constexpr) -> tl.tensor:
    """A number, or a difference, as torch would hold it in a tensor."""
    return promote(value, COMPUTE, IS_NUMBER=False)


@triton.jit
def absdiff(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    difference = _rounded(a - b, COMPUTE)
    signed = grad * tl.where(difference > 0, 1.0, tl.where(difference < 0, -1.0, 0.0))
    return signed, -signed


@triton.jit
def maximum(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    a, b = _rounded(a, COMPUTE), _rounded(b, COMPUTE)
    share = tl.where(a == b, grad * 0.5, grad)
    return tl.where(a < b, 0.0, share), tl.where(a > b, 0.0, share)


@triton.jit
def minimum(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    return maximum(grad, -a, -b, COMPUTE)


@triton.jit
def fmax(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    a_grad, b_grad = fmax_ties_to_a(grad, a, b, COMPUTE)
    tie = _rounded(a, COMPUTE) == _rounded(b, COMPUTE)
    return tl.where(tie, grad * 0.5, a_grad), tl.where(tie, grad * 0.5, b_grad)


@triton.jit
def fmin(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    return fmax(grad, -a, -b, COMPUTE)


@triton.jit
def fmax_ties_to_a(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    a_wins = (_rounded(a, COMPUTE) >= _rounded(b, COMPUTE)) | (b != b)
    return tl.where(a_wins, grad, 0.0), tl.where(a_wins, 0.0, grad)


@triton.jit
def fmin_ties_to_a(grad: tl.tensor, a: tl.tensor, b: tl.tensor, COMPUTE: tl.constexpr) -> tl.tuple:
    return fmax_ties_to_a(grad, -a, -b, COMPUTE)
