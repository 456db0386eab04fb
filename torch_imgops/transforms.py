"""The pyramid ops as torchvision v2 transforms. Pickles store these classes by name.

This module needs the ``torchvision`` extra, so ``import torch_imgops`` does not load it.
"""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import v2

from . import _pyramid
from ._checks import arguments as _arguments
from ._checks import dtypes as _dtypes
from ._checks import images as _images

__all__ = ["PyrDown", "PyrUp", "RandomBandGain"]

# In these PIL modes the values are indices or bits, which cannot be averaged.
_LABEL_MODES = ("1", "P", "PA")


def _offset_chroma(values: Any, image: PIL.Image.Image) -> Any:
    """LAB's a and b are signed bytes. Flipping their top bit puts them in order, and back."""
    return values ^ np.array([0, 128, 128], np.uint8) if image.mode == "LAB" else values


def _apply_to_pil(function: Callable[[Tensor], Tensor], image: PIL.Image.Image) -> PIL.Image.Image:
    stored = np.atleast_3d(np.array(image))
    values = _offset_chroma(stored.astype(stored.dtype.newbyteorder("="), copy=False), image)
    planes = torch.from_numpy(values).permute(2, 0, 1)
    planes = function(planes)
    values = _offset_chroma(planes.permute(1, 2, 0).numpy(), image)
    # This gives an image of the new size with the same mode, palette and info.
    result = image.resize((planes.shape[2], planes.shape[1]), PIL.Image.Resampling.NEAREST)
    raw_mode = "1;8" if image.mode == "1" else image.mode
    result.frombytes(values.astype(stored.dtype, copy=False).tobytes(), "raw", raw_mode)
    return result


class _Resampling(v2.Transform, ABC):  # type: ignore[misc]
    """Pixel i of the smaller image is pixel 2i of the larger, at odd sizes too."""

    @abstractmethod
    def _pixels(self, image: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _labels(mask: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _coordinates(values: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _side(n: int) -> int: ...

    def __init__(self, *, rounding: str = "half_up") -> None:
        super().__init__()
        _images.is_half_even(type(self).__name__, rounding)
        self.rounding = rounding

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if isinstance(inpt, PIL.Image.Image):
            return _apply_to_pil(self._labels if inpt.mode in _LABEL_MODES else self._pixels, inpt)
        if not isinstance(inpt, tv_tensors.TVTensor):
            return self._pixels(inpt)
        plain = inpt.as_subclass(Tensor)
        if isinstance(inpt, (tv_tensors.Image, tv_tensors.Video)):
            return tv_tensors.wrap(self._pixels(plain), like=inpt)
        if isinstance(inpt, tv_tensors.Mask):
            return tv_tensors.wrap(self._labels(plain), like=inpt)
        if isinstance(inpt, (tv_tensors.BoundingBoxes, tv_tensors.KeyPoints)):
            scaled = self._coordinates(plain)
            if plain.shape[-1] == 5:  # a rotated box, whose last value is its angle
                scaled[..., -1] = plain[..., -1]
            canvas_size = tuple(map(self._side, inpt.canvas_size))
            return tv_tensors.wrap(scaled, like=inpt, canvas_size=canvas_size)
        return inpt


class PyrUp(_Resampling):
    """Double a sample's height and width with `torch_imgops.pyr_up`.

    Masks repeat each pixel, and the coordinates of boxes and keypoints double.

    Example:
        >>> from torchvision import tv_tensors
        >>> image, mask = PyrUp()(tv_tensors.Image([[0, 64]]).byte(), tv_tensors.Mask([[3, 7]]))
        >>> image[0, 0].tolist(), mask[0].tolist()
        ([16, 32, 56, 64], [3, 3, 7, 7])
    """

    def _pixels(self, image: Tensor) -> Tensor:
        return _pyramid.pyr_up(image, rounding=self.rounding)

    @staticmethod
    def _labels(mask: Tensor) -> Tensor:
        *batch, height, width = mask.shape
        repeated = mask[..., None, :, None].expand(*batch, height, 2, width, 2).contiguous()
        return repeated.view(*batch, 2 * height, 2 * width)

    @staticmethod
    def _coordinates(values: Tensor) -> Tensor:
        return values * 2

    @staticmethod
    def _side(n: int) -> int:
        return 2 * n


class PyrDown(_Resampling):
    """Halve a sample's height and width, rounding up, with `torch_imgops.pyr_down`.

    Masks keep their even pixels. The coordinates of boxes and keypoints are halved, and integer
    ones rounded down.

    Example:
        >>> from torchvision import tv_tensors
        >>> points = PyrDown()(tv_tensors.KeyPoints([[5.0, 2.0]], canvas_size=(3, 7)))
        >>> points.tolist(), points.canvas_size
        ([[2.5, 1.0]], (2, 4))
    """

    def _pixels(self, image: Tensor) -> Tensor:
        return _pyramid.pyr_down(image, rounding=self.rounding)

    @staticmethod
    def _labels(mask: Tensor) -> Tensor:
        return mask[..., ::2, ::2].clone()

    @staticmethod
    def _coordinates(values: Tensor) -> Tensor:
        return values / 2 if values.is_floating_point() else values // 2

    @staticmethod
    def _side(n: int) -> int:
        return (n + 1) // 2


class RandomBandGain(v2.Transform):  # type: ignore[misc]
    """Soften or sharpen at random: multiply each Laplacian band but the low-pass by its own factor.

    The factors are drawn uniformly with torch's generator, once for a sample. Images keep their
    size, dtype and type. Integer ones are rounded and saturated; floats are not clamped. Masks,
    boxes and palette images pass through.

    Args:
        gain: the range of the factors. ``(1, 1)`` gives an integer image back exactly, and
            ``(0, 0)`` is a blur.
        levels: from 1 to 32. The low-pass counts as one.

    Example:
        >>> RandomBandGain((0, 0), levels=2)(torch.tensor([[0, 0, 128, 0, 0]], dtype=torch.uint8))
        tensor([[24, 32, 40, 32, 20]], dtype=torch.uint8)
    """

    def __init__(self, gain: Sequence[float] = (0.5, 1.5), levels: int = 4) -> None:
        super().__init__()
        name = type(self).__name__
        is_pair = isinstance(gain, Sequence) and len(gain) == 2
        if not is_pair or not all(isinstance(x, numbers.Real) for x in gain):
            raise TypeError(f"{name}: gain must be two numbers, (low, high), got {gain!r}")
        if not -math.inf < gain[0] <= gain[1] < math.inf:
            raise ValueError(
                f"{name}: gain must be finite, with the lower first, got {tuple(gain)}"
            )
        self.gain, self.levels = tuple(map(float, gain)), _arguments.levels(name, levels)

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        return {"gains": torch.empty(self.levels - 1, device="cpu").uniform_(*self.gain).tolist()}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        def pixels(image: Tensor) -> Tensor:
            _dtypes.check_tensor(type(self).__name__, "an image", image, _dtypes.PYRAMID)
            # An integer pyramid would not collapse exactly once its bands were floats.
            wide = torch.float64 if image.dtype in (torch.int32, torch.float64) else torch.float32
            levels = _pyramid.laplacian_pyramid(image.to(wide), self.levels)
            for band, gain in zip(levels, params["gains"], strict=False):
                band.mul_(gain)
            return _pyramid.collapse_pyramid(levels, out_dtype=image.dtype)

        if isinstance(inpt, PIL.Image.Image):
            return inpt if inpt.mode in _LABEL_MODES else _apply_to_pil(pixels, inpt)
        if isinstance(inpt, (tv_tensors.Image, tv_tensors.Video)):
            return tv_tensors.wrap(pixels(inpt.as_subclass(Tensor)), like=inpt)
        return inpt if isinstance(inpt, tv_tensors.TVTensor) else pixels(inpt)
