"""Plans the filters, their adjoints and the steps of a pyramid. Without a loop, a plan is None."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from .._core.axes import Axis, merge_axes
from .._core.backend import Plan
from .._core.calls import PyrDownCall, PyrUpCall
from .._core.dtypes import INTEGER_RANGES, accumulator
from .._core.filter import Filters
from .._core.images import Dim
from .._eager.steps import Steps
from .loading import find_loop
from .tables import DTYPES, LANES, MOST_CHANNELS, Images, of_axes
from .threads import ParallelLoop

Step = Literal["down", "up", "add", "subtract", "down_adjoint", "up_adjoint"]
Join = Literal["scale", "divide", "fill", "weigh", "mix"]
_Layout = tuple[torch.dtype, Sequence[int], Sequence[int]]

_LONGEST_ROW = 2**19  # bytes of sums. The reference cuts a longer one into tiles.
_LINES = {"down": 2, "down_adjoint": 3, "up_adjoint": 3}  # of scratch memory, or else 5
_UNSIGNED_SUMS = {torch.uint8: torch.uint16, torch.uint16: torch.uint32}


def plan_filter(step: Step, out: Tensor, call: PyrUpCall | PyrDownCall) -> Plan | None:
    loop = plan(step, Steps(call.axes, call.filters), out, call.input, rounding=call.rounding)
    no_base = (0,) * (step == "up")
    return (lambda out, call: loop(out, call.input, *no_base)) if loop else None


def plan(step: Step, steps: Steps, *tensors: Tensor, rounding: str = "") -> ParallelLoop | None:
    """Return the step's loop, or None if there is none, for the result, the input and any base."""
    layouts = [(x.dtype, x.shape, x.stride()) for x in tensors]
    return _plan(step, steps.dim, steps.filters, rounding == "half_even", *layouts)


@functools.lru_cache(maxsize=1024)  # a pyramid plans each of its steps as it comes to it
def _plan(
    step: Step, dim: Dim, filters: Filters, half_even: bool, *layouts: _Layout
) -> ParallelLoop | None:
    (result, out_shape, _), (source, shape, _), *_ = layouts
    source = torch.uint8 if source == torch.bool else source
    if result not in DTYPES or source not in DTYPES or not (found := _pixels(dim, layouts)):
        return None
    ((channels, _), batch), (rows, columns) = found, dim
    total = _UNSIGNED_SUMS.get(source, accumulator(source))
    sums_integers = source in _UNSIGNED_SUMS and filters[0].suits_integers
    if step == "down" and result.is_floating_point and not sums_integers:
        total = result  # a blend's images and mask have dtypes of their own
    lines = _Lines.of(channels, max(shape[columns], out_shape[columns]), total)
    if not lines or not (loop := _find(step, result, source, total, (filters, lines.pixel))):
        return None
    sizes = shape[rows], shape[columns], out_shape[rows], out_shape[columns], channels
    pitches = [*(strides[rows] for *_, strides in layouts), 0][:3]
    options = half_even, step == "subtract", step == "up_adjoint"
    table = Images._make([*sizes, *pitches, lines.length, lines.margin, *options])
    upsamples = step in ("up", "add", "subtract")
    count = math.prod([x.size for x in batch]) * (shape if upsamples else out_shape)[rows]
    scratch = _LINES.get(step, 5) * lines.length * total.itemsize
    return ParallelLoop(loop, [*table, *of_axes(batch)], count, scratch, _bytes(layouts))


def plan_join(step: Join, steps: Steps, *operands: Any) -> ParallelLoop | None:
    """Return the loop or None, for the result, input, fine level, factor and any base.

    A blend's ``above`` follows those, and must lie in memory as the input does.
    """
    layouts = [(x.dtype, x.shape, x.stride()) if isinstance(x, Tensor) else None for x in operands]
    return _plan_join(step, steps.dim, steps.filters, *layouts)


@functools.lru_cache(maxsize=1024)
def _plan_join(step: Join, dim: Dim, filters: Filters, *layouts: Any) -> ParallelLoop | None:
    layouts = (*layouts, None)[:5]
    out, coarse, fine, factor, base = layouts
    kinds = [x and (torch.uint8 if x[0] == torch.bool else x[0]) for x in layouts]
    (result, out_shape, _), (level, shape, _), (rows, columns) = out, coarse, dim
    spread = [0] * len(shape)
    if factor:
        own = [stride * (size > 1) for size, stride in zip(*factor[1:], strict=True)]
        spread[len(shape) - len(own) :] = own
    found = _pixels(dim, [out, coarse, fine, base or fine], spread)
    if not found or {*kinds} - {*DTYPES, None} or (result, level) == (torch.int32, torch.float32):
        return None
    (pixel_axis, batch), lines = found, _Lines.of(found[0].size, out_shape[columns], level)
    if not lines:
        return None
    limits = INTEGER_RANGES.get(result)
    loop = find_loop(".band_loops", "join", filters, lines.pixel, step, limits, *kinds)
    sizes = shape[rows], shape[columns], out_shape[rows], out_shape[columns], pixel_axis.size
    pitches = [strides[rows] for *_, strides in (out, coarse, fine)]
    table = Images._make([*sizes, *pitches, lines.length, lines.margin, 0, 0, 0])
    # The factor's steps to the next row, pixel and channel, and the base's to the next row.
    more = spread[rows], spread[columns], pixel_axis.strides[-1], (base or fine)[2][rows]
    count = math.prod([x.size for x in batch]) * shape[rows]
    axes = *of_axes(batch), *of_axes(batch, 3)
    scratch, moved = 8 * lines.length * level.itemsize, _bytes(x for x in layouts if x)
    return ParallelLoop(loop, [*table, *more, *axes], count, scratch, moved)


class _Lines(NamedTuple):
    """The rows of scratch memory."""

    length: int
    margin: int  # it holds two pixels of border, and the lanes that run past a row's end
    pixel: int | None  # the channels, where a loop is compiled for their count

    @staticmethod
    def of(channels: int, width: int, dtype: torch.dtype) -> "_Lines | None":
        margin = _whole_vectors(2 * channels + 2 * LANES)
        length = _whole_vectors((width + 1) * channels) + 2 * margin
        pixel = channels if channels <= MOST_CHANNELS else None
        return _Lines(length, margin, pixel) if length * dtype.itemsize <= _LONGEST_ROW else None


def _bytes(layouts: Iterable[_Layout]) -> int:
    return sum([math.prod(shape) * dtype.itemsize for dtype, shape, _ in layouts])


def _pixels(
    dim: Dim, layouts: Sequence[_Layout], *broadcast: Sequence[int]
) -> tuple[Axis, list[Axis]] | None:
    """Return the axis of a pixel's channels and the others of the batch, if each row is dense.

    ``broadcast`` has the strides of any more tensors, whose rows need not be.
    """
    columns, shape = dim[1], layouts[0][1]
    strides = zip(*[strides for *_, strides in layouts], *broadcast, strict=True)
    batch = merge_axes([(x, shape[axis]) for axis, x in enumerate(strides) if axis not in dim])
    steps = {strides[columns] for _, shape, strides in layouts if shape[columns] > 1}
    if not steps and all(shape[dim[0]] == 1 for _, shape, _ in layouts):
        return None  # one pixel may look interleaved in a planar batch, which would compile again
    if batch and {*batch[0].strides[: len(layouts)]} == {1} and steps <= {batch[0].size}:
        return batch[0], batch[1:]
    return (Axis(1, (0,)), batch) if steps <= {1} else None


def _find(
    step: Step, result: torch.dtype, source: torch.dtype, total: torch.dtype, form: tuple[Any, ...]
) -> Any:
    if step.endswith("adjoint"):
        return find_loop(".adjoint_loops", "adjoint", *form, result)
    if step == "down":
        return find_loop(".filter_loops", "pyr_down", *form, result, source, total)
    wide, limits = None if step == "up" else accumulator(source), None
    # A sum saturates in the levels' dtype, and then in the result's.
    ranges = [INTEGER_RANGES[x] for x in (source, result) if not x.is_floating_point]
    if step == "add" and ranges:
        if source == torch.float32 and result == torch.int32:
            return None  # float32 does not hold the upper limit
        limits = max([low for low, _ in ranges]), min([high for _, high in ranges])
    return find_loop(".filter_loops", "pyr_up", *form, result, source, total, wide, limits)


def _whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES
