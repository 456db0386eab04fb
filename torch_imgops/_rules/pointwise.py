"""The rules of the pointwise ops."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import dtypes
from .memory_order import empty_in_order, memory_order
from .symbolic import is_certainly

POINTWISE_OPS = ("absdiff", "maximum", "minimum", "fmax", "fmin")


class Call(NamedTuple):
    """A checked call's result, not yet filled, and the dtype that its operands promote to."""

    out: Tensor
    operands: torch.dtype


def prepare(
    op: str,
    input: Tensor,
    other: Tensor | float,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Call:
    """Check a call, reading no data, and allocate its result unless ``out`` is given."""
    dtypes.check_tensor(op, "input", input, dtypes.POINTWISE)
    if isinstance(other, Tensor):
        dtypes.check_tensor(op, "other", other, dtypes.POINTWISE)
    tensors = _tensors(input, other)
    shape, device = _broadcast_shape(op, tensors), _common_device(op, tensors)
    operands = dtypes.promoted(op, input, other)

    if out is not None:
        _check_out(op, out, shape, operands, device)
        return Call(out, operands)
    if out_dtype is not None:
        dtypes.check_absdiff_output("out_dtype", out_dtype, operands)
    return Call(_empty(shape, tensors, out_dtype or operands, device), operands)


def prepare_backward(
    grad: Tensor,
    input: Tensor,
    other: Tensor | float,
    formula: str,
    compute: torch.dtype,
    input_grad: torch.dtype | None,
    other_grad: torch.dtype | None,
) -> tuple[Tensor, ...]:
    """Allocate both gradients, as before their sums over broadcast axes. Without a dtype: empty."""
    # The operands go first, so that a gradient lies in memory as its operand does.
    tensors = _tensors(input, other, grad)
    shape, device = _broadcast_shape(formula, tensors), _common_device(formula, tensors)
    return tuple(
        _empty(shape, tensors, dtype, device)
        if dtype
        else torch.empty(0, dtype=compute, device=device)
        for dtype in (input_grad, other_grad)
    )


def _tensors(*operands: Tensor | float) -> list[Tensor]:
    return [operand for operand in operands if isinstance(operand, Tensor)]


def _empty(
    shape: Sequence[int], tensors: list[Tensor], dtype: torch.dtype, device: torch.device
) -> Tensor:
    order = memory_order(shape, *(_telling_strides(tensor, len(shape)) for tensor in tensors))
    return empty_in_order(shape, order, dtype, device)


def _common_device(op: str, tensors: list[Tensor]) -> torch.device:
    """A 0-d CPU tensor goes with any device."""
    first, *others = [t for t in tensors if t.dim() or not t.is_cpu] or tensors
    for tensor in others:
        if tensor.device != first.device:
            raise _mixed_devices(op, first.device, "other", tensor)
    return first.device


def _mixed_devices(op: str, device: torch.device, name: str, tensor: Tensor) -> RuntimeError:
    return RuntimeError(
        f"{op}: Expected all tensors to be on the same device, but got {name} on {tensor.device} "
        f"beside {device}"
    )


def _broadcast_shape(op: str, tensors: list[Tensor]) -> tuple[int, ...]:
    shape = [1] * max(tensor.dim() for tensor in tensors)
    for tensor in tensors:
        for axis, size in enumerate(tensor.shape, len(shape) - tensor.dim()):
            if is_certainly(shape[axis] == 1):
                shape[axis] = size
            elif not is_certainly(size == 1) and size != shape[axis]:
                raise ValueError(
                    f"{op}: input of shape {tuple(tensors[0].shape)} and other of shape "
                    f"{tuple(tensors[1].shape)} do not broadcast; counted from the last axis, "
                    "sizes must be equal or 1"
                )
    return tuple(shape)


def _telling_strides(tensor: Tensor, rank: int) -> list[int]:
    """The strides once broadcast. An axis of one element says nothing about memory order."""
    own = (
        0 if is_certainly(n == 1) else step
        for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return [*[0] * (rank - tensor.dim()), *own]


def _check_out(
    op: str, out: Tensor, shape: Sequence[int], operands: torch.dtype, device: torch.device
) -> None:
    dtypes.check_tensor(op, "out", out, dtypes.POINTWISE)
    if op == "absdiff":
        dtypes.check_absdiff_output("the dtype of out", out.dtype, operands)
    elif out.dtype != operands:
        raise TypeError(f"{op}: out must have the result's dtype {operands}, got {out.dtype}")
    if out.device != device:
        raise _mixed_devices(op, device, "out", out)
    if tuple(out.shape) != shape:
        raise ValueError(f"{op}: out must have the result's shape {shape}, got {tuple(out.shape)}")
