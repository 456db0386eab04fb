"""The derivative, vmap rule and sharding rule of every op that is linear in its images."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._checks.images import image_axes
from .._core.backend import Backend, Plan
from .._core.calls import ImageCall
from .._core.images import Size, image_size
from .._runtime.derivative import Derivative, MaybeTensors
from .._runtime.op import Implementation, Op, Shardings

# Takes the result's gradient, an image's size, and the call without its images.
Adjoint = Callable[[Tensor, Size, Any], Tensor]
_CallT = TypeVar("_CallT", bound=ImageCall)


def linear_op(
    schema: str,
    call: type[_CallT],
    prepare: Callable[[_CallT], Tensor],
    plan: Callable[[Backend, Tensor, _CallT], Plan],
    *,
    node: str,
    adjoints: dict[str, Adjoint],
    definition: Implementation | None = None,
) -> Op[_CallT]:
    """Return the registered op. ``adjoints`` is by image name; ``node`` names the ``grad_fn``."""
    no_images = dict.fromkeys(adjoints)

    def save(ctx: Any, call: _CallT) -> None:
        ctx.sizes = [image_size(getattr(call, name), call.dim) for name in adjoints]
        ctx.call = call.replace(**no_images)

    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        # torch 2.9's compiled autograd takes every zip for a strict one.
        each = zip(adjoints.values(), ctx.sizes, ctx.needs_input_grad[: len(adjoints)], strict=True)
        return [f(grad, size, ctx.call) if is_needed else None for f, size, is_needed in each]

    def tangent(call: _CallT, tangents: dict[str, Tensor]) -> Any:
        zeros = {x: torch.zeros_like(getattr(call, x)) for x in adjoints if x not in tangents}
        return op(call.replace(**tangents, **zeros))

    derivative = type(
        node, (Derivative,), {"save": save, "gradients": gradients, "tangent": tangent}
    )
    op = Op(
        schema, call, prepare, plan, derivative, definition=definition, vmap=_vmap, sharding=_shard
    )
    return op


def _vmap(op: Op[Any], call: ImageCall, mapped: dict[str, int], length: int) -> tuple[Tensor, int]:
    """Return the result of one call with the mapped axis in front of the batch, and that axis."""
    images = {
        name: x.movedim(mapped[name], 0) if name in mapped else x.expand(length, *x.shape)
        for name, x in vars(call).items()
        if isinstance(x, Tensor)
    }
    sample = torch.empty(next(iter(images.values())).shape[1:], device="meta")
    axes = image_axes(op.overload.__name__.partition(".")[0], sample, call)
    return op.dispatch(call.replace(**images, dim=[axis + 1 for axis in axes])), 0


def _shard(call: ImageCall) -> Shardings:
    """Return a sharding for each batch axis. Rows or columns would need a halo from others."""
    images = [x for x in call.inputs() if hasattr(x, "placements")]
    rank = images[0].ndim
    batch_axes = sorted({*range(rank)} - {axis % rank for axis in call.dim})
    return [([axis], [axis] * len(images)) for axis in (None, *batch_axes)]
