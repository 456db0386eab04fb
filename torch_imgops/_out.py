"""What an op with ``out=`` owes to torch, besides its result."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._torch_private import Operator, call_below_version_counting


def count_version(op: Operator, input: Tensor, other: Tensor | float, out: Tensor) -> None:
    """A wrapper subclass has its own version counter, which the device's kernel never sees."""
    call_below_version_counting(op, input, other, out)
    torch.autograd.graph.increment_version(out)


def resolve_negation(op: Callable[..., None], input: Tensor, other: Any, out: Tensor) -> None:
    """For lazily negated tensors. torch's own fallback needs an op that returns its ``out``."""
    operands = [x.resolve_neg() if isinstance(x, Tensor) else x for x in (input, other)]
    if out.is_neg():
        op(*operands, result := torch.empty_like(out))
        out.copy_(result)
    else:
        op(*operands, out)
