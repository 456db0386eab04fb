"""Plans stitch and its gradient, for a call whose masks are factors."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import StitchCall, StitchGradientCall
from ..._core.filter import filters_of
from ..._core.images import image_size
from ..._core.mosaic import FILTER, Box, mosaic_of
from ..casts import triton_dtype
from ..launch import Index, Kernel, Pointer, compile_time
from ..layout import cdiv
from ..reductions.minima import add_minima
from ..script import Script, picker
from ..stencil import weights
from . import finest_kernels, level_kernels
from .places import Config
from .tables import Bins, Level, Views, geometry_of, planes_of

_FILTER = filters_of(*FILTER)[0]
_MOST = 2**31  # of the pixels of a level's windows, and of a launch's programs
# These and the bins' shapes come from sweeps on an H100.
_WARPS = {
    finest_kernels.stitch_seams: 8,
    finest_kernels.stitch_interiors: 4,
    finest_kernels.stitch_canvas: 4,
    finest_kernels.stitch_gradient: 4,
    level_kernels.stitch_descent: 1,
    level_kernels.stitch_ascent: 4,
    level_kernels.stitch_share_gradients: 1,
    level_kernels.stitch_diff_gradients: 1,
}


@functools.cache
def _config(
    channels: int,
    compute: torch.dtype,
    pixels: torch.dtype | None = None,
    canvas: torch.dtype | None = None,
    *,
    has_masks: bool = False,
    has_flags: bool = False,
    is_adjoint: bool = False,
) -> Config:
    return compile_time(
        Config,
        channels=channels,
        down=weights.down(_FILTER),
        up=weights.up(_FILTER),
        compute=triton_dtype(compute),
        pixels=pixels and triton_dtype(pixels),
        canvas=canvas and triton_dtype(canvas),
        has_masks=has_masks,
        has_flags=has_flags,
        is_adjoint=is_adjoint,
    )


@functools.cache
def _kernel(function: triton.JITFunction, config: Config, *arguments: Any) -> Kernel:
    named = dict(zip(function.arg_names, arguments, strict=False))
    return Kernel(function, _WARPS[function], tl.int64, **named, CONFIG=config)


def _declared(sizes: Any) -> Any:
    if not isinstance(sizes, tuple):
        return Index()
    items = map(_declared, sizes)
    return type(sizes)(*items) if isinstance(sizes, (Bins, Level, Box)) else tuple(items)


class _Launches:
    """A call's script. Its tensors are the tables of `Geometry` and of `Views`."""

    def __init__(self, operands: Sequence[Any], call: StitchCall) -> None:
        canvas, flags, *_, gradients = operands
        self.mosaic = mosaic_of(call, image_size(canvas, call.axes))
        self._geometry = functools.partial(geometry_of, self.mosaic, pinned=canvas.is_cuda)
        _, self.levels, self.bins, self.seam_bins, self.interior, self.covers_canvas = (
            self._geometry()
        )
        _, self._sizes, self.channels = planes = planes_of(call)
        self._views, self._script = Views(operands, call, self.mosaic, planes), Script(canvas, 2)
        self.groups = cdiv(self._sizes[0], self.channels) * math.prod(self._sizes[1:])
        self._of_finest = _config(
            self.channels,
            call.compute,
            call.first.dtype,
            canvas.dtype,
            has_masks=bool(call.masks),
            has_flags=flags is not None,
            is_adjoint=gradients is not None,
        )
        self._of_levels, self._compute = _config(self.channels, call.compute), call.compute
        table, views = self._script.tensors
        self._pointers = {table: Pointer(torch.int32), views: Pointer(torch.int64)}
        count = self.groups * (2 + 2 * self.channels)  # the planes of a level
        self.scratch = [None, *self.arrays(*[count * x.area for x in self.levels[1:]])]
        extents = [x.area for x in self.levels] + [count * x.number for x in self.bins]
        self.fits = max(extents) < _MOST

    def arrays(self, *lengths: int) -> Sequence[int]:
        """Return the slots of new scratch arrays of floats."""
        slots = self._script.scratch(self._compute, lengths)
        self._pointers |= dict.fromkeys(slots, Pointer(self._compute))
        return slots

    def minima(self, table: int, rows: int, length: int) -> int:
        slot = add_minima(self._script, table, self._compute, rows, length)
        self._pointers[slot] = Pointer(self._compute)
        return slot

    def add(self, function: Any, programs: int, data: Any, sizes: Any, config: Config) -> None:
        kernel = _kernel(function, config, *map(self._pointers.get, data), *_declared(sizes))
        self._script.add(kernel.launch(programs, *sizes), picker(kernel, *data))

    def on_finest(self, function: Any, bins: Any, *arrays: int | None, stop: int = 0) -> None:
        """Add a kernel that reads the tiles, and any level 1, in the bins up to ``stop`` or all."""
        level = min(1, len(self.levels) - 1)
        data = *self._script.tensors, self.scratch[level], *arrays
        sizes = bins, self.groups, self._sizes, self.mosaic.canvas, self.levels[level]
        count = (stop or bins.number) - bins.first
        self.add(function, count * self.groups, data, sizes, self._of_finest)

    def on_level(self, function: Any, levels: Sequence[int], *last: int, times: int = 1) -> None:
        """Add a kernel that writes the first of those levels."""
        bins = self.bins[levels[0]]
        data = self._script.tensors[0], *[self.scratch[i] for i in levels]
        sizes = bins, self.groups, *[self.levels[i] for i in levels], *last
        self.add(function, bins.number * self.groups * times, data, sizes, self._of_levels)

    def descend_to(self, level: int, sets: int) -> None:
        count = 2 + sets * self.channels
        self.on_level(level_kernels.stitch_descent, (level, level - 1), count, times=count)

    def run(self, operands: Sequence[Any]) -> None:
        tables = [self._geometry().table, self._views.of(operands)]
        if operands[0].is_cuda:  # a copy from pinned memory does not synchronise
            tables = [x.pin_memory().to(operands[0].device, non_blocking=True) for x in tables]
        self._script.run(tables)


def plan_stitch(outs: list[Tensor], call: StitchCall) -> Plan | None:
    def operands(outs: list[Tensor], call: StitchCall) -> Sequence[Any]:
        return outs[0], outs[1] if len(outs) > 1 else None, call.tiles, call.valid, None

    if not (plan := _Launches(operands(outs, call), call)).fits:
        return None
    bounds, last = None, len(plan.levels) - 1
    if bins := plan.seam_bins:
        count = 2 * plan.groups * plan.channels
        (extremes,), interior = plan.arrays(count * bins.number), plan.interior * (not call.masks)
        if interior:
            plan.on_finest(finest_kernels.stitch_interiors, bins, extremes, stop=interior)
        plan.on_finest(finest_kernels.stitch_seams, bins._replace(first=interior), extremes)
        bounds = plan.minima(extremes, count, bins.number)
    for level in range(2, last + 1):
        plan.descend_to(level, sets=1)
    for level in range(last, 0, -1):
        plan.on_level(level_kernels.stitch_ascent, (level, min(level + 1, last)), level < last)
    plan.on_finest(finest_kernels.stitch_canvas, plan.bins[0], bounds)

    def run(outs: list[Tensor], call: StitchCall) -> None:
        for out in () if plan.covers_canvas else outs:
            out.zero_()
        plan.run(operands(outs, call))

    return run


def plan_gradients(outs: list[Tensor], call: StitchGradientCall) -> Plan | None:
    def operands(outs: list[Tensor], call: StitchGradientCall) -> Sequence[Any]:
        return call.grad, call.clamped, call.tiles, call.valid, outs

    if not (plan := _Launches(operands(outs, call), call)).fits:
        return None
    last = len(plan.levels) - 1
    for level in range(1, last + 1):
        if level == 1:
            plan.on_finest(finest_kernels.stitch_seams, plan.seam_bins, None)
        else:
            plan.descend_to(level, sets=2)
        plan.on_level(level_kernels.stitch_share_gradients, (level,), level > 1)
    for level in range(last - 1, 0, -1):
        plan.on_level(level_kernels.stitch_diff_gradients, (level, level + 1))
    plan.on_finest(finest_kernels.stitch_gradient, plan.bins[0])
    return lambda outs, call: plan.run(operands(outs, call))
