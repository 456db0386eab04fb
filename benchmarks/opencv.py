"""cv2 on batches of CPU tensors, writing straight into the result."""

from collections.abc import Callable
from typing import Any

import cv2
import torch
from torch import Tensor

from .peers import memory_format


def supports(x: Tensor) -> bool:
    return x.is_cpu and x.dtype != torch.float16


def _images(x: Tensor) -> Any:
    return (x.flatten(0, 1) if x.is_contiguous() else x.permute(0, 2, 3, 1)).numpy()


def pyramid(name: str) -> Callable[[Tensor], Tensor]:
    function = {"pyr_up": cv2.pyrUp, "pyr_down": cv2.pyrDown}[name]

    def call(x: Tensor) -> Tensor:
        size = (2 * n if name == "pyr_up" else (n + 1) // 2 for n in x.shape[2:])
        out = torch.empty((*x.shape[:2], *size), dtype=x.dtype, memory_format=memory_format(x))
        for source, target in zip(_images(x), _images(out), strict=True):
            function(source, target)
        return out

    return call


def pointwise(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    function = {"absdiff": cv2.absdiff, "maximum": cv2.max}[name]

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = torch.empty_like(a)
        function(*(x.flatten(0, -2).numpy() for x in (a, b, out)))
        return out

    return call
