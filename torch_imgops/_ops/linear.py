"""The derivative, vmap rule and sharding rule of every op that is linear in its images.

Such an op takes its images first. It takes ``dim`` by keyword, or as its third argument.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks.images import image_axes, image_size
from .._runtime.derivative import Derivative, MaybeTensors
from .._runtime.op import Kernel, Op, Shardings
from .._runtime.torch_private import Operator, argument_names

# Takes the result's gradient and an image's size, and by keyword ``dim`` and the options after it.
Adjoint = Callable[..., Tensor]


def linear_op(
    schema: str,
    *,
    node: str,
    definition: Kernel | None,
    prepare: Kernel,
    plan: Kernel,
    adjoints: Sequence[Adjoint],
) -> Op:
    """``adjoints`` has one entry for each image. ``node`` names the op's ``grad_fn``."""
    count = len(adjoints)

    def save(ctx: Any, *args: Any, **options: Any) -> None:
        dim = _dim(args, options)
        ctx.sizes = [image_size(image, dim) for image in args[:count]]
        ctx.options = {**options, "dim": dim, **dict(zip(after_dim, args[3:], strict=False))}

    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        each = zip(adjoints, ctx.sizes, ctx.needs_input_grad[:count], strict=True)
        return [f(grad, size, **ctx.options) if is_needed else None for f, size, is_needed in each]

    def tangent(tangents: MaybeTensors, *args: Any, **options: Any) -> Any:
        pairs = zip(tangents, args[:count], strict=False)
        images = (torch.zeros_like(x) if t is None else t for t, x in pairs)
        return op(*images, *args[count:], **options)

    formulas = {"save": save, "gradients": gradients, "tangent": tangent}
    op = Op(
        schema,
        operands=count,
        definition=definition,
        prepare=prepare,
        plan=plan,
        derivative=type(node, (Derivative,), formulas),
        vmap=_vmap,
        sharding=_sharding,
        inductor=None,
    )
    after_dim = argument_names(op.overload)[3:]
    return op


def _dim(args: Sequence[Any], options: dict[str, Any]) -> Sequence[int]:
    dim: Sequence[int] = args[2] if len(args) > 2 else options.get("dim", (-2, -1))
    return dim


def _vmap(
    op: Operator, info: Any, in_dims: Sequence[Any], *args: Any, **options: Any
) -> tuple[Tensor, int]:
    """The mapped axis goes in front as one more batch axis, and the op is called once."""
    batched = [
        (x.expand(info.batch_size, *x.shape) if axis is None else x.movedim(axis, 0))
        if isinstance(x, Tensor)
        else x
        for x, axis in zip(args, in_dims, strict=True)
    ]
    sample = torch.empty(batched[0].shape[1:], device="meta")
    name = op.__name__.partition(".")[0]
    dim = [axis + 1 for axis in image_axes(name, sample, _dim(args, options))]
    if len(args) > 2:
        return op(*batched[:2], dim, *batched[3:], **options), 0
    return op(*batched, **options | {"dim": dim}), 0


def _sharding(*args: Any, **options: Any) -> Shardings:
    """Any batch axis may be sharded. A shard of rows or columns would need a halo from others."""
    images = [x for x in args if hasattr(x, "placements")]
    rank = images[0].ndim
    batch_axes = sorted({*range(rank)} - {axis % rank for axis in _dim(args, options)})
    return [([axis], [axis] * len(images)) for axis in (None, *batch_axes)]
