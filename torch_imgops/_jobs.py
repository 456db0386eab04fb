"""Runs planned calls, and remembers their plans.

Applying the rules and choosing a kernel takes longer than most kernels run. A plan depends on how
its arguments lie in memory but not on their data, so the next call that looks the same reuses it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

# Writes the outputs from the op's positional arguments. It is kept, so it must hold no tensor.
Fill = Callable[[Sequence[Tensor], Sequence[Any]], None]

_ALIGNMENT = 16  # no plan asks more of an address, and every new tensor has it
_CAPACITY = 1024


class Job(NamedTuple):
    """A checked call's new results, and how to fill them."""

    results: Sequence[Tensor]
    fill: Fill


_Blank = tuple[Sequence[int], Sequence[int], torch.dtype, torch.device]
_remembered: dict[tuple[Any, ...], tuple[list[_Blank], Fill]] = {}


def run(plan: Callable[..., Job], *args: Any, **options: Any) -> Any:
    return _finish(*plan(*args, **options), args)


def run_remembering(plan: Callable[..., Job], *args: Any, **options: Any) -> Any:
    """As `run`, for strided tensors that have memory."""
    key = (plan, *map(_signature, args), *options, *map(_signature, options.values()))
    if known := _remembered.get(key):
        blanks, fill = known
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=device)
            for shape, strides, dtype, device in blanks
        ]
        return _finish(results, fill, args)
    job = plan(*args, **options)
    if len(_remembered) >= _CAPACITY:
        _remembered.clear()  # one step, so threads need no lock
    _remembered[key] = [(x.shape, x.stride(), x.dtype, x.device) for x in job.results], job.fill
    return _finish(*job, args)


def _signature(value: Any) -> Any:
    """All that a plan may depend on."""
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride(), value.device, value.data_ptr() % _ALIGNMENT
    kind = type(value)
    if kind is float:
        return kind, torch.get_default_dtype()
    if kind is list:
        return tuple(map(_signature, value) if value and isinstance(value[0], Tensor) else value)
    return kind, value


def _finish(results: Sequence[Tensor], fill: Fill, args: Sequence[Any]) -> Any:
    fill(results, args)
    return results[0] if len(results) == 1 else tuple(results) or None
