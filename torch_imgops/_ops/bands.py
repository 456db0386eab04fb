"""One level of a pyramid: upsample, then add or subtract. The pyramids are defined by this op."""

from typing import Any

from torch import Tensor

from .._checks import dtypes
from .._checks.images import check_next_level, from_front, image_axes, image_size, resized
from .._eager.weights import added
from .._runtime.backend import Backend, Fill
from .filters import PYR_UP_ADJOINT, Size, define_pyr_up
from .linear import linear_op


def _define(input: Tensor, base: Tensor, dim: Size, subtract: bool) -> Tensor:
    dtype = _prepare(input, base, dim, subtract=subtract).dtype
    up = define_pyr_up(input, image_size(base, dim), dim=dim)
    return added(base, up, dtype, subtract=subtract)


def _prepare(input: Tensor, base: Tensor, dim: Size, subtract: bool) -> Tensor:
    """A difference gets the dtype of a Laplacian level. The result has the order of ``base``."""
    op = "laplacian_pyramid" if subtract else "collapse_pyramid"
    dtypes.check_tensor(op, "a level", base, dtypes.PYRAMID)
    axes = image_axes(op, base, dim)
    dtypes.check_tensor(op, "the next level", input, (base.dtype,))
    check_next_level(op, "the next level", input, base, axes)
    dtype = dtypes.laplacian(base.dtype) if subtract else base.dtype
    return resized(base, axes, image_size(base, axes), dtype)


def _plan(
    backend: Backend, out: Tensor, input: Tensor, base: Tensor, dim: Size, subtract: bool
) -> Fill:
    if subtract:
        return backend.plan_pyr_up_subtract(out, input, base, from_front(dim, out))
    fill = backend.plan_collapse_pyramid(out, [base, input], from_front(dim, out), out.dtype)
    return lambda out, input, base: fill(out, [base, input])


def _adjoint_of_input(grad: Tensor, size: Size, *, dim: Size, subtract: bool) -> Any:
    gathered = PYR_UP_ADJOINT(grad, size, dim)
    return -gathered if subtract else gathered


PYR_UP_ADD = linear_op(
    "_pyr_up_add(Tensor input, Tensor base, int[] dim, bool subtract) -> Tensor",
    node="PyrUpAdd",
    definition=_define,
    prepare=_prepare,
    plan=_plan,
    adjoints=[_adjoint_of_input, lambda grad, size, **_: grad],
)
