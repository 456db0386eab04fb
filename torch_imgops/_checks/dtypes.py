"""Checks dtypes, and promotes those that may be refused."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._core.dtypes import FLOATS, NUMBERS, holding_all

_WIDER_SIGNED = {
    **dict.fromkeys((torch.uint8, torch.int8), torch.int16),
    **dict.fromkeys((torch.uint16, torch.int16), torch.int32),
}


def check_dtype(op: str, name: str, dtype: torch.dtype, allowed: Sequence[torch.dtype]) -> None:
    if dtype not in allowed:
        names = ", ".join(str(each).removeprefix("torch.") for each in allowed)
        choice = "one of " if len(allowed) > 1 else ""
        raise TypeError(f"{op}: {name} must be {choice}{names}; got {dtype}")


def check_tensor(op: str, name: str, tensor: Tensor, allowed: Sequence[torch.dtype]) -> None:
    if tensor.dtype not in allowed:
        check_dtype(op, f"the dtype of {name}", tensor.dtype, allowed)
    check_layout(op, name, tensor)


def check_layout(op: str, name: str, tensor: Tensor) -> None:
    if tensor.is_nested:
        raise TypeError(
            f"{op}: {name} must be a strided tensor, got a nested one; make one call for each "
            f"image in {name}.unbind()"
        )
    if tensor.layout != torch.strided:
        raise TypeError(
            f"{op}: {name} must be a strided tensor, got {tensor.layout}; convert it with "
            ".to_dense()"
        )


def laplacian_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return the dtype of a Laplacian pyramid, which holds any difference of two pixels."""
    check_dtype("laplacian_pyramid", "the dtype of input", dtype, (*_WIDER_SIGNED, *FLOATS))
    return _WIDER_SIGNED.get(dtype, dtype)


def promoted_dtype(op: str, input: Tensor, other: Tensor | float) -> torch.dtype:
    """Return ``torch.result_type``, or NumPy's choice for unsigned types that torch refuses."""
    if not isinstance(other, Tensor):
        return _promoted_with_number(op, input.dtype, other)
    if input.dtype == other.dtype:
        return input.dtype
    if input.is_floating_point() or other.is_floating_point():
        return torch.result_type(input, other)
    if torch.bool in (input.dtype, other.dtype):
        return other.dtype if input.dtype == torch.bool else input.dtype
    if (input.dim() == 0) != (other.dim() == 0):
        return other.dtype if input.dim() == 0 else input.dtype
    if dtype := holding_all([input.dtype, other.dtype]):
        return dtype
    raise TypeError(
        f"{op}: no dtype holds both input ({input.dtype}) and other ({other.dtype}); "
        "convert one of them with .to()"
    )


def _promoted_with_number(op: str, dtype: torch.dtype, number: float) -> torch.dtype:
    if isinstance(number, complex):
        raise TypeError(f"{op}: other must be a Tensor or a real number, got complex")
    if dtype.is_floating_point or isinstance(number, (bool, torch.SymBool)):
        return dtype
    if isinstance(number, (float, torch.SymFloat)):
        return torch.get_default_dtype()
    if dtype == torch.uint64 and number < 0:
        raise TypeError(f"{op}: other must not be negative with a uint64 input, got {number}")
    if dtype == torch.bool:
        return torch.int64 if number < 2**63 else torch.uint64
    return dtype


def check_out_dtype(op: str, name: str, dtype: torch.dtype, operands: torch.dtype) -> None:
    if dtype != operands:
        allowed = FLOATS if operands.is_floating_point else NUMBERS
        check_dtype(op, f"for {operands} operands, {name}", dtype, allowed)
