"""Finds the least value of each row of a table of another kernel's partial results."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl

from ..launch import Index, Kernel, Pointer
from ..script import Script, picker

_TILE, _INF = tl.constexpr(4096), tl.constexpr(float("inf"))


@triton.jit
def reduce_rows_to_minima(minima: tl.tensor, table: tl.tensor, length: tl.tensor) -> None:
    lanes, row = tl.arange(0, _TILE), table + tl.program_id(0) * length
    least = tl.full((_TILE,), _INF, minima.dtype.element_ty)
    for first in range(0, length, _TILE):
        least = tl.minimum(least, tl.load(row + first + lanes, first + lanes < length, _INF))
    tl.store(minima + tl.program_id(0), tl.min(least))


@functools.cache
def _kernel(dtype: torch.dtype) -> Kernel:
    data: dict[str, Any] = {"minima": Pointer(dtype), "table": Pointer(dtype), "length": Index()}
    return Kernel(reduce_rows_to_minima, 8, tl.int64, **data)


def add_minima(script: Script, table: int, dtype: torch.dtype, rows: int, length: int) -> int:
    """Add the launch for the table in that slot, and return the slot of the minima."""
    if length == 1:
        return table
    kernel, (minima,) = _kernel(dtype), script.scratch(dtype, [rows])
    script.add(kernel.launch(rows, length), picker(kernel, minima, table))
    return minima
