"""Runs planned calls, and remembers their plans.

Applying the rules and choosing a kernel takes longer than most kernels run. A plan depends on how
its arguments lie in memory but not on their data, so the next call that looks the same reuses it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._torch_private import allocator_like

# Writes the outputs from the op's positional arguments. It is kept, so it must hold no tensor.
Fill = Callable[[Sequence[Tensor], Sequence[Any]], None]

Dim = tuple[int, int]  # the row and column axes, counted from the front

_ALIGNMENT = 16  # no plan asks more of an address, and every new tensor has it
_CAPACITY = 1024


class Job(NamedTuple):
    """A checked call's new results, and how to fill them."""

    results: Sequence[Tensor]
    fill: Fill


class BackendChangedError(Exception):
    """A fill's back end proved unusable and was replaced. The call's arguments are as they were."""


_remembered: dict[tuple[Any, ...], tuple[list[Callable[[], Tensor]], Fill]] = {}


def run(plan: Callable[..., Job], *args: Any, **options: Any) -> Any:
    return _finish(*plan(*args, **options), args)


def run_remembering(plan: Callable[..., Job], *args: Any, **options: Any) -> Any:
    """As `run`, for strided tensors that have memory."""
    key = (plan, *map(_signature, args))
    if options:
        key += (*options, *map(_signature, options.values()))
    try:
        if known := _remembered.get(key):
            allocators, fill = known
            if len(allocators) != 1:
                return _finish([allocate() for allocate in allocators], fill, args)
            result = allocators[0]()
            fill((result,), args)
            return result
        job = plan(*args, **options)
        if len(_remembered) >= _CAPACITY:
            _remembered.clear()  # one step, so threads need no lock
        _remembered[key] = list(map(allocator_like, job.results)), job.fill
        return _finish(*job, args)
    except BackendChangedError:
        _remembered.clear()
    return run(plan, *args, **options)


def _signature(value: Any) -> Any:
    """All that a plan may depend on."""
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride(), value.device, value.data_ptr() % _ALIGNMENT
    kind = type(value)
    if kind is float:
        return kind, torch.get_default_dtype()
    return kind, tuple(value) if kind is list else value


def _finish(results: Sequence[Tensor], fill: Fill, args: Sequence[Any]) -> Any:
    fill(results, args)
    return results[0] if len(results) == 1 else tuple(results) or None
