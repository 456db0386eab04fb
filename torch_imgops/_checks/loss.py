"""Checks the arguments of the Laplacian loss."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import dtypes
from .._core.calls import FusedLossCall, LossGradientCall
from .._core.images import Dim, with_rank
from .._core.penalties import WIDE_MASKS
from .._core.symbolic import is_certainly
from . import arguments
from .dtypes import check_dtype, check_tensor
from .images import (
    check_broadcasts,
    check_choice,
    check_next_level,
    check_same_device,
    check_same_shape,
    image_axes,
)
from .messages import shown

NAME = "laplacian_loss"
_PENALTIES, _REDUCTIONS = ("l1", "l2", "charbonnier"), ("mean", "none")
_MASK_MODES = "valid", "sampled"


def check_form(op: str, penalty: Any, eps: Any, reduction: Any, mask_mode: Any) -> float:
    """Return ``eps`` as the ops take it.

    It is read only if it is used, since a float makes ``torch.compile(dynamic=True)`` trace twice.
    """
    are_strings = type(penalty) is type(reduction) is type(mask_mode) is str
    if not are_strings or (penalty, reduction, mask_mode) != ("l1", "mean", "valid"):
        check_choice(op, "penalty", penalty, _PENALTIES)  # the usual case skips these
        check_choice(op, "reduction", reduction, _REDUCTIONS)
        check_choice(op, "mask_mode", mask_mode, _MASK_MODES)
    if penalty != "charbonnier":
        return 1e-3  # a named constant would count as a float that was read
    if isinstance(eps, bool) or not isinstance(eps, (float, numbers.Real)):
        raise TypeError(f"{op}: eps must be a real number, got {shown(eps)}")
    if not 0 < arguments.as_float(op, "eps", eps) < math.inf:
        raise ValueError(f"{op}: eps must be positive and finite, got {eps}")
    return float(eps)


def check_loss(call: FusedLossCall) -> tuple[Dim, torch.dtype]:
    """Return the image axes, and the dtype that the loss is computed and returned in."""
    check_tensor(NAME, "input", call.input, dtypes.FLOATS)
    check_tensor(NAME, "target", call.target, dtypes.FLOATS)
    check_same_shape(NAME, "target", call.target, call.input)
    axes = image_axes(NAME, call.input, call)
    check_form(NAME, call.penalty, 1.0, call.reduction, call.mask_mode)
    if call.mask is not None:
        _check_mask(call.mask, call.input, axes)
    if call.reduction == "none":
        check_samples(NAME, axes)
    _check_peak(call.mask_peak, call.mask, call.input.dim(), per_sample=call.reduction == "none")
    return axes, dtypes.of_bands(call.input.dtype, call.target.dtype)


def check_loss_gradient(call: LossGradientCall) -> Dim:
    grad, derivatives, coarse = call.grad, call.derivatives, call.coarse_grad
    check_tensor(NAME, "grad", grad, (torch.float32, torch.float64))
    check_tensor(NAME, "derivatives", derivatives, (torch.int8, grad.dtype))
    check_dtype(NAME, "dtype", call.dtype, dtypes.FLOATS)
    axes = image_axes(NAME, derivatives, call)
    if grad.dim():
        check_samples(NAME, axes)
    for name, x in {"grad": grad, "reciprocal": call.reciprocal}.items():
        if x is not None:
            check_tensor(NAME, name, x, (grad.dtype,))
            check_same_device(NAME, name, x, derivatives)
            if x.shape != derivatives.shape[: min(grad.dim(), 1)]:
                raise ValueError(f"{NAME}: {name} must have the loss's shape, got {tuple(x.shape)}")
    if call.coarse_mask is not None or not (
        coarse.dim() == 1 and is_certainly(coarse.shape[0] == 0)
    ):
        check_next_level(NAME, "coarse_grad", coarse, derivatives, axes)
    if call.mask is not None:
        _check_mask(call.mask, derivatives, axes)
    if call.coarse_mask is not None:
        arguments.tensor(NAME, "mask", call.mask)
        mask = with_rank(call.mask, derivatives.dim())  # type: ignore[arg-type]
        check_next_level(NAME, "coarse_mask", call.coarse_mask, mask, axes)
    _check_peak(call.mask_peak, call.mask, derivatives.dim(), per_sample=bool(grad.dim()))
    return axes


def _check_peak(peak: Tensor | None, mask: Any, rank: int, *, per_sample: bool) -> None:
    if peak is None:
        return
    arguments.tensor(NAME, "mask", mask)
    check_tensor(NAME, "mask", mask, WIDE_MASKS)
    check_tensor(NAME, "mask_peak", peak, (mask.dtype,))
    check_same_device(NAME, "mask_peak", peak, mask)
    shape = mask.shape[0] if per_sample and mask.dim() == rank else 1, *[1] * (rank - 1)
    if tuple(peak.shape) != shape:
        raise ValueError(f"{NAME}: mask_peak must have shape {shape}, got {tuple(peak.shape)}")


def _check_mask(mask: Tensor, input: Tensor, axes: Dim) -> None:
    check_tensor(NAME, "mask", mask, dtypes.POINTWISE)
    check_broadcasts(NAME, "mask", mask, "input", input, axes)


def check_samples(op: str, axes: Sequence[int]) -> None:
    if 0 in axes:
        raise ValueError(
            f"{op}: reduction='none' gives a loss for each entry of the first axis, so dim must "
            f"not name that axis; got axes {tuple(axes)}"
        )
