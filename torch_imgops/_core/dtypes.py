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
INTEGER_RANGES = {
    torch.bool: (0, 1),
    **{dtype: (torch.iinfo(dtype).min, torch.iinfo(dtype).max) for dtype in _SIGNED + _UNSIGNED},
}


def of_bands(*arguments: torch.dtype) -> torch.dtype:
    """Return the float type that bands are weighted in. float32 drops 7 bits of an int32."""
    return torch.float64 if {torch.float64, torch.int32} & {*arguments} else torch.float32


def of_sum(terms: Sequence[torch.dtype]) -> torch.dtype:
    """Return the dtype that a sum of images promotes to. Their dtypes must be in `PYRAMID`."""
    if terms.count(terms[0]) == len(terms):
        return terms[0]
    if floats := [dtype for dtype in terms if dtype.is_floating_point]:
        return functools.reduce(torch.promote_types, floats)
    dtype = holding_all(terms)
    assert dtype
    return dtype


def holding_all(integers: Sequence[torch.dtype]) -> torch.dtype | None:
    low = min([INTEGER_RANGES[dtype][0] for dtype in integers])
    high = max([INTEGER_RANGES[dtype][1] for dtype in integers])
    return _first_that_holds(_SIGNED if low else _UNSIGNED, low, high)


def compute_dtype(
    a: Tensor, b: Tensor | float, operands: torch.dtype, result: torch.dtype
) -> torch.dtype:
    """Return the wider float type, or an integer type that holds the operands' sum and difference.

    Where none does it is uint64, which stands for "64 bits, each operand with its own signedness".
    """
    if operands.is_floating_point:
        return operands if operands == result else torch.promote_types(operands, result)
    (a_low, a_high), (b_low, b_high) = INTEGER_RANGES[a.dtype], _range_of(b)
    reach = max(a_high, -a_low) + max(b_high, -b_low)
    return _first_that_holds(_SIGNED, -reach, reach) or torch.uint64


def largest_distance(a: Tensor, b: Tensor | float) -> int:
    """Return the most that ``|a - b|`` can be, for integer operands."""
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


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """Return the narrowest exact dtype. pyr_down's uint8 sum wraps in int16, but loses no bit."""
    if dtype.is_floating_point:
        return torch.promote_types(dtype, torch.float32)
    return {1: torch.int16, 2: torch.int32, 4: torch.int64}[dtype.itemsize]


def wide_accumulator(dtype: torch.dtype) -> torch.dtype:
    """Return an accumulator of at least 32 bits, since ONNX Runtime cannot clamp int16."""
    return torch.promote_types(accumulator(dtype), torch.int32)


def has_dtype(operand: Tensor | float, dtype: torch.dtype) -> bool:
    """Return whether it is a tensor of that dtype, or a number that fits. Never for bool."""
    if dtype == torch.bool:
        return False
    if isinstance(operand, Tensor):
        return operand.dtype == dtype
    if dtype.is_floating_point:
        return True
    return INTEGER_RANGES[dtype][0] <= operand <= INTEGER_RANGES[dtype][1]
