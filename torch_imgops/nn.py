"""The ops as modules. Pickles store these classes by name, with their attributes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _pyramid
from ._checks import arguments as _arguments
from ._checks.loss import check_form as _check_form
from ._checks.loss import check_samples as _check_samples
from ._core.filter import OPENCV_CENTER as _OPENCV_CENTER

__all__ = ["LaplacianLoss", "PyrDown", "PyrUp"]


class _Filtering(torch.nn.Module):
    """The options that all three modules have."""

    # Older pickles lack these attributes.
    border: str | Sequence[str] = "reflect"
    center = _OPENCV_CENTER

    def __init__(self, dim: Sequence[int], border: str | Sequence[str], center: float) -> None:
        super().__init__()
        self.dim = dim
        self.border = border
        if center is not _OPENCV_CENTER:  # so pickles do not name its private class
            self.center = center

    def _options(self) -> dict[str, Any]:
        return {"dim": self.dim, "border": self.border, "center": self.center}

    def extra_repr(self) -> str:
        return f"dim={self.dim}, border={self.border!r}, center={self.center}"


class PyrUp(_Filtering):
    """`torch_imgops.pyr_up` as a layer, with the same arguments. It has no parameters.

    A ``size`` given in the call overrides the layer's, as when a decoder must match a skip
    connection.

    Example:
        >>> up = PyrUp()
        >>> x = torch.zeros(1, 3, 4, 6)
        >>> up(x).shape, up(x, (7, 12)).shape
        (torch.Size([1, 3, 8, 12]), torch.Size([1, 3, 7, 12]))
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        *,
        dim: Sequence[int] = (-2, -1),
        rounding: str = "half_up",
        border: str | Sequence[str] = "reflect",
        center: float = _OPENCV_CENTER,
    ) -> None:
        super().__init__(dim, border, center)
        _arguments.module_options("PyrUp", size, dim, border, center, rounding)
        self.size = size
        self.rounding = rounding

    def forward(self, input: Tensor, size: Sequence[int] | None = None) -> Tensor:
        size = self.size if size is None else size
        return _pyramid.pyr_up(input, size, rounding=self.rounding, **self._options())

    def extra_repr(self) -> str:
        return f"size={self.size}, {super().extra_repr()}, rounding={self.rounding!r}"


class PyrDown(_Filtering):
    """`torch_imgops.pyr_down` as a layer, with the same arguments. It has no parameters.

    Example:
        >>> PyrDown()(torch.zeros(1, 3, 7, 12)).shape
        torch.Size([1, 3, 4, 6])
    """

    def __init__(
        self,
        *,
        dim: Sequence[int] = (-2, -1),
        rounding: str = "half_up",
        border: str | Sequence[str] = "reflect",
        center: float = _OPENCV_CENTER,
    ) -> None:
        super().__init__(dim, border, center)
        _arguments.module_options("PyrDown", None, dim, border, center, rounding)
        self.rounding = rounding

    def forward(self, input: Tensor) -> Tensor:
        return _pyramid.pyr_down(input, rounding=self.rounding, **self._options())

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rounding={self.rounding!r}"


class LaplacianLoss(_Filtering):
    """`torch_imgops.laplacian_loss` as a criterion. The mask is given in the call.

    It has no parameters or buffers, so it serves any device, dtype and channel count. ``levels``
    counts the low-pass, so the usual five bands are six levels, the last with no weight.

    Example:
        >>> five_bands = LaplacianLoss(6, weights=(1, 1, 1, 1, 1, 0))
        >>> five_bands(torch.ones(1, 3, 9, 9), torch.zeros(1, 3, 9, 9))
        tensor(0.)
    """

    # Older pickles lack these attributes.
    penalty, eps, reduction, mask_mode = "l1", 1e-3, "mean", "valid"

    def __init__(
        self,
        levels: int = 5,
        *,
        weights: Sequence[float] | None = None,
        dim: Sequence[int] = (-2, -1),
        penalty: str = "l1",
        eps: float = 1e-3,
        reduction: str = "mean",
        mask_mode: str = "valid",
        border: str | Sequence[str] = "reflect",
        center: float = _OPENCV_CENTER,
    ) -> None:
        super().__init__(dim, border, center)
        _arguments.weights("LaplacianLoss", weights, _arguments.levels("LaplacianLoss", levels))
        _arguments.module_options("LaplacianLoss", None, dim, border, center)
        _check_form("LaplacianLoss", penalty, eps, reduction, mask_mode)
        if reduction == "none":
            _check_samples("LaplacianLoss", dim)
        self.levels = levels
        self.weights = weights
        self.penalty = penalty
        self.eps = eps
        self.reduction = reduction
        self.mask_mode = mask_mode

    def forward(self, input: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        return _pyramid.laplacian_loss(
            input,
            target,
            self.levels,
            weights=self.weights,
            mask=mask,
            penalty=self.penalty,
            eps=self.eps,
            reduction=self.reduction,
            mask_mode=self.mask_mode,
            **self._options(),
        )

    def extra_repr(self) -> str:
        return (
            f"levels={self.levels}, weights={self.weights}, {super().extra_repr()}, "
            f"penalty={self.penalty!r}, eps={self.eps}, reduction={self.reduction!r}, "
            f"mask_mode={self.mask_mode!r}"
        )
