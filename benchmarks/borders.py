"""Other borders and centre taps, beside the default filter, timed by the clock."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_imgops as ti

from . import jobs
from .steps import by_autograd
from .workload import ONE_THREAD, OURS, Cases, Contenders, Random, Workload, channels_last

_LEVELS = 6
_PLANAR: jobs.Layout = Tensor.contiguous
_U8, _F32 = torch.uint8, torch.float32
Options = dict[str, Any]


def _by_levels(ops: Any, options: Options, x: Tensor) -> list[Tensor]:
    bands, fine = [], x if x.is_floating_point() else x.short()
    for _ in range(_LEVELS - 1):
        coarse = ops.pyr_down(fine, **options)
        bands.append(fine - ops.pyr_up(coarse, fine.shape[-2:], **options))
        fine = coarse
    return [*bands, fine]


def _pyramid(shape: jobs.Shape, layout: jobs.Layout, options: Options, random: Random) -> Workload:
    default = partial(ti.laplacian_pyramid, levels=_LEVELS)
    contenders: Contenders = {
        OURS: partial(default, **options),
        "eager": partial(_by_levels, ti.reference, options),
        "composed": partial(_by_levels, ti, options),
    }
    return Workload((layout(random(shape)),), contenders, {"default": default}, calls_in_a_row=20)


def _loss(options: Options, random: Random) -> Workload:
    def composed(a: Tensor, b: Tensor) -> Tensor:
        return torch.stack([x.abs().mean() for x in _by_levels(ti, options, a - b)]).sum()

    default = partial(ti.laplacian_loss, levels=_LEVELS)
    return Workload(
        (random((16, 3, 1024, 1024)), random((16, 3, 1024, 1024))),
        {
            OURS: partial(jobs.step, partial(default, **options)),
            "composed": partial(jobs.step, composed),
        },
        {"default": partial(jobs.step, default)},
        also=(ONE_THREAD,),
        relative_error=0.01,
        calls_in_a_row=30,
    )


def _convolved(name: str, weight: Tensor, x: Tensor) -> Tensor:
    options: Options = {"stride": 2, "padding": weight.shape[-1] // 2, "groups": x.shape[1]}
    if name == "pyr_down":
        return F.conv2d(x, weight, **options)
    return F.conv_transpose2d(x, 4 * weight, output_padding=1, **options)


def _zeros(
    name: str, shape: jobs.Shape, layout: jobs.Layout, center: float, random: Random
) -> Workload:
    """Return a filter with zeros around it. Floats take a step, beside a convolution's."""
    x, default = layout(random(shape)), partial(getattr(ti, name), center=center)
    ours = partial(default, border="zeros")
    if not x.is_floating_point():
        reference = partial(getattr(ti.reference, name), border="zeros")
        return Workload((x,), {OURS: ours, "eager": reference}, {"default": default})
    taps = x.new_tensor([1 / 4 - center / 2, 1 / 4, center, 1 / 4, 1 / 4 - center / 2])
    taps = taps[taps > 0]
    eager = partial(_convolved, name, taps.outer(taps).repeat(x.shape[1], 1, 1, 1))
    return Workload(
        (x, torch.rand_like(ours(x))),
        {OURS: partial(by_autograd, ours), "eager": partial(by_autograd, eager)},
        {"default": partial(by_autograd, default)},
        also=(ONE_THREAD,),
        relative_error=0.01,
        calls_in_a_row=20,
    )


_FILTERS: dict[str, Options] = {
    "symmetric": {"border": "symmetric"},
    "replicate": {"border": "replicate"},
    "center 0.4": {"center": 0.4},
    "circular": {"border": "circular"},
    "panorama": {"border": ("reflect", "circular")},
}
_BATCH, _FRAMES = (8, 3, 2160, 3840), (24, 3, 1080, 1920)
_TABLE: dict[str, tuple[Callable[[Random], Workload], tuple[torch.dtype, ...]]] = {
    **{
        f"{name}{title}": (
            partial(_pyramid, _BATCH, layout, options),
            (_F32,) if "center" in options else (_U8, _F32),
        )
        for title, layout in [("", _PLANAR), (", channels_last", channels_last)]
        for name, options in _FILTERS.items()
    },
    "panorama, 512 of 500x375": (
        partial(_pyramid, (512, 3, 500, 375), _PLANAR, _FILTERS["panorama"]),
        (_U8,),
    ),
    **{
        f"{x}, loss step": (partial(_loss, _FILTERS[x]), (_F32,))
        for x in ("center 0.4", "circular")
    },
    **{
        f"zeros, {name}{title}": (partial(_zeros, name, shape, layout, center), (dtype,))
        for name in ("pyr_down", "pyr_up")
        for title, shape, layout, center, dtype in [
            ("", _FRAMES, _PLANAR, 0.375, _U8),
            (", channels_last", _FRAMES, channels_last, 0.375, _U8),
            (", 256 of 500x375", (256, 3, 500, 375), _PLANAR, 0.375, _U8),
            (" step", (16, 3, 1024, 1024), _PLANAR, 0.375, _F32),
            (" step, tent, feature maps", (256, 128, 56, 56), channels_last, 0.5, torch.bfloat16),
        ]
    },
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return _TABLE[case][1]
