"""Whole pyramids, as chains of pyr_down and of one op that upsamples and adds or subtracts."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import dtypes
from .._checks.images import check_next_level, from_front, image_axes, image_size, resized
from .._eager.weights import added
from .._runtime.backend import Backend, Fill
from .filters import PYR_DOWN, PYR_UP_ADJOINT, Size, define_pyr_up
from .linear import linear_op

# Definitions. The first three take arguments that have been checked.


def gaussian(input: Tensor, count: int, dim: Size) -> list[Tensor]:
    levels = [input]
    for _ in range(count - 1):
        levels.append(PYR_DOWN(levels[-1], dim=dim))
    return levels


def laplacian(input: Tensor, count: int, dim: Size, dtype: torch.dtype) -> list[Tensor]:
    bands, fine = [], input
    for _ in range(count - 1):
        coarse = PYR_DOWN(fine, dim=dim)
        bands.append(PYR_UP_ADD(coarse, fine, dim, subtract=True))
        fine = coarse
    return [*bands, fine.to(dtype, copy=not bands)]


def collapse(levels: Sequence[Tensor], dim: Size) -> Tensor:
    image = levels[-1] if len(levels) > 1 else levels[0].clone()
    for band in levels[-2::-1]:
        image = PYR_UP_ADD(image, band, dim, subtract=False)
    return image


def _define_pyr_up_add(input: Tensor, base: Tensor, dim: Size, subtract: bool) -> Tensor:
    dtype = _prepare(input, base, dim, subtract=subtract).dtype
    up = define_pyr_up(input, image_size(base, dim), dim=dim)
    return added(base, up, dtype, subtract=subtract)


# Rules, plan and derivative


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
    return backend.plan_pyr_up_add(out, input, base, from_front(dim, out), subtract=subtract)


def _adjoint_of_input(grad: Tensor, size: Size, *, dim: Size, subtract: bool) -> Any:
    gathered = PYR_UP_ADJOINT(grad, size, dim)
    return -gathered if subtract else gathered


PYR_UP_ADD = linear_op(
    "_pyr_up_add(Tensor input, Tensor base, int[] dim, bool subtract) -> Tensor",
    node="PyrUpAdd",
    definition=_define_pyr_up_add,
    prepare=_prepare,
    plan=_plan,
    adjoints=[_adjoint_of_input, lambda grad, size, **_: grad],
)
