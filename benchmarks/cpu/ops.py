"""Single ops on one image."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_imgops as ti

from .. import opencv, peers, reductions
from ..measure import check
from ..workload import OURS, OVER_CHANNELS, OVER_FRAMES, PER_CHANNEL, PER_FRAME
from . import timing
from .timing import LAYOUTS, NO_EXTRA, Calls, Row, images, timed

_DTYPES = torch.uint8, torch.uint16, torch.float32
_SMALLER = (32, 32), (224, 224), (512, 512)
_REDUCTIONS = {
    "absdiff_sum": ("absdiff_sum", PER_FRAME, "HWC"),
    "absdiff_sum, CHW": ("absdiff_sum", PER_FRAME, "CHW"),
    "absdiff_count": ("absdiff_count", PER_FRAME, "HWC"),
    "absdiff_max": ("absdiff_max", PER_FRAME, "HWC"),
    "absdiff_sum per channel": ("absdiff_sum", PER_CHANNEL, "HWC"),
    "absdiff_max over channels": ("absdiff_max", OVER_CHANNELS, "HWC"),
    "amax": ("amax", PER_FRAME, "HWC"),
    "amax over 8 frames": ("amax", OVER_FRAMES, "HWC"),
}


def _checked(
    contenders: dict[str, Callable[..., Any]], inputs: Sequence[Tensor], error: float | None = None
) -> Calls:
    check(contenders, inputs, contenders["cv2"](*inputs), error)
    calls: Calls = {name: partial(f, *inputs) for name, f in contenders.items()}
    return calls | {NO_EXTRA: calls[OURS]}


def filters(seconds: float) -> Iterator[Row]:
    for op, layout, dtype in itertools.product(("pyr_up", "pyr_down"), LAYOUTS, _DTYPES):
        for size in (*_SMALLER, timing.FRAME):
            x = images(dtype, layout, size)
            contenders = {OURS: getattr(ti, op), "cv2": opencv.pyramid(op)}
            if size == timing.FRAME and dtype != torch.uint16:
                contenders |= peers.eager_filters(op, x)
            calls = _checked(contenders, [x]) | {"cv2: on arrays": opencv.pyramid_on_arrays(op, x)}
            yield timed(f"{op}, {layout}", dtype, calls, seconds) | {"size": size}


def comparisons(seconds: float) -> Iterator[Row]:
    for case, dtype in itertools.product(("absdiff", "absdiff, CHW", "maximum"), _DTYPES):
        op, _, layout = case.partition(", ")
        inputs = [images(dtype, layout or "HWC", timing.FRAME) for _ in range(2)]
        eager = getattr(peers, f"inference_{op}")
        contenders = {OURS: getattr(ti, op), "cv2": opencv.pointwise(op), "eager": eager}
        on_arrays = opencv.pointwise_on_arrays(op, *inputs)
        yield timed(
            case, dtype, _checked(contenders, inputs) | {"cv2: on arrays": on_arrays}, seconds
        )
    for case, dtype in itertools.product(_REDUCTIONS, _DTYPES):
        op, dim, layout = _REDUCTIONS[case]
        count, operands = 8 if dim == OVER_FRAMES else 1, 1 if op == "amax" else 2
        inputs = [images(dtype, layout, timing.FRAME, count) for _ in range(operands)]
        error = None if op.endswith("max") else 1e-5
        calls = _checked(reductions.contenders(op, dim, inputs[0]), inputs, error)
        yield timed(case, dtype, calls, seconds)
