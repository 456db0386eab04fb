"""The steps between two levels: pyr_up, pyr_down, their adjoints, and pyr_up added to a level."""

from typing import Any

import torch
from torch import Tensor

from .._checks.dtypes import check_tensor, laplacian_dtype
from .._checks.images import check_is_exact, check_next_level, check_rounding, image_axes
from .._core import dtypes
from .._core.backend import Backend, Plan
from .._core.calls import (
    FILTER_OPTIONS,
    AdjointCall,
    CollapseCall,
    ImageCall,
    PyrDownCall,
    PyrUpCall,
    UpAddCall,
)
from .._core.conversions import added
from .._core.filter import filters_of, opencv_options
from .._core.images import Dim, Size, halved, image_size, resized
from .._eager import any_size
from .._runtime.torch_private import without_guards
from .linear import linear_op

# Definitions. They hold for every size, but torch cannot prove that of their slices. Its guards
# would make an export fail, or assume that sizes are even.


def _define_pyr_up(call: PyrUpCall) -> Tensor:
    _check_filter("pyr_up", call)
    _upsampled_size(*image_size(call.input, call.axes), call.size, call)
    with without_guards(*call.input.shape, *call.size or ()):
        return any_size.upsample(call)


def _define_pyr_down(call: PyrDownCall) -> Tensor:
    _check_filter("pyr_down", call)
    with without_guards(*call.input.shape):
        return any_size.downsample(call)


def _define_up_add(call: UpAddCall) -> Tensor:
    dtype, size = _prepare_up_add(call).dtype, image_size(call.base, call.dim)
    larger = _define_pyr_up(PyrUpCall(call.input, size, rounding="half_up", **call.filtering))
    return added(call.base, larger, dtype, subtract=call.subtract)


# Rules


def _prepare_pyr_up(call: PyrUpCall) -> Tensor:
    axes = _check_filter("pyr_up", call)
    return resized(
        call.input, axes, _upsampled_size(*image_size(call.input, axes), call.size, call)
    )


def _prepare_pyr_down(call: PyrDownCall) -> Tensor:
    axes = _check_filter("pyr_down", call)
    return resized(call.input, axes, halved(image_size(call.input, axes)))


def _prepare_up_adjoint(call: AdjointCall) -> Tensor:
    check_tensor("pyr_up", "grad", call.grad, dtypes.FLOATS)
    axes = image_axes("pyr_up", call.grad, call)
    _upsampled_size(call.input_size[0], call.input_size[1], image_size(call.grad, axes), call)
    return resized(call.grad, axes, call.input_size)


def _prepare_down_adjoint(call: AdjointCall) -> Tensor:
    check_tensor("pyr_down", "grad", call.grad, dtypes.FLOATS)
    axes = image_axes("pyr_down", call.grad, call)
    out = resized(call.grad, axes, call.input_size)
    check_next_level("pyr_down", "grad", call.grad, out, axes)
    return out


def _prepare_up_add(call: UpAddCall) -> Tensor:
    """Return the empty result, in the order of ``base``. A difference has a band's dtype."""
    op, base = "laplacian_pyramid" if call.subtract else "collapse_pyramid", call.base
    check_tensor(op, "a level", base, dtypes.PYRAMID)
    axes = image_axes(op, base, call)
    check_is_exact(op, call, base.dtype)
    check_tensor(op, "the next level", call.input, (base.dtype,))
    check_next_level(op, "the next level", call.input, base, axes)
    dtype = laplacian_dtype(base.dtype) if call.subtract else base.dtype
    return resized(base, axes, image_size(base, axes), dtype)


def _check_filter(op: str, call: PyrUpCall | PyrDownCall) -> Dim:
    check_tensor(op, "input", call.input, dtypes.PYRAMID)
    axes = image_axes(op, call.input, call)
    check_is_exact(op, call, call.input.dtype)
    check_rounding(op, call.rounding)
    return axes


def _upsampled_size(height: int, width: int, size: Size | None, call: ImageCall) -> Size:
    if size is None:
        return 2 * height, 2 * width

    def fits(rows: int, columns: int, most: int = 1) -> bool:
        # Symbolic sizes are left to the real call: a guard would narrow what a graph accepts.
        surplus = (rows - 2 * height, columns - 2 * width)
        return all(isinstance(n, torch.SymInt) or -1 <= n <= most for n in surplus)

    if len(size) == 2 and fits(*size):
        if not fits(size[0], size[1], most=0) and call.filters != filters_of(*opencv_options()):
            raise ValueError(
                f"pyr_up: a side of 2n+1 needs the default border and center; got size "
                f"{tuple(size)} for {height} rows and {width} columns"
            )
        return size
    swapped = len(size) == 2 and fits(size[1], size[0])
    raise ValueError(
        f"pyr_up: size must be ({2 * height}, {2 * width}), give or take 1 on each side, for "
        f"{height} rows and {width} columns; got {tuple(size)}"
        + (", which would fit with its sides swapped: size is (height, width)" if swapped else "")
    )


# Plans


def _plan_up_add(backend: Backend, out: Tensor, call: UpAddCall) -> Plan:
    if call.subtract:
        return backend.plan_pyr_up_subtract(out, call)

    def as_collapse(call: UpAddCall) -> CollapseCall:
        return CollapseCall([call.base, call.input], out_dtype=None, **call.filtering)

    plan = backend.plan_collapse_pyramid(out, as_collapse(call))
    return lambda out, call: plan(out, as_collapse(call))


# The steps as other ops' definitions and derivatives take them, with the options of their `call`.


def down(image: Tensor, call: ImageCall) -> Any:
    return PYR_DOWN(PyrDownCall(image, rounding="half_up", **call.filtering))


def up_add(coarse: Tensor, base: Tensor, call: ImageCall, *, subtract: bool) -> Any:
    return _PYR_UP_ADD(UpAddCall(coarse, base, subtract=subtract, **call.filtering))


def up_adjoint(grad: Tensor, size: Size, call: ImageCall) -> Any:
    return _PYR_UP_ADJOINT(AdjointCall(grad, size, **call.filtering))


def down_adjoint(grad: Tensor, size: Size, call: ImageCall) -> Any:
    return _PYR_DOWN_ADJOINT(AdjointCall(grad, size, **call.filtering))


def up(image: Tensor, size: Size, call: ImageCall) -> Any:
    return PYR_UP(PyrUpCall(image, size, rounding="half_up", **call.filtering))


def _up_add_adjoint(grad: Tensor, size: Size, call: UpAddCall) -> Any:
    gathered = up_adjoint(grad, size, call)
    return -gathered if call.subtract else gathered


# Schemas. Each filter's derivative is its partner.

_OPTIONS = f'*, int[] dim=[-2, -1], str rounding="half_up", {FILTER_OPTIONS}'
_FILTER = f"*, {FILTER_OPTIONS}"
PYR_UP = linear_op(
    f"pyr_up(Tensor input, SymInt[]? size=None, {_OPTIONS}) -> Tensor",
    PyrUpCall,
    _prepare_pyr_up,
    lambda backend, out, call: backend.plan_pyr_up(out, call),
    node="PyrUp",
    adjoints={"input": up_adjoint},
    definition=_define_pyr_up,
)
_PYR_UP_ADJOINT = linear_op(
    f"_pyr_up_backward(Tensor grad, SymInt[] input_size, int[] dim, {_FILTER}) -> Tensor",
    AdjointCall,
    _prepare_up_adjoint,
    lambda backend, out, call: backend.plan_pyr_up_adjoint(out, call),
    node="PyrUpAdjoint",
    adjoints={"grad": up},
)
PYR_DOWN = linear_op(
    f"pyr_down(Tensor input, {_OPTIONS}) -> Tensor",
    PyrDownCall,
    _prepare_pyr_down,
    lambda backend, out, call: backend.plan_pyr_down(out, call),
    node="PyrDown",
    adjoints={"input": down_adjoint},
    definition=_define_pyr_down,
)
_PYR_DOWN_ADJOINT = linear_op(
    f"_pyr_down_backward(Tensor grad, SymInt[] input_size, int[] dim, {_FILTER}) -> Tensor",
    AdjointCall,
    _prepare_down_adjoint,
    lambda backend, out, call: backend.plan_pyr_down_adjoint(out, call),
    node="PyrDownAdjoint",
    adjoints={"grad": lambda grad, size, call: down(grad, call)},
)
_PYR_UP_ADD = linear_op(
    f"_pyr_up_add(Tensor input, Tensor base, int[] dim, bool subtract, {_FILTER}) -> Tensor",
    UpAddCall,
    _prepare_up_add,
    _plan_up_add,
    node="PyrUpAdd",
    adjoints={"input": _up_add_adjoint, "base": lambda grad, size, call: grad},
    definition=_define_up_add,
)


def pyr_up_to_traced_size(call: PyrUpCall) -> Tensor:
    """Return pyr_up by a script, since a JIT trace cannot pass a traced size to a custom op."""
    sides = (n if isinstance(n, Tensor) else torch.full((), n) for n in call.size or ())
    jit: Any = torch.jit  # later releases of torch have neither the tracer nor `script`
    options = list(call.dim), call.rounding, call.border, call.center
    result: Tensor = jit.script(_script)(call.input, *sides, *options)
    return result


def _script(
    input: Tensor,
    height: Tensor,
    width: Tensor,
    dim: list[int],
    rounding: str,
    border: str,
    center: float,
) -> Tensor:
    size = [int(height), int(width)]
    result: Tensor = torch.ops.torch_imgops.pyr_up(
        input, size, dim=dim, rounding=rounding, border=border, center=center
    )
    return result
