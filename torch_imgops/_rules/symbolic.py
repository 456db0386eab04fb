"""Lets the rules ask about sizes that torch.compile and torch.export keep symbolic."""

import torch


def is_certainly(condition: bool | torch.SymBool) -> bool:
    """The condition, guarded on if symbolic; False where it depends on data, as a mask's count."""
    if not isinstance(condition, torch.SymBool):
        return bool(condition)  # under torch.jit.trace it is a tensor
    # Imports sympy, which eager calls should not pay for.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(condition)
