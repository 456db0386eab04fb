"""What a first call costs, and a job of ten times the size."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import torch_imgops as ti

from .. import blends
from ..measure import peak_bytes, random
from ..workload import OURS
from . import timing
from .jobs import with_gradient
from .timing import CPU, NO_EXTRA, Calls, Row, back_end_of, timed

FIRST_CALLS = {
    "pyr_down": "ti.pyr_down(a)",
    "absdiff_sum": "ti.absdiff_sum(a, b)",
    "laplacian_pyramid": "ti.laplacian_pyramid(a, 5)",
    "blend": "ti.blend(a, b, a[0] > 99, 5)",
    "loss and backward": "ti.laplacian_loss((a / 255).requires_grad_(), b / 255).backward()",
}
_PROGRAM = """
import time, torch, torch_imgops as ti
a, b = torch.randint(256, (2, 224, 224, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
TEN_TIMES = {"10 frames": (10, 3, 1080, 1920), "3416x6072": (1, 3, 3416, 6072)}
_GROWING: dict[str, tuple[torch.dtype, Callable[[Tensor, Tensor], list[Tensor]]]] = {
    "pyr_up": (torch.uint8, lambda a, _: [ti.pyr_up(a)]),
    "pyr_down": (torch.uint8, lambda a, _: [ti.pyr_down(a)]),
    "absdiff": (torch.uint16, lambda a, b: [ti.absdiff(a, b)]),
    "absdiff_sum": (torch.uint8, lambda a, b: [ti.absdiff_sum(a, b)]),
    "blend": (torch.float32, lambda a, b: [ti.blend(a, b, a[:1, :1], blends.BLEND_LEVELS)]),
    "pyr_down and backward": (torch.float32, lambda a, _: with_gradient(ti.pyr_down, a)),
    "loss and backward": (torch.float32, partial(with_gradient, ti.laplacian_loss)),
}


def _cold_and_warm(call: str) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _PROGRAM.format(call)]
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        return [float(subprocess.check_output(command, env=environment)) for _ in range(2)]


def first_calls(_: float) -> Iterator[Row]:
    """Each in a new process. The time includes importing Numba."""
    for case, call in FIRST_CALLS.items():
        runs = [_cold_and_warm(call) for _ in range(3)]
        cold, warm = map(statistics.median, zip(*runs, strict=True))
        yield {"case": case, "seconds": {"empty cache": cold, "cached": warm}}


def growth(seconds: float) -> Iterator[Row]:
    shapes = {"1 frame": (1, 3, *timing.FRAME), **TEN_TIMES}
    for case, (dtype, function) in _GROWING.items():
        calls: Calls = {
            name: partial(function, *random(dtype, CPU, (2, *x))) for name, x in shapes.items()
        }
        beyond = {}
        for contender in (OURS, NO_EXTRA):
            with back_end_of(contender):
                beyond[contender] = {
                    name: (peak_bytes(call, CPU) - sum(x.nbytes for x in call())) / 1e6
                    for name, call in calls.items()
                }
        yield timed(case, dtype, calls, seconds) | {"beyond_mb": beyond}
