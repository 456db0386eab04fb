"""Runs calls on a device, and caches their plans.

Applying an op's rules and choosing a kernel takes longer than most kernels run. A plan depends on
how the arguments lie in memory but not on their data, so the next call that looks alike reuses it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import fast_path, selection
from .backend import Backend, BackendChangedError, Fill

ALIGNMENT = 16  # no kernel needs more, and every new tensor has this much
CAPACITY = 1024
_OPTION_TYPES = {type(None), tuple, str, torch.dtype}

_plans: dict[tuple[Any, ...], tuple[list[Callable[[], Tensor]], Fill]] = {}
clear = _plans.clear


@dataclass(frozen=True, eq=False)
class Runner:
    """An op's kernel for real tensors. `Op` describes the fields."""

    operands: int
    prepare: Callable[..., Any]
    plan: Callable[..., Fill]

    def run(self, backend: Backend | None, *args: Any, **options: Any) -> Any:
        """Run without the cache, on ``backend`` or else on that of the results' device."""
        results, fill = self._plan(backend, args, options)
        return self._finish(results, fill, args)

    def run_cached(self, *args: Any, **options: Any) -> Any:
        """The tensors must be strided and have memory, since their addresses are read."""
        key = (self, *map(_signature, args))
        if options:
            key += (*options, *map(_signature, options.values()))
        try:
            if known := _plans.get(key):
                allocators, fill = known
                if len(allocators) != 1:
                    return self._finish([allocate() for allocate in allocators], fill, args)
                result = allocators[0]()
                fill(result, *args[: self.operands])
                return result
            results, fill = self._plan(None, args, options)
            if len(_plans) >= CAPACITY:
                clear()  # this is one step, so threads need no lock
            _plans[key] = list(map(_allocator_like, results)), fill
            return self._finish(results, fill, args)
        except BackendChangedError:
            clear()
        return self.run(None, *args, **options)

    def _plan(
        self, backend: Backend | None, args: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[list[Tensor], Fill]:
        prepared = self.prepare(*args, **options)
        results = [prepared] if isinstance(prepared, Tensor) else list(prepared or ())
        if results and not any(x.numel() for x in results):
            return results, lambda *_: None
        written = results[0] if results else args[-1]  # the last argument is then `out`
        backend = backend or selection.for_device(written.device)
        return results, self.plan(backend, *results, *args, **options)

    def _finish(self, results: list[Tensor], fill: Fill, args: tuple[Any, ...]) -> Any:
        fill(*results, *args[: self.operands])
        return results[0] if len(results) == 1 else tuple(results) or None


def _signature(value: Any) -> Any:
    """All that a plan may depend on. It may not depend on the value of a float operand."""
    kind = type(value)
    if kind in _OPTION_TYPES:  # a quicker test than the next
        return value
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride(), value.device, value.data_ptr() % ALIGNMENT
    if kind is float:
        return kind, torch.get_default_dtype()
    return kind, tuple(value) if kind is list else value


def _allocator_like(x: Tensor) -> Callable[[], Tensor]:
    public = partial(torch.empty_strided, x.shape, x.stride(), dtype=x.dtype, device=x.device)
    return fast_path.allocator(x, public) if fast_path and x.is_cuda else public
