"""Runs calls on a device, and caches their plans.

Applying an op's rules and choosing a kernel takes longer than most kernels run. A plan depends on
the options and on how the operands lie in memory, but not on their data, so the next call that
looks alike reuses it.
"""

from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import Any, Generic

import torch
from torch import Tensor

from .._core.allocation import Allocator, allocator
from .._core.backend import Backend, Plan, UnusableError
from .._core.calls import Call
from .._core.images import Layout
from . import selection
from .signature import CallT, Signature

ALIGNMENT = 16  # no kernel needs more, and every new tensor has this much
CAPACITY = 1024
_LOW_ADDRESS = 2**36  # a tensor whose storage was freed has its offset for an address

# Turns a list of results into what the op returns, by the type that `prepare` gave.
_Packer = Callable[[list[Tensor]], Any]
_PACKERS: dict[type, _Packer] = {list: list, tuple: tuple, type(None): lambda _: None}
_ONLY_RESULT: _Packer = itemgetter(0)

Known = tuple[Allocator, list[Layout], _Packer, Plan]
_plans: OrderedDict[tuple[Any, ...], Known] = OrderedDict()
shortcuts: OrderedDict[tuple[Any, ...], Any] = OrderedDict()  # to those, as ``shortcuts.py`` says


def clear() -> None:
    _plans.clear()
    shortcuts.clear()


def keep(cache: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    """Add the entry. A full cache loses its oldest, since noting each use would cost every call."""
    cache[key] = value
    if len(cache) > CAPACITY:
        with suppress(KeyError):  # another thread may have cleared the cache
            cache.popitem(last=False)


class Runner(Generic[CallT]):
    """Computes an op for real tensors. `Op` describes the arguments."""

    def __init__(
        self,
        signature: Signature[CallT],
        prepare: Callable[[CallT], Any],
        plan: Callable[..., Plan],
    ) -> None:
        self.signature, self._prepare, self._plan = signature, prepare, plan

    def run(self, call: CallT, backend: Backend | None = None, key: Any = None) -> Any:
        """Return the results of a new plan, on ``backend`` or their device. A ``key`` keeps it."""
        result = self._prepare(call)
        pack = _PACKERS.get(type(result), _ONLY_RESULT)
        results = [result] if pack is _ONLY_RESULT else result or ()
        device = (results or call.tensors())[-1].device  # without results, that is `out`
        plan: Plan = _do_nothing
        if not results or any(map(Tensor.numel, results)):
            plan = self._plan(backend or selection.for_device(device), result, call)
        if key:
            layouts = [(tuple(x.shape), x.stride(), x.dtype) for x in results]
            keep(_plans, key, (allocator(device), layouts, pack, plan))
        plan(result, call)
        return result

    def run_cached(self, call: CallT, on_hit: Callable[[CallT, Known], None] | None = None) -> Any:
        """Return the results of a cached plan. The tensors must be strided, and have memory."""
        key = [self, *map(facts_of, self.signature.operands(call))]
        for option in self.signature.options(call):
            key.append(tuple(option) if type(option) is list else option)
        try:
            if not (known := _plans.get(frozen := tuple(key))):
                return self.run(call, key=frozen)
            if on_hit:
                on_hit(call, known)
            allocate, layouts, pack, plan = known
            plan(result := pack(allocate(layouts)), call)
            return result
        except UnusableError as error:
            selection.fall_back(error)
            clear()
        return self.run(call)


def _do_nothing(result: Any, call: Call) -> None:
    pass


def alignment_of(tensor: Tensor) -> int:
    """Return its address modulo `ALIGNMENT`. One with no memory is refused: reading it crashes."""
    address = tensor.data_ptr()
    if address < _LOW_ADDRESS and tensor.numel() and not tensor.untyped_storage().nbytes():
        raise RuntimeError(
            f"torch_imgops: a tensor of shape {tuple(tensor.shape)} has no memory, as when FSDP "
            "has freed its storage; gather or allocate it first"
        )
    return address % ALIGNMENT


def facts_of(operand: Any) -> Any:
    """Return all that a plan may depend on. It may not depend on the value of a float."""
    if isinstance(operand, Tensor):
        return operand.dtype, operand.shape, operand.stride(), operand.device, alignment_of(operand)
    if (kind := type(operand)) is float:
        return kind, torch.get_default_dtype()
    if kind is not list:
        return kind, operand
    return len(operand) if operand and type(operand[0]) is float else tuple(map(facts_of, operand))
