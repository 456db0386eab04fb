"""Runs a plain call that looks like an earlier one in a few steps.

Asking a tensor for its keys, dtype, strides and device takes longer than a launch. One of Dynamo's
guards compares all of them at once, and the thread's keys too. So a call that passes the guard of
an earlier one needs no dispatcher either, and can take that one's plan.

Importing this fails if that private class has changed. Calls then go through the plan cache.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

from .._core.backend import UnusableError
from . import plan_cache
from .fast_path import is_profiling
from .plan_cache import ALIGNMENT, Known, Runner, alignment_of, facts_of

_TensorGuards: Any = torch._C._dynamo.guards.TensorGuards
_Route = Callable[[Any], Any]
# A shortcut has the guards, whether a tensor requires grad, and a plan for each alignment.
_NONE: tuple[Any, bool, Any] = None, False, None


def _guard(tensor: Tensor) -> Callable[[Tensor], bool]:
    """Return one tensor's guard. A guard of several refuses a call that passes a tensor twice."""
    return _TensorGuards(tensor, dynamic_dims_sizes=None, dynamic_dims_strides=None).check  # type: ignore[no-any-return]


def _alignments(tensors: Sequence[Tensor], guards: Sequence[Any]) -> int | None:
    """Return the tensors' alignments as one number, or None unless each passes its guard."""
    found = 0
    for i, x in enumerate(tensors):
        # A nested tensor has no strides, and a guard's error for that would abort the process.
        if x.is_nested or not guards[i](x):
            return None
        found = found * ALIGNMENT + alignment_of(x)
    return found


def _kind_of(operand: Any) -> Any:
    """Return an operand's facts, or for an optional tensor only whether it is there."""
    return operand is not None and (isinstance(operand, Tensor) or facts_of(operand))


def _key_of(runner: Runner[Any], call: Any, tensors: Sequence[Tensor]) -> tuple[Any, ...]:
    first, signature = tensors[0], runner.signature
    others = signature.others and (*map(_kind_of, signature.others(call)),)
    return runner, first.shape, first.dtype, len(tensors), signature.options(call), others


def trying(runner: Runner[Any], otherwise: _Route) -> _Route:
    """Return what takes a call's shortcut if it has one."""
    tensors_of, find = runner.signature.tensors, plan_cache.shortcuts.get

    def run(call: Any) -> Any:
        tensors = tensors_of(call)
        if (
            not tensors
            or type(tensors[0]) is not Tensor
            or has_torch_function(tensors)
            or forward_ad._current_level >= 0
            or is_profiling()
        ):
            return otherwise(call)
        try:
            guards, requires_grad, plans = find(_key_of(runner, call, tensors), _NONE)
        except (RuntimeError, TypeError):  # a nested tensor has no shape, and a list no hash
            guards, requires_grad, plans = _NONE
        known = guards and plans.get(_alignments(tensors, guards))
        if known and not (requires_grad and is_grad_enabled()):
            allocate, layouts, pack, plan = known
            try:
                plan(result := pack(allocate(layouts)), call)
                return result
            except UnusableError:
                pass  # the plan cache meets it again, and falls back
        return otherwise(call)

    return run


def making(runner: Runner[Any]) -> _Route:
    """Return what runs a plain call, and makes its shortcut once the plan cache meets it twice."""

    def remember(call: Any, known: Known) -> None:
        tensors = runner.signature.tensors(call)
        with suppress(TypeError):
            found: Any = plan_cache.shortcuts.get(key := _key_of(runner, call, tensors))
            if not found or _alignments(tensors, found[0]) is None:
                found = [*map(_guard, tensors)], any(x.requires_grad for x in tensors), {}
                plan_cache.keep(plan_cache.shortcuts, key, found)
            if (alignments := _alignments(tensors, found[0])) is not None:
                found[2][alignments] = known

    return lambda call: runner.run_cached(call, remember)


def _tells_apart() -> bool:
    with torch.inference_mode(mode=False):
        passes = _guard(x := torch.empty(2, 2, dtype=torch.float32, device="meta"))
        others = x.T, x[:1], x.double(), x.clone().requires_grad_(), torch._neg_view(x)
        is_right = passes(x) and not any(map(passes, others))
    with torch.inference_mode():
        return is_right and not passes(x)


if not _tells_apart():
    raise ImportError("a private torch name has changed its meaning")
