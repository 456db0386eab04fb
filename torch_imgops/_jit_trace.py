"""Serves ``torch.jit.trace``, under which a tensor's sizes are 0-d tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# Later releases of torch have no TorchScript.
is_tracing = getattr(getattr(torch, "jit", None), "is_tracing", lambda: False)


def has_traced_side(size: Any) -> bool:
    return (
        is_tracing()
        and isinstance(size, Sequence)
        and len(size) == 2
        and any(isinstance(side, Tensor) for side in size)
    )


def pyr_up(input: Tensor, size: Sequence[Any], dim: Sequence[int], rounding: str) -> Tensor:
    """The tracer cannot hand a traced size to a custom op, but it can record a script that does."""
    sides = (n if isinstance(n, Tensor) else torch.full((), n) for n in size)
    result: Tensor = torch.jit.script(_pyr_up)(input, *sides, list(dim), rounding)
    return result


def _pyr_up(input: Tensor, height: Tensor, width: Tensor, dim: list[int], rounding: str) -> Tensor:
    size = [int(height), int(width)]
    result: Tensor = torch.ops.torch_imgops.pyr_up(input, size, dim=dim, rounding=rounding)
    return result
