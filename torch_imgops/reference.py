"""The ops in plain torch arithmetic, on any device, for comparing and debugging.

Each function takes the arguments of its namesake in ``torch_imgops`` and gives the same result,
but for the last bits of a float filter. None of them records a graph.

A trace would fix the pieces that a call is cut into, so under ``torch.jit.trace`` they use each
op's definition, which holds for every size.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _eager, _tv_tensors
from ._checks import arguments as _arguments
from ._checks.symbolic import is_jit_tracing as _is_jit_tracing
from ._ops import filters as _filters
from ._ops.pointwise import forward as _forward
from ._ops.pointwise import out as _out
from ._runtime.op import Op as _Op

__all__ = ["absdiff", "fmax", "fmin", "maximum", "minimum", "pyr_down", "pyr_up"]


def _run(op: _Op, *args: Any, **options: Any) -> Tensor:
    run: Callable[..., Tensor] = partial(op.runner.run, _eager)
    plain = [*map(_tv_tensors.plain, args)]
    if _is_jit_tracing() and op.definition:
        plain = [x.detach() if isinstance(x, Tensor) and x.requires_grad else x for x in plain]
        run = op.definition
    result = run(*plain, **options)
    return result if result is None else _tv_tensors.like(result, *args)


def _pointwise(
    name: str,
    input: Tensor,
    other: Tensor | float,
    out: Tensor | None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    other = _arguments.pointwise(name, input, other, out_dtype, out)
    if out is None:
        return _run(_forward.OPS[name].taking(other), input, other, out_dtype=out_dtype)
    _out.refuse_derivatives(name, partial(_run, _out.OPS[name].taking(other)), input, other, out)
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
    size, dim = _arguments.filter_options("pyr_up", input, size, dim, rounding)
    return _run(_filters.PYR_UP, input, size, dim=dim, rounding=rounding)


def pyr_down(input: Tensor, *, dim: Sequence[int] = (-2, -1), rounding: str = "half_up") -> Tensor:
    """`torch_imgops.pyr_down` in plain torch."""
    _, dim = _arguments.filter_options("pyr_down", input, None, dim, rounding)
    return _run(_filters.PYR_DOWN, input, dim=dim, rounding=rounding)
