"""Checks the Python types of arguments, for which the dispatcher's own errors are obscure."""

import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

# Under torch.fx a proxy stands for any value. The op checks the real one.
TENSORS = (Tensor, Proxy)

_REALS = (int, float, numbers.Real)  # the first two are quicker to test
_MAX_LEVELS = 32


def _describe(value: Any) -> str:
    kind = type(value)
    if kind.__module__ == "numpy" and kind.__name__ == "ndarray":
        return "a NumPy array; convert it with torch.from_numpy"
    return kind.__name__


def tensor(op: str, name: str, value: Any) -> None:
    if not isinstance(value, TENSORS):
        raise TypeError(f"{op}: {name} must be a Tensor, got {_describe(value)}")


def tensor_or_number(op: str, name: str, value: Any) -> Any:
    """NumPy's scalars become Python's."""
    if isinstance(value, (*TENSORS, bool, float, torch.SymInt, torch.SymFloat)):
        return value
    if isinstance(value, (int, numbers.Integral)):
        if not -(2**63) <= int(value) < 2**64:
            raise ValueError(f"{op}: {name} must be from -2**63 to 2**64 - 1, got {value}")
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    raise TypeError(f"{op}: {name} must be a Tensor or a real number, got {_describe(value)}")


def _is_integer(value: Any) -> bool:
    kinds = (int, torch.SymInt, Proxy, numbers.Integral)
    return isinstance(value, kinds) and not isinstance(value, bool)


def integers(op: str, name: str, value: Any) -> Any:
    if type(value) is tuple and len(value) == 2 and type(value[0]) is int and type(value[1]) is int:
        return value  # the usual case, quickly
    if isinstance(value, Proxy):
        return value
    if not isinstance(value, (tuple, list)) or not all(_is_integer(item) for item in value):
        raise TypeError(f"{op}: {name} must be a tuple of two ints, got {value!r}")
    return [item if isinstance(item, (int, torch.SymInt, Proxy)) else int(item) for item in value]


def pointwise(op: str, input: Any, other: Any, out_dtype: Any, out: Any) -> Any:
    """Return ``other`` as the ops take it."""
    tensor(op, "input", input)
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        raise TypeError(f"{op}: out_dtype must be a torch.dtype, got {out_dtype!r}")
    if out is not None:
        tensor(op, "out", out)
        if out_dtype not in (None, out.dtype):
            raise TypeError(f"{op}: out must have out_dtype {out_dtype}, got {out.dtype}")
    return tensor_or_number(op, "other", other)


def pyramid(
    op: str, input: Any, size: Any, dim: Any, rounding: Any
) -> tuple[Sequence[int] | None, Sequence[int]]:
    """Return ``size`` and ``dim`` as the ops take them."""
    tensor(op, "input", input)
    if not isinstance(rounding, str):
        raise TypeError(f"{op}: rounding must be 'half_up' or 'half_even', got {rounding!r}")
    return None if size is None else integers(op, "size", size), integers(op, "dim", dim)


def levels(op: str, value: Any) -> int:
    if isinstance(value, Proxy) or not _is_integer(value):
        raise TypeError(f"{op}: levels must be an int, got {value!r}")
    if not 1 <= value <= _MAX_LEVELS:
        raise ValueError(f"{op}: levels must be from 1 to {_MAX_LEVELS}, got {value}")
    return int(value)


def list_of_levels(op: str, value: Any) -> None:
    if not isinstance(value, (tuple, list)):
        raise TypeError(f"{op}: pyramid must be a list of Tensors, got {_describe(value)}")
    if not 1 <= len(value) <= _MAX_LEVELS:
        raise ValueError(f"{op}: pyramid must have 1 to {_MAX_LEVELS} levels, got {len(value)}")
    for i, level in enumerate(value):
        tensor(op, f"pyramid[{i}]", level)


def weights(op: str, value: Any, count: int) -> list[float]:
    if value is None:
        return [1.0] * count
    if not isinstance(value, (tuple, list)) or not all(isinstance(x, _REALS) for x in value):
        hint = "; convert it with .tolist()" if hasattr(value, "tolist") else ""
        raise TypeError(f"{op}: weights must be a tuple of numbers, got {value!r}{hint}")
    if len(value) != count:
        raise ValueError(
            f"{op}: weights must have one number for each of the {count} levels, the low-pass "
            f"included; got {len(value)}"
        )
    return [float(x) for x in value]
