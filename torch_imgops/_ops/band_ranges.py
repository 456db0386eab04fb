"""scale_bands of float images, each clamped to its own range, as `RandomBandGain` needs.

An image is the last ``rank`` axes. Its range is that of its finite pixels, or 0 to 1 if they lie
within that. An infinity stays one if the image had any; otherwise a gain made it, of a large value.
"""

import torch
from torch import Tensor

from .._checks.gains import check_scale_in_range
from .._core.backend import Backend, Plan
from .._core.calls import FILTER_OPTIONS, ExtremeCall, ScaleCall, ScaleInRangeCall
from .._core.images import image_size, resized
from .._core.memory_order import memory_order
from .._runtime.op import Op
from . import band_gains
from .fused import by_definition, fused_op, in_order
from .reductions.forward import OF_ONE


def _image_axes(call: ScaleInRangeCall) -> list[int]:
    return list(range(call.input.dim()))[-call.rank :]


def _or_unit(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    is_unit = (low >= 0) & (high <= 1)
    return low.masked_fill(is_unit, 0), high.masked_fill(is_unit, 1)


def _clamped(results: Tensor, call: ScaleInRangeCall) -> Tensor:
    images, axes = call.input, _image_axes(call)
    low = images.nan_to_num(torch.inf, torch.inf, torch.inf).amin(axes, keepdim=True)
    high = images.nan_to_num(-torch.inf, -torch.inf, -torch.inf).amax(axes, keepdim=True)
    stays = results.isinf() & images.isinf().any(axes, keepdim=True)
    return results.where(stays, results.clamp(*_or_unit(low, high)))


def _define(call: ScaleInRangeCall) -> Tensor:
    check_scale_in_range(call)
    overload = band_gains.BY_TENSOR if isinstance(call.gains, Tensor) else band_gains.BY_NUMBERS
    results = overload(ScaleCall(call.input, call.gains, out_dtype=None, **call.filtering))
    if not results.numel():
        return results  # type: ignore[no-any-return]
    return in_order(_clamped(results, call), memory_order(results.shape, results.stride()))


def _prepare(call: ScaleInRangeCall) -> Tensor:
    check_scale_in_range(call)
    return resized(call.input, call.axes, image_size(call.input, call.axes))


def _plan(backend: Backend, out: Tensor, call: ScaleInRangeCall) -> Plan:
    if fused := backend.plan_scale_bands_in_range(out, call):
        return fused
    scale, axes = backend.plan_scale_bands(out, call), _image_axes(call)

    def run(out: Tensor, call: ScaleInRangeCall) -> None:
        scale(out, call)
        images = ExtremeCall(call.input.detach(), axes, keepdim=True)
        low, high = OF_ONE["amin"](images), OF_ONE["amax"](images)
        if out.is_cpu and (high - low).isfinite().all():  # on another device, asking would wait
            low, high = _or_unit(low, high)
            out.clamp_min_(low).clamp_max_(high)
        else:
            out.copy_(_clamped(out, call.replace(input=images.input)))

    return run


def _register(overload: str, gains: str, *numbers: str) -> Op[ScaleInRangeCall]:
    return fused_op(
        f"_scale_bands_in_range{overload}(Tensor input, {gains} gains, int[] dim, "
        f"ScalarType? out_dtype, *, {FILTER_OPTIONS}, int rank=3) -> Tensor",
        ScaleInRangeCall,
        _prepare,
        _plan,
        by_definition(_define),
        numbers,
    )


BY_TENSOR, BY_NUMBERS = (_register(*x) for x in band_gains.OVERLOADS)
