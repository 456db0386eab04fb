"""The filters for ONNX and traces. Nothing branches on a size, so one graph serves every size.

A convolution would be shorter, but it adds its taps in another order, and so gives other bits.
"""

from functools import partial

import torch
from torch import Tensor

from .._core.calls import PyrDownCall, PyrUpCall
from .._core.dtypes import wide_accumulator
from .._core.filter import (
    DOWN_SHIFT,
    REPEATED_COLUMN,
    REPEATED_ROW,
    SCALE,
    UP_DIVISORS,
    UP_SHIFT,
    Border,
    Stencil,
    rounded,
    source_index,
)


def upsample(call: PyrUpCall) -> Tensor:
    total = call.input.to(wide_accumulator(call.input.dtype))
    for side, repeated in (1, REPEATED_COLUMN), (0, REPEATED_ROW):
        axis, phases = call.axes[side], call.filters[side].up
        taps = _taps(total, axis, *phases)
        halves = [_filtered(taps, phase, UP_DIVISORS[side]) for phase in phases]
        total = torch.stack(halves, axis + 1).flatten(axis, axis + 1)
        if call.size is not None:
            total = _fitted(total, axis, call.size[side], repeated)
    return _rounded(total, UP_SHIFT, call)


def downsample(call: PyrDownCall) -> Tensor:
    total = call.input.to(wide_accumulator(call.input.dtype))
    for axis, filter in zip(call.axes, call.filters, strict=True):
        total = _filtered(_taps(total, axis, filter.down), filter.down, SCALE)
    return _rounded(total, DOWN_SHIFT, call)


def _fitted(x: Tensor, axis: int, size: int, repeated: int) -> Tensor:
    """Return ``x`` at that size, with its last line dropped or one repeated if need be."""
    if axis == x.dim() - 1:
        fitted = torch.cat([x, x[..., repeated, None]], axis).narrow(axis, 0, size)
        return fitted.reshape(*x.shape[:-1], size)  # or a tracer would know only a minimum of sizes
    index = torch.arange(size, device=x.device)
    return x.index_select(axis, torch.where(index < x.shape[axis], index, index + repeated))


def _lines(x: Tensor, axis: int, border: Border, index: Tensor) -> Tensor:
    """Return the lines at those places, which may lie in the border."""
    lines = x.index_select(axis, source := source_index(index, x.shape[axis], border))
    if border.zeros:
        return lines.masked_fill((source != index).view(-1, *[1] * (x.dim() - 1 - axis)), 0)
    return lines


def _taps(x: Tensor, axis: int, *stencils: Stencil) -> dict[int, Tensor]:
    """Return what the outputs read at each offset of those phases of one filter."""
    n, reach, step = x.shape[axis], stencils[0].reach, stencils[0].step
    offsets = dict.fromkeys(i for stencil in stencils for i in stencil.weights)
    lines_at = partial(_lines, x, axis, stencils[0].border)
    if axis < x.dim() - 1:
        centres = torch.arange(0, n, step, device=x.device)
        taps = {i: lines_at(centres + i) for i in offsets}
    else:
        # ONNX Runtime is slow to gather single elements, and quickest to slice without a step.
        # All phases get one length, so that no slice ends at a symbolic size, which torch 2.11
        # cannot export.
        end = (n + step - 1) // step * step + reach
        sides = torch.arange(-reach, 0, device=x.device), torch.arange(n, end, device=x.device)
        before, after = map(lines_at, sides)
        padded = torch.cat([before, x, after], axis)
        phases, spare = [padded[..., i::step] for i in range(step)], 2 * reach // step
        starts = {i: (reach + i) // step for i in offsets}
        taps = {i: phases[i % step][..., at : at - spare or None] for i, at in starts.items()}
    return taps | {0: x} if step == 1 else taps


def _filtered(taps: dict[int, Tensor], stencil: Stencil, divisor: int) -> Tensor:
    is_float = taps[0].is_floating_point()
    factors = {i: w / divisor if is_float else w for i, w in stencil.weights.items()}
    first, *rest = (taps[i] if factor == 1 else taps[i] * factor for i, factor in factors.items())
    return sum(rest, first)


def _rounded(total: Tensor, shift: int, call: PyrUpCall | PyrDownCall) -> Tensor:
    if not total.is_floating_point():
        total = rounded(total + (1 << shift) // 2, shift, call.rounding)
    return total.to(call.input.dtype)
