"""Plans the filters, their adjoints and the steps of a pyramid. Without a loop, a plan is None."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from .._core.axes import Axis, merge_axes
from .._core.backend import Plan
from .._core.calls import PyrDownCall, PyrUpCall
from .._core.dtypes import INTEGER_RANGES, accumulator
from .._core.filter import Filter
from .._core.images import Dim
from .._eager.steps import Steps
from .loading import find_loop
from .tables import DTYPES, LANES, MOST_CHANNELS, Images, of_axes
from .threads import ParallelLoop

Step = Literal["down", "up", "add", "subtract", "down_adjoint", "up_adjoint"]
_Layout = tuple[torch.dtype, Sequence[int], Sequence[int]]

_LONGEST_ROW = 2**19  # bytes of sums. The reference cuts a longer one into tiles.
_LINES = {"down": 1, "down_adjoint": 3, "up_adjoint": 3}  # of scratch memory, or else 4
_UNSIGNED_SUMS = {torch.uint8: torch.uint16, torch.uint16: torch.uint32}


def plan_filter(step: Step, out: Tensor, call: PyrUpCall | PyrDownCall) -> Plan | None:
    loop = plan(step, Steps(call.axes, call.filter), out, call.input, rounding=call.rounding)
    no_base = (0,) * (step == "up")
    return (lambda out, call: loop(out, call.input, *no_base)) if loop else None


def plan(step: Step, steps: Steps, *tensors: Tensor, rounding: str = "") -> ParallelLoop | None:
    """``tensors`` are the result, the input and any base."""
    layouts = [(x.dtype, x.shape, x.stride()) for x in tensors]
    return _plan(step, steps.dim, steps.filter, rounding == "half_even", *layouts)


@functools.lru_cache(maxsize=1024)  # a pyramid plans each of its steps as it comes to it
def _plan(
    step: Step, dim: Dim, filter: Filter, half_even: bool, *layouts: _Layout
) -> ParallelLoop | None:
    (result, out_shape, _), (source, shape, _), *_ = layouts
    source = torch.uint8 if source == torch.bool else source
    if result not in DTYPES or source not in DTYPES or not (found := _pixels(dim, layouts)):
        return None
    (channels, batch), (rows, columns) = found, dim
    total = _UNSIGNED_SUMS.get(source, accumulator(source))
    if step == "down" and result.is_floating_point:  # a blend's mask has a dtype of its own
        total = result
    # The margins hold two pixels of border, and the lanes that run past a row's end.
    margin = _whole_vectors(2 * channels + 2 * LANES)
    line = _whole_vectors((max(shape[columns], out_shape[columns]) + 1) * channels) + 2 * margin
    if line * total.itemsize > _LONGEST_ROW:
        return None
    pixel = channels if channels <= MOST_CHANNELS else None
    if not (loop := _find(step, result, source, total, (filter, pixel))):
        return None
    sizes = shape[rows], shape[columns], out_shape[rows], out_shape[columns], channels
    pitches = [*(strides[rows] for *_, strides in layouts), 0][:3]
    options = half_even, step == "subtract", step == "up_adjoint"
    table = Images._make([*sizes, *pitches, line, margin, *options])
    upsamples = step in ("up", "add", "subtract")
    count = math.prod([x.size for x in batch]) * (shape if upsamples else out_shape)[rows]
    moved = sum([math.prod(shape) * dtype.itemsize for dtype, shape, _ in layouts])
    scratch = _LINES.get(step, 4) * line * total.itemsize
    return ParallelLoop(loop, [*table, *of_axes(batch)], count, scratch, moved)


def _pixels(dim: Dim, layouts: Sequence[_Layout]) -> tuple[int, list[Axis]] | None:
    """The channels of a pixel and the other axes of the batch, if each row is dense."""
    columns, shape = dim[1], layouts[0][1]
    strides = zip(*[strides for *_, strides in layouts], strict=True)
    batch = merge_axes([(x, shape[axis]) for axis, x in enumerate(strides) if axis not in dim])
    steps = {strides[columns] for _, shape, strides in layouts if shape[columns] > 1}
    if not steps and all(shape[dim[0]] == 1 for _, shape, _ in layouts):
        return None  # one pixel may look interleaved in a planar batch, which would compile again
    if batch and {*batch[0].strides} == {1} and steps <= {batch[0].size}:
        return batch[0].size, batch[1:]
    return (1, batch) if steps <= {1} else None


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
