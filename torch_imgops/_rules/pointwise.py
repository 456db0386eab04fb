"""The rules of the pointwise ops."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import dtypes
from .memory_order import empty_in_order, memory_order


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
    tensors, shape, device = [input], tuple(input.shape), input.device
    if isinstance(other, Tensor):
        dtypes.check_tensor(op, "other", other, dtypes.POINTWISE)
        tensors.append(other)
        shape, device = _broadcast_shape(op, input, other), _common_device(op, input, other)
    operands = dtypes.promoted(op, input, other)

    if out is not None:
        _check_out(op, out, shape, operands, device)
        return Call(out, operands)
    if out_dtype is not None:
        dtypes.check_absdiff_output("out_dtype", out_dtype, operands)
    order = memory_order(shape, *(_telling_strides(tensor, len(shape)) for tensor in tensors))
    return Call(empty_in_order(shape, order, out_dtype or operands, device), operands)


def check_out_needs_no_gradient(op: str, *arguments: Tensor | float) -> None:
    if torch.is_grad_enabled() and any(getattr(a, "requires_grad", False) for a in arguments):
        raise RuntimeError(
            f"{op}: out= does not support automatic differentiation, but an argument requires "
            "grad; leave out= away, or call under torch.no_grad()"
        )


def is_host_scalar(tensor: Tensor) -> bool:
    return tensor.dim() == 0 and tensor.device.type == "cpu"


def _common_device(op: str, input: Tensor, other: Tensor) -> torch.device:
    if input.device == other.device or is_host_scalar(other):
        return input.device
    if is_host_scalar(input):
        return other.device
    raise _mixed_devices(op, input.device, "other", other)


def _mixed_devices(op: str, device: torch.device, name: str, tensor: Tensor) -> RuntimeError:
    return RuntimeError(
        f"{op}: Expected all tensors to be on the same device, but got {name} on {tensor.device} "
        f"beside {device}"
    )


def _broadcast_shape(op: str, input: Tensor, other: Tensor) -> tuple[int, ...]:
    rank = max(input.dim(), other.dim())
    padded = [(1,) * (rank - tensor.dim()) + tuple(tensor.shape) for tensor in (input, other)]
    shape = []
    for n, m in zip(*padded, strict=True):
        if not (m == 1 or n == 1 or n == m):
            raise ValueError(
                f"{op}: input of shape {tuple(input.shape)} and other of shape "
                f"{tuple(other.shape)} do not broadcast; counted from the last axis, sizes must "
                "be equal or 1"
            )
        shape.append(m if n == 1 else n)
    return tuple(shape)


def _telling_strides(tensor: Tensor, rank: int) -> list[int]:
    """The strides once broadcast. An axis of one element says nothing about memory order."""
    own = (0 if n == 1 else step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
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
