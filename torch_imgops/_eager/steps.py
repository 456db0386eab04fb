"""The steps from one level of a pyramid to the next, in torch arithmetic."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from .._core.conversions import added, convert
from .._core.dtypes import wide_accumulator
from .._core.filter import Filters
from .._core.holes import filled
from .._core.images import Dim
from . import adjoints, chunks, resampling
from .no_weight import lerp, usable_difference, weighted


@dataclass(frozen=True)
class Steps:
    """A base has the input's dtype. A float32 or float64 one can be ``out``."""

    dim: Dim
    filters: Filters
    # How much of a batch goes through all steps at once, to make up for their set-up.
    chunks_at_once: ClassVar = 16

    def down(self, out: Tensor, input: Tensor, rounding: str = "half_up") -> None:
        resampling.downsample(out, input, self.dim, self.filters, rounding)

    def up(self, out: Tensor, input: Tensor, rounding: str = "half_up") -> None:
        resampling.upsample(out, input, self.dim, self.filters, rounding)

    def add(self, out: Tensor, input: Tensor, base: Tensor) -> None:
        """Write ``base + pyr_up(input)``, saturated, and then converted to the result's dtype."""
        total = out if out.dtype == base.dtype else torch.empty_like(out, dtype=base.dtype)
        self._with_base(total, input, base, subtract=False)
        if total is not out:
            convert_into(out, total)

    def subtract(self, out: Tensor, input: Tensor, base: Tensor) -> None:
        self._with_base(out, input, base, subtract=True)

    # In the next five, the coarse level is float32 or float64, and they work in its dtype. A factor
    # broadcasts to the result, which may be ``fine`` or ``base`` itself.

    def scale(self, out: Tensor, input: Tensor, fine: Tensor, factor: Tensor | float) -> None:
        """Write ``fine * factor + pyr_up(input)``, converted."""
        total = in_floats(out, input.dtype, fine).mul_(factor)
        self.add(out, input, total)

    def divide(self, out: Tensor, input: Tensor, fine: Tensor, factor: Tensor) -> None:
        """Write ``fine / factor + pyr_up(input)``, with 0 for x / 0. It overwrites ``fine``."""
        self.add(out, input, divided(fine, factor))

    def fill(self, out: Tensor, input: Tensor, fine: Tensor, factor: Tensor) -> None:
        """Write a level of `fill_holes`, from its mask and the sums, which it overwrites."""
        self.up(larger := torch.empty_like(fine), input)
        for chunk, sums, up, mask in chunks.elementwise(fine.dtype, out, fine, larger, factor):
            weights = mask.to(fine.dtype)
            chunk.copy_(convert(filled(divided(sums, weights), up, weights), out.dtype))

    def weigh(
        self, out: Tensor, input: Tensor, fine: Tensor, factor: Tensor, base: Tensor | None = None
    ) -> None:
        """Write ``(fine - pyr_up(input)) * factor``, or 0 where the factor is, plus any base."""
        band = in_floats(out if base is None else torch.empty_like(out), input.dtype, fine)
        self.subtract(band, input, band)
        weighted(band, factor)
        if base is not None:
            torch.add(base, band, out=out)

    def mix(
        self,
        out: Tensor,
        input: Tensor,
        fine: Tensor,
        factor: Tensor,
        base: Tensor | None,
        above: Tensor,
    ) -> None:
        """Make ``R[i]`` of `blend`, from ``D[i+1]``, ``D[i]``, the mask and ``R[i+1]``.

        Given the two images as ``fine`` and ``base``, it makes the converted result. Unlike the
        others, it cannot work in place.
        """
        self.up(change := float_buffer(out, input.dtype), input)
        self.subtract(change, above, change.mul_(factor))  # this is -C[i]
        if base is None:
            torch.sub(fine * factor, change, out=out)
            return
        for chunk, total, a, b, mask in chunks.elementwise(
            input.dtype, out, change, fine, base, factor
        ):
            chunk.copy_(convert(total.add_(lerp(a, b, mask, input.dtype)), out.dtype))

    def down_difference(
        self, out: Tensor, spare: Tensor, a: Tensor, b: Tensor, *usable: Tensor
    ) -> None:
        """Write `usable_difference`, filtered down. It may overwrite a ``spare`` image."""
        self.down(out, usable_difference(float_buffer(spare, out.dtype), a, b, *usable))

    def down_adjoint(self, out: Tensor, grad: Tensor) -> None:
        adjoints.by_tiles(out, grad, self.dim, [[x.down] for x in self.filters])

    def up_adjoint(self, out: Tensor, grad: Tensor) -> None:
        adjoints.by_tiles(out, grad, self.dim, [x.up for x in self.filters])

    def _with_base(self, out: Tensor, input: Tensor, base: Tensor, *, subtract: bool) -> None:
        if out is base:
            resampling.add_upsampled(out, input, self.dim, self.filters, -1 if subtract else 1)
            return
        resampling.upsample(out, input, self.dim, self.filters, "half_up")
        if out.is_floating_point():
            (torch.sub if subtract else torch.add)(base, out, out=out)
        else:
            for chunk, fine in chunks.elementwise(wide_accumulator(out.dtype), out, base):
                chunk.copy_(added(fine, chunk, out.dtype, subtract=subtract))


def in_floats(out: Tensor, dtype: torch.dtype, image: Tensor) -> Tensor:
    """Return the image, in ``out`` if that has this dtype."""
    return float_buffer(out, dtype).copy_(image)


def float_buffer(out: Tensor, dtype: torch.dtype) -> Tensor:
    """Return ``out`` if it has this dtype, or else new memory of its shape."""
    return out if out.dtype == dtype else torch.empty_like(out, dtype=dtype)


def divided(x: Tensor, mask: Tensor) -> Tensor:
    """Return ``x / mask``, made in place, and 0 where the mask is."""
    return x.div_(mask).masked_fill_(mask == 0, 0)


def convert_into(out: Tensor, image: Tensor) -> None:
    for chunk, values in chunks.elementwise(wide_accumulator(image.dtype), out, image):
        chunk.copy_(convert(values, out.dtype))
