"""Images as people have them: odd widths, photos of mixed sizes, feature maps and small calls."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain
from random import Random as Draws

import torch
from torch import Tensor

import torch_imgops as ti

from . import jobs, ops, peers
from .workload import GRAPH, OURS, Cases, Contenders, Random, Workload, channels_last

_LEVELS, _PHOTOS = 5, 256
_PLANAR: jobs.Layout = Tensor.contiguous
_U8, _F16 = torch.uint8, torch.float16


def _halving(shape: jobs.Shape, layout: jobs.Layout, random: Random) -> Workload:
    return replace(ops.pyr_down(shape, layout, random), calls_in_a_row=20)


def _mixed_sizes(random: Random) -> Workload:
    """A compiled peer would compile for each size, so there is none."""
    draws = Draws(0)
    sizes = [draws.sample([500, draws.randint(300, 500)], 2) for _ in range(_PHOTOS)]

    def for_each(function: Callable[[Tensor], list[Tensor]]) -> Callable[..., list[Tensor]]:
        return lambda *photos: [*chain.from_iterable(map(function, photos))]

    down, up = peers.sliced_pyr_down, peers.sliced_pyr_up
    contenders: Contenders = {
        OURS: for_each(lambda x: ti.laplacian_pyramid(x, _LEVELS)),
        "eager": for_each(lambda x: peers.bands(x.short(), _LEVELS - 1, down, up)),
    }
    photos = tuple(random((1, 3, *size)) for size in sizes)
    return Workload(
        photos, contenders, {"flip": for_each(lambda x: [x.flip(-1)])}, calls_in_a_row=1
    )


def _small_call(name: str, random: Random) -> Workload:
    x, operands = random((1, 3, 32, 32)), 2 if name == "maximum" else 1
    eager = torch.maximum if name == "maximum" else peers.sliced_pyr_up
    registered = getattr(torch.ops.torch_imgops, name)
    contenders = {OURS: getattr(ti, name), "eager": eager, "torch.ops": registered}
    yardsticks = {"tiny maximum": lambda *_: torch.maximum(x, x)}
    return Workload((x, random(x.shape))[:operands], contenders, yardsticks, calls_in_a_row=200)


def _bands(shape: jobs.Shape, layout: jobs.Layout, random: Random) -> Workload:
    return jobs.pyramid("laplacian_pyramid", shape, layout, random, _LEVELS)


_TABLE: dict[str, tuple[Callable[[Random], Workload], torch.dtype]] = {
    **{
        f"{name}, {title}": (partial(build, shape, layout), dtype)
        for name, build in [("laplacian_pyramid", _bands), ("pyr_down", _halving)]
        for title, shape, layout, dtype in [
            ("512 of 500x375", (512, 3, 500, 375), _PLANAR, _U8),
            ("512 of 500x375, channels_last", (512, 3, 500, 375), channels_last, _U8),
            ("512 of 375x500", (512, 3, 375, 500), _PLANAR, _U8),
            ("256 of 500x375", (256, 3, 500, 375), _PLANAR, _F16),
        ]
    },
    "laplacian_pyramid, feature maps": (
        partial(_bands, (16, 64, 256, 256), channels_last),
        torch.bfloat16,
    ),
    "laplacian_pyramid, 1080p frame": (
        partial(jobs.pyramid, "laplacian_pyramid", jobs.FRAME, channels_last),
        _U8,
    ),
    "loss, 16 of 224x224": (
        partial(jobs.loss, (16, 3, 224, 224), _PLANAR, (GRAPH,)),
        torch.float32,
    ),
    f"laplacian_pyramid, {_PHOTOS} photos one by one": (_mixed_sizes, _U8),
    **{f"{x}, 32x32": (partial(_small_call, x), torch.float32) for x in ("pyr_up", "maximum")},
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_TABLE[case][1],)
