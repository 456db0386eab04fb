"""The rules of the pointwise ops."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from . import dtypes
from .memory_order import dense_strides, memory_order
from .symbolic import is_certainly

POINTWISE_OPS = ("absdiff", "maximum", "minimum", "fmax", "fmin")

Sizes = tuple[int, ...]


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
    shape, strides, device = _result_geometry(op, input, other)
    operands = dtypes.promoted(op, input, other)

    if out is not None:
        _check_out(op, out, shape, operands, device)
        return Call(out, operands)
    if out_dtype is not None:
        dtypes.check_absdiff_output("out_dtype", out_dtype, operands)
    out = torch.empty_strided(shape, strides, dtype=out_dtype or operands, device=device)
    return Call(out, operands)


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
    shape, strides, device = _result_geometry(formula, input, other, grad)
    return tuple(
        torch.empty_strided(shape, strides, dtype=dtype, device=device)
        if dtype
        else torch.empty(0, dtype=compute, device=device)
        for dtype in (input_grad, other_grad)
    )


def _result_geometry(op: str, *operands: Tensor | float) -> tuple[Sizes, Sizes, torch.device]:
    tensors = [x for x in operands if isinstance(x, Tensor)]
    shape = _broadcast_shape(op, [x.shape for x in tensors])
    telling = [_telling_strides(x.shape, x.stride(), len(shape)) for x in tensors]
    # A 0-d CPU tensor goes with any device.
    devices = [x.device for x in tensors if x.dim() or x.device.type != "cpu"]
    for device in devices:
        if device != devices[0]:
            raise mixed_devices(op, devices[0], "other", device)
    device = devices[0] if devices else tensors[0].device
    return shape, dense_strides(shape, memory_order(shape, *telling)), device


def mixed_devices(op: str, device: torch.device, name: str, other: torch.device) -> RuntimeError:
    return RuntimeError(
        f"{op}: Expected all tensors to be on the same device, but got {name} on {other} "
        f"beside {device}"
    )


def _broadcast_shape(op: str, shapes: list[Sizes]) -> Sizes:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if is_certainly(result[axis] == 1):
                result[axis] = size
            elif not is_certainly(size == 1) and size != result[axis]:
                raise ValueError(
                    f"{op}: input of shape {tuple(shapes[0])} and other of shape "
                    f"{tuple(shapes[1])} do not broadcast; counted from the last axis, "
                    "sizes must be equal or 1"
                )
    return tuple(result)


def _telling_strides(shape: Sizes, strides: Sizes, rank: int) -> list[int]:
    """The strides once broadcast. An axis of one element says nothing about memory order."""
    own = (0 if is_certainly(n == 1) else step for n, step in zip(shape, strides, strict=True))
    return [*[0] * (rank - len(shape)), *own]


def _check_out(
    op: str, out: Tensor, shape: Sequence[int], operands: torch.dtype, device: torch.device
) -> None:
    dtypes.check_tensor(op, "out", out, dtypes.POINTWISE)
    if op == "absdiff":
        dtypes.check_absdiff_output("the dtype of out", out.dtype, operands)
    elif out.dtype != operands:
        raise TypeError(f"{op}: out must have the result's dtype {operands}, got {out.dtype}")
    if out.device != device:
        raise mixed_devices(op, device, "out", out.device)
    if tuple(out.shape) != shape:
        raise ValueError(f"{op}: out must have the result's shape {shape}, got {tuple(out.shape)}")
