"""cv2 on batches of CPU tensors, writing straight into the result."""

from collections.abc import Callable
from typing import Any

import cv2
import torch
from torch import Tensor


def supports(x: Tensor) -> bool:
    return x.is_cpu and x.dtype != torch.float16


def _images(x: Tensor) -> Any:
    return (x.flatten(0, 1) if x.is_contiguous() else x.permute(0, 2, 3, 1)).numpy()


def pyr_up(x: Tensor) -> Tensor:
    n, c, h, w = x.shape
    memory_format = torch.contiguous_format if x.is_contiguous() else torch.channels_last
    out = torch.empty((n, c, 2 * h, 2 * w), dtype=x.dtype, memory_format=memory_format)
    for source, target in zip(_images(x), _images(out), strict=True):
        cv2.pyrUp(source, target)
    return out


def pointwise(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    function = {"absdiff": cv2.absdiff, "maximum": cv2.max}[name]

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = torch.empty_like(a)
        function(*(x.flatten(0, -2).numpy() for x in (a, b, out)))
        return out

    return call
