"""gaussian_pyramid, laplacian_pyramid and collapse_pyramid.

Each public op chooses between its definition and a fused op, which makes all levels in one call.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import arguments, dtypes
from .._checks.images import (
    check_levels_halve,
    from_front,
    halved,
    image_axes,
    image_size,
    level_layouts,
    resized,
)
from .._eager.conversions import convert
from .._runtime.allocation import allocate_beside
from .._runtime.backend import Backend, Dim, Fill
from .._runtime.derivative import MaybeTensors
from .._runtime.op import CompositeOp, Kernel
from .bands import PYR_UP_ADD
from .filters import PYR_DOWN, PYR_DOWN_ADJOINT, PYR_UP_ADJOINT, Size
from .fused import FusedDerivative, fused_op

_LAST_AXES = (-2, -1)

# Definitions


def _define_gaussian(input: Tensor, levels: int, dim: Size = _LAST_AXES) -> list[Tensor]:
    check_image("gaussian_pyramid", input, levels, dim)
    found = [input]
    for _ in range(levels - 1):
        found.append(PYR_DOWN(found[-1], dim=dim))
    return found


def define_laplacian(input: Tensor, levels: int, dim: Size = _LAST_AXES) -> list[Tensor]:
    _, dtype = check_image("laplacian_pyramid", input, levels, dim)
    bands, fine = [], input
    for _ in range(levels - 1):
        coarse = PYR_DOWN(fine, dim=dim)
        bands.append(PYR_UP_ADD(coarse, fine, dim, subtract=True))
        fine = coarse
    return [*bands, fine.to(dtype, copy=not bands)]


def _define_collapse(
    pyramid: Sequence[Tensor], dim: Size = _LAST_AXES, out_dtype: torch.dtype | None = None
) -> Tensor:
    _, dtype = check_levels(pyramid, dim, out_dtype)
    image = pyramid[-1].to(dtype, copy=len(pyramid) == 1)
    for band in pyramid[-2::-1]:
        image = PYR_UP_ADD(image, band.to(dtype), dim, subtract=False)
    return image if out_dtype is None else convert(image, out_dtype)


# Rules


def check_image(op: str, input: Tensor, levels: int, dim: Size) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype of the levels that ``op`` makes."""
    dtype = dtypes.laplacian(input.dtype) if op == "laplacian_pyramid" else input.dtype
    dtypes.check_tensor(op, "input", input, dtypes.PYRAMID)
    arguments.levels(op, levels)
    return image_axes(op, input, dim), dtype


def check_levels(
    pyramid: Sequence[Tensor], dim: Size, out_dtype: torch.dtype | None
) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype that the levels promote to."""
    op = "collapse_pyramid"
    for i, level in enumerate(arguments.list_of_levels(op, pyramid)):
        dtypes.check_tensor(op, f"pyramid[{i}]", level, dtypes.PYRAMID)
    if out_dtype is not None:
        dtypes.check(op, "out_dtype", out_dtype, dtypes.NUMBERS)
    axes = image_axes(op, pyramid[0], dim, "pyramid[0]")
    check_levels_halve(op, pyramid, axes)
    return axes, dtypes.of_sum([level.dtype for level in pyramid])


def _prepare_gaussian(input: Tensor, levels: int, dim: Size) -> list[Tensor]:
    axes, dtype = check_image("gaussian_pyramid", input, levels, dim)
    return allocate_beside(input, level_layouts(input, axes, range(1, levels), dtype))


def _prepare_laplacian(input: Tensor, levels: int, dim: Size) -> list[Tensor]:
    axes, dtype = check_image("laplacian_pyramid", input, levels, dim)
    return allocate_beside(input, level_layouts(input, axes, range(levels), dtype))


def _prepare_collapse(pyramid: list[Tensor], dim: Size, out_dtype: torch.dtype | None) -> Tensor:
    axes, dtype = check_levels(pyramid, dim, out_dtype)
    return resized(pyramid[0], axes, image_size(pyramid[0], axes), out_dtype or dtype)


# Plans


def _plan_gaussian(backend: Backend, *args: Any) -> Fill:
    *levels, input, _, dim = args
    return backend.plan_gaussian_pyramid(levels, input, from_front(dim, input))


def _plan_laplacian(backend: Backend, *args: Any) -> Fill:
    *levels, input, _, dim = args
    return backend.plan_laplacian_pyramid(levels, input, from_front(dim, input))


def _plan_collapse(backend: Backend, out: Tensor, pyramid: list[Tensor], dim: Size, _: Any) -> Fill:
    if len(pyramid) == 1:
        return lambda out, pyramid: out.copy_(convert(pyramid[0].detach(), out.dtype))
    dtype = dtypes.of_sum([level.dtype for level in pyramid])
    return backend.plan_collapse_pyramid(out, pyramid, from_front(dim, out), dtype)


# Derivatives. A gradient of None stands for zeros.


def gradient_of_image(grads: MaybeTensors, size: Size, dim: Size, *, of_bands: bool) -> Any:
    """The adjoint of a Gaussian pyramid, or with ``of_bands`` that of a Laplacian one."""
    own, *upper = grads
    if not upper:
        return own
    coarse = gradient_of_image(upper, halved(size), dim, of_bands=of_bands)
    if of_bands and own is not None:
        gathered = PYR_UP_ADJOINT(own, halved(size), dim)
        coarse = -gathered if coarse is None else coarse - gathered
    if coarse is None:
        return own
    spread = PYR_DOWN_ADJOINT(coarse, size, dim)
    return spread if own is None else own + spread


class _Decomposition(FusedDerivative):
    @classmethod
    def record(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        return list(super().record(compute, *args))

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        input, levels, dim, (compute, _) = inputs
        results = compute(input, levels, dim)
        ctx.set_materialize_grads(value=False)
        ctx.size, ctx.dim = image_size(input, dim), dim
        return tuple(results)


class GaussianPyramid(_Decomposition):
    definition = staticmethod(lambda *args: _define_gaussian(*args)[1:])

    @staticmethod
    def gradients(ctx: Any, *grads: Tensor | None) -> MaybeTensors:
        return [gradient_of_image([None, *grads], ctx.size, ctx.dim, of_bands=False)]


class LaplacianPyramid(_Decomposition):
    definition = staticmethod(define_laplacian)

    @staticmethod
    def gradients(ctx: Any, *grads: Tensor | None) -> MaybeTensors:
        return [gradient_of_image(grads, ctx.size, ctx.dim, of_bands=True)]


class CollapsePyramid(FusedDerivative):
    definition = staticmethod(_define_collapse)

    @classmethod
    def record(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        pyramid, *rest = args
        return super().record(compute, *pyramid, *rest)  # a node does not look into lists

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        *pyramid, dim, out_dtype, (compute, _) = inputs
        result = compute(pyramid, dim, out_dtype)
        ctx.sizes, ctx.dim = [image_size(level, dim) for level in pyramid], dim
        ctx.dtype = dtypes.of_sum([level.dtype for level in pyramid])
        return result

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        is_needed = ctx.needs_input_grad[: len(ctx.sizes)]
        last = max(level for level, needed in enumerate(is_needed) if needed)
        grads = [grad.to(ctx.dtype)]
        for size in ctx.sizes[1 : last + 1]:
            grads.append(PYR_UP_ADJOINT(grads[-1], size, ctx.dim))
        return [x if needed else None for x, needed in zip(grads, is_needed, strict=False)]


# Schemas


def _gaussian_by(fused: Kernel, input: Tensor, levels: int, dim: Size = _LAST_AXES) -> Any:
    return _define_gaussian(input, 1, dim) if levels == 1 else [input, *fused(input, levels, dim)]


def _laplacian_by(fused: Kernel, input: Tensor, levels: int, dim: Size = _LAST_AXES) -> Any:
    return fused(input, levels, dim)


def _collapse_by(
    fused: Kernel, pyramid: list[Tensor], dim: Size = _LAST_AXES, out_dtype: Any = None
) -> Any:
    return fused(pyramid, dim, out_dtype)


_IMAGE, _DIM = "Tensor input, int levels", "int[] dim=[-2, -1]"
GAUSSIAN_PYRAMID = CompositeOp(
    f"gaussian_pyramid({_IMAGE}, *, {_DIM}) -> Tensor[]",
    definition=_define_gaussian,
    fused_op=fused_op(
        f"_gaussian_levels({_IMAGE}, int[] dim) -> Tensor[]",
        _prepare_gaussian,
        _plan_gaussian,
        GaussianPyramid,
    ),
    fused=_gaussian_by,
    tags=[torch.Tag.maybe_aliasing_or_mutating],  # level 0 is the input itself
)
LAPLACIAN_PYRAMID = CompositeOp(
    f"laplacian_pyramid({_IMAGE}, *, {_DIM}) -> Tensor[]",
    definition=define_laplacian,
    fused_op=fused_op(
        f"_laplacian_levels({_IMAGE}, int[] dim) -> Tensor[]",
        _prepare_laplacian,
        _plan_laplacian,
        LaplacianPyramid,
    ),
    fused=_laplacian_by,
)
COLLAPSE_PYRAMID = CompositeOp(
    f"collapse_pyramid(Tensor[] pyramid, *, {_DIM}, ScalarType? out_dtype=None) -> Tensor",
    definition=_define_collapse,
    fused_op=fused_op(
        "_collapse_levels(Tensor[] pyramid, int[] dim, ScalarType? out_dtype) -> Tensor",
        _prepare_collapse,
        _plan_collapse,
        CollapsePyramid,
    ),
    fused=_collapse_by,
)
