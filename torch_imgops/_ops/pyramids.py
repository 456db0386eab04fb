"""gaussian_pyramid, laplacian_pyramid and collapse_pyramid.

Each public op chooses between its definition and a fused op, which makes all levels in one call.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._checks import arguments
from .._checks.dtypes import check_dtype, check_tensor, laplacian_dtype
from .._checks.images import check_is_exact, check_levels_halve, image_axes
from .._core import dtypes
from .._core.allocation import allocate_beside
from .._core.backend import Backend, Plan
from .._core.calls import FILTER_OPTIONS, CollapseCall, PyramidCall
from .._core.conversions import convert
from .._core.images import Dim, image_size, level_layouts, resized
from .._runtime.derivative import MaybeTensors
from .._runtime.op import CompositeOp, Implementation
from .filters import down, up_add
from .fused import FusedDerivative, fused_op
from .pyramid_gradients import collapse_backward, sparse_pyramid_backward

# Definitions


def _define_gaussian(call: PyramidCall) -> list[Tensor]:
    check_image("gaussian_pyramid", call)
    found = [call.input]
    for _ in range(call.levels - 1):
        found.append(down(found[-1], call))
    return found


def define_laplacian(call: PyramidCall) -> list[Tensor]:
    _, dtype = check_image("laplacian_pyramid", call)
    bands, fine = [], call.input
    for _ in range(call.levels - 1):
        coarse = down(fine, call)
        bands.append(up_add(coarse, fine, call, subtract=True))
        fine = coarse
    return [*bands, fine.to(dtype, copy=not bands)]


def _define_collapse(call: CollapseCall) -> Tensor:
    _, dtype = check_levels(call)
    image = call.pyramid[-1].to(dtype, copy=len(call.pyramid) == 1)
    for band in call.pyramid[-2::-1]:
        image = up_add(image, band.to(dtype), call, subtract=False)
    return image if call.out_dtype is None else convert(image, call.out_dtype)


# Rules


def check_image(op: str, call: PyramidCall) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype of the levels that ``op`` makes."""
    dtype = laplacian_dtype(call.input.dtype) if op == "laplacian_pyramid" else call.input.dtype
    check_tensor(op, "input", call.input, dtypes.PYRAMID)
    arguments.levels(op, call.levels)
    axes = image_axes(op, call.input, call)
    check_is_exact(op, call, call.input.dtype)
    return axes, dtype


def check_levels(call: CollapseCall) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype that the levels promote to."""
    op = "collapse_pyramid"
    for i, level in enumerate(arguments.list_of_levels(op, call.pyramid)):
        check_tensor(op, f"pyramid[{i}]", level, dtypes.PYRAMID)
    if call.out_dtype is not None:
        check_dtype(op, "out_dtype", call.out_dtype, dtypes.NUMBERS)
    axes = image_axes(op, call.pyramid[0], call, "pyramid[0]")
    check_levels_halve(op, call.pyramid, axes)
    check_is_exact(op, call, dtype := call.compute)
    return axes, dtype


def _prepare_levels(op: str, first: int, call: PyramidCall) -> list[Tensor]:
    axes, dtype = check_image(op, call)
    layouts = level_layouts(call.input, axes, range(first, call.levels), dtype)
    return allocate_beside(call.input, layouts)


def _prepare_collapse(call: CollapseCall) -> Tensor:
    (axes, dtype), finest = check_levels(call), call.pyramid[0]
    return resized(finest, axes, image_size(finest, axes), call.out_dtype or dtype)


# Plans


def _plan_collapse(backend: Backend, out: Tensor, call: CollapseCall) -> Plan:
    if len(call.pyramid) == 1:
        return lambda out, call: out.copy_(convert(call.pyramid[0].detach(), out.dtype))
    return backend.plan_collapse_pyramid(out, call)


# Derivatives


class _Decomposition(FusedDerivative):
    @staticmethod
    def save(ctx: Any, call: PyramidCall) -> None:
        ctx.set_materialize_grads(value=False)
        ctx.size, ctx.call = image_size(call.input, call.dim), call.replace(input=None)


class GaussianPyramid(_Decomposition):
    definition = staticmethod(lambda call: _define_gaussian(call)[1:])

    @staticmethod
    def gradients(ctx: Any, *grads: Tensor | None) -> MaybeTensors:
        return [sparse_pyramid_backward([None, *grads], ctx.size, ctx.call, of_bands=False)]


class LaplacianPyramid(_Decomposition):
    definition = staticmethod(define_laplacian)

    @staticmethod
    def gradients(ctx: Any, *grads: Tensor | None) -> MaybeTensors:
        return [sparse_pyramid_backward(grads, ctx.size, ctx.call, of_bands=True)]


class CollapsePyramid(FusedDerivative):
    definition = staticmethod(_define_collapse)

    @staticmethod
    def save(ctx: Any, call: CollapseCall) -> None:
        ctx.levels, ctx.dtype = len(call.pyramid), call.compute
        ctx.call = call.replace(pyramid=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        is_needed = ctx.needs_input_grad[: ctx.levels]
        last = max(level for level, needed in enumerate(is_needed) if needed)
        grads = collapse_backward(grad.to(ctx.dtype), last + 1, ctx.call)
        return [x if is_needed[level] else None for level, x in enumerate(grads)]


# Schemas


def _gaussian_by(fused: Implementation, call: PyramidCall) -> list[Tensor]:
    return _define_gaussian(call) if call.levels == 1 else [call.input, *fused(call)]


_IMAGE, _DIM = "Tensor input, int levels", "int[] dim=[-2, -1]"
GAUSSIAN_PYRAMID = CompositeOp(
    f"gaussian_pyramid({_IMAGE}, *, {_DIM}, {FILTER_OPTIONS}) -> Tensor[]",
    PyramidCall,
    _define_gaussian,
    fused_op(
        f"_gaussian_levels({_IMAGE}, int[] dim, *, {FILTER_OPTIONS}) -> Tensor[]",
        PyramidCall,
        partial(_prepare_levels, "gaussian_pyramid", 1),
        lambda backend, levels, call: backend.plan_gaussian_pyramid(levels, call),
        GaussianPyramid,
    ),
    _gaussian_by,
    tags=[torch.Tag.maybe_aliasing_or_mutating],  # level 0 is the input itself
)
LAPLACIAN_PYRAMID = CompositeOp(
    f"laplacian_pyramid({_IMAGE}, *, {_DIM}, {FILTER_OPTIONS}) -> Tensor[]",
    PyramidCall,
    define_laplacian,
    fused_op(
        f"_laplacian_levels({_IMAGE}, int[] dim, *, {FILTER_OPTIONS}) -> Tensor[]",
        PyramidCall,
        partial(_prepare_levels, "laplacian_pyramid", 0),
        lambda backend, levels, call: backend.plan_laplacian_pyramid(levels, call),
        LaplacianPyramid,
    ),
)
COLLAPSE_PYRAMID = CompositeOp(
    f"collapse_pyramid(Tensor[] pyramid, *, {_DIM}, ScalarType? out_dtype=None, "
    f"{FILTER_OPTIONS}) -> Tensor",
    CollapseCall,
    _define_collapse,
    fused_op(
        "_collapse_levels(Tensor[] pyramid, int[] dim, ScalarType? out_dtype, "
        f"*, {FILTER_OPTIONS}) -> Tensor",
        CollapseCall,
        _prepare_collapse,
        _plan_collapse,
        CollapsePyramid,
    ),
)
