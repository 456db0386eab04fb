"""The vmap rules. Each turns the mapped axis into a batch axis, and calls its op once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._reference.formulas import saturate
from ._rules import dtypes
from ._rules.pyramid import image_axes
from ._torch_private import Operator

InDims = Sequence[Any]


def _sample(x: Any, in_dim: int | None) -> Any:
    """A stand-in for what the mapped function sees, for the rules to look at."""
    if in_dim is None:
        return x
    return torch.empty(x.shape[:in_dim] + x.shape[in_dim + 1 :], dtype=x.dtype, device="meta")


def _broadcasting(operands: Sequence[Any], in_dims: InDims) -> list[Any]:
    """Put each mapped axis in front of all the axes that the samples broadcast over."""
    pairs = list(zip(operands, in_dims, strict=False))
    rank = max(x.dim() - (d is not None) for x, d in pairs if isinstance(x, Tensor))
    return [
        x if d is None else x.movedim(d, 0)[(slice(None), *[None] * (rank + 1 - x.dim()))]
        for x, d in pairs
    ]


def pointwise(
    name: str, op: Operator, info: Any, in_dims: InDims, *operands: Any, **options: Any
) -> tuple[Tensor, int]:
    a, b = samples = list(map(_sample, operands, in_dims))
    operands = tuple(_broadcasting(operands, in_dims))
    if all(isinstance(x, Tensor) for x in samples) and any(x.dim() == 0 for x in samples):
        # A 0-d sample yields to the other's dtype, which the batch of them would not.
        dtype = dtypes.promoted(name, *samples)
        if name != "absdiff":
            operands = tuple(saturate(x, dtype) for x in operands)
        else:
            options = {"out_dtype": options.get("out_dtype") or dtype}
            if dtype.is_floating_point:
                compute = dtypes.compute_dtype(a, b, dtype, options["out_dtype"])
                operands = tuple(x.to(compute) for x in operands)
    return op(*operands, **options), 0


def pointwise_backward(op: Operator, info: Any, in_dims: InDims, *args: Any) -> tuple[Any, Any]:
    results = op(*_broadcasting(args[:3], in_dims), *args[3:])
    return results, tuple(0 if dtype else None for dtype in args[-2:])


def _batched_dim(name: str, images: Tensor, in_dim: int | None, dim: Sequence[int]) -> list[int]:
    return [axis + 1 for axis in image_axes(name, _sample(images, in_dim), dim)]


def _in_front(info: Any, in_dims: InDims, *tensors: Tensor) -> list[Tensor]:
    return [
        x.expand(info.batch_size, *x.shape) if d is None else x.movedim(d, 0)
        for x, d in zip(tensors, in_dims, strict=False)
    ]


def pyramid_filter(
    name: str,
    op: Operator,
    info: Any,
    in_dims: InDims,
    input: Tensor,
    *size: Sequence[int] | None,
    dim: Sequence[int] = (-2, -1),
    **options: Any,
) -> tuple[Tensor, int]:
    dim = _batched_dim(name, input, in_dims[0], dim)
    return op(*_in_front(info, in_dims, input), *size, dim=dim, **options), 0


def pyramid_adjoint(
    op: Operator,
    info: Any,
    in_dims: InDims,
    grad: Tensor,
    input_size: Sequence[int],
    dim: Sequence[int],
) -> tuple[Tensor, int]:
    dim = _batched_dim(op.name(), grad, in_dims[0], dim)
    return op(*_in_front(info, in_dims, grad), input_size, dim), 0


def pyr_up_add(
    op: Operator,
    info: Any,
    in_dims: InDims,
    input: Tensor,
    base: Tensor,
    dim: Sequence[int],
    subtract: bool,
) -> tuple[Tensor, int]:
    dim = _batched_dim(op.name(), input, in_dims[0], dim)
    return op(*_in_front(info, in_dims, input, base), dim, subtract), 0
