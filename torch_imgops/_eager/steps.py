"""The steps from one level of a pyramid to the next, in torch arithmetic."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from .._core.conversions import added, convert
from .._core.dtypes import wide_accumulator
from .._core.filter import Filter
from .._core.images import Dim
from . import adjoints, chunks, resampling


@dataclass(frozen=True)
class Steps:
    """A base has the input's dtype. A float32 or float64 one can be ``out``."""

    dim: Dim
    filter: Filter
    # How much of a batch goes through all steps at once, to make up for their set-up.
    chunks_at_once: ClassVar = 16

    def down(self, out: Tensor, input: Tensor, rounding: str = "half_up") -> None:
        resampling.downsample(out, input, self.dim, self.filter, rounding)

    def up(self, out: Tensor, input: Tensor, rounding: str = "half_up") -> None:
        resampling.upsample(out, input, self.dim, self.filter, rounding)

    def add(self, out: Tensor, input: Tensor, base: Tensor) -> None:
        """``base + pyr_up(input)``, saturated, and then converted to the result's dtype."""
        total = out if out.dtype == base.dtype else torch.empty_like(out, dtype=base.dtype)
        self._with_base(total, input, base, subtract=False)
        if total is not out:
            convert_into(out, total)

    def subtract(self, out: Tensor, input: Tensor, base: Tensor) -> None:
        self._with_base(out, input, base, subtract=True)

    def down_adjoint(self, out: Tensor, grad: Tensor) -> None:
        adjoints.by_tiles(out, grad, self.dim, [self.filter.down])

    def up_adjoint(self, out: Tensor, grad: Tensor) -> None:
        adjoints.by_tiles(out, grad, self.dim, self.filter.up)

    def _with_base(self, out: Tensor, input: Tensor, base: Tensor, *, subtract: bool) -> None:
        if out is base:
            resampling.add_upsampled(out, input, self.dim, self.filter, -1 if subtract else 1)
            return
        resampling.upsample(out, input, self.dim, self.filter, "half_up")
        if out.is_floating_point():
            (torch.sub if subtract else torch.add)(base, out, out=out)
        else:
            for chunk, fine in chunks.elementwise(wide_accumulator(out.dtype), out, base):
                chunk.copy_(added(fine, chunk, out.dtype, subtract=subtract))


def convert_into(out: Tensor, image: Tensor) -> None:
    for chunk, values in chunks.elementwise(wide_accumulator(image.dtype), out, image):
        chunk.copy_(convert(values, out.dtype))
