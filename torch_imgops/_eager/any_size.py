"""The filters for ONNX and traces. Nothing branches on a size, so one graph serves every size.

A convolution would be shorter, but it adds its taps in another order, and so gives other bits.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._runtime.backend import Dim
from . import weights
from .weights import Filter


def upsample(input: Tensor, size: Sequence[int] | None, dim: Dim, *, half_even: bool) -> Tensor:
    total = input.to(weights.wide_accumulator(input.dtype))
    # With these divisors the odd rows, in the larger pass, need no multiplying.
    for side, divisor, repeated in (1, 16, weights.REPEATED_COLUMN), (0, 4, weights.REPEATED_ROW):
        total = _doubled(total, dim[side], divisor)
        if size is not None:
            total = _fitted(total, dim[side], size[side], repeated)
    return _rounded(total, 6, half_even=half_even).to(input.dtype)


def downsample(input: Tensor, dim: Dim, *, half_even: bool) -> Tensor:
    total = input.to(weights.wide_accumulator(input.dtype))
    total = _halved(_halved(total, dim[0]), dim[1])
    return _rounded(total, 8, half_even=half_even).to(input.dtype)


def _doubled(x: Tensor, axis: int, divisor: int) -> Tensor:
    def border(i: Tensor) -> Tensor:
        # A traced size is on the CPU, which `clamp` refuses.
        return i.abs() - (i.abs() >= x.shape[axis]).long()

    taps = _taps(x, axis, weights.UP_EVEN, border)
    halves = [_filtered(taps, f, divisor) for f in (weights.UP_EVEN, weights.UP_ODD)]
    return torch.stack(halves, axis + 1).flatten(axis, axis + 1)


def _fitted(x: Tensor, axis: int, size: int, repeated: int) -> Tensor:
    """Drop the last line, or repeat one, or neither."""
    if axis == x.dim() - 1:
        fitted = torch.cat([x, x[..., repeated, None]], axis).narrow(axis, 0, size)
        return fitted.reshape(*x.shape[:-1], size)  # or a tracer would know only a minimum of sizes
    index = torch.arange(size, device=x.device)
    return x.index_select(axis, torch.where(index < x.shape[axis], index, index + repeated))


def _halved(x: Tensor, axis: int) -> Tensor:
    last = x.shape[axis] - 1
    taps = _taps(x, axis, weights.DOWN, lambda i: (last - (last - i.abs()).abs()).clamp(min=0))
    return _filtered(taps, weights.DOWN, 16)


def _taps(
    x: Tensor, axis: int, filter: Filter, border: Callable[[Tensor], Tensor]
) -> dict[int, Tensor]:
    """What the outputs read at each offset."""
    n, reach, step = x.shape[axis], filter.reach, filter.step
    if axis < x.dim() - 1:
        centres = torch.arange(0, n, step, device=x.device)
        taps = {i: x.index_select(axis, border(centres + i)) for i in filter.weights}
    else:
        # ONNX Runtime is slow to gather single elements, and quickest to slice without a step.
        # All phases get one length, so that no slice ends at a symbolic size, which torch 2.11
        # cannot export.
        end = (n + step - 1) // step * step + reach
        sides = torch.arange(-reach, 0, device=x.device), torch.arange(n, end, device=x.device)
        before, after = (x.index_select(axis, border(side)) for side in sides)
        padded = torch.cat([before, x, after], axis)
        phases, spare = [padded[..., i::step] for i in range(step)], 2 * reach // step
        starts = {i: (reach + i) // step for i in filter.weights}
        taps = {i: phases[i % step][..., at : at - spare or None] for i, at in starts.items()}
    return taps | {0: x} if step == 1 else taps


def _filtered(taps: dict[int, Tensor], filter: Filter, divisor: int) -> Tensor:
    is_float = taps[0].is_floating_point()
    factors = {i: w / divisor if is_float else w for i, w in filter.weights.items()}
    first, *rest = (taps[i] if factor == 1 else taps[i] * factor for i, factor in factors.items())
    return sum(rest, first)


def _rounded(total: Tensor, shift: int, *, half_even: bool) -> Tensor:
    if total.is_floating_point():
        return total
    return weights.rounded(total + (1 << shift) // 2, shift, half_even=half_even)
