"""Checks the arguments of the Laplacian loss."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import arguments, dtypes
from .images import check_broadcasts, check_same_shape

NAME = "laplacian_loss"
_PENALTIES, _REDUCTIONS = ("l1", "l2", "charbonnier"), ("mean", "none")
_MASK_MODES = ("valid", "sampled")


def _check_choice(op: str, name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        *others, last = map(repr, choices)
        raise error(f"{op}: {name} must be {', '.join(others)} or {last}, got {value!r}")


def check_form(op: str, penalty: Any, eps: Any, reduction: Any, mask_mode: Any) -> float:
    """Return ``eps`` as the ops take it.

    It is read only if it is used, since a float makes ``torch.compile(dynamic=True)`` trace twice.
    """
    # The usual case skips the slower tests.
    if penalty != "l1" or reduction != "mean" or mask_mode != "valid":
        _check_choice(op, "penalty", penalty, _PENALTIES)
        _check_choice(op, "reduction", reduction, _REDUCTIONS)
        _check_choice(op, "mask_mode", mask_mode, _MASK_MODES)
    if penalty != "charbonnier":
        return 1e-3
    if isinstance(eps, bool) or not isinstance(eps, (float, numbers.Real)):
        raise TypeError(f"{op}: eps must be a real number, got {eps!r}")
    if not 0 < arguments.as_float(op, "eps", eps) < math.inf:
        raise ValueError(f"{op}: eps must be positive and finite, got {eps}")
    return float(eps)


def check_images(input: Tensor, target: Tensor) -> torch.dtype:
    """Return the dtype that the loss is computed and returned in."""
    dtypes.check_tensor(NAME, "input", input, dtypes.FLOATS)
    dtypes.check_tensor(NAME, "target", target, dtypes.FLOATS)
    check_same_shape(NAME, "target", target, input)
    return dtypes.of_bands(input.dtype, target.dtype)


def check_mask(mask: Tensor, input: Tensor, axes: tuple[int, int]) -> None:
    dtypes.check_tensor(NAME, "mask", mask, dtypes.POINTWISE)
    check_broadcasts(NAME, "mask", mask, "input", input, axes)


def check_samples(op: str, axes: Sequence[int]) -> None:
    if 0 in axes:
        raise ValueError(
            f"{op}: reduction='none' gives a loss for each entry of the first axis, so dim must "
            f"not name that axis; got axes {tuple(axes)}"
        )
