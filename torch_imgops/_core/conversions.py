"""Converts between dtypes without wrapping.

torch can convert uint16, uint32 and uint64 but not compute with them. The first two are widened.
uint64 is handled as int64 bits, which compare as unsigned once the top bit is flipped.
"""

import torch
from torch import Tensor

from .dtypes import INTEGER_RANGES, wide_accumulator
from .symbolic import is_lowering

TOP_BIT = -(2**63)
WIDENED = {torch.bool: torch.uint8, torch.uint16: torch.int32, torch.uint32: torch.int64}


def promote(value: Tensor | float, dtype: torch.dtype) -> Tensor | float:
    """Return a tensor in that dtype, or a number as it is, which torch rounds as in ``a - b``.

    Adding 0 turns a bool, which torch refuses to subtract, into an int.
    """
    return value.to(dtype) if isinstance(value, Tensor) else value + 0


def as_tensor(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor):
        return value
    dtype = torch.float64
    if not isinstance(value, float):
        dtype = torch.int64 if value < 2**63 else torch.uint64
    if is_lowering():  # a decomposition may hold no constant, and ONNX rounds the value of `full`
        return torch.full((), value, dtype=dtype, device="cpu")
    return torch.tensor(value, dtype=dtype, device="cpu")


def saturate(value: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return value.to(dtype)
    (low, high), (own_low, own_high) = INTEGER_RANGES[dtype], INTEGER_RANGES[value.dtype]
    if low <= own_low and own_high <= high:
        return value.to(dtype)
    if value.dtype == torch.uint64:
        bits = value.long()
        return torch.where(bits < 0, high, _clamped(bits, 0, high)).to(dtype)
    wide = value.to(WIDENED.get(value.dtype, value.dtype))
    return _clamped(wide, max(low, own_low), min(high, own_high)).to(dtype)


def convert(value: Tensor, dtype: torch.dtype) -> Tensor:
    """Return it saturated to that dtype. Floats round to nearest, ties to even, and NaN to 0."""
    if not value.is_floating_point() or dtype.is_floating_point:
        return saturate(value, dtype)
    low, high = INTEGER_RANGES[dtype]
    whole = value.detach().to(torch.promote_types(value.dtype, torch.float32)).round()
    whole = torch.where(whole.isnan(), 0, whole)
    if dtype.itemsize < 4:
        return whole.clamp(low, high).to(dtype)
    # A float may not hold the dtype's largest value, but it holds the power of two above that.
    too_high = whole >= float(high + 1)
    bits = torch.where(too_high, 0, whole.clamp(min=float(low))).to(dtype).long()
    return torch.where(too_high, -1 if dtype == torch.uint64 else high, bits).to(dtype)


def _clamped(value: Tensor, low: int, high: int) -> Tensor:
    if value.dtype != torch.int64:
        return value.clamp(low, high)
    # ONNX export traces this, and ONNX Runtime 1.30 gets an int64 Clip, Max or Min wrong.
    return torch.where(value < low, low, torch.where(value > high, high, value))


def added(base: Tensor, up: Tensor, result: torch.dtype, *, subtract: bool) -> Tensor:
    base, up = (x.to(wide_accumulator(result)) for x in (base, up))
    return saturate(base - up if subtract else base + up, result)
