"""Runs a kernel from an explicit description of its arguments.

``kernel[grid](...)`` compiles anew whenever an integer becomes 1 or a multiple of 16, so random
crops would keep compiling. Here a plan has two parts. A `Kernel` states which facts the compiler
may use, and planners cache it by those facts. A `Launch` adds one shape's sizes and strides.
"""

import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import triton
import triton.language as tl
from triton import knobs

from .._core.allocation import allocator
from . import loading
from .casts import triton_dtype

VECTOR_BYTES = 16  # the widest access a thread can make
THREADS_PER_WARP = 32
_INTERPRETED = knobs.runtime.interpret
_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Pointer:
    """A tensor, whose address is a multiple of ``alignment`` bytes."""

    dtype: torch.dtype
    alignment: int = 1


@dataclass(frozen=True)
class Scalar:
    """A number of a fixed type."""

    dtype: torch.dtype


@dataclass(frozen=True)
class Index:
    """A size or stride, of which the compiler learns only that ``multiple_of`` divides it."""

    multiple_of: int = 1


class Kernel:
    """A Triton function, and what the compiler may assume of its arguments.

    An argument is a `Pointer`, a `Scalar`, an `Index`, a compile-time constant, or a tuple of
    these; one that is left out is None. ``index`` is the type of every `Index`.
    """

    def __init__(
        self, function: triton.JITFunction, warps: int, index: tl.dtype, **arguments: Any
    ) -> None:
        self.index = index
        self._constants: list[tuple[tuple[int, ...], Any]] = []
        self._divisors: list[tuple[tuple[int, ...], int]] = []
        self.arguments: tuple[Any, ...] = tuple(arguments.get(name) for name in function.arg_names)
        types = self._declare(self.arguments, ())
        facts = tuple(self._constants), tuple(self._divisors)
        self.variant = loading.Variant(function, types, *facts, warps)
        # The constants that end the parameters, by the convention of their capitals.
        self.last_arguments = self.arguments[sum(map(str.islower, function.arg_names)) :]
        self.loaded = loading.by_device(self.variant)
        self.capacities: dict[int | None, int] = {}  # by device, once a planner has asked for them

    def _declare(self, argument: Any, path: tuple[int, ...]) -> Any:
        """Return the argument's type in Triton's notation, and note what is known about it."""
        match argument:
            case tuple():
                return _like(
                    argument, [self._declare(x, (*path, i)) for i, x in enumerate(argument)]
                )
            case Pointer(dtype, alignment):
                self._divisors.append((path, alignment))
                return "*" + _type_name(triton_dtype(dtype))
            case Index(multiple_of):
                self._divisors.append((path, multiple_of))
                return _type_name(self.index)
            case Scalar(dtype):
                return _type_name(triton_dtype(dtype))
            case _:
                self._constants.append((path, argument))
                return "constexpr"


class Launch:
    """A kernel with everything but its data filled in.

    The data come first among the kernel's parameters, then ``sizes``, then the constants. Sizes are
    plain tuples, which a launcher reads faster than named ones. Any value may stand for a constant.
    """

    __slots__ = ("kernel", "programs", "sizes")

    def __init__(self, kernel: Kernel, programs: int, *sizes: Any) -> None:
        self.kernel, self.programs, self.sizes = kernel, programs, sizes + kernel.last_arguments

    def __call__(self, beside: torch.Tensor, *data: Any) -> None:
        """Run on the device of ``beside``, in its current stream."""
        kernel, arguments = self.kernel, data + self.sizes
        if _INTERPRETED:
            kernel.variant.function[(self.programs,)](*_as_declared(kernel.arguments, arguments))
            return
        device = beside.get_device()
        loaded = kernel.loaded.get(device) or loading.load(kernel.variant, device)
        loaded.launch(self.programs, arguments)


def _like(original: Any, items: list[Any]) -> Any:
    """A tuple of ``items``, with the field names of ``original`` if it has any."""
    return type(original)(*items) if hasattr(original, "_fields") else tuple(items)


def _as_declared(declared: Any, value: Any) -> Any:
    """The interpreter needs the field names and the constants that a compiled kernel has."""
    if isinstance(declared, tuple):
        assert isinstance(value, tuple), value  # a GPU's launcher takes no list
        return _like(declared, [_as_declared(*x) for x in zip(declared, value, strict=True)])
    if isinstance(declared, Index):
        assert value % declared.multiple_of == 0, (value, declared)
    if isinstance(declared, Pointer):
        assert value.dtype == declared.dtype
        assert value.data_ptr() % declared.alignment == 0
    return value if isinstance(declared, (Pointer, Scalar, Index)) else declared


def float_bits(number: float) -> int:
    """Triton would round a float argument to 32 bits, so its bits are passed as an int64."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


def _type_name(dtype: tl.dtype) -> str:
    return str(dtype).replace("uint", "u").replace("int", "i")


def addresses(tensors: Iterable[torch.Tensor]) -> tuple[Any, ...]:
    """Triton asks the driver about each tensor that it is given, but not about an address."""
    return tuple(tensors if _INTERPRETED else map(torch.Tensor.data_ptr, tensors))


def compile_time(kind: Callable[..., _Record], **fields: Any) -> _Record:
    """A record of constants for a kernel. To pass on one within it, name that by a constexpr."""

    def wrapped(x: Any) -> Any:
        if type(x) is tuple:
            return tuple(map(wrapped, x))
        return tl.constexpr(x) if isinstance(x, (int, float, str)) else x

    return kind(**{name: wrapped(x) for name, x in fields.items()})


class Scratch:
    """A plan's temporary arrays. Each call allocates one buffer for them all."""

    def __init__(self, device: torch.device) -> None:
        self._allocate, self._length = allocator(device), 0

    def reserve(
        self, dtype: torch.dtype, counts: Iterable[int], alignment: int = VECTOR_BYTES
    ) -> Callable[[torch.Tensor], list[Any]]:
        """Return what gives these arrays' addresses in a buffer."""
        starts, start = [], self._length
        for count in counts:
            starts.append(start)
            start += count * dtype.itemsize + alignment - 1 & -alignment
        self._length = start + VECTOR_BYTES - 1 & -VECTOR_BYTES
        if _INTERPRETED:
            return lambda buffer: [buffer[start:].view(dtype) for start in starts]
        return lambda buffer: [*map(buffer.data_ptr().__add__, starts)]

    def allocate(self) -> torch.Tensor:
        """Hold the buffer until the last launch."""
        return self._allocate([((self._length,), (1,), torch.uint8)])[0]
