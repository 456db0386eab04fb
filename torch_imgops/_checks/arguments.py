"""Checks the Python types of arguments, for which the dispatcher's own errors are obscure."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Proxy

from .._core.filter import DefaultCenter
from .._core.symbolic import is_jit_tracing
from .dtypes import check_layout
from .images import check_filter, check_rounding, unknown_border
from .messages import shown

# Under torch.fx a proxy stands for any value. The op checks the real one.
TENSORS = (Tensor, Proxy)

_MAX_LEVELS = 32
_MAX_AXES = 64  # as in torch
_COLOUR_HINT = (
    "; for a colour, pass a tensor of the image's dtype that broadcasts over its channels: "
    "image.new_tensor(colour) for (H, W, C), and that with .view(-1, 1, 1) for (C, H, W)"
)


def _describe(value: Any) -> str:
    kind = type(value)
    if kind.__module__ == "numpy" and kind.__name__ == "ndarray":
        return "a NumPy array; convert it with torch.from_numpy"
    if kind.__module__ == "numpy" and kind.__name__ in ("bool", "bool_"):
        return "a NumPy bool; convert it with bool()"
    return kind.__name__


def _is_sequence(value: Any) -> bool:
    """Return whether it is a sequence but no string. Config libraries have their own lists."""
    return isinstance(value, (tuple, list, Sequence)) and not isinstance(value, (str, bytes))


def _length(sequence: Any) -> float:
    """Ask this first, since going through ``range(10**9)`` takes minutes."""
    try:
        return len(sequence)
    except OverflowError:
        return math.inf


def as_float(op: str, name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{op}: {name} must fit in a float, which ends at 1.8e308") from None


def _tolist_hint(value: Any) -> str:
    return "; convert it with .tolist()" if getattr(value, "ndim", None) == 1 else ""


def tensor(op: str, name: str, value: Any) -> None:
    if type(value) is Tensor:
        return  # the op checks its layout, and only once for each plan
    if isinstance(value, Tensor):
        check_layout(op, name, value)
    elif not isinstance(value, Proxy):
        raise TypeError(f"{op}: {name} must be a Tensor, got {_describe(value)}")


def tensor_or_number(op: str, name: str, value: Any) -> Any:
    if isinstance(value, TENSORS):
        tensor(op, name, value)
        return value
    if (converted := _as_number(op, name, value)) is not None:
        return converted
    hint = _COLOUR_HINT if _is_sequence(value) else ""
    raise TypeError(f"{op}: {name} must be a Tensor or a real number, got {_describe(value)}{hint}")


def number(op: str, name: str, value: Any) -> Any:
    if (converted := value if isinstance(value, Proxy) else _as_number(op, name, value)) is None:
        hint = "; convert it with .item()" if isinstance(value, Tensor) else ""
        raise TypeError(f"{op}: {name} must be a real number, got {_describe(value)}{hint}")
    return converted


def _as_number(op: str, name: str, value: Any) -> Any:
    """Return it as a Python number, if it is one or a subclass such as NumPy's, or else None."""
    if type(value) in (bool, float, torch.SymInt, torch.SymFloat):
        return value
    if isinstance(value, (int, numbers.Integral)):
        if not -(2**63) <= int(value) < 2**64:
            raise ValueError(f"{op}: {name} must be from -2**63 to 2**64 - 1, got {value}")
        return int(value)
    return as_float(op, name, value) if isinstance(value, numbers.Real) else None


def _is_integer(value: Any) -> bool:
    if isinstance(value, Tensor):
        return bool(is_jit_tracing())
    kinds = (int, torch.SymInt, Proxy, numbers.Integral)
    return isinstance(value, kinds) and not isinstance(value, bool)


def integers(op: str, name: str, value: Any) -> Any:
    if type(value) is tuple and len(value) == 2 and type(value[0]) is int and type(value[1]) is int:
        return value  # the usual case skips the slower tests
    if isinstance(value, Proxy):
        return value
    is_sequence = _is_sequence(value)
    if is_sequence and _length(value) > _MAX_AXES:
        raise ValueError(f"{op}: {name} must be a tuple of two ints, got {_length(value)} items")
    if not is_sequence or not all(_is_integer(item) for item in value):
        hint = "; a border goes by keyword, as border=..." if isinstance(value, str) else ""
        hint = hint or _tolist_hint(value)
        raise TypeError(f"{op}: {name} must be a tuple of two ints, got {shown(value)}{hint}")
    return tuple([x if isinstance(x, (int, torch.SymInt, *TENSORS)) else int(x) for x in value])


def border_and_center(op: str, border: Any, center: Any) -> tuple[str, float]:
    """Return both as the ops take them, with a pair of borders as one string."""
    if not isinstance(border, (str, Proxy)):
        is_pair = _is_sequence(border) and _length(border) == 2
        if not is_pair or not all(isinstance(name, str) for name in border):
            raise unknown_border(op, TypeError, border)
        border = ",".join(border)
    if type(center) is DefaultCenter:
        return border, 0.375  # a literal, as that class explains
    return border, float(number(op, "center", center))


def optional_dtype(op: str, out_dtype: Any) -> None:
    if out_dtype is not None and not isinstance(out_dtype, (torch.dtype, Proxy)):
        raise TypeError(f"{op}: out_dtype must be a torch.dtype, got {shown(out_dtype)}")


def pointwise(op: str, input: Any, other: Any, out_dtype: Any, out: Any) -> Any:
    """Return ``other`` as the ops take it."""
    tensor(op, "input", input)
    optional_dtype(op, out_dtype)
    if out is not None:
        tensor(op, "out", out)
        if out_dtype not in (None, out.dtype):
            raise TypeError(f"{op}: out must have out_dtype {out_dtype}, got {out.dtype}")
    return tensor_or_number(op, "other", other)


def reduction_options(op: str, input: Any, dim: Any, keepdim: Any) -> Any:
    """Return ``dim`` as the ops take it."""
    tensor(op, "input", input)
    if not isinstance(keepdim, (bool, Proxy)):
        raise TypeError(f"{op}: keepdim must be a bool, got {shown(keepdim)}")
    if dim is None or isinstance(dim, Proxy):
        return dim
    axes = dim if type(dim) is tuple or (type(dim) is not int and _is_sequence(dim)) else (dim,)
    if _length(axes) > _MAX_AXES:
        raise ValueError(f"{op}: dim must name at most {_MAX_AXES} axes, got {_length(axes)}")
    if all(type(axis) is int for axis in axes):  # the usual case skips the slower tests
        return tuple(axes)
    if not all(_is_integer(axis) for axis in axes):
        raise TypeError(
            f"{op}: dim must be an int, a tuple of ints or None, got {_describe_dim(dim)}"
        )
    return tuple(x if isinstance(x, Proxy) else int(x) for x in axes)


def _describe_dim(dim: Any) -> str:
    if isinstance(dim, Tensor):
        return "a Tensor; convert it with .tolist()"
    return f"{shown(dim)}{_tolist_hint(dim)}"


def are_usual(input: Any, dim: Any, rounding: Any) -> bool:
    """Return whether a filter's arguments need neither converting nor the slower tests."""
    is_pair = type(dim) is tuple and len(dim) == 2 and type(dim[0]) is int and type(dim[1]) is int
    return is_pair and type(input) is Tensor and type(rounding) is str


def filter_options(
    op: str, input: Any, size: Any, dim: Any, rounding: Any
) -> tuple[Sequence[int] | None, Sequence[int]]:
    """Return ``size`` and ``dim`` as the ops take them."""
    tensor(op, "input", input)
    if not isinstance(rounding, str):
        check_rounding(op, rounding)
    return None if size is None else integers(op, "size", size), integers(op, "dim", dim)


def module_options(
    module: str, dim: Any, border: Any, center: Any, *, takes_zeros: bool = False
) -> None:
    """Refuse, when a module is built, the options that no image could make right."""
    if len(axes := integers(module, "dim", dim)) != 2 or axes[0] == axes[1]:
        raise ValueError(f"{module}: dim must name two different axes, got {tuple(dim)}")
    check_filter(module, *border_and_center(module, border, center), takes_zeros=takes_zeros)


def filter_module_options(
    module: str, size: Any, dim: Any, border: Any, center: Any, rounding: Any
) -> None:
    """Do as `module_options` does, for a module of pyr_up or pyr_down."""
    if size is not None and (len(sides := integers(module, "size", size)) != 2 or min(sides) < 1):
        raise ValueError(f"{module}: size must be a positive (height, width), got {tuple(size)}")
    module_options(module, dim, border, center, takes_zeros=True)
    check_rounding(module, rounding)


def levels(op: str, value: Any) -> int:
    if type(value) is int and 1 <= value <= _MAX_LEVELS:
        return value  # the usual case skips the slower tests
    if isinstance(value, Proxy) or not _is_integer(value):
        raise TypeError(f"{op}: levels must be an int, got {shown(value)}")
    if not 1 <= value <= _MAX_LEVELS:
        raise ValueError(f"{op}: levels must be from 1 to {_MAX_LEVELS}, got {value}")
    return int(value)


def list_of_levels(op: str, value: Any) -> list[Tensor]:
    if not _is_sequence(value) and not isinstance(value, torch.nn.ParameterList):
        raise TypeError(f"{op}: pyramid must be a list of Tensors, got {_describe(value)}")
    if not 1 <= _length(value) <= _MAX_LEVELS:
        raise ValueError(f"{op}: pyramid must have 1 to {_MAX_LEVELS} levels, got {_length(value)}")
    for i, level in enumerate(value):
        if type(level) is not Tensor:  # this spares plain tensors the making of a name
            tensor(op, f"pyramid[{i}]", level)
    return list(value)


def sequence(op: str, name: str, value: Any, items: str) -> float:
    """Return its length."""
    if not _is_sequence(value) and not isinstance(value, torch.nn.ParameterList):
        raise TypeError(f"{op}: {name} must be a list of {items}, got {_describe(value)}")
    return _length(value)


def weights(op: str, value: Any, count: int) -> list[float]:
    if value is None:
        return [1.0] * count
    if _is_sequence(value) and _length(value) != count:
        raise ValueError(
            f"{op}: weights must have one number for each of the {count} levels, the low-pass "
            f"included; got {_length(value)}"
        )
    return _floats(op, "weights", value, "a tuple of numbers")


def gains(op: str, value: Any) -> Any:
    if isinstance(value, TENSORS):
        tensor(op, "gains", value)
        return value
    if _is_sequence(value):
        count_of_gains(op, _length(value))
    return _floats(op, "gains", value, "a tuple of numbers or one Tensor")


def count_of_gains(op: str, count: float) -> None:
    if not 1 <= count <= _MAX_LEVELS:
        raise ValueError(
            f"{op}: gains must have an entry for each of 1 to {_MAX_LEVELS} levels, the low-pass "
            f"last; got {count}"
        )


def _floats(op: str, name: str, value: Any, wanted: str) -> list[float]:
    if not _is_sequence(value) or not (
        set(map(type, value)) <= {int, float} or all(isinstance(x, numbers.Real) for x in value)
    ):
        raise TypeError(f"{op}: {name} must be {wanted}, got {shown(value)}{_tolist_hint(value)}")
    return [as_float(op, name, x) for x in value]


def interval(op: str, name: str, value: Any) -> tuple[float, float]:
    is_pair = _is_sequence(value) and _length(value) == 2
    if not is_pair or not all(isinstance(x, numbers.Real) for x in value):
        raise TypeError(f"{op}: {name} must be two numbers, (low, high), got {shown(value)}")
    low, high = (as_float(op, name, x) for x in value)
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"{op}: {name} must be finite, with the lower first, got {tuple(value)}")
    return low, high
