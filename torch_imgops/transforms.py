"""The pyramid ops as torchvision v2 transforms. Pickles store these classes by name.

This module needs the ``torchvision`` extra, so ``import torch_imgops`` does not load it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from . import _band_gains, _labels, _pil, _pyramid, _tv_tensors
from ._checks import arguments as _arguments
from ._checks.dtypes import check_tensor as _check_tensor
from ._checks.messages import shown as _shown
from ._core import dtypes as _dtypes
from ._core.calls import ScaleInRangeCall as _ScaleInRangeCall
from ._core.filter import OPENCV_CENTER as _OPENCV_CENTER
from ._ops import band_ranges as _ranges
from ._tv_tensors import plain as _plain

__all__ = ["PyrDown", "PyrUp", "RandomBandGain"]


class _Filtering(v2.Transform):  # type: ignore[misc]
    """The options that all three transforms have."""

    # Older pickles lack these attributes.
    border: str | Sequence[str] = "reflect"
    center = _OPENCV_CENTER

    def __init__(self, border: str | Sequence[str], center: float) -> None:
        super().__init__()
        self.border = border
        if center is not _OPENCV_CENTER:  # so pickles do not name its private class
            self.center = center


class _Resampling(_Filtering, ABC):
    _scaling: _labels.Scaling

    @abstractmethod
    def _pixels(self, image: Tensor) -> Tensor: ...

    def __init__(self, rounding: str, border: str | Sequence[str], center: float) -> None:
        super().__init__(border, center)
        name = type(self).__name__
        _arguments.filter_module_options(name, None, (-2, -1), border, center, rounding)
        self.rounding = rounding

    def _options(self) -> dict[str, Any]:
        return {"rounding": self.rounding, "border": self.border, "center": self.center}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if isinstance(inpt, PIL.Image.Image):
            if inpt.mode in _pil.LABEL_MODES:
                return _pil.apply(self._scaling.mask, inpt)
            return _pil.filtered(self._pixels, inpt, half_even=self.rounding == "half_even")
        if isinstance(inpt, tv_tensors.Mask):
            return _labels.wrapped(self._scaling.mask(_plain(inpt)), inpt)
        if isinstance(inpt, (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)):
            return _labels.moved(type(self).__name__, self._scaling, inpt)
        return self._pixels(inpt) if _is_image(inpt) else inpt


def _is_image(tensor: Tensor) -> bool:
    is_plain = not isinstance(tensor, tv_tensors.TVTensor)
    return is_plain or isinstance(tensor, (tv_tensors.Image, tv_tensors.Video))


class PyrUp(_Resampling):
    """Double a sample's height and width with `torch_imgops.pyr_up`.

    It takes that function's options. Pixel i becomes pixel 2i, and masks, boxes and keypoints stay
    on the image's content.

    Example:
        >>> from torchvision import tv_tensors
        >>> image, mask = PyrUp()(tv_tensors.Image([[0, 64]]).byte(), tv_tensors.Mask([[3, 7]]))
        >>> image[0, 0].tolist(), mask[0].tolist()
        ([16, 32, 56, 64], [3, 3, 7, 7])
    """

    _scaling = _labels.DOUBLING

    def __init__(
        self,
        *,
        rounding: str = "half_up",
        border: str | Sequence[str] = "reflect",
        center: float = _OPENCV_CENTER,
    ) -> None:
        super().__init__(rounding, border, center)  # so that Python's errors name this class

    def _pixels(self, image: Tensor) -> Tensor:
        return _pyramid.pyr_up(image, **self._options())


class PyrDown(_Resampling):
    """Halve a sample's height and width, rounding up, with `torch_imgops.pyr_down`.

    It takes that function's options. Pixel 2i becomes pixel i, and masks, boxes and keypoints stay
    on the image's content.

    Example:
        >>> from torchvision import tv_tensors
        >>> points = PyrDown()(tv_tensors.KeyPoints([[5.0, 2.0]], canvas_size=(3, 7)))
        >>> points.tolist(), points.canvas_size
        ([[2.5, 1.0]], (2, 4))
    """

    _scaling = _labels.HALVING

    def __init__(
        self,
        *,
        rounding: str = "half_up",
        border: str | Sequence[str] = "reflect",
        center: float = _OPENCV_CENTER,
    ) -> None:
        super().__init__(rounding, border, center)

    def _pixels(self, image: Tensor) -> Tensor:
        return _pyramid.pyr_down(image, **self._options())


class RandomBandGain(_Filtering):
    """Soften or sharpen at random: multiply each Laplacian band but the low-pass by its own factor.

    This is `torch_imgops.scale_bands`, with factors drawn uniformly with torch's generator. The
    images of one call share them, and keep their size, dtype and type. Integer ones are rounded and
    saturated. A float one stays within 0 to 1, or if it reaches past that, within its own least and
    greatest finite value; an infinity is not made finite. Masks, boxes and palette images pass
    through.

    Args:
        gain: the range of the factors. ``(1, 1)`` gives an image back exactly, and ``(0, 0)`` is a
            blur.
        levels: from 1 to 32. The low-pass counts as one.
        per_sample: whether each entry of a batch's first axis gets its own factors, drawn on the
            batch's device. A batch is an image of four axes or more, or a video of five.
        border, center: as for `torch_imgops.pyr_down`.

    Example:
        >>> RandomBandGain((0, 0), levels=2)(torch.tensor([[0, 0, 128, 0, 0]], dtype=torch.uint8))
        tensor([[24, 32, 40, 32, 20]], dtype=torch.uint8)
    """

    per_sample = False  # for pickles that lack it

    def __init__(
        self,
        gain: Sequence[float] = (0.5, 1.5),
        levels: int = 4,
        per_sample: bool = False,
        *,
        border: str | Sequence[str] = "reflect",
        center: float = _OPENCV_CENTER,
    ) -> None:
        super().__init__(border, center)
        name = type(self).__name__
        _arguments.module_options(name, (-2, -1), border, center)
        self.gain = _arguments.interval(name, "gain", gain)
        self.levels = _arguments.levels(name, levels)
        if not isinstance(per_sample, bool):
            raise TypeError(f"{name}: per_sample must be a bool, got {_shown(per_sample)}")
        self.per_sample = per_sample

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        if torch.compiler.is_compiling():  # numbers would be constants of the graph
            tensors = [_plain(x) for x in flat_inputs if isinstance(x, Tensor) and _is_image(x)]
            params: dict[str, Any] = {"gains": self._draw(tensors[0].device if tensors else "cpu")}
        else:  # copying a tensor to a GPU would wait for it
            params = {"gains": self._draw("cpu").tolist()}
        if not self.per_sample or not (batches := [_plain(x) for x in flat_inputs if _is_batch(x)]):
            return params
        counts = [x.shape[0] for x in batches]
        if any(count != counts[0] for count in counts):
            raise ValueError(
                f"{type(self).__name__}: with per_sample=True, the batches of one call must have "
                f"one length, got {sorted({*counts})}"
            )
        return params | {"sample_gains": self._draw(batches[0].device, counts[0])}

    def _draw(self, device: torch.device | str, *samples: int) -> Tensor:
        """Return a gain for each level, or for each level and sample. The low-pass gets 1."""
        gains = torch.ones(self.levels, *samples, dtype=torch.float32, device=device)
        gains[:-1].uniform_(*self.gain)
        return gains

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        def pixels(image: Tensor) -> Tensor:
            _check_tensor(type(self).__name__, "an image", image, _dtypes.PYRAMID)
            gains = params["gains"]
            if self.per_sample and _is_batch(inpt):
                gains = params["sample_gains"][(..., *[None] * (image.dim() - 1))]
            gains = gains.to(image.device) if isinstance(gains, Tensor) else gains
            if not image.is_floating_point():
                return _band_gains.scale_bands(image, gains, border=self.border, center=self.center)
            op = _ranges.BY_TENSOR if isinstance(gains, Tensor) else _ranges.BY_NUMBERS
            filter = _arguments.border_and_center(type(self).__name__, self.border, self.center)
            options = (-2, -1), None, *filter, _rank_of_one(inpt)
            return op(_ScaleInRangeCall(image, gains, *options))  # type: ignore[no-any-return]

        if isinstance(inpt, PIL.Image.Image):
            is_labels = inpt.mode in _pil.LABEL_MODES
            return inpt if is_labels else _pil.filtered(pixels, inpt, half_even=True)
        return _tv_tensors.like(pixels(_plain(inpt)), inpt) if _is_image(inpt) else inpt


def _rank_of_one(images: Any) -> int:
    return 4 if isinstance(images, tv_tensors.Video) else 3


def _is_batch(x: Any) -> bool:
    return isinstance(x, Tensor) and _is_image(x) and x.dim() > _rank_of_one(x)
