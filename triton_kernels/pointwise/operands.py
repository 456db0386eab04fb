"""Describes operands, which are tensors that broadcast or numbers, as kernels take them."""

from typing import Any

import torch
from torch import Tensor

from ..._core.calls import Operand
from ..launch import address, float_bits
from ..layout import span


def number_dtype(operand: Operand) -> torch.dtype | None:
    if isinstance(operand, Tensor):
        return None
    if isinstance(operand, float):
        return torch.float64
    return torch.int64 if operand < 2**63 else torch.uint64


def pack(operand: Operand) -> Any:
    if isinstance(operand, Tensor):
        return address(operand)
    if isinstance(operand, float):
        return float_bits(operand)
    return int(operand) if operand < 2**63 else operand - 2**64


def last_offset(x: Tensor, step: int, in_vectors: bool, widest: int = 1) -> int | None:
    """Return the last element's offset if unaligned rows are cut out of words, or else None.

    Those are rows of adjacent numbers of up to ``widest`` bytes, which is 1 or 2.
    """
    is_narrow = x.itemsize <= widest and x.dtype != torch.bool
    return span(x) - 1 if is_narrow and step == 1 and not in_vectors else None
