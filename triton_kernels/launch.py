"""Compiles and runs a kernel from an explicit description of its arguments.

``kernel[grid](...)`` compiles anew whenever an integer becomes 1 or a multiple of 16, so random
crops would keep compiling. Here a plan states which facts the compiler may use, and those facts
alone tell one compiled variant from another.
"""

import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompiledKernel

from .._runtime import fast_path
from .._runtime.backend import BackendChangedError
from .._runtime.selection import give_up_on_triton
from .casts import triton_dtype

VECTOR_BYTES = 16  # the widest access a thread can make
THREADS_PER_WARP = 32
_INTERPRETED = knobs.runtime.interpret

_Launcher = Callable[[int, tuple[Any, ...]], None]  # takes the count of programs, and the arguments


@dataclass(frozen=True)
class Pointer:
    """A tensor given at each call, whose address is a multiple of ``alignment`` bytes."""

    dtype: torch.dtype
    alignment: int = 1


@dataclass(frozen=True)
class Word:
    """A signed 64-bit integer. Without a value, it is given at each call."""

    value: int | None = None


@dataclass(frozen=True)
class Index:
    """A size or stride, of which the compiler learns only that ``multiple_of`` divides it."""

    value: int
    multiple_of: int = 1


class Variant(NamedTuple):
    """All that a compiled kernel depends on, but for the GPU."""

    kernel: triton.JITFunction
    types: tuple[Any, ...]
    constants: tuple[tuple[tuple[int, ...], Any], ...]
    divisors: tuple[tuple[tuple[int, ...], int], ...]
    warps: int

    def compile(self, target: GPUTarget | None = None) -> CompiledKernel:
        """Build for ``target``, or for the current device."""
        source = ASTSource(
            self.kernel,
            dict(zip(self.kernel.arg_names, self.types, strict=True)),
            dict(self.constants),
            {path: [["tt.divisibility", divisor]] for path, divisor in self.divisors},
        )
        # The compiler may not fuse multiply-adds itself, so kernels round as the reference does.
        # Overflow checks are dropped outside debug mode, but only after slowing the compiler.
        options = {"num_warps": self.warps, "enable_fp_fusion": False, "sanitize_overflow": False}
        return triton.compile(source, target, options)

    def load(self, device: int) -> _Launcher:
        """Build for ``device``, which is the current one, and load the binary into it."""
        kernel = self.compile()
        kernel[(1, 1, 1)]  # asking for a launcher loads the binary

        def launch(programs: int, arguments: tuple[Any, ...]) -> None:
            with torch.cuda.device(device):
                kernel[(programs, 1, 1)](*arguments)

        return fast_path.launcher(kernel, device, launch) if fast_path else launch


class Launch:
    """A kernel with everything but its data filled in.

    An argument is a `Pointer`, a `Word`, an `Index`, a compile-time constant, or a tuple of
    these; one that is left out is None. What is given at each call comes first among the kernel's
    parameters. ``index`` is the type of every `Index`.
    """

    def __init__(
        self,
        kernel: triton.JITFunction,
        programs: int,
        warps: int,
        index: tl.dtype,
        **arguments: Any,
    ) -> None:
        self.programs = programs
        self._index_type = index
        self._constants: list[tuple[tuple[int, ...], Any]] = []
        self._divisors: list[tuple[tuple[int, ...], int]] = []
        ordered = tuple(arguments.get(name) for name in kernel.arg_names)
        types = self._declare(ordered, ())
        facts = tuple(self._constants), tuple(self._divisors)
        self.variant = Variant(kernel, types, *facts, warps)
        self._values = _values(ordered)
        self._loaded: dict[int, _Launcher] = {}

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
            case Index(_, multiple_of):
                self._divisors.append((path, multiple_of))
                return _type_name(self._index_type)
            case Word():
                return "i64"
            case _:
                self._constants.append((path, argument))
                return "constexpr"

    def __call__(self, beside: torch.Tensor, *data: Any) -> None:
        """Run on the device of ``beside``, in its current stream."""
        arguments = data + self._values[len(data) :]
        if _INTERPRETED:
            self.variant.kernel[(self.programs,)](*arguments)
            return
        device = beside.get_device()
        (self._loaded.get(device) or self._load(device))(self.programs, arguments)

    def _load(self, device: int) -> _Launcher:
        # Triton shows a kernel's launcher before it has loaded the binary, so threads take turns.
        with _loading, torch.cuda.device(device):
            if (self.variant, device) not in _kernels:
                _kernels[self.variant, device] = _build(self.variant, device)
        self._loaded[device] = _kernels[self.variant, device]
        return self._loaded[device]


_kernels: dict[tuple[Variant, int], _Launcher] = {}  # a kernel is loaded into one device only
_loading = threading.Lock()


@triton.jit
def _nothing() -> None:
    pass


def _build(variant: Variant, device: int) -> _Launcher:
    """A failure is the kernel's own, and raises, unless Triton cannot load an empty kernel either.

    Asking beforehand would slow every first call, and a disk cache that is partly warm can hide a
    missing C compiler until any later kernel.
    """
    try:
        return variant.load(device)
    except Exception:
        try:
            Variant(_nothing, (), (), (), warps=1).load(device)
        except Exception as error:
            give_up_on_triton(error)
            raise BackendChangedError from error
        raise


def _like(original: Any, items: list[Any]) -> Any:
    """A tuple of ``items``, with the field names of ``original`` if it has any."""
    return type(original)(*items) if hasattr(original, "_fields") else tuple(items)


def _values(argument: Any) -> Any:
    if isinstance(argument, tuple):
        # Only the interpreter needs the field names, and a launcher reads plain tuples faster.
        return _like(argument if _INTERPRETED else (), list(map(_values, argument)))
    return argument.value if isinstance(argument, (Index, Word)) else argument


def float_bits(number: float) -> int:
    """Triton would round a float argument to 32 bits, so its bits are passed as a `Word`."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


def _type_name(dtype: tl.dtype) -> str:
    return str(dtype).replace("uint", "u").replace("int", "i")


def addresses(*tensors: torch.Tensor) -> list[Any]:
    """Triton asks the driver about each tensor that it is given, but not about an address."""
    return [x if _INTERPRETED else x.data_ptr() for x in tensors]
