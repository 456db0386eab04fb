"""The adjoints of the three pyramid functions, as fused ops."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from .._checks import arguments
from .._checks.dtypes import check_tensor
from .._checks.images import check_levels_halve, image_axes
from .._core import dtypes
from .._core.allocation import allocate_beside
from .._core.backend import Backend, Plan
from .._core.calls import FILTER_OPTIONS, ImageCall, PyramidCall, PyramidGradientCall
from .._core.images import Size, halved, image_size, level_layouts, resized, with_size
from .._runtime.derivative import MaybeTensors
from .filters import down_adjoint, up_adjoint
from .fused import by_definition, fused_op

_NAME = "a pyramid's backward"

# Definitions


def _define_of_image(call: PyramidGradientCall) -> Any:
    *finer, total = call.grads
    for own in finer[::-1]:
        if call.of_bands:
            total = total - up_adjoint(own, image_size(total, call.dim), call)
        total = own + down_adjoint(total, image_size(own, call.dim), call)
    return total


def _define_of_levels(call: PyramidCall) -> list[Tensor]:
    grads = [call.input]
    for _ in range(call.levels - 1):
        grads.append(up_adjoint(grads[-1], halved(image_size(grads[-1], call.dim)), call))
    return grads[1:]


# Rules


def _prepare_of_image(call: PyramidGradientCall) -> Tensor:
    finest, *upper = arguments.list_of_levels(_NAME, call.grads)
    check_tensor(_NAME, "the first gradient", finest, dtypes.FLOATS)
    for grad in upper:
        check_tensor(_NAME, "each gradient", grad, (finest.dtype,))
    check_levels_halve(_NAME, call.grads, axes := image_axes(_NAME, finest, call))
    return resized(finest, axes, image_size(finest, axes))


def _prepare_of_levels(call: PyramidCall) -> list[Tensor]:
    check_tensor(_NAME, "grad", grad := call.input, dtypes.FLOATS)
    axes, levels = image_axes(_NAME, grad, call), arguments.levels(_NAME, call.levels)
    return allocate_beside(grad, level_layouts(grad, axes, range(1, levels), grad.dtype))


# Plans


def _plan_of_image(backend: Backend, out: Tensor, call: PyramidGradientCall) -> Plan:
    if len(call.grads) == 1:
        return lambda out, call: out.copy_(call.grads[0].detach())
    return backend.plan_pyramid_gradient(out, call)


# The adjoints as derivatives take them, with the options of their `call`


def pyramid_backward(grads: Sequence[Tensor], call: ImageCall, *, of_bands: bool) -> Any:
    """Return the adjoint of a Gaussian pyramid, or with ``of_bands`` that of a Laplacian one."""
    if len(grads) == 1:
        return grads[0]
    return _OF_IMAGE(PyramidGradientCall(list(grads), of_bands=of_bands, **call.filtering))


def sparse_pyramid_backward(
    grads: MaybeTensors, size: Size, call: ImageCall, *, of_bands: bool
) -> Any:
    """Return `pyramid_backward` where None stands for zeros, with a call for each run of levels."""
    run: list[Tensor] = []
    for grad in grads:
        if grad is None:
            break
        run.append(grad)
    above = halved(image_size(run[-1], call.dim) if run else size)
    upper = grads[max(len(run), 1) :]
    coarse = sparse_pyramid_backward(upper, above, call, of_bands=of_bands) if upper else None
    if not run:
        return None if coarse is None else down_adjoint(coarse, size, call)
    if coarse is None and upper and of_bands:  # the last band is then no low-pass
        coarse = run[-1].new_zeros(with_size(run[-1].shape, call.dim, above))
    return pyramid_backward(run if coarse is None else [*run, coarse], call, of_bands=of_bands)


def collapse_backward(grad: Tensor, count: int, call: ImageCall) -> list[Tensor]:
    """Return the adjoint of `collapse_pyramid`, for the first ``count`` levels."""
    if count == 1:
        return [grad]
    return [grad, *_OF_LEVELS(PyramidCall(grad, count, **call.filtering))]


# Schemas

_OF_IMAGE = fused_op(
    f"_pyramid_backward(Tensor[] grads, int[] dim, bool of_bands, *, {FILTER_OPTIONS}) -> Tensor",
    PyramidGradientCall,
    _prepare_of_image,
    _plan_of_image,
    by_definition(_define_of_image),
)
_OF_LEVELS = fused_op(
    f"_collapse_backward(Tensor grad, int levels, int[] dim, *, {FILTER_OPTIONS}) -> Tensor[]",
    PyramidCall,
    _prepare_of_levels,
    lambda backend, levels, call: backend.plan_collapse_gradient(levels, call),
    by_definition(_define_of_levels),
)
