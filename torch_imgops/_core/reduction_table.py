"""Each reduction, as the term that an element gives and the way that terms are combined."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .calls import (
    ComparisonCall,
    CountCall,
    ExtremeCall,
    LargestDistanceCall,
    Operand,
    ReductionCall,
)
from .conversions import as_tensor, promote
from .dtypes import has_dtype
from .pointwise_table import ABSDIFF, distance_64, is_below


class Reduction(NamedTuple):
    name: str
    call: type[ReductionCall]
    # Takes the dtype to compute in, the call's operands, and a count's bound.
    term: Callable[..., Tensor]
    combine: Literal["sum", "max", "min"]
    averages: bool

    @property
    def compares(self) -> bool:
        return self.term is not itself

    @property
    def counts(self) -> bool:
        return self.term is exceeds


def itself(compute: torch.dtype, x: Tensor) -> Tensor:
    return x


def distance(compute: torch.dtype, a: Tensor, b: Operand) -> Tensor:
    """Return ``|a - b|``, exact for integers unless it has 65 bits. ``a`` has its shape."""
    if a.dtype == torch.uint8 and compute == torch.int16 and has_dtype(b, a.dtype):
        b = b if isinstance(b, Tensor) else as_tensor(b).to(a.dtype)
        return torch.maximum(a, b).sub_(torch.minimum(a, b))  # quicker than widening
    if compute == torch.uint64:
        return ABSDIFF.formula(a, b, compute, compute)
    if a.dtype == compute:
        return (a - promote(b, compute)).abs_()
    return a.to(compute).sub_(promote(b, compute)).abs_()


def exceeds(compute: torch.dtype, a: Tensor, b: Operand, bound: Any) -> Tensor:
    """Return 1 where the distance is above ``bound``, and 0 elsewhere."""
    if compute == torch.uint64:
        low, carry = distance_64(a, as_tensor(b))
        bound_low = (bound + 2**63) % 2**64 - 2**63
        above = is_below(as_tensor(bound_low), low)
        # Numbers of two digits compare by their high ones, and by the low ones if those are equal.
        return torch.gt(carry.long() + above.long(), bound >> 64).to(torch.uint8)
    distances = distance(compute, a, b)
    if bound < 0 and not compute.is_floating_point:
        return torch.ones_like(distances)
    return distances.gt_(bound)  # a bool result would take a CPU twenty times as long


REDUCTIONS = [
    Reduction("absdiff_sum", ComparisonCall, distance, "sum", averages=False),
    Reduction("absdiff_mean", ComparisonCall, distance, "sum", averages=True),
    Reduction("absdiff_max", LargestDistanceCall, distance, "max", averages=False),
    Reduction("absdiff_count", CountCall, exceeds, "sum", averages=False),
    Reduction("amax", ExtremeCall, itself, "max", averages=False),
    Reduction("amin", ExtremeCall, itself, "min", averages=False),
]
