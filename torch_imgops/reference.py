"""The ops in plain torch arithmetic, on any device, for comparing and debugging.

Each function takes the arguments of its namesake in ``torch_imgops`` and gives the same result,
but for the last bits of a float filter. None of them records a graph.

A trace would fix the chunks that a call is cut into, so under ``torch.jit.trace`` and
``torch.export`` they use each op's definition, which holds for every size.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _eager, _tv_tensors
from ._checks import arguments as _arguments
from ._core import calls as _calls
from ._core.filter import OPENCV_CENTER as _OPENCV_CENTER
from ._core.pointwise_table import ROWS as _ROWS
from ._core.symbolic import is_exporting as _is_exporting
from ._core.symbolic import is_jit_tracing as _is_jit_tracing
from ._ops import filters as _filters
from ._ops.pointwise import forward as _forward
from ._ops.pointwise import out as _out
from ._runtime.op import Op as _Op

__all__ = ["absdiff", "fmax", "fmin", "maximum", "minimum", "pyr_down", "pyr_up"]


def _run(op: _Op[Any], call: _calls.Call) -> Tensor:
    definition = (_is_jit_tracing() or _is_exporting()) and op.definition
    plain = {name: _tv_tensors.plain(x) for name, x in vars(call).items() if isinstance(x, Tensor)}
    plain |= {name: x.detach() for name, x in plain.items() if x.requires_grad}
    run: Callable[[Any], Tensor] = definition or partial(op.runner.run, backend=_eager.REFERENCE)
    result = run(call.replace(**plain))
    return result if result is None else _tv_tensors.like(result, *call.inputs())


def _pointwise(
    name: str,
    input: Tensor,
    other: Tensor | float,
    out: Tensor | None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    other = _arguments.pointwise(name, input, other, out_dtype, out)
    if out is None:
        call = _ROWS[name].call(input, other, out_dtype)
        return _run(_forward.OPS[name].taking(call), call)
    call = _calls.OutCall(input, other, out)
    _out.refuse_derivatives(name, partial(_run, _out.OPS[name].taking(call)), call)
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
    border: str | Sequence[str] = "reflect",
    center: float = _OPENCV_CENTER,
) -> Tensor:
    """`torch_imgops.pyr_up` in plain torch."""
    size, dim = _arguments.filter_options("pyr_up", input, size, dim, rounding)
    filter = _arguments.border_and_center("pyr_up", border, center)
    return _run(_filters.PYR_UP, _calls.PyrUpCall(input, size, dim, rounding, *filter))


def pyr_down(
    input: Tensor,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
    border: str | Sequence[str] = "reflect",
    center: float = _OPENCV_CENTER,
) -> Tensor:
    """`torch_imgops.pyr_down` in plain torch."""
    _, dim = _arguments.filter_options("pyr_down", input, None, dim, rounding)
    filter = _arguments.border_and_center("pyr_down", border, center)
    return _run(_filters.PYR_DOWN, _calls.PyrDownCall(input, dim, rounding, *filter))
