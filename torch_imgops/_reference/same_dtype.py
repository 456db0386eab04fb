"""The pointwise ops where the operands and the result share a dtype, and nothing is widened.

``out`` may be an operand, so it is written only when both have been read.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .._rules.dtypes import INTEGER_RANGES
from . import pieces
from .formulas import as_tensor, promote, saturate

# torch cannot compare these. With the top bit flipped, their signed twins are in the same order.
_SIGNED_TWINS = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def suits(operand: Tensor | float, dtype: torch.dtype) -> bool:
    if dtype == torch.bool:
        return False
    if isinstance(operand, Tensor):
        return operand.dtype == dtype
    if dtype.is_floating_point:
        return True
    return INTEGER_RANGES[dtype][0] <= operand <= INTEGER_RANGES[dtype][1]


def evaluate(name: str, out: Tensor, a: Tensor, b: Tensor | float) -> None:
    if name == "absdiff" and out.is_floating_point():
        torch.sub(a, promote(b, out.dtype), out=out).abs_()
        return
    b = b if isinstance(b, Tensor) else saturate(as_tensor(b), out.dtype)
    formula: Callable[..., None]
    if out.dtype in _SIGNED_TWINS:
        twin = _SIGNED_TWINS[out.dtype]
        out, a, b = out.view(twin), a.view(twin).expand_as(out), b.view(twin)
        top_bit = torch.tensor(INTEGER_RANGES[twin][0], dtype=twin, device="cpu")
        formula = partial(_with_top_bit_flipped, name, top_bit)
    elif name == "absdiff":
        formula = _saturated_distance if out.dtype.is_signed else _distance
    else:
        getattr(torch, name)(a, b, out=out)
        return
    for piece in pieces.elementwise(out.dtype, out, a, b):
        formula(*piece)


def _distance(out: Tensor, a: Tensor, b: Tensor) -> None:
    low = torch.minimum(a, b)
    torch.maximum(a, b, out=out).sub_(low)


def _saturated_distance(out: Tensor, a: Tensor, b: Tensor) -> None:
    low = torch.minimum(a, b)
    high = torch.maximum(a, b, out=out)
    lowest_in_reach = high.clamp(min=-1).sub_(INTEGER_RANGES[out.dtype][1])
    high.sub_(low.clamp_(min=lowest_in_reach))


def _with_top_bit_flipped(name: str, top_bit: Tensor, out: Tensor, a: Tensor, b: Tensor) -> None:
    b = b ^ top_bit
    torch.bitwise_xor(a, top_bit, out=out)
    if name == "absdiff":
        _distance(out, out, b)  # it wraps to the unsigned result's bits
    else:
        getattr(torch, name)(out, b, out=out).bitwise_xor_(top_bit)
