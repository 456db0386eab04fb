"""Comparisons of frames, timed by the clock: the reductions beside the expressions they replace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_imgops as ti

from . import npp, opencv, peers
from .jobs import step
from .workload import (
    EVERYTHING,
    ONE_THREAD,
    OURS,
    OVER_CHANNELS,
    OVER_FRAMES,
    PER_CHANNEL,
    PER_FRAME,
    Cases,
    Contenders,
    Random,
    Workload,
    channels_last,
)

Dim = tuple[int, ...]
Layout = Callable[[Tensor], Tensor]
_FRAMES, _TINY_IMAGES = (48, 3, 1080, 1920), (65536, 3, 32, 32)


def _terms(name: str, threshold: float, a: Tensor, b: Tensor | None = None) -> Tensor:
    """torch cannot compute in uint16, and float16 would round a difference."""
    if a.dtype == torch.uint16 or (a.dtype == torch.float16 and not name.endswith("max")):
        wide = torch.float32 if a.is_floating_point() else torch.int32
        terms = a.to(wide) if b is None else a.to(wide).sub_(b.to(wide)).abs_()
    else:
        terms = a if b is None else peers.inference_absdiff(a, b)
    return terms.gt_(threshold) if name == "absdiff_count" else terms


def _in_torch(name: str, threshold: float, steps: list[Dim], *operands: Tensor) -> Tensor:
    """Reduce the axes of each step in turn. Integers are summed in 32 bits where those suffice."""
    x, count, axes = _terms(name, threshold, *operands), 1, sum(steps, ())
    dtype = operands[0].dtype
    largest = 1 if name == "absdiff_count" else 256**dtype.itemsize
    for dim in steps:
        count *= torch.Size(x.shape[axis] for axis in dim).numel()
        if name.endswith("max"):
            x = x.amax(dim, keepdim=True)
        elif x.is_floating_point() and (name != "absdiff_count" or count <= 2**24):
            x = x.sum(dim, keepdim=True)
        else:
            narrowest = torch.int32 if largest * count < 2**31 else torch.int64
            x = x.sum(dim, keepdim=True, dtype=narrowest)
    x = x.squeeze(axes)
    if name.endswith("max"):
        return x.to(dtype)
    if name == "absdiff_mean":
        return (x.double() / count).float()
    return x if dtype.is_floating_point and name == "absdiff_sum" else x.long()


def _by_slices(name: str, axis: int, *operands: Tensor) -> Tensor:
    """A maximum over a short axis."""
    first, second, *others = _terms(name, 0, *operands).unbind(axis)
    largest = torch.maximum(first, second)
    for other in others:
        torch.maximum(largest, other, out=largest)
    return largest.to(operands[0].dtype)


def _in_memory_order(name: str, dim: Dim, *operands: Tensor) -> Tensor:
    """A maximum of channels_last frames, whose result torch would otherwise transpose."""
    terms = _terms(name, 0, *operands).permute(0, 2, 3, 1)
    largest = terms.amax([(0, 3, 1, 2)[axis] for axis in dim], keepdim=True)
    return largest.permute(0, 3, 1, 2).squeeze(dim).to(operands[0].dtype)


def contenders(name: str, dim: Dim, like: Tensor) -> Contenders:
    """Ours, eager torch, and the libraries that have the op. They take one frame batch or two."""
    threshold = 0.25 if like.is_floating_point() else 256**like.itemsize // 4
    rest: tuple[Any, ...] = (threshold, dim) if name == "absdiff_count" else (dim,)
    found: Contenders = {
        OURS: lambda *operands: getattr(ti, name)(*operands, *rest),
        "eager: at once": partial(_in_torch, name, threshold, [dim]),
    }
    if len(dim) > 1:
        found["eager: rows first"] = partial(
            _in_torch, name, threshold, [(2,), tuple(axis for axis in dim if axis != 2)]
        )
    else:
        found["eager: slices"] = partial(_by_slices, name, dim[0])
        if not like.is_contiguous():
            found["eager: permuted"] = partial(_in_memory_order, name, dim)
    if like.is_contiguous() or like.is_contiguous(memory_format=torch.channels_last):
        is_norm = name in ("absdiff_sum", "absdiff_max") and dim in (EVERYTHING, PER_FRAME)
        if is_norm and npp.has_norms(like) and like.shape[-1] > _TINY_IMAGES[-1]:
            found["NPP"] = npp.norm(name, like, per_frame=dim == PER_FRAME)
        if opencv.supports(like) and (peer := opencv.reduction(name, dim, threshold)):
            found["cv2"] = peer
    return found


def _reduction(
    name: str, dim: Dim, shape: tuple[int, ...], layout: Layout, random: Random
) -> Workload:
    inputs = tuple(layout(random(shape)) for _ in range(1 if name == "amax" else 2))
    found = contenders(name, dim, inputs[0])
    found["compiled"] = peers.compiled(found["eager: at once"], search=True)
    error = None if name.endswith("max") else 1e-4
    return Workload(inputs, found, {}, relative_error=error, calls_in_a_row=20)


def _mean_and_backward(random: Random) -> Workload:
    a, b = (random((16, 3, 1024, 1024)) for _ in range(2))
    losses = {OURS: ti.absdiff_mean, "eager": F.l1_loss, "compiled": peers.compiled(F.l1_loss)}
    return Workload(
        (a, b),
        {name: partial(step, loss) for name, loss in losses.items()},
        {},
        moved_again=a.nbytes + b.nbytes,
        also=(ONE_THREAD,),
        relative_error=1e-4,
        calls_in_a_row=30,
    )


def _cropped(layout: Layout, x: Tensor) -> Tensor:
    return layout(x)[..., 3:-5, 7:-10]


_LAYOUTS: dict[str, Layout] = {"planar": Tensor.contiguous, "channels_last": channels_last}
_STEP = "absdiff_mean, forward + backward"
CASES: Cases = {
    f"{name} {title}, {format_name}": partial(
        _reduction, name, dim, shape, partial(_cropped, layout) if "crops" in title else layout
    )
    for name, title, dim, shape in [
        ("absdiff_sum", "in all", EVERYTHING, _FRAMES),
        ("absdiff_mean", "per frame", PER_FRAME, _FRAMES),
        ("absdiff_count", "per frame", PER_FRAME, _FRAMES),
        ("absdiff_max", "per frame", PER_FRAME, _FRAMES),
        ("absdiff_sum", "per frame and channel", PER_CHANNEL, _FRAMES),
        ("absdiff_sum", "per frame, crops", PER_FRAME, _FRAMES),
        ("absdiff_max", "over channels", OVER_CHANNELS, _FRAMES),
        ("amax", "over frames", OVER_FRAMES, _FRAMES),
        ("absdiff_mean", "per 32x32 image", PER_FRAME, _TINY_IMAGES),
    ]
    for format_name, layout in _LAYOUTS.items()
}
CASES[_STEP] = _mean_and_backward


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    narrower = () if case == _STEP else (torch.uint8, torch.uint16, torch.float16)
    return (*narrower, torch.float32)
