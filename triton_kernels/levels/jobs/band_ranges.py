"""`scale_bands` with each image clamped to its range, as ``_ops/band_ranges.py`` defines that.

One pass finds three minima of each image: of its finite pixels, of those negated, and of all its
negated magnitudes, which shows an infinity. The ascent then clamps its finest level.
"""

import functools
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...._core.axes import Axis, merge_axes
from ...._core.backend import Plan
from ...._core.calls import ScaleInRangeCall
from ...._core.memory_order import dense_strides
from ...indexing import offset, unravel
from ...launch import VECTOR_BYTES, Index, Kernel, Pointer
from ...layout import ANY_DIVISOR, cdiv, divisor, index_type, vector_length
from ...reductions.minima import add_minima
from ...script import Script, picker
from ...stencil.registers import widen
from ..device.planes import origin_of
from ..planning import Job, Limits, Pyramid
from .band_gains import SCALE, add_scaling, new_script, runner, scaled

_TILE, _INF = tl.constexpr(4096), tl.constexpr(float("inf"))
_PROGRAMS = 4096  # enough to fill a GPU several times


@triton.jit
def scale_bands_ranges(
    table: tl.tensor,
    input: tl.tensor,
    images: tl.tuple,
    pixels: tl.tuple,
    count: tl.tensor,
    splits: tl.tensor,
) -> None:
    """Store the minima of every ``splits``-th tile of an image. Axes come as sizes and strides."""
    image, split = tl.program_id(0) // splits, tl.program_id(0) % splits
    start = input + offset(unravel(image, images[0]), images[1])
    low = tl.full((_TILE,), _INF, table.dtype.element_ty)
    negated, magnitude = low, low
    for first in range(split * _TILE, count, splits * _TILE):
        index = first + tl.arange(0, _TILE)
        at = start + offset(unravel(index, pixels[0]), pixels[1])
        x = tl.load(at, index < count, float("nan")).to(low.dtype)
        finite = tl.fma(x, 0.0, x)  # an infinity becomes NaN, which these minima pass over
        low, negated = tl.minimum(low, finite), tl.minimum(negated, -finite)
        magnitude = tl.minimum(magnitude, -tl.abs(x))
    minima = low, negated, magnitude
    for i in tl.static_range(3):
        tl.store(table + (3 * image + i) * splits + split, tl.min(minima[i]))


@functools.cache
def _kernel(
    dtypes: tuple[torch.dtype, torch.dtype], ranks: tuple[int, int], vector: int, wide: bool
) -> Kernel:
    """Return the kernel. A ``vector`` above 1 needs dense, aligned images."""
    data: dict[str, Any] = {
        "table": Pointer(dtypes[0]),
        "input": Pointer(dtypes[1], vector * dtypes[1].itemsize),
        "images": ((ANY_DIVISOR,) * ranks[0], (Index(vector),) * ranks[0]),
        "pixels": ((ANY_DIVISOR,) * ranks[1], (1,) if vector > 1 else (Index(),) * ranks[1]),
        "count": Index(vector),
        "splits": Index(),
    }
    return Kernel(scale_bands_ranges, 8, index_type(wide=wide), **data)


def _add_ranges(script: Script, call: ScaleInRangeCall, steps: list[int], wide: bool) -> int:
    """Add the launches, and return the slot of the minima. ``steps`` numbers the images."""
    input, dtype, outer = call.input, call.compute, max(call.input.dim() - call.rank, 0)
    axes = [*zip(zip(steps, input.stride(), strict=True), input.shape, strict=True)]
    images, pixels = (merge_axes(x) or [Axis(1, (0, 0))] for x in (axes[:outer], axes[outer:]))
    count = input.shape[outer:].numel()
    number, length = input.numel() // count, VECTOR_BYTES // input.itemsize
    is_flat = len(pixels) == 1 and pixels[0].strides[1] == 1
    if not is_flat or vector_length(input, count, *[x.strides[1] for x in images]) < length:
        length = 1
    splits = min(cdiv(count, 2 * _TILE.value), cdiv(_PROGRAMS, number))
    kernel = _kernel((dtype, input.dtype), (len(images), len(pixels)), length, wide)
    sizes = [
        ([divisor(x.size, wide) for x in y], [x.strides[1] for x in y]) for y in (images, pixels)
    ]
    (table,) = script.scratch(dtype, [3 * number * splits])
    launch = kernel.launch(number * splits, *sizes, count, splits)
    script.add(launch, picker(kernel, table, script.tensors[0]))
    return add_minima(script, table, dtype, 3 * number, splits)


@triton.jit
def _bounds(ranges: tl.tuple, plane: tl.tensor, batch: tl.tuple, is_given: tl.tensor) -> tl.tuple:
    """Return the least and the greatest result, and the magnitude of one that stays as it is."""
    own = origin_of(plane, ranges[0], ranges[1], batch)
    low, high, has_infinity = tl.load(own), -tl.load(own + 1), tl.load(own + 2) == -_INF
    is_unit = (low >= 0) & (high <= 1)
    low, high = tl.where(is_unit, 0.0, low), tl.where(is_unit, 1.0, high)
    kept = tl.where(has_infinity, _INF, -1.0)
    return tl.where(is_given, low, -_INF), tl.where(is_given, high, _INF), kept


@triton.jit
def _clamped(
    fine: tl.tensor, up: tl.tensor, factor: tl.tensor, bounds: tl.tuple, DTYPES: tl.constexpr
) -> tl.tensor:
    result = widen(scaled(fine, up, factor, DTYPES))
    clamped = tl.maximum(result, bounds[0].to(result.dtype), tl.PropagateNan.ALL)
    clamped = tl.minimum(clamped, bounds[1].to(result.dtype), tl.PropagateNan.ALL)
    return tl.where(tl.abs(result) == bounds[2], result, clamped)


@functools.cache
def _job(dtype: torch.dtype, batch_axes: int) -> Job:
    ranges = Pointer(dtype, dtype.itemsize), (Index(),) * (2 + batch_axes)
    parameters, per_plane = {"ranges": ranges}, {"bounds": _bounds}
    return replace(
        SCALE,
        emit=_clamped,
        parameters={**SCALE.parameters, **parameters},
        per_plane={**SCALE.per_plane, **per_plane},
    )


def plan_in_range(limits: Limits, out: Tensor, call: ScaleInRangeCall) -> Plan:
    input, script = call.input, new_script([out], call)
    pyramid = Pyramid(input, call, len(call.gains), *call.tensors()[1:])
    shape = input.shape[: max(input.dim() - call.rank, 0)]
    steps = [*dense_strides(shape, range(len(shape))[::-1]), *[0] * (input.dim() - len(shape))]
    strides = pyramid.strides([3 * x for x in steps])
    pyramid.may_join_channels = not pyramid.varies_within_pixels(strides)
    ranges = _add_ranges(script, call, steps, pyramid.wide), script.constants(*strides)
    job = _job(call.compute, len(pyramid.batch))
    add_scaling(limits, script, pyramid, job, [out], call, ranges=ranges)
    run = runner(script)
    return lambda out, call: run([out], call)
