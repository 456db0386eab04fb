"""Every private torch name that the package relies on. tests/test_torch_private.py pins them."""

from typing import Any

import torch

Operator = torch._ops.OpOverload


def call_below_autograd(op: Operator, *args: Any, **kwargs: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **kwargs)


def in_forward_mode() -> bool:
    """Whether a tensor might carry a tangent, from ``forward_ad`` or ``torch.func.jvp``."""
    return torch.autograd.forward_ad._current_level >= 0
