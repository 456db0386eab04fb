"""Runs calls on a device, and caches their plans.

Applying an op's rules and choosing a kernel takes longer than most kernels run. A plan depends on
how the arguments lie in memory but not on their data, so the next call that looks alike reuses it.
"""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from . import selection
from .allocation import Allocator, Layout, allocator
from .backend import Backend, BackendChangedError, Fill

ALIGNMENT = 16  # no kernel needs more, and every new tensor has this much
CAPACITY = 1024
_OPTION_TYPES = {type(None), tuple, str, torch.dtype}

# Turns a list of results into what the op returns, by the type that `prepare` gave.
_Packer = Callable[[list[Tensor]], Any]
_PACKERS: dict[type, _Packer] = {list: list, tuple: tuple, type(None): lambda _: None}
_ONLY_RESULT: _Packer = itemgetter(0)

_plans: OrderedDict[tuple[Any, ...], tuple[Allocator, list[Layout], Fill, _Packer]] = OrderedDict()
clear = _plans.clear


@dataclass(frozen=True, eq=False)
class Runner:
    """An op's kernel for real tensors. `Op` describes the fields."""

    operands: int
    prepare: Callable[..., Any]
    plan: Callable[..., Fill]

    def run(self, backend: Backend | None, *args: Any, **options: Any) -> Any:
        """Run without the cache, on ``backend`` or else on that of the results' device."""
        results, _, fill, pack = self._plan(backend, args, options)
        fill(*results, *args[: self.operands])
        return pack(results)

    def run_cached(self, *args: Any, **options: Any) -> Any:
        """The tensors must be strided and have memory, since their addresses are read."""
        key = (self, *map(_signature, args))
        if options:
            key += (*options, *map(_signature, options.values()))
        try:
            if known := _plans.get(key):
                allocate, layouts, fill, pack = known
                results = allocate(layouts)
            else:
                results, device, fill, pack = self._plan(None, args, options)
                layouts = [(tuple(x.shape), x.stride(), x.dtype) for x in results]
                _plans[key] = allocator(device), layouts, fill, pack
                if len(_plans) > CAPACITY:
                    # The oldest goes, since noting each use would cost every call.
                    with suppress(KeyError):  # another thread may have cleared the cache
                        _plans.popitem(last=False)
            fill(*results, *args[: self.operands])
            return pack(results)
        except BackendChangedError:
            clear()
        return self.run(None, *args, **options)

    def _plan(
        self, backend: Backend | None, args: tuple[Any, ...], options: dict[str, Any]
    ) -> tuple[list[Tensor], torch.device, Fill, _Packer]:
        prepared = self.prepare(*args, **options)
        pack = _PACKERS.get(type(prepared), _ONLY_RESULT)
        results = [prepared] if pack is _ONLY_RESULT else list(prepared or ())
        device = (results[0] if results else args[-1]).device  # the last argument is then `out`
        if results and not any(map(Tensor.numel, results)):
            return results, device, lambda *_: None, pack
        backend = backend or selection.for_device(device)
        return results, device, self.plan(backend, *results, *args, **options), pack


def _signature(value: Any) -> Any:
    """All that a plan may depend on. It may not depend on the value of a float."""
    kind = type(value)
    if kind in _OPTION_TYPES:  # a quicker test than the next
        return value
    if isinstance(value, Tensor):
        return value.dtype, value.shape, value.stride(), value.device, value.data_ptr() % ALIGNMENT
    if kind is float:
        return kind, torch.get_default_dtype()
    if kind is not list:
        return kind, value
    if value and type(value[0]) is float:
        return kind, len(value)
    return tuple(map(_signature, value) if value and isinstance(value[0], Tensor) else value)
