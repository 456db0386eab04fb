"""Pyramids, blends, band gains and the loss."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

import torch_imgops as ti
from examples.fuse import fuse
from torch_imgops.transforms import RandomBandGain

from .. import blends, opencv
from ..measure import random
from ..workload import OURS
from . import timing
from .timing import CPU, LAYOUTS, NO_EXTRA, Calls, Row, images, timed

_LEVELS = 6
LOSS_BATCHES = (1, 32, 32), (1, 224, 224), (16, 224, 224), (2, 512, 512), (1, 1080, 1920)
AUGMENTED_SIZES = (224, 224), (375, 500)
SUMMED = "summed"


def _arrays(layout: str, x: Tensor) -> list[Any]:
    return [*x.numpy()] if layout == "CHW" else [x.permute(1, 2, 0).numpy()]


def _pyramids(layout: str) -> dict[str, Calls]:
    frame, arrays = images(torch.uint8, layout, timing.FRAME)[0], partial(_arrays, layout)
    parts, bands = arrays(frame), ti.laplacian_pyramid(frame, _LEVELS)
    theirs = [opencv.laplacian_pyramid(_LEVELS, x) for x in parts]
    for band, *expected in zip(bands, *theirs, strict=True):
        np.testing.assert_array_equal(arrays(band), expected)
    collapse = partial(ti.collapse_pyramid, bands, out_dtype=torch.uint8)
    np.testing.assert_array_equal(arrays(collapse()), [*map(opencv.collapse_pyramid, theirs)])
    return {
        f"laplacian_pyramid, {layout}": {
            OURS: partial(ti.laplacian_pyramid, frame, _LEVELS),
            "cv2 loop": lambda: [opencv.laplacian_pyramid(_LEVELS, x) for x in parts],
        },
        f"collapse_pyramid, {layout}": {
            OURS: collapse,
            "cv2 loop": lambda: [*map(opencv.collapse_pyramid, theirs)],
        },
    }


def _blends() -> dict[str, Calls]:
    """Of HWC frames. "cv2's own" is its stitcher's blender, or its exposure fusion."""
    stack = random(torch.uint8, CPU, (blends.LAYERS, *timing.FRAME, 3))
    weights, levels = torch.rand(blends.LAYERS, *timing.FRAME, 1), blends.BLEND_LEVELS
    pair = stack[0], stack[1], weights[0]
    frames, planes = stack.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2)
    eager = blends.eager_pyramids(frames, planes)
    cases: dict[str, Calls] = {
        "blend": {
            OURS: partial(ti.blend, *pair, levels, dim=(0, 1)),
            "cv2 loop": partial(opencv.blend, levels, *pair),
            **{
                name: partial(blends.by_difference, ops, frames[:1], frames[1:2], planes[:1])
                for name, ops in eager.items()
            },
        },
        "blend_stack of five": {
            OURS: partial(ti.blend_stack, stack, weights, blends.STACK_LEVELS, dim=(1, 2)),
            **{name: partial(blends.merge, ops, frames, planes) for name, ops in eager.items()},
        },
        "exposure fusion of five": {
            OURS: partial(fuse, stack),
            "cv2's own": partial(opencv.mertens, stack),
        },
    }
    for calls in cases.values():
        results = {name: call() for name, call in calls.items()}
        for name, result in results.items():
            pixels = result[0].permute(1, 2, 0) if name in eager else result
            if ti.absdiff_mean(pixels, results[OURS]) > 0.01:
                raise AssertionError(f"{name} differs from {OURS}")
    cases["blend"]["cv2's own"] = partial(opencv.multi_band_blender, levels, *pair)
    return cases


def frames(seconds: float) -> Iterator[Row]:
    pyramids = _pyramids("HWC")
    for case, calls in (pyramids | _pyramids("CHW") | _blends()).items():
        yield timed(case, torch.uint8, calls | {NO_EXTRA: calls[OURS]}, seconds)
    for set_threads in (torch.set_num_threads, cv2.setNumThreads):
        set_threads(2)
    for case, calls in pyramids.items():
        yield timed(f"{case}, two threads", torch.uint8, calls | {NO_EXTRA: calls[OURS]}, seconds)
    for set_threads in (torch.set_num_threads, cv2.setNumThreads):
        set_threads(1)


def band_gains(seconds: float) -> Iterator[Row]:
    """Each call draws its gains. cv2 is given arrays, plane by plane for CHW."""
    transform: Any = RandomBandGain()
    generator = np.random.default_rng(0)

    def drawing(form: Callable[..., Any], arrays: list[Any]) -> list[Any]:
        gains = [*generator.uniform(0.5, 1.5, 3), 1]
        return [form(x, gains) for x in arrays]

    for size, layout in itertools.product([*AUGMENTED_SIZES, timing.FRAME], LAYOUTS):
        image, gains = images(torch.uint8, layout, size)[0], (1.5, 0.5, 0.75, 1)
        arrays, calls = _arrays(layout, image), dict.fromkeys([OURS], partial(transform, image))
        for form in (opencv.scale_bands, opencv.scale_bands_in_one_buffer):
            ours = _arrays(layout, ti.scale_bands(image, gains))
            np.testing.assert_allclose(ours, [form(x, gains).astype(int) for x in arrays], atol=1)
            calls[f"cv2 loop: {form.__name__}"] = partial(drawing, form, arrays)
        case = "RandomBandGain, {}x{}, {}".format(*size, layout)
        yield timed(case, torch.uint8, {**calls, NO_EXTRA: calls[OURS]}, seconds)


def with_gradient(op: Callable[..., Tensor], x: Tensor, *rest: Tensor) -> list[Tensor]:
    result = op(x := x.detach().requires_grad_(), *rest)
    return [result, *torch.autograd.grad(result, x, result.detach())]


def _summed(a: Tensor, b: Tensor) -> Tensor:
    first, *rest = (x.abs().mean() for x in ti.laplacian_pyramid(a - b, 5))
    return sum(rest, first)


def losses(seconds: float) -> Iterator[Row]:
    for (count, height, width), has_backward in itertools.product(LOSS_BATCHES, (False, True)):
        case = f"{count}x3x{height}x{width}" + ", with backward" * has_backward
        for layout in LAYOUTS:
            pair = [images(torch.float32, layout, (height, width), count) for _ in range(2)]
            forms: dict[str, Callable[..., Tensor]] = {OURS: ti.laplacian_loss, SUMMED: _summed}
            torch.testing.assert_close(*(f(*pair) for f in forms.values()))
            calls: Calls = {
                name: partial(with_gradient, f, *pair) if has_backward else partial(f, *pair)
                for name, f in forms.items()
            }
            calls |= {NO_EXTRA: calls[OURS], f"{SUMMED}, {NO_EXTRA}": calls[SUMMED]}
            yield timed(case, torch.float32, calls, seconds) | {"layout": layout}
