"""Finds out, through private names, when the dispatcher has no work and can be skipped.

The package works without this module: if importing it fails, as the checks at its end see to when
a name has changed, calls take the public route.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

from .torch_private import is_below_autograd

_Route = TypeVar("_Route")

unpack_dual = torch._unpack_dual
_keys_of, _keys_of_thread = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set
is_profiling = torch._C._autograd._profiler_enabled


def _bits(*keys: str) -> int:
    sets = (torch.DispatchKeySet(getattr(torch.DispatchKey, key)) for key in keys)
    return reduce(or_, (each.raw_repr() for each in sets))


_PLAIN_KEYS = {_bits("CPU", "AutogradCPU"), _bits("CUDA", "AutogradCUDA")}
# A thread or a tensor may have these keys without any effect on our ops.
_ALL_BUT_INERT = ~_bits("BackendSelect", "ADInplaceOrView", "AutocastCPU", "AutocastCUDA")
_ALL_BUT_PLAIN = _ALL_BUT_INERT & ~reduce(or_, _PLAIN_KEYS)


def choose(args: Sequence[Any], with_graph: _Route, without_graph: _Route) -> _Route | None:
    """Return what to call in place of the dispatcher, or None if the dispatcher has work to do.

    It has work for a mode, a subclass, a transform, a tracer, the profiler, forward mode, and any
    tensor that is not plain, strided and on a CPU or GPU.
    """
    if (
        has_torch_function(args)
        or _keys_of_thread().raw_repr() & _ALL_BUT_INERT
        or forward_ad._current_level >= 0
        or is_profiling()
    ):
        return None
    requires_grad = False
    for x in args:
        if isinstance(x, Tensor):
            if _keys_of(x).raw_repr() & _ALL_BUT_PLAIN:
                return None
            requires_grad |= x.requires_grad
    if requires_grad and torch.is_grad_enabled():
        return None if is_below_autograd() else with_graph
    return without_graph


def only_the_device_is_left(keys: torch.DispatchKeySet) -> bool:
    """Return whether an Autograd kernel may skip its second trip through the dispatcher."""
    return keys.raw_repr() in _PLAIN_KEYS


_meta = torch.empty(0, device="meta")
if not (
    _keys_of(_meta).raw_repr() & _ALL_BUT_PLAIN
    and isinstance(_keys_of_thread().raw_repr(), int)
    and isinstance(forward_ad._current_level, int)
    and isinstance(is_profiling(), bool)
    and unpack_dual(_meta, level=0)[1] is None
):
    raise ImportError("a private torch name has changed its meaning")
