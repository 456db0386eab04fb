"""Which dtypes the ops take, compute in and return."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SIGNED = (torch.int8, torch.int16, torch.int32, torch.int64)
_UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)
NUMBERS = (*_UNSIGNED, *_SIGNED, *FLOATS)
POINTWISE = (torch.bool, *NUMBERS)
PYRAMID = (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32, *FLOATS)
_WIDER_SIGNED = {
    **dict.fromkeys((torch.uint8, torch.int8), torch.int16),
    **dict.fromkeys((torch.uint16, torch.int16), torch.int32),
}

INTEGER_RANGES = {
    torch.bool: (0, 1),
    **{dtype: (torch.iinfo(dtype).min, torch.iinfo(dtype).max) for dtype in _SIGNED + _UNSIGNED},
}


def check(op: str, name: str, dtype: torch.dtype, allowed: Sequence[torch.dtype]) -> None:
    if dtype not in allowed:
        names = ", ".join(str(each).removeprefix("torch.") for each in allowed)
        choice = "one of " if len(allowed) > 1 else ""
        raise TypeError(f"{op}: {name} must be {choice}{names}; got {dtype}")


def check_tensor(op: str, name: str, tensor: Tensor, allowed: Sequence[torch.dtype]) -> None:
    if tensor.dtype not in allowed:
        check(op, f"the dtype of {name}", tensor.dtype, allowed)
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


def laplacian(dtype: torch.dtype) -> torch.dtype:
    """The dtype of a Laplacian pyramid's levels, which holds any difference of two pixels."""
    check("laplacian_pyramid", "the dtype of input", dtype, (*_WIDER_SIGNED, *FLOATS))
    return _WIDER_SIGNED.get(dtype, dtype)


def of_bands(*arguments: torch.dtype) -> torch.dtype:
    """The float type in which bands are weighted. float32 would drop an int32's last 7 bits."""
    return torch.float64 if {torch.float64, torch.int32} & {*arguments} else torch.float32


def promoted(op: str, input: Tensor, other: Tensor | float) -> torch.dtype:
    """``torch.result_type``, and NumPy's choice for the unsigned types that torch refuses."""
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
    if dtype := _holding_all([input.dtype, other.dtype]):
        return dtype
    raise TypeError(
        f"{op}: no dtype holds both input ({input.dtype}) and other ({other.dtype}); "
        "convert one of them with .to()"
    )


def of_sum(terms: Sequence[torch.dtype]) -> torch.dtype:
    """The dtype that a sum of images promotes to. Their dtypes must be in `PYRAMID`."""
    if terms.count(terms[0]) == len(terms):
        return terms[0]
    if floats := [dtype for dtype in terms if dtype.is_floating_point]:
        return functools.reduce(torch.promote_types, floats)
    dtype = _holding_all(terms)
    assert dtype
    return dtype


def _holding_all(integers: Sequence[torch.dtype]) -> torch.dtype | None:
    low = min([INTEGER_RANGES[dtype][0] for dtype in integers])
    high = max([INTEGER_RANGES[dtype][1] for dtype in integers])
    return _first_that_holds(_SIGNED if low else _UNSIGNED, low, high)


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
        check(op, f"for {operands} operands, {name}", dtype, allowed)


def compute_dtype(
    a: Tensor, b: Tensor | float, operands: torch.dtype, result: torch.dtype
) -> torch.dtype:
    """The wider float type, or an integer type that holds the operands' sum and difference.

    Where none does it is uint64, which stands for "64 bits, each operand with its own signedness".
    """
    if operands.is_floating_point:
        return operands if operands == result else torch.promote_types(operands, result)
    (a_low, a_high), (b_low, b_high) = INTEGER_RANGES[a.dtype], _range_of(b)
    reach = max(a_high, -a_low) + max(b_high, -b_low)
    return _first_that_holds(_SIGNED, -reach, reach) or torch.uint64


def largest_distance(a: Tensor, b: Tensor | float) -> int:
    """The most that ``|a - b|`` can be, for integer operands."""
    (a_low, a_high), (b_low, b_high) = INTEGER_RANGES[a.dtype], _range_of(b)
    return max(a_high - b_low, b_high - a_low)


def _range_of(operand: Tensor | float) -> tuple[int, int]:
    if isinstance(operand, Tensor):
        return INTEGER_RANGES[operand.dtype]
    return int(operand), int(operand)


def _first_that_holds(dtypes: Sequence[torch.dtype], low: int, high: int) -> torch.dtype | None:
    for dtype in dtypes:
        if INTEGER_RANGES[dtype][0] <= low and high <= INTEGER_RANGES[dtype][1]:
            return dtype
    return None
