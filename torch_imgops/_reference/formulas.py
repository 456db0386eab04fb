"""The pointwise ops in torch arithmetic.

torch can convert uint16, uint32 and uint64 but not compute with them. The first two are widened.
uint64 is handled as int64 bits, which compare as unsigned once the top bit is flipped.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

from .._rules.dtypes import INTEGER_RANGES

_TOP_BIT = -(2**63)
_WIDENED = {torch.bool: torch.uint8, torch.uint16: torch.int32, torch.uint32: torch.int64}


def absdiff(a: Tensor, b: Tensor | float, compute: torch.dtype, result: torch.dtype) -> Tensor:
    if compute == torch.uint64:
        return _absdiff_64(a, as_tensor(b), result)
    return saturate((a.to(compute) - promote(b, compute)).abs(), result)


def extreme(
    choose: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    b: Tensor | float,
    compute: torch.dtype,
    result: torch.dtype,
) -> Tensor:
    # Saturation keeps order, so the operands can be saturated in place of the result.
    a, b = saturate(a, result), saturate(as_tensor(b), result)
    if result == torch.uint64:
        return (choose(_bits(a) ^ _TOP_BIT, _bits(b) ^ _TOP_BIT) ^ _TOP_BIT).to(result)
    wide = _WIDENED.get(result, result)
    return choose(a.to(wide), b.to(wide)).to(result)


maximum = functools.partial(extreme, torch.maximum)
minimum = functools.partial(extreme, torch.minimum)
fmax = functools.partial(extreme, torch.fmax)
fmin = functools.partial(extreme, torch.fmin)


def promote(value: Tensor | float, dtype: torch.dtype) -> Tensor | float:
    """A number stays one, so torch rounds it as in the user's own ``a - b``, which refuses bool."""
    return value.to(dtype) if isinstance(value, Tensor) else value + 0


def as_tensor(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, float):
        return torch.tensor(value, dtype=torch.float64, device="cpu")
    return torch.tensor(value, dtype=torch.int64 if value < 2**63 else torch.uint64, device="cpu")


def _bits(tensor: Tensor) -> Tensor:
    return tensor.to(torch.int64)


def _below(a_bits: Tensor, b_bits: Tensor) -> Tensor:
    return (a_bits ^ _TOP_BIT) < (b_bits ^ _TOP_BIT)


def saturate(value: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return value.to(dtype)
    (low, high), (own_low, own_high) = INTEGER_RANGES[dtype], INTEGER_RANGES[value.dtype]
    if low <= own_low and own_high <= high:
        return value.to(dtype)
    if value.dtype == torch.uint64:
        bits = _bits(value)
        return torch.where(bits < 0, high, _clamped(bits, 0, high)).to(dtype)
    wide = value.to(_WIDENED.get(value.dtype, value.dtype))
    return _clamped(wide, max(low, own_low), min(high, own_high)).to(dtype)


def convert(value: Tensor, dtype: torch.dtype) -> Tensor:
    """As `saturate`, but from a float to an integer too: to nearest, ties to even, NaN to 0."""
    if not value.is_floating_point() or dtype.is_floating_point:
        return saturate(value, dtype)
    low, high = INTEGER_RANGES[dtype]
    whole = value.detach().to(torch.promote_types(value.dtype, torch.float32)).round()
    whole = torch.where(whole.isnan(), 0, whole)
    if dtype.itemsize < 4:
        return whole.clamp(low, high).to(dtype)
    # A float may not hold the dtype's largest value, but it holds the power of two above that.
    too_high = whole >= float(high + 1)
    bits = _bits(torch.where(too_high, 0, whole.clamp(min=float(low))).to(dtype))
    return torch.where(too_high, -1 if dtype == torch.uint64 else high, bits).to(dtype)


def _clamped(value: Tensor, low: int, high: int) -> Tensor:
    if value.dtype != torch.int64:
        return value.clamp(low, high)
    # ONNX export traces this, and ONNX Runtime 1.30 gets an int64 Clip, Max or Min wrong.
    return torch.where(value < low, low, torch.where(value > high, high, value))


def _absdiff_64(a: Tensor, b: Tensor, result: torch.dtype) -> Tensor:
    a_bits, b_bits = _bits(a), _bits(b)
    a_negative, b_negative = (a_bits < 0) & a.dtype.is_signed, (b_bits < 0) & b.dtype.is_signed
    opposite_signs = a_negative != b_negative
    # Not `where`, which ONNX Runtime lacks for bool.
    a_larger = (opposite_signs & b_negative) | (~opposite_signs & _below(b_bits, a_bits))
    high = torch.where(a_larger, a_bits, b_bits)
    distance = high - torch.where(a_larger, b_bits, a_bits)
    # From a negative number to a uint64 it can be 65 bits.
    carry = opposite_signs & _below(distance, high)
    if not result.is_floating_point:
        return saturate(torch.where(carry, -1, distance).to(torch.uint64), result)
    half = (distance >> 1) | (distance & 1) | _TOP_BIT  # the sticky bit keeps the rounding right
    rounded = torch.where(carry, half, distance).to(torch.uint64).to(result)
    return torch.where(carry, rounded * 2, rounded)
