"""The ops in plain torch arithmetic, on any device, for comparing and debugging.

Each function takes the arguments of its namesake in ``torch_imgops`` and gives the same result,
but for the last bits of a float filter. None of them records a graph.

A trace would fix the pieces that a call is cut into, so under ``torch.jit.trace`` they use the
forms that ONNX gets, which hold for every size.
"""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from . import _autograd, _jit_trace, _jobs, _onnx, _planning, _reference
from ._rules import arguments as _arguments

__all__ = ["absdiff", "fmax", "fmin", "maximum", "minimum", "pyr_down", "pyr_up"]


def _pointwise(
    name: str,
    input: Tensor,
    other: Tensor | float,
    out: Tensor | None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    other = _arguments.pointwise(name, input, other, out_dtype, out)
    if _jit_trace.is_tracing():
        other = other.detach() if isinstance(other, Tensor) else other
        traced = _onnx.pointwise(
            name, input.detach(), other, out_dtype if out is None else out.dtype
        )
        return traced if out is None else out.copy_(traced)
    if out is None:
        plan = partial(_planning.pointwise, name, out_dtype=out_dtype, backend=_reference)
        result: Tensor = _jobs.run(plan, input, other)
        return result
    _autograd.check_out_needs_no_derivative(name, input, other, out)
    _jobs.run(partial(_planning.pointwise_out, name, backend=_reference), input, other, out)
    return out


def absdiff(
    input: Tensor,
    other: Tensor | float,
    *,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`torch_imgops.absdiff` in plain torch."""
    return _pointwise("absdiff", input, other, out, out_dtype)


def maximum(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`torch_imgops.maximum` in plain torch."""
    return _pointwise("maximum", input, other, out)


def minimum(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`torch_imgops.minimum` in plain torch."""
    return _pointwise("minimum", input, other, out)


def fmax(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`torch_imgops.fmax` in plain torch."""
    return _pointwise("fmax", input, other, out)


def fmin(input: Tensor, other: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`torch_imgops.fmin` in plain torch."""
    return _pointwise("fmin", input, other, out)


def pyr_up(
    input: Tensor,
    size: Sequence[int] | None = None,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
) -> Tensor:
    """`torch_imgops.pyr_up` in plain torch."""
    if _jit_trace.is_tracing():
        return _onnx.pyr_up(input.detach(), size, dim=dim, rounding=rounding)
    size, dim = _arguments.pyramid("pyr_up", input, size, dim, rounding)
    plan = partial(_planning.pyr_up, backend=_reference)
    result: Tensor = _jobs.run(plan, input, size, dim=dim, rounding=rounding)
    return result


def pyr_down(input: Tensor, *, dim: Sequence[int] = (-2, -1), rounding: str = "half_up") -> Tensor:
    """`torch_imgops.pyr_down` in plain torch."""
    if _jit_trace.is_tracing():
        return _onnx.pyr_down(input.detach(), dim=dim, rounding=rounding)
    _, dim = _arguments.pyramid("pyr_down", input, None, dim, rounding)
    plan = partial(_planning.pyr_down, backend=_reference)
    result: Tensor = _jobs.run(plan, input, dim=dim, rounding=rounding)
    return result
