"""The ops as modules. Pickles store these classes by name, with their attributes."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from . import _pyramid
from ._checks import arguments as _arguments
from ._checks.images import check_choice as _check_choice
from ._checks.loss import check_form as _check_form
from ._checks.loss import check_samples as _check_samples
from ._checks.messages import shown as _shown
from ._core.filter import OPENCV_CENTER as _OPENCV_CENTER

__all__ = ["BlurPool2d", "LaplacianLoss", "PyrDown", "PyrUp"]

# The binomial filters, by their size: 1 2 1, and 1 4 6 4 1.
_CENTERS = {3: 0.5, 5: _OPENCV_CENTER}
_BORDERS = {  # by the mode of F.pad
    "reflect": "reflect",
    "replicate": "replicate",
    "circular": "circular",
    "constant": "zeros",
}


class _Filtering(torch.nn.Module):
    """The options that the modules share with their functions."""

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
        _arguments.filter_module_options("PyrUp", size, dim, border, center, rounding)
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
        _arguments.filter_module_options("PyrDown", None, dim, border, center, rounding)
        self.rounding = rounding

    def forward(self, input: Tensor) -> Tensor:
        return _pyramid.pyr_down(input, rounding=self.rounding, **self._options())

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rounding={self.rounding!r}"


class BlurPool2d(torch.nn.Module):
    """The blur and subsampling of anti-aliased networks, in place of timm's class of this name.

    It is `torch_imgops.pyr_down` with a binomial filter. It has no parameters or buffers, so a
    network with it loads the weights of one with timm's. Under autocast it keeps its input's dtype.

    Args:
        channels, device, dtype: have no effect, since it serves any. timm passes them.
        filt_size: 3 for the taps 1 2 1, or 5 for 1 4 6 4 1.
        stride: 2.
        pad_mode: a mode of ``F.pad``, where ``"constant"`` pads with zeros.

    Example:
        >>> BlurPool2d()(torch.tensor([[[[0.0, 4, 0, 8, 0]]]]))
        tensor([[[[2., 3., 4.]]]])
    """

    def __init__(
        self,
        channels: int | None = None,
        filt_size: int = 3,
        stride: int = 2,
        pad_mode: str = "reflect",
        device: torch.types.Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(filt_size, (int, Integral)) or filt_size not in _CENTERS:
            raise ValueError(f"BlurPool2d: filt_size must be 3 or 5, got {_shown(filt_size)}")
        if not isinstance(stride, (int, Integral)) or stride != 2:
            raise ValueError(f"BlurPool2d: stride must be 2, got {_shown(stride)}")
        _check_choice("BlurPool2d", "pad_mode", pad_mode, tuple(_BORDERS))
        self.channels = channels
        self.filt_size = filt_size
        self.stride = stride
        self.pad_mode = pad_mode

    def forward(self, x: Tensor) -> Tensor:
        return _pyramid.pyr_down(x, border=_BORDERS[self.pad_mode], center=_CENTERS[self.filt_size])

    def extra_repr(self) -> str:
        return f"filt_size={self.filt_size}, stride={self.stride}, pad_mode={self.pad_mode!r}"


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
        _arguments.module_options("LaplacianLoss", dim, border, center)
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
