"""cv2 on batches of CPU tensors, writing straight into the result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from .peers import memory_format
from .workload import EVERYTHING, OVER_CHANNELS, OVER_FRAMES, PER_CHANNEL, PER_FRAME

_FILTERS: dict[str, Any] = {"pyr_up": cv2.pyrUp, "pyr_down": cv2.pyrDown}
_POINTWISE: dict[str, Any] = {"absdiff": cv2.absdiff, "maximum": cv2.max}


def supports(x: Tensor) -> bool:
    return x.is_cpu and x.dtype != torch.float16


def _images(x: Tensor) -> Any:
    return (x.flatten(0, 1) if x.is_contiguous() else x.permute(0, 2, 3, 1)).numpy()


def pyramid(name: str) -> Callable[[Tensor], Tensor]:
    function = _FILTERS[name]

    def call(x: Tensor) -> Tensor:
        size = (2 * n if name == "pyr_up" else (n + 1) // 2 for n in x.shape[2:])
        out = torch.empty((*x.shape[:2], *size), dtype=x.dtype, memory_format=memory_format(x))
        for source, target in zip(_images(x), _images(out), strict=True):
            function(source, target)
        return out

    return call


def pyramid_on_arrays(name: str, x: Tensor) -> Callable[[], object]:
    """For a user who holds NumPy arrays, and so converts nothing."""
    function, images = _FILTERS[name], [*_images(x)]
    return lambda: [function(image) for image in images]


def pointwise_on_arrays(name: str, a: Tensor, b: Tensor) -> Callable[[], object]:
    return functools.partial(_POINTWISE[name], _rows(a)[0], _rows(b)[0])


def laplacian_pyramid(levels: int, image: Any) -> list[Any]:
    """Of a uint8 array, with bands in int16."""
    bands = []
    for _ in range(levels - 1):
        coarse = cv2.pyrDown(image)
        up = cv2.pyrUp(coarse, dstsize=image.shape[1::-1])
        bands.append(cv2.subtract(image, up, dtype=cv2.CV_16S))
        image = coarse
    return [*bands, image.astype(np.int16)]


def collapse_pyramid(bands: list[Any]) -> Any:
    image = bands[-1]
    for band in bands[-2:0:-1]:
        up = cv2.pyrUp(image, dstsize=band.shape[1::-1])
        image = cv2.add(up, band, up)
    return cv2.add(cv2.pyrUp(image, dstsize=bands[0].shape[1::-1]), bands[0], dtype=cv2.CV_8U)


def pointwise(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    function = _POINTWISE[name]

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = torch.empty_like(a)
        function(*(_rows(x).reshape(-1, a.shape[-1]) for x in (a, b, out)))
        return out

    return call


def _rows(x: Tensor) -> Any:
    """Each frame as one image of one channel."""
    return (x.flatten(1, 2) if x.is_contiguous() else x.permute(0, 2, 3, 1).flatten(2)).numpy()


def reduction(name: str, dim: tuple[int, ...], threshold: float) -> Callable[..., Tensor] | None:
    """None where cv2 has no such op."""

    def count(a: Any, b: Any) -> int:
        return cv2.countNonZero(
            cv2.threshold(cv2.absdiff(a, b), threshold, 1, cv2.THRESH_BINARY)[1]
        )

    of_frame: dict[str, Callable[..., float]] = {
        "absdiff_sum": lambda a, b: cv2.norm(a, b, cv2.NORM_L1),
        "absdiff_mean": lambda a, b: cv2.norm(a, b, cv2.NORM_L1) / a.size,
        "absdiff_max": lambda a, b: cv2.norm(a, b, cv2.NORM_INF),
        "absdiff_count": count,
        "amax": lambda a: cv2.minMaxLoc(a)[1],
    }

    def per_frame(*operands: Tensor) -> Tensor:
        values = [*map(of_frame[name], *map(_rows, operands))]
        dtype = operands[0].dtype if name.endswith("max") else torch.float64
        return torch.tensor(values, dtype=torch.float64).to(dtype)

    def per_channel(a: Tensor, b: Tensor) -> Tensor:
        sums = [
            cv2.sumElems(cv2.absdiff(*pair)) for pair in zip(_images(a), _images(b), strict=True)
        ]
        return torch.tensor(sums)[:, : 1 if a.is_contiguous() else a.shape[1]].reshape(a.shape[:2])

    def over_channels(a: Tensor, b: Tensor) -> Tensor:
        frames = []
        for pair in zip(_rows(a), _rows(b), strict=True):
            change = cv2.absdiff(*pair)
            if a.is_contiguous():
                planes: Any = change.reshape(a.shape[1:])
            else:
                planes = cv2.split(change.reshape(*a.shape[2:], -1))
            frames.append(torch.from_numpy(functools.reduce(cv2.max, planes)))
        return torch.stack(frames)

    def over_frames(x: Tensor) -> Tensor:
        first, second, *others = _rows(x)
        largest = cv2.max(first, second)
        for frame in others:
            cv2.max(largest, frame, largest)
        return torch.from_numpy(largest).as_strided(x.shape[1:], x.stride()[1:])

    peers: dict[tuple[str, tuple[int, ...]], Callable[..., Tensor]] = {
        (name, PER_FRAME): per_frame,
        ("absdiff_sum", EVERYTHING): lambda a, b: per_frame(a, b).sum(),
        ("absdiff_sum", PER_CHANNEL): per_channel,
        ("absdiff_max", OVER_CHANNELS): over_channels,
        ("amax", OVER_FRAMES): over_frames,
    }
    return peers.get((name, dim))


def blend(levels: int, a: Tensor, b: Tensor, mask: Tensor) -> Tensor:
    """A loop over the pyramid of the difference, for (H, W, C) uint8 images."""
    fines: list[Any] = [cv2.subtract(b.numpy(), a.numpy(), dtype=cv2.CV_32F)]
    masks: list[Any] = [mask.numpy()[..., 0]]
    for _ in range(levels - 1):
        fines.append(cv2.pyrDown(fines[-1]))
        masks.append(cv2.pyrDown(masks[-1]))
    weights = [cv2.merge([x] * a.shape[2]) for x in masks]
    change = fines[-1] * weights[-1]
    for level in reversed(range(levels - 1)):
        band, size = fines[level].copy() if level else fines[0], masks[level].shape[::-1]
        band -= cv2.pyrUp(fines[level + 1], dstsize=size)
        change = cv2.accumulateProduct(band, weights[level], cv2.pyrUp(change, dstsize=size))
    return torch.from_numpy(cv2.add(a.numpy(), change, dtype=cv2.CV_8U))


def scale_bands(image: Any, gains: Sequence[float]) -> Any:
    """Of a uint8 array: the Gaussian levels times the steps between the gains, with no bands."""
    levels = [image, cv2.pyrDown(image.astype(np.float32))]
    while len(levels) < len(gains):
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels.pop()
    total *= gains[-1] - gains[-2]
    for i in range(len(levels) - 1, 0, -1):
        up = cv2.pyrUp(total, dstsize=levels[i].shape[1::-1])
        total = cv2.scaleAdd(levels[i], gains[i] - gains[i - 1], up, up)
    up = cv2.pyrUp(total, dstsize=image.shape[1::-1])
    return cv2.addWeighted(image, gains[0], up, 1, 0, dtype=cv2.CV_8U)


def scale_bands_in_one_buffer(image: Any, gains: Sequence[float]) -> Any:
    """The same with a float image kept, so that cv2 adds it without converting each block."""
    levels = [image.astype(np.float32)]
    while len(levels) < len(gains):
        levels.append(cv2.pyrDown(levels[-1]))
    total = levels.pop()
    total *= gains[-1] - gains[-2]
    for i, level in reversed([*enumerate(levels)]):
        up = cv2.pyrUp(total, dstsize=level.shape[1::-1])
        total = cv2.scaleAdd(level, gains[i] - (i and gains[i - 1]), up, up)
    return cv2.convertScaleAbs(cv2.max(total, 0.0, total))


def multi_band_blender(levels: int, a: Tensor, b: Tensor, mask: Tensor) -> Any:
    """The stitcher's. It pads, and rounds each level to int16, so its pixels differ."""
    blender = cv2.detail.MultiBandBlender(0, levels - 1)
    blender.prepare((0, 0, a.shape[1], a.shape[0]))
    second = cv2.convertScaleAbs(mask.numpy(), alpha=255)
    blender.feed(a.numpy(), 255 - second, (0, 0))
    blender.feed(b.numpy(), second, (0, 0))
    result, _ = blender.blend(np.empty(0), np.empty(0))
    return result.clip(0, 255).astype(np.uint8)


def mertens(images: Tensor) -> Tensor:
    """Exposure fusion of (N, H, W, 3) uint8 images, weights included."""
    fused = cv2.createMergeMertens(1, 1, 1).process(list(images.numpy()))
    return torch.from_numpy(cv2.addWeighted(fused, 255, fused, 0, 0, dtype=cv2.CV_8U))
