"""Finishes a gradient of which the kernels sum only a part of the axes that it broadcasts on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...._core.memory_order import dense_strides


class PartialSums:
    """Dense sums of that shape and memory order, for a result of the same rank."""

    def __init__(self, result: Tensor, shape: Sequence[int], order: Sequence[int]) -> None:
        self.layout = shape, (strides := dense_strides(shape, order))
        self._axes = [i for i, n in enumerate(result.shape) if n != shape[i]]
        steps = zip(shape, strides, result.stride(), strict=True)
        self._is_result = not self._axes and all(n == 1 or a == b for n, a, b in steps)

    def target(self, result: Tensor) -> Tensor:
        """Return the tensor for the kernels to write: the result itself, if that is all."""
        return result if self._is_result else result.new_empty_strided(*self.layout)

    def finish(self, result: Tensor, target: Tensor) -> None:
        if self._axes:
            torch.sum(target, self._axes, keepdim=True, out=result)
        elif not self._is_result:
            result.copy_(target)
