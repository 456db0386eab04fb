"""What the pointwise ops' three kinds of call share: broadcasting, devices, fusing and sharding."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._checks import dtypes
from ..._checks.arguments import TENSORS
from ..._checks.images import mixed_devices
from ..._checks.memory_order import dense_strides, memory_order
from ..._checks.symbolic import are_plain, is_certainly
from ..._eager.conversions import as_tensor
from ..._runtime.backend import Fill, Operand
from ..._runtime.op import Op

Sizes = tuple[int, ...]
# These dtypes are tested to stay exact under Inductor.
_FUSIBLE = (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32, *dtypes.FLOATS)
_HALVES = (torch.float16, torch.bfloat16)


class Overloads(NamedTuple):
    """An op's two schemas, by the kind of ``other`` that they take."""

    tensor: Op
    number: Op

    @classmethod
    def of(cls, register: Callable[[str, str], Op]) -> "Overloads":
        """``register`` takes an overload's suffix, and its declaration of ``other``."""
        return cls(register("", "Tensor other"), register(".Scalar", "Scalar other"))

    def taking(self, other: Any) -> Op:
        return self.tensor if isinstance(other, TENSORS) else self.number


def check_operands(op: str, input: Tensor, other: Operand) -> None:
    dtypes.check_tensor(op, "input", input, dtypes.POINTWISE)
    if isinstance(other, Tensor):
        dtypes.check_tensor(op, "other", other, dtypes.POINTWISE)


def dtypes_of(
    op: str, input: Tensor, other: Operand, out_dtype: torch.dtype | None = None
) -> tuple[torch.dtype, torch.dtype]:
    """The dtype that a call computes in, and that of its result."""
    promoted = dtypes.promoted(op, input, other)
    result = out_dtype or promoted
    return dtypes.compute_dtype(input, other, promoted, result), result


def is_host_scalar(operand: Operand, result: Tensor) -> bool:
    """Only a 0-d CPU tensor may stand beside the tensors of another device."""
    return isinstance(operand, Tensor) and operand.device != result.device


def plan_pair(plan_for: Callable[..., Fill], out: Tensor, a: Tensor, b: Operand) -> Fill:
    """``plan_for(out, a, b)``, for an op in which the two operands may swap places."""

    def fill_with_host_scalar(out: Tensor, a: Tensor, b: Tensor, *rest: Any) -> None:
        """A 0-d CPU tensor is passed on as a number. Its value can change the plan."""
        image, scalar = (b, a) if is_host_scalar(a, out) else (a, b)
        number = scalar.item()
        plan_for(out, image, number)(out, image, number, *rest)

    if is_host_scalar(a, out) or is_host_scalar(b, out):
        return fill_with_host_scalar
    return plan_for(out, a, b)


def result_geometry(op: str, *operands: Operand) -> tuple[Sizes, Sizes, torch.device]:
    """The shape, strides and device of a result."""
    shape, order, device = broadcast(op, *operands)
    return shape, dense_strides(shape, order), device


def broadcast(op: str, *operands: Operand) -> tuple[Sizes, Sequence[int], torch.device]:
    """The operands' common shape, its axes from the fastest to the slowest, and their device."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    first, last = tensors[0], tensors[-1]
    shape = tuple(first.shape)
    strides, device = first.stride(), first.device
    if (
        len(tensors) <= 2
        and are_plain(*shape, *strides, *last.shape, *last.stride())
        and (shape, device) == (last.shape, last.device)
        and first.is_contiguous()
        and last.is_contiguous()
    ):  # the usual case skips the slower rules
        return shape, range(len(shape) - 1, -1, -1), device
    shape = _broadcast_shape(op, [x.shape for x in tensors])
    telling = [_telling_strides(x.shape, x.stride(), len(shape)) for x in tensors]
    # A 0-d CPU tensor goes with any device.
    devices = [x.device for x in tensors if x.dim() or x.device.type != "cpu"]
    for device in devices:
        if device != devices[0]:
            raise mixed_devices(op, devices[0], "other", device)
    return shape, memory_order(shape, *telling), devices[0] if devices else tensors[0].device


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


def is_fusible(result: Tensor, compute: torch.dtype, *operands: Any) -> bool:
    if result.dtype == torch.bfloat16 and compute in (torch.int32, torch.int64):
        return False  # Triton would round the integer once, where torch goes through float32
    on_device = not any(is_host_scalar(x, result) for x in operands)
    return on_device and result.dtype in _FUSIBLE and all(_suits(x, compute) for x in operands)


def _suits(operand: Any, compute: torch.dtype) -> bool:
    if not isinstance(operand, Tensor):
        # Fusing a symbolic number would recompile for each new value.
        return type(operand) is float or (type(operand) is int and abs(operand) < 2**31)
    if compute in _HALVES:
        return operand.dtype == compute  # Inductor would skip the rounding to 16 bits
    return operand.dtype in _FUSIBLE


def rounded_for_inductor(other: Any, result: Tensor, compute: torch.dtype) -> Any:
    """Eager torch on a CPU rounds a number to 16 bits first, but Inductor in 2.9 does not."""
    if result.is_cpu and compute in _HALVES:
        return as_tensor(other).to(compute)
    return other


def mapped_in_front(operands: Sequence[Any], in_dims: Sequence[Any]) -> list[Any]:
    """Put each mapped axis in front of all the axes that the samples broadcast over."""
    pairs = list(zip(operands, in_dims, strict=False))
    rank = max(x.dim() - (d is not None) for x, d in pairs if isinstance(x, Tensor))
    return [
        x if d is None else x.movedim(d, 0)[(slice(None), *[None] * (rank + 1 - x.dim()))]
        for x, d in pairs
    ]


def sample(x: Any, in_dim: int | None) -> Any:
    """A stand-in for what a mapped function sees, for the rules to look at."""
    if in_dim is None:
        return x
    return torch.empty(x.shape[:in_dim] + x.shape[in_dim + 1 :], dtype=x.dtype, device="meta")


def shardings(operands: Sequence[Any]) -> Iterator[tuple[int | None, list[int | None]]]:
    """The result may be sharded on any axis. An operand that broadcasts over it is replicated."""
    shapes = [operand.shape for operand in operands if hasattr(operand, "placements")]
    result = torch.broadcast_shapes(*shapes)
    yield None, [None] * len(shapes)
    for back in range(1, len(result) + 1):
        axes = [
            len(shape) - back if back <= len(shape) and shape[-back] == result[-back] else None
            for shape in shapes
        ]
        yield len(result) - back, axes
