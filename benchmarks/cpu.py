"""Times the CPU path on one thread, as a DataLoader worker runs it, beside cv2 and plain torch."""

import argparse
import itertools
import json
import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor
from tqdm import tqdm

import torch_imgops as ti
from examples.fuse import fuse

from . import blends, opencv, peers, reductions
from .measure import check, name_of, peak_bytes, random
from .report import fastest_of_each_kind, markdown, versions
from .workload import OURS, OVER_CHANNELS, OVER_FRAMES, PER_CHANNEL, PER_FRAME

CPU = torch.device("cpu")
_FRAME = (1, 3, 1080, 1920)
_TEN_TIMES = {"10 frames": (10, 3, 1080, 1920), "3416x6072": (1, 3, 3416, 6072)}
_FORMATS = {"HWC": torch.channels_last, "CHW": torch.contiguous_format}
Row = dict[str, Any]


def _median_ms(calls: dict[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """The calls take turns, so that a busy machine slows them alike. The first turn warms up."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    turns, deadline = 0, time.perf_counter() + seconds
    while turns < 4 or time.perf_counter() < deadline:
        turns += 1
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - start)
    return {name: 1e3 * statistics.median(each[1:]) for name, each in times.items()}


def _beside_peers(
    seconds: float, op: str, layout: str, shape: tuple[int, ...], dtype: torch.dtype
) -> Row:
    is_filter = op.startswith("pyr")
    inputs = [
        random(dtype, CPU, shape).contiguous(memory_format=_FORMATS[layout])
        for _ in range(1 if is_filter else 2)
    ]
    contenders = {
        OURS: getattr(ti, op),
        "cv2": opencv.pyramid(op) if is_filter else opencv.pointwise(op),
    }
    if is_filter:
        contenders |= peers.eager_filters(op, inputs[0])
    else:
        contenders["eager"] = getattr(peers, f"inference_{op}")
    check(contenders, inputs, contenders["cv2"](*inputs))
    times = _median_ms({name: partial(f, *inputs) for name, f in contenders.items()}, seconds)
    case = f"{op}, {layout}, {shape[2]}x{shape[3]}"
    return {"case": case, "dtype": name_of(dtype), "times_ms": times}


_REDUCTIONS = {
    "absdiff_sum": ("absdiff_sum", PER_FRAME),
    "absdiff_count": ("absdiff_count", PER_FRAME),
    "absdiff_max": ("absdiff_max", PER_FRAME),
    "absdiff_sum per channel": ("absdiff_sum", PER_CHANNEL),
    "absdiff_max over channels": ("absdiff_max", OVER_CHANNELS),
    "amax": ("amax", PER_FRAME),
    "amax over 8 frames": ("amax", OVER_FRAMES),
}


def _reduction(seconds: float, case: str, dtype: torch.dtype) -> Row:
    name, dim = _REDUCTIONS[case]
    shape = (8 if dim == OVER_FRAMES else 1, *_FRAME[1:])
    inputs = [
        random(dtype, CPU, shape).contiguous(memory_format=_FORMATS["HWC"])
        for _ in range(1 if name == "amax" else 2)
    ]
    contenders = reductions.contenders(name, dim, inputs[0])
    check(contenders, inputs, contenders["cv2"](*inputs), None if name.endswith("max") else 1e-5)
    times = _median_ms({name: partial(f, *inputs) for name, f in contenders.items()}, seconds)
    return {"case": case, "dtype": name_of(dtype), "times_ms": times}


def _blends(seconds: float) -> list[Row]:
    """Of HWC uint8 frames. "cv2's own" is its stitcher's blender, or its exposure fusion."""
    images = random(torch.uint8, CPU, (blends.LAYERS, *_FRAME[2:], 3))
    weights, levels = torch.rand(blends.LAYERS, *_FRAME[2:], 1), blends.BLEND_LEVELS
    pair = images[0], images[1], weights[0]
    frames, planes = images.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2)
    eager = blends.eager_pyramids(frames, planes)
    cases: dict[str, dict[str, Callable[[], Any]]] = {
        "blend": {
            OURS: partial(ti.blend, *pair, levels, dim=(0, 1)),
            "cv2 loop": partial(opencv.blend, levels, *pair),
            **{
                name: partial(blends.by_difference, ops, frames[:1], frames[1:2], planes[:1])
                for name, ops in eager.items()
            },
        },
        "blend_stack of five": {
            OURS: partial(ti.blend_stack, images, weights, blends.STACK_LEVELS, dim=(1, 2)),
            **{name: partial(blends.merge, ops, frames, planes) for name, ops in eager.items()},
        },
        "exposure fusion of five": {
            OURS: partial(fuse, images),
            "cv2's own": partial(opencv.mertens, images),
        },
    }
    for calls in cases.values():
        results = {name: call() for name, call in calls.items()}
        for name, result in results.items():
            pixels = result[0].permute(1, 2, 0) if name in eager else result
            if ti.absdiff_mean(pixels, results[OURS]) > 0.01:
                raise AssertionError(f"{name} differs from {OURS}")
    cases["blend"]["cv2's own"] = partial(opencv.multi_band_blender, levels, *pair)
    return [
        {"case": case, "dtype": "uint8", "times_ms": _median_ms(calls, seconds)}
        for case, calls in cases.items()
    ]


def _with_gradient(op: Callable[..., Tensor], x: Tensor, *rest: Tensor) -> list[Tensor]:
    result = op(x := x.detach().requires_grad_(), *rest)
    return [result, *torch.autograd.grad(result, x, result.detach())]


_GROWING: dict[str, tuple[torch.dtype, Callable[[Tensor, Tensor], list[Tensor]]]] = {
    "pyr_up": (torch.uint8, lambda a, _: [ti.pyr_up(a)]),
    "pyr_down": (torch.uint8, lambda a, _: [ti.pyr_down(a)]),
    "absdiff": (torch.uint16, lambda a, b: [ti.absdiff(a, b)]),
    "absdiff_sum": (torch.uint8, lambda a, b: [ti.absdiff_sum(a, b)]),
    "blend": (torch.float32, lambda a, b: [ti.blend(a, b, a[:1, :1], blends.BLEND_LEVELS)]),
    "pyr_down and backward": (torch.float32, lambda a, _: _with_gradient(ti.pyr_down, a)),
    "loss and backward": (torch.float32, partial(_with_gradient, ti.laplacian_loss)),
}


def _growth(case: str, seconds: float) -> Row:
    dtype, function = _GROWING[case]
    calls: dict[str, Callable[[], Any]] = {
        name: partial(function, *random(dtype, CPU, (2, *shape)))
        for name, shape in {"1 frame": _FRAME, **_TEN_TIMES}.items()
    }
    temporaries = {
        name: (peak_bytes(call, CPU) - sum(x.nbytes for x in call())) / 1e6
        for name, call in calls.items()
    }
    times = _median_ms(calls, seconds)
    return {"case": case, "dtype": name_of(dtype), "times_ms": times, "beyond_mb": temporaries}


def table(rows: list[Row]) -> str:
    """Our time, then the others as multiples of it, then any memory."""
    first, *others = fastest_of_each_kind(rows[0]["times_ms"])
    lines = [["case", "dtype", "ms", *others, *(f"MB, {n}" for n in rows[0].get("beyond_mb", ()))]]
    for row in rows:
        times = fastest_of_each_kind(row["times_ms"])
        ratios = (f"{times[name] / times[first]:.2f}x" if name in times else "-" for name in others)
        memory = (f"{size:.0f}" for size in row.get("beyond_mb", {}).values())
        lines.append([row["case"], row["dtype"], f"{times[first]:.2f}", *ratios, *memory])
    return markdown(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cpu", description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each row")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="a folder")
    parser.add_argument("--machine", default=platform.machine(), help="a name to save")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)

    photo = (1, 3, 512, 512)
    jobs: list[tuple[str, str, tuple[int, ...], torch.dtype]] = [
        (op, layout, shape, dtype)
        for op in ("pyr_up", "pyr_down")
        for shape, dtype in [(photo, torch.uint8), (photo, torch.float32), (_FRAME, torch.uint8)]
        for layout in _FORMATS
    ]
    jobs += [("pyr_up", "HWC", (1, 3, 32, 32), torch.uint8)]
    jobs += [
        (op, "CHW", _FRAME, dtype)
        for op in ("absdiff", "maximum")
        for dtype in (torch.uint8, torch.int16, torch.uint16, torch.float32)
    ]
    rows = [_beside_peers(options.seconds, *job) for job in tqdm(jobs, unit="case")]
    pairs = list(itertools.product(_REDUCTIONS, (torch.uint8, torch.uint16, torch.float32)))
    reduced = [_reduction(options.seconds, *pair) for pair in tqdm(pairs, unit="case")]
    blended = _blends(options.seconds)
    growth = [_growth(case, options.seconds) for case in tqdm(_GROWING, unit="case")]

    path = options.output / "cpu.json"
    tables = {"rows": rows, "reductions": reduced, "blends": blended, "growth": growth}
    data = {"machine": options.machine, "versions": versions(), **tables}
    path.write_text(json.dumps(data, indent=1) + "\n")
    print(f"One thread. Peers' times are multiples of ours.\n\n{table(rows)}\n")
    print(f"Reductions of HWC 1080p frames.\n\n{table(reduced)}\n")
    print(f"Blends of HWC 1080p frames.\n\n{table(blended)}\n")
    print(f"At ten times a 1080p frame: time, and memory beyond the results.\n\n{table(growth)}\n")
    print(f"Saved {path}")


if __name__ == "__main__":
    main()
