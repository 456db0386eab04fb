"""Lets the rules ask about sizes that torch.compile and torch.export keep symbolic."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")
_CACHE_SIZE = 1024


def is_certainly(condition: bool | torch.SymBool) -> bool:
    """The condition, guarded on if symbolic; False where it depends on data, as a mask's count."""
    if isinstance(condition, bool):
        return condition
    # Imports sympy, which eager calls should not pay for.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(condition)


def cached_unless_symbolic(rule: Callable[..., Result]) -> Callable[..., Result]:
    """Remember a pure rule's answers, which take longer than a small kernel to work out."""
    cached = functools.lru_cache(_CACHE_SIZE)(rule)

    def ask(*args: Any) -> Result:
        try:
            return cached(*args)
        except TypeError:  # a symbolic size has no hash
            return rule(*args)

    return ask
