"""What the pointwise ops' three kinds of call share: broadcasting, devices, fusing and sharding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..._checks.arguments import TENSORS
from ..._checks.dtypes import check_tensor, promoted_dtype
from ..._checks.images import mixed_devices
from ..._core import dtypes
from ..._core.backend import Plan
from ..._core.calls import Call, Operand, PointwiseCall
from ..._core.conversions import as_tensor
from ..._core.memory_order import dense_strides, memory_order
from ..._core.symbolic import are_plain, is_certainly
from ..._runtime.op import Op
from ..._runtime.signature import CallT

Sizes = tuple[int, ...]
# These dtypes are tested to stay exact under Inductor.
_FUSIBLE = (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32, *dtypes.FLOATS)
_HALVES = (torch.float16, torch.bfloat16)


@dataclass(frozen=True)  # torch 2.9's Dynamo cannot call a named tuple
class Overloads:
    """An op's two schemas, by the kind of ``other`` that they take."""

    tensor: Op[Any]
    number: Op[Any]

    @classmethod
    def of(cls, register: Callable[[str, str], Op[Any]]) -> "Overloads":
        """Return both overloads. ``register`` takes a suffix and a declaration of ``other``."""
        return cls(register("", "Tensor other"), register(".Scalar", "Scalar other"))

    def taking(self, call: Any) -> Op[Any]:
        return self.tensor if isinstance(call.other, TENSORS) else self.number

    def __call__(self, call: Any) -> Any:
        return self.taking(call)(call)


def check_operands(op: str, input: Tensor, other: Operand) -> None:
    check_tensor(op, "input", input, dtypes.POINTWISE)
    if isinstance(other, Tensor):
        check_tensor(op, "other", other, dtypes.POINTWISE)


def dtypes_of(op: str, call: PointwiseCall) -> tuple[torch.dtype, torch.dtype]:
    """Return the dtype that a call computes in, and that of its result."""
    promoted = promoted_dtype(op, call.input, call.other)
    result = call.result_dtype or promoted
    return dtypes.compute_dtype(call.input, call.other, promoted, result), result


def is_host_scalar(operand: Operand, result: Tensor) -> bool:
    """Return whether it is a 0-d CPU tensor, the only kind that may lie on another device."""
    return isinstance(operand, Tensor) and operand.device != result.device


def plan_pair(planner: Callable[[Tensor, Any], Plan], out: Tensor, call: Any) -> Plan:
    """Return ``planner(out, call)``, for an op in which ``input`` and ``other`` may swap places."""

    def with_host_scalar(out: Tensor, call: Any) -> None:
        """Run with a 0-d CPU tensor passed on as a number, whose value can change the plan."""
        image, scalar = (call.other, call.input) if swaps else (call.input, call.other)
        call = call.replace(input=image, other=scalar.item())
        planner(out, call)(out, call)

    swaps = is_host_scalar(call.input, out)
    return with_host_scalar if swaps or is_host_scalar(call.other, out) else planner(out, call)


def result_geometry(op: str, *operands: Operand) -> tuple[Sizes, Sizes, torch.device]:
    """Return the shape, strides and device of a result."""
    shape, order, device = broadcast(op, *operands)
    return shape, dense_strides(shape, order), device


def broadcast(op: str, *operands: Operand) -> tuple[Sizes, Sequence[int], torch.device]:
    """Return the operands' common shape, its axes from fastest to slowest, and their device."""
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
    """Return the broadcast strides, with 0 for an axis of one element, which shows no order."""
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
    """Return a number rounded to 16 bits, as eager torch on a CPU does but Inductor 2.9 not."""
    if result.is_cpu and compute in _HALVES:
        return as_tensor(other).to(compute)
    return other


def mapped_in_front(call: Call, mapped: dict[str, int]) -> dict[str, Tensor]:
    """Return the call's tensors, each mapped axis in front of all that the samples broadcast."""
    tensors = {name: x for name, x in vars(call).items() if isinstance(x, Tensor)}
    rank = max(x.dim() - (name in mapped) for name, x in tensors.items())
    for name, axis in mapped.items():
        x = tensors[name]
        tensors[name] = x.movedim(axis, 0)[(slice(None), *[None] * (rank + 1 - x.dim()))]
    return tensors


def one_sample(call: CallT, mapped: dict[str, int]) -> CallT:
    """Return the call as one sample of a mapped function makes it, for the rules to check."""
    for name, axis in mapped.items():
        x = getattr(call, name)
        sample = torch.empty(x.shape[:axis] + x.shape[axis + 1 :], dtype=x.dtype, device="meta")
        call = call.replace(**{name: sample})
    return call


def shardings(call: Call) -> Iterator[tuple[int | None, list[int | None]]]:
    """Yield each axis that the result may be sharded on, with the operands' own, or None."""
    shapes = [operand.shape for operand in call.inputs() if hasattr(operand, "placements")]
    result = torch.broadcast_shapes(*shapes)
    yield None, [None] * len(shapes)
    for back in range(1, len(result) + 1):
        axes = [
            len(shape) - back if back <= len(shape) and shape[-back] == result[-back] else None
            for shape in shapes
        ]
        yield len(result) - back, axes
