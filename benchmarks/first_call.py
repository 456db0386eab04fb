"""Times what is paid once: a new process's first calls, and a shape that was not seen before."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

import torch_imgops as ti

from .report import file_stem, markdown, versions

_LOSS = "ti.laplacian_loss(a, b, 6, weights=(1, 1, 1, 1, 1, 0)).backward()"
_MASKED = "ti.laplacian_loss(a, b, 6, mask=b[:, :1] < 0.5).backward()"
_PAIR = "a, b = map({1}, torch.rand(2, 4, 3, {0}, device='cuda')); a.requires_grad_()"
FIRST_CALLS = {
    "absdiff, uint8": "ti.absdiff(pixels, pixels)",
    "pyr_up, planar, uint8": "ti.pyr_up(pixels)",
    "pyr_down, channels_last, uint8": "ti.pyr_down(interleaved)",
    "gaussian_pyramid, odd batch, uint8": "ti.gaussian_pyramid(odd, 6)",
    "laplacian_pyramid, 1080p frame, uint8": "ti.laplacian_pyramid(frame, 6)",
    "laplacian_pyramid, odd batch, uint8": "ti.laplacian_pyramid(odd, 6)",
    "collapse_pyramid, 1080p frame, int16": "ti.collapse_pyramid(levels)",
    "blend, 1080p frame, uint8": "ti.blend(frame, frame, mask, 6)",
    "blend_stack, odd batch, uint8": "ti.blend_stack(odd, weights, 8)",
    "fill_holes, 1080p frame, uint8": "ti.fill_holes(frame, mask)",
    "loss step, 256x256": f"{_PAIR.format('256, 256', 'planar')}; {_LOSS}",
    "loss step, 1024x1024, channels_last": f"{_PAIR.format('1024, 1024', 'last')}; {_LOSS}",
    "masked loss step, 256x256": f"{_PAIR.format('256, 256', 'planar')}; {_MASKED}",
    "loss step, 375x1242": f"{_PAIR.format('375, 1242', 'planar')}; {_LOSS}",
    "100 loss steps, random sides from 128 to 512": (
        f"for _ in range(100): {_PAIR.format('side(), side()', 'planar')}; {_LOSS}"
    ),
}
_PROGRAM = """
import random, time, torch, torch_imgops as ti
random.seed(0)
side = lambda: random.randint(128, 512)
planar = torch.Tensor.contiguous
last = lambda x: x.contiguous(memory_format=torch.channels_last)
images = lambda *shape: torch.randint(256, shape, dtype=torch.uint8, device="cuda")
pixels = images(2, 3, 256, 256)
interleaved, frame, odd = map(last, [pixels, images(1, 3, 1080, 1920), images(8, 3, 1079, 1917)])
levels = [last(frame[..., :: 2**i, :: 2**i].short()) for i in range(6)]
mask, weights = frame[:, :1] > 99, odd[:, :1] / 255
torch.cuda.synchronize()
start = time.perf_counter()
{call}
torch.cuda.synchronize()
print(time.perf_counter() - start)
"""
REPEATED_CALLS: dict[str, Callable[[Tensor], object]] = {
    "absdiff": lambda x: ti.absdiff(x, x),
    "pyr_up": ti.pyr_up,
    "pyr_down": ti.pyr_down,
    "laplacian_pyramid, six levels": lambda x: ti.laplacian_pyramid(x, 6),
    "blend, six levels": lambda x: ti.blend(x, x, x, 6),
    "loss step, six levels": lambda x: torch.autograd.grad(
        ti.laplacian_loss(x.requires_grad_(), x.detach(), 6), x
    ),
}
Table = dict[str, dict[str, float]]


def _cold_and_warm_seconds(call: str) -> dict[str, float]:
    command = [sys.executable, "-c", _PROGRAM.format(call=call)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TRITON_CACHE_DIR": cache}
        return {
            f"{state}, s": float(subprocess.check_output(command, env=environment))
            for state in ("cold", "warm")
        }


def _new_and_known_us(call: Callable[[Tensor], object]) -> dict[str, float]:
    """The host's time. Only the batch changes, which needs a new plan but no new kernel."""

    def microseconds(x: Tensor) -> float:
        start = time.perf_counter()
        call(x)
        return 1e6 * (time.perf_counter() - start)

    batches = [torch.rand(n, 3, 256, 256, device="cuda") for n in range(2, 43)]
    for count in (64, 1):  # large and small batches have kernels of their own
        call(torch.rand(count, 3, 256, 256, device="cuda"))
    with torch.autograd.set_multithreading_enabled(False):
        new, _, known = ([microseconds(x) for x in batches] for _ in range(3))
    return {"new shape, µs": statistics.median(new), "known, µs": statistics.median(known)}


def table(title: str, rows: Table) -> str:
    header = [title, *next(iter(rows.values()))]
    digits = 0 if "µs" in header[-1] else 1
    cells = ([name, *(f"{x:.{digits}f}" for x in row.values())] for name, row in rows.items())
    return markdown([header, *cells])


def add_options(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not torch.cuda.is_available():
        parser.error("this needs a GPU")

    # Each process gets about three cores, and the longest start first.
    with ThreadPoolExecutor(max((os.cpu_count() or 1) // 3, 1)) as pool:
        times = {
            name: pool.submit(_cold_and_warm_seconds, FIRST_CALLS[name])
            for name in reversed(FIRST_CALLS)
        }
    tables: dict[str, Any] = {
        "first call": {name: times[name].result() for name in FIRST_CALLS},
        "host time": {name: _new_and_known_us(call) for name, call in REPEATED_CALLS.items()},
    }

    machine = torch.cuda.get_device_name()
    path = options.output / f"{file_stem(f'{machine} first call')}.json"
    data = {"machine": machine, "versions": versions(), "tables": tables}
    path.write_text(json.dumps(data, indent=1) + "\n")
    print(*itertools.starmap(table, tables.items()), f"Saved {path}", sep="\n\n")
