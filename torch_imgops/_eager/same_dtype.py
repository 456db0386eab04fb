"""The pointwise ops where the operands and the result share a dtype, and nothing is widened.

``out`` may be an operand, so it is written only when both have been read.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .._core.calls import Operand
from .._core.conversions import as_tensor, promote, saturate
from .._core.dtypes import INTEGER_RANGES
from . import chunks

# torch cannot compare these. With the top bit flipped, their signed twins are in the same order.
SIGNED_TWINS = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _absdiff(out: Tensor, a: Tensor, b: Operand) -> None:
    if out.is_floating_point():
        torch.sub(a, promote(b, out.dtype), out=out).abs_()
    elif out.dtype in SIGNED_TWINS:
        # The signed distance wraps to the bits of the unsigned one.
        _on_signed_twins(lambda out, a, b, _: _distance(out, a, b), out, a, b)
    else:
        formula = _saturated_distance if out.dtype.is_signed else _distance
        for chunk in chunks.elementwise(out.dtype, out, a, _as_tensor_like(b, out)):
            formula(*chunk)


def _choose(torch_op: Callable[..., Tensor], out: Tensor, a: Tensor, b: Operand) -> None:
    """Apply a ``torch_op`` that returns one of its operands, such as ``torch.maximum``."""
    if out.dtype in SIGNED_TWINS:
        _on_signed_twins(
            lambda out, a, b, top_bit: torch_op(a, b, out=out).bitwise_xor_(top_bit), out, a, b
        )
    else:
        torch_op(a, _as_tensor_like(b, out), out=out)


def _as_tensor_like(operand: Operand, out: Tensor) -> Tensor:
    return operand if isinstance(operand, Tensor) else saturate(as_tensor(operand), out.dtype)


def _on_signed_twins(formula: Callable[..., object], out: Tensor, a: Tensor, b: Operand) -> None:
    """Call ``formula(out, a, b, top_bit)`` on each chunk, with the operands' top bits flipped."""
    twin = SIGNED_TWINS[out.dtype]
    top_bit = torch.tensor(INTEGER_RANGES[twin][0], dtype=twin, device="cpu")
    views = out.view(twin), a.view(twin).expand_as(out), _as_tensor_like(b, out).view(twin)
    for chunk, first, second in chunks.elementwise(twin, *views):
        flipped = second ^ top_bit
        formula(chunk, torch.bitwise_xor(first, top_bit, out=chunk), flipped, top_bit)


def _distance(out: Tensor, a: Tensor, b: Tensor) -> None:
    low = torch.minimum(a, b)
    torch.maximum(a, b, out=out).sub_(low)


def _saturated_distance(out: Tensor, a: Tensor, b: Tensor) -> None:
    low = torch.minimum(a, b)
    high = torch.maximum(a, b, out=out)
    lowest_in_reach = high.clamp(min=-1).sub_(INTEGER_RANGES[out.dtype][1])
    high.sub_(low.clamp_(min=lowest_in_reach))


FORMULAS: dict[str, Callable[[Tensor, Tensor, Operand], None]] = {
    "absdiff": _absdiff,
    **{x: partial(_choose, getattr(torch, x)) for x in ("maximum", "minimum", "fmax", "fmin")},
}
