"""The DTensor rules. Importing this module registers them, and loads torch.distributed.tensor.

A rule lists the placements under which each process can work on its own shard, as pairs of the
outputs' placements and the tensor arguments'.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from ._rules.pointwise import POINTWISE_OPS
from ._torch_private import Operator, dtensor_dispatches_in_python, key_sharding_by_every_argument

Choices = list[tuple[list[Placement], list[Placement]]]


def _broadcast_placements(operands: Sequence[Any]) -> Iterator[tuple[Placement, list[Placement]]]:
    """The result may be sharded on any axis. An operand that broadcasts over it is replicated."""
    shapes = [operand.shape for operand in operands if hasattr(operand, "placements")]
    result = torch.broadcast_shapes(*shapes)
    yield Replicate(), [Replicate() for _ in shapes]
    for back in range(1, len(result) + 1):
        placements: list[Placement] = [
            Shard(len(shape) - back)
            if back <= len(shape) and shape[-back] == result[-back]
            else Replicate()
            for shape in shapes
        ]
        yield Shard(len(result) - back), placements


def _pointwise(*operands: Any, **options: Any) -> Choices:
    return [([result], inputs) for result, inputs in _broadcast_placements(operands)]


def _pointwise_backward(*args: Any) -> Choices:
    return [
        ([result if dtype else Replicate() for dtype in args[-2:]], inputs)
        for result, inputs in _broadcast_placements(args[:3])
    ]


def _batch_placements(images: Any, dim: Sequence[int], inputs: int) -> Choices:
    """Any axis but the rows and columns, whose shards would need their neighbours' pixels."""
    image_axes = {axis % images.ndim for axis in dim}
    shards = [Shard(axis) for axis in range(images.ndim) if axis not in image_axes]
    return [([placement], [placement] * inputs) for placement in (Replicate(), *shards)]


def _images(images: Any, size: Any = None, dim: Sequence[int] = (-2, -1), **_: Any) -> Choices:
    return _batch_placements(images, dim, 1)


def _pyr_up_add(input: Any, base: Any, dim: Sequence[int], subtract: bool) -> Choices:
    return _batch_placements(input, dim, 2)


def _register(rule: Callable[..., Choices], *overloads: Operator) -> None:
    for op in overloads:
        register_sharding(op)(rule)
        key_sharding_by_every_argument(op)


_ops = torch.ops.torch_imgops
for _name in POINTWISE_OPS:
    _register(_pointwise, getattr(_ops, _name).default, getattr(_ops, _name).Scalar)
_register(_pointwise_backward, _ops._pointwise_backward.default, _ops._pointwise_backward.Scalar)
_register(_images, _ops.pyr_up.default, _ops._pyr_up_backward.default)
_register(_images, _ops.pyr_down.default, _ops._pyr_down_backward.default)
_register(_pyr_up_add, _ops._pyr_up_add.default)


def _with_hashable_dim(kind: Any, op: Operator, types: Any, args: Any, options: Any) -> Any:
    options = {name: tuple(x) if name == "dim" else x for name, x in options.items()}
    return kind.__torch_dispatch__(op, types, args, options)


if dtensor_dispatches_in_python():  # where its cache of placements cannot hash a list
    for _op in (_ops.pyr_up.default, _ops.pyr_down.default):
        torch.library.register_torch_dispatch(_op, DTensor, _with_hashable_dim)
