"""Runs a kernel from an explicit description of its arguments.

``kernel[grid](...)`` compiles anew whenever an integer becomes 1 or a multiple of 16, so random
crops would keep compiling. Here a plan has two parts. A `Kernel` states which facts the compiler
may use, and planners cache it by those facts. A `Launch` adds one shape's sizes and strides.
"""

import functools
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import triton
import triton.language as tl
from triton import knobs

from . import driver, loading
from .casts import triton_dtype

VECTOR_BYTES = 16  # the widest access a thread can make
THREADS_PER_WARP = 32
INTERPRETED = knobs.runtime.interpret
# What a launch takes for a tensor. Only the interpreter needs more than its address.
address: Callable[[torch.Tensor], Any] = (lambda x: x) if INTERPRETED else torch.Tensor.data_ptr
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


NUMBER = Scalar(torch.float64)


class Kernel:
    """A Triton function, and what the compiler may assume of its arguments.

    An argument is a `Pointer`, a `Scalar`, an `Index`, a compile-time constant, or a tuple of
    these; one that is left out is None. ``index`` is the type of every `Index`.
    """

    def __init__(
        self,
        function: triton.JITFunction,
        warps: int,
        index: tl.dtype,
        registers: int | None = None,
        **arguments: Any,
    ) -> None:
        self.index = index
        self._constants: list[tuple[tuple[int, ...], Any]] = []
        self._divisors: list[tuple[tuple[int, ...], int]] = []
        self.codes: dict[tuple[int, ...], str] = {}  # how `struct` packs all but the constants
        self._flatteners: dict[tuple[int, int], Callable[[Any], Any]] = {}
        self.arguments: tuple[Any, ...] = tuple(arguments.get(name) for name in function.arg_names)
        types = self._declare(self.arguments, ())
        facts = tuple(self._constants), tuple(self._divisors)
        self.variant = loading.Variant(function, types, *facts, warps, registers)
        # Constants end the parameters, and by convention have capitals.
        self._first_constant = sum(map(str.islower, function.arg_names))
        self.loaded: dict[int, tuple[Any, driver.Binder | None]] = {}  # by device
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
                self.codes[path] = "Q"
                return "*" + _type_name(triton_dtype(dtype))
            case Index(multiple_of):
                self._divisors.append((path, multiple_of))
                self.codes[path] = "q" if self.index == tl.int64 else "i"
                return _type_name(self.index)
            case Scalar(dtype):
                self.codes[path] = {torch.int64: "q", torch.float64: "d"}[dtype]
                return _type_name(triton_dtype(dtype))
            case _:
                self._constants.append((path, argument))
                return "constexpr"

    def flattener(self, first: int, stop: int) -> Callable[[Any], Any]:
        """Return what gives those arguments as one flat tuple, without the constants."""
        if not (found := self._flatteners.get((first, stop))):
            # One expression is many times as quick as a walk, which each new shape would pay for.
            paths = [(path[0] - first, *path[1:]) for path in self.codes if first <= path[0] < stop]
            items = "".join("x" + "".join(f"[{i}]" for i in path) + "," for path in paths)
            found = self._flatteners[first, stop] = eval(f"lambda x: ({items})")
        return found

    @functools.cached_property
    def nest(self) -> Callable[[tuple[Any, ...]], Any]:
        """Return the inverse of `flattener`. Triton's launcher takes any value for a constant."""
        places = {path: i for i, path in enumerate(self.codes)}

        def source(x: Any, *path: int) -> str:
            if isinstance(x, tuple):
                return "(" + "".join(source(y, *path, i) + "," for i, y in enumerate(x)) + ")"
            return f"x[{places[path]}]" if path in places else "None"

        return eval(f"lambda x: {source(self.arguments)}")  # type: ignore[no-any-return]

    def launch(self, programs: int, *sizes: Any) -> "Launch":
        """Return a launch. ``sizes`` are the last arguments before the constants, nested."""
        stop = self._first_constant
        return Launch(self, programs, self.flattener(stop - len(sizes), stop)(sizes))

    def load(self, device: int, sizes: int) -> tuple[Any, driver.Binder | None]:
        """Return the compiled kernel, and what binds that many sizes to it."""
        compiled = None if INTERPRETED else loading.load(self.variant, device)
        codes, data = "".join(self.codes.values()), len(self.codes) - sizes
        bind = compiled and driver.binder(compiled, device, codes[:data], codes[data:])
        return self.loaded.setdefault(device, (compiled, bind))


@dataclass(slots=True)
class Launch:
    """A kernel with everything but its data filled in.

    The data come first among the kernel's parameters, then ``sizes``, then the constants. Data and
    sizes are both flattened, and leave out any constants among them.
    """

    kernel: Kernel
    programs: int
    sizes: tuple[Any, ...]

    def bind(self, device: int) -> driver.Run:
        """Return a function that takes the data, and runs in the device's current stream."""
        _, bind = self.kernel.loaded.get(device) or self.kernel.load(device, len(self.sizes))
        if bind:
            return bind(self._by_triton, self.programs, self.sizes)
        return functools.partial(self._by_triton, device)

    def _by_triton(self, device: int, *data: Any) -> None:
        kernel, values = self.kernel, data + self.sizes
        if INTERPRETED:
            kernel.variant.function[(self.programs,)](*_as_declared(kernel.arguments, iter(values)))
            return
        with torch.cuda.device(device):
            kernel.loaded[device][0][(self.programs, 1, 1)](*kernel.nest(values))


def _like(original: Any, items: list[Any]) -> Any:
    """Return a tuple of ``items``, with the field names of ``original`` if it has any."""
    return type(original)(*items) if hasattr(original, "_fields") else tuple(items)


def _as_declared(declared: Any, leaves: Iterator[Any]) -> Any:
    """Return the arguments with their field names and constants, which the interpreter needs."""
    if isinstance(declared, tuple):
        return _like(declared, [_as_declared(x, leaves) for x in declared])
    if not isinstance(declared, (Pointer, Scalar, Index)):
        return declared
    value = next(leaves)
    if isinstance(declared, Index):
        assert value % declared.multiple_of == 0, (value, declared)
        return int(value)  # Triton 3.6's interpreter refuses a bool
    if isinstance(declared, Pointer):
        assert value.dtype == declared.dtype
        assert value.data_ptr() % declared.alignment == 0
    return value


def float_bits(number: float) -> int:
    """Return a float64's bits as an int64, since Triton would round a float argument to 32 bits."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


def _type_name(dtype: tl.dtype) -> str:
    return str(dtype).replace("uint", "u").replace("int", "i")


def compile_time(kind: Callable[..., _Record], **fields: Any) -> _Record:
    """Return a record of constants. To pass on an inner one, a kernel names it as a constexpr."""

    def wrapped(x: Any) -> Any:
        if type(x) is tuple:
            return tuple(map(wrapped, x))
        return tl.constexpr(x) if isinstance(x, (int, float, str)) else x

    return kind(**{name: wrapped(x) for name, x in fields.items()})
