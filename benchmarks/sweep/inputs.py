"""The kinds of image that people have, with shapes drawn from a seed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from ..measure import random

LAYERS = 4  # of a stack, which takes them from the batch
_MEGABYTES = 100, 180
_MARGIN = 5  # around a crop, so that its rows are not aligned

Shape = tuple[int, int, int, int]
_Layout = Callable[[torch.dtype, torch.device, Shape], Tensor]


def _interleaved(dtype: torch.dtype, device: torch.device, shape: Shape) -> Tensor:
    n, c, h, w = shape
    return random(dtype, device, (n, h, w, c)).permute(0, 3, 1, 2)


def _cropped(dtype: torch.dtype, device: torch.device, shape: Shape) -> Tensor:
    n, c, h, w = shape
    whole = random(dtype, device, (n, c, h + 2 * _MARGIN, w + 2 * _MARGIN))
    return whole[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def _transposed(dtype: torch.dtype, device: torch.device, shape: Shape) -> Tensor:
    n, c, h, w = shape
    return random(dtype, device, (n, c, w, h)).mT


@dataclass(frozen=True)
class Input:
    shape: Shape
    dtype: torch.dtype
    layout: _Layout

    def make(self, device: torch.device) -> Tensor:
        return self.layout(self.dtype, device, self.shape)


def draw(seed: int) -> dict[str, Input]:
    """Return an input of each kind, by its name. Each has about 100 to 180 MB."""
    source = Random(seed)
    among, megabytes = source.randrange, lambda: 1e6 * source.uniform(*_MEGABYTES)

    def batch(dtype: torch.dtype, layout: _Layout, c: int, h: int, w: int) -> Input:
        count = round(megabytes() / (LAYERS * c * h * w * dtype.itemsize))
        return Input((LAYERS * max(count, 1), c, h, w), dtype, layout)

    def photos(layout: _Layout, *, odd: bool) -> Input:
        width = among(401, 2000, 2) if odd else among(400, 2000, 8)
        return batch(torch.uint8, layout, 3, among(300, 1200), width)

    def features(layout: _Layout) -> Input:
        return batch(torch.bfloat16, layout, among(64, 257, 32), *[among(44, 61, 2)] * 2)

    def floats(layout: _Layout, channels: int = 3) -> Input:
        return batch(torch.float32, layout, channels, among(300, 900), among(300, 900, 2))

    side, video = math.isqrt(int(megabytes()) // 2), among(40, 121, 8)
    return {
        "photos": photos(random, odd=False),
        "photos, channels_last": photos(_interleaved, odd=False),
        "odd photos": photos(random, odd=True),
        "odd photos, channels_last": photos(_interleaved, odd=True),
        "tiny": batch(torch.uint8, random, 3, *[among(24, 41)] * 2),
        "plane": Input((1, 1, side - among(500) | 1, side + among(500) | 1), torch.uint16, random),
        "bands": batch(torch.uint16, _interleaved, among(10, 15), among(200, 600), among(200, 600)),
        "video": batch(torch.float16, _interleaved, 3, 9 * video, 16 * video),
        "features": features(random),
        "features, channels_last": features(_interleaved),
        "batch": batch(torch.float32, random, 3, *[among(224, 769, 32)] * 2),
        "crop": floats(_cropped),
        "transposed": floats(_transposed),
        "five channels": floats(_interleaved, 5),
    }
