"""The gradients of the pointwise ops in torch arithmetic, with torch's ties and NaN.

Each takes tensors of one float dtype, or numbers, and returns the gradient of ``a`` (``wrt`` 0) or
of ``b`` (``wrt`` 1).
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .formulas import as_tensor, promote


def absdiff(grad: Tensor, a: Tensor | float, b: Tensor | float, wrt: int) -> Tensor:
    return grad * as_tensor(b - a if wrt else a - b).sign()


def maximum(grad: Tensor, a: Tensor | float, b: Tensor | float, wrt: int) -> Tensor:
    a, b = as_tensor(a).to(grad.dtype), as_tensor(b).to(grad.dtype)
    return torch.where(a > b if wrt else a < b, 0, torch.where(a == b, grad / 2, grad))


def minimum(grad: Tensor, a: Tensor | float, b: Tensor | float, wrt: int) -> Tensor:
    return maximum(grad, b, a, wrt)


def _ignoring_nan(
    wins: Callable[[Tensor, Tensor], Tensor],
    split_ties: bool,
    grad: Tensor,
    a: Tensor | float,
    b: Tensor | float,
    wrt: int,
) -> Tensor:
    a, b = as_tensor(a).to(grad.dtype), as_tensor(b).to(grad.dtype)
    a_wins = wins(a, b) | b.isnan()
    own = torch.where(a_wins, 0, grad) if wrt else torch.where(a_wins, grad, 0)
    return torch.where(a == b, grad / 2, own) if split_ties else own


fmax = partial(_ignoring_nan, torch.ge, True)
fmin = partial(_ignoring_nan, torch.le, True)
fmax_ties_to_a = partial(_ignoring_nan, torch.ge, False)
fmin_ties_to_a = partial(_ignoring_nan, torch.le, False)


def evaluate(
    wrt: int,
    grad: Tensor | float,
    a: Tensor | float,
    b: Tensor | float,
    name: str,
    compute: torch.dtype,
) -> Tensor:
    """The formula called ``name``, for arguments of any dtypes."""
    formula: Callable[..., Tensor] = globals()[name]
    return formula(as_tensor(grad).to(compute), promote(a, compute), promote(b, compute), wrt)
