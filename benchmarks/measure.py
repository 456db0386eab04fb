"""Checks and times workloads."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import Any, TypedDict

import cv2
import torch
from torch import Tensor

from torch_imgops import _eager
from torch_imgops._runtime import plan_cache, selection

from . import bands, blends, borders, holes, jobs, ops, photos, reductions, steps, whole
from .workload import CROPS, GRAPH, ONE_THREAD, OURS, Cases, Workload

KINDS = {
    x.__name__.rpartition(".")[2]: x
    for x in (bands, blends, borders, holes, jobs, ops, photos, reductions, steps, whole)
}
CASES: Cases = {case: build for kind in KINDS.values() for case, build in kind.CASES.items()}
_SHORTEST_CROP = 128
_ROUND_SECONDS = 0.1


class Row(TypedDict):
    case: str
    timing: str  # empty for torch's defaults
    dtype: str
    shape: list[int]
    floor_us: float  # the least bytes the op must move, at the speed of a copy; or else 0
    times_us: dict[str, float]
    peak_memory: dict[str, float]  # on a GPU: beyond the inputs, in multiples of the first


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def wall_us(call: Callable[[], object], device: torch.device, calls: int) -> float:
    """The median of five rounds of ``calls`` calls, after one to warm up.

    A slow call fills a round with fewer.
    """
    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / calls)
        calls = min(calls, math.ceil(_ROUND_SECONDS / times[-1]))
    return 1e6 * statistics.median(times[1:])


def median_us(call: Callable[[], object], device: torch.device, milliseconds: int = 100) -> float:
    if device.type == "cpu":
        return wall_us(call, device, calls=1)
    from triton.testing import do_bench

    return 1e3 * float(do_bench(call, milliseconds / 4, milliseconds, return_mode="median"))


def copy_bytes_per_us(device: torch.device) -> float:
    """Bytes read plus bytes written."""
    source = torch.rand(2**28, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / median_us(lambda: target.copy_(source), device)


def random(dtype: torch.dtype, device: torch.device, shape: tuple[int, ...]) -> Tensor:
    if dtype.is_floating_point:
        return torch.rand(shape, dtype=dtype, device=device)
    bytes_shape = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.randint(256, bytes_shape, dtype=torch.uint8, device=device).view(dtype)


@contextmanager
def plain_torch(device: torch.device) -> Iterator[None]:
    """Give that device's calls to our plain-torch back end."""
    usual = selection.choose(device)
    selection._choices[device.type] = selection.Choice(_eager.REFERENCE, "a benchmark asks for it")
    plan_cache.clear()
    try:
        yield
    finally:
        selection._choices[device.type] = usual
        plan_cache.clear()


def tensors_of(result: Any) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


def peak_bytes(call: Callable[[], object], device: torch.device) -> int:
    """The most that the call's tensors hold at once, its results included."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        call()
    assert profile.kineto_results
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events), initial=0))


def check_norms(name: str, result: Any, expected: Any, relative_error: float) -> None:
    """Raise unless each tensor's error is at most that share of the expected one's norm."""
    for actual, wanted in zip(tensors_of(result), tensors_of(expected), strict=True):
        error, size = (actual.float() - wanted.float()).norm(), wanted.float().norm()
        if not error <= relative_error * size:
            raise AssertionError(f"{name} is wrong by {error / size:.1%}")


def check(
    contenders: dict[str, Callable[..., Any]],
    inputs: Sequence[Tensor],
    expected: Any,
    relative_error: float | None = None,
) -> None:
    dtype = inputs[0].dtype
    for name, contender in contenders.items():
        bound = 0.0
        if dtype.is_floating_point:
            # Values are about 1 at most. Peers may sum in float16 or TF32.
            bound = 4 * max(
                torch.finfo(x).eps for x in (dtype, dtype if name == OURS else torch.float16)
            )
        result = contender(*inputs)
        if relative_error:
            check_norms(name, result, expected, relative_error)
            continue
        torch.testing.assert_close(result, expected, rtol=0, atol=bound, msg=f"{name} is wrong")


_compiled: dict[tuple[str, torch.dtype], dict[str, Callable[..., Any]]] = {}


def _build(case: str, dtype: torch.dtype, device: torch.device) -> Workload:
    """With the contenders that `compile_case` has compiled in this process."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    # For integers, cuDNN might otherwise pick an algorithm that is not exact.
    torch.backends.cudnn.benchmark = dtype.is_floating_point
    batch = None if device.type != "cpu" else 4 if case in reductions.CASES else 1
    workload = CASES[case](lambda shape: random(dtype, device, (batch or shape[0], *shape[1:])))
    workload.contenders |= _compiled.pop((case, dtype), {})
    return workload


def compile_case(case: str, dtype: torch.dtype, device: torch.device) -> None:
    """The inputs are not kept, since those of all cases would not fit in memory together."""
    workload = _build(case, dtype, device)
    kept = {n: f for n, f in workload.contenders.items() if n.startswith(("compiled", OURS))}
    for contender in kept.values():
        contender(*workload.inputs)
    _compiled[case, dtype] = kept


def _captured(call: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def _on_random_crops(call: "partial[object]") -> Callable[[], object]:
    """Every contender gets the same sizes, and almost never one that it has seen."""
    draw = partial(Random(0).randint, _SHORTEST_CROP)
    torch.backends.cudnn.benchmark = False  # it would search again for each size

    def cropped() -> object:
        height, width = map(draw, call.args[-1].shape[-2:])
        return call.func(*call.args[:-2], *[x[..., :height, :width] for x in call.args[-2:]])

    return cropped


def _time_us(call: "partial[object]", timing: str, count: int | None, on: torch.device) -> float:
    # Waking autograd's device thread can outlast the kernels.
    with torch.autograd.set_multithreading_enabled(timing not in (ONE_THREAD, CROPS)):
        timed = {GRAPH: _captured, CROPS: _on_random_crops}.get(timing, lambda f: f)(call)
        return wall_us(timed, on, count) if count and on.type == "cuda" else median_us(timed, on)


def measure(case: str, dtype: torch.dtype, device: torch.device, copy_speed: float) -> list[Row]:
    workload = _build(case, dtype, device)
    first_peer = next(f for name, f in workload.contenders.items() if name != OURS)
    expected = first_peer(*workload.inputs)
    check(workload.contenders, workload.inputs, expected, workload.relative_error)
    moved = (*workload.inputs, *tensors_of(expected))
    calls = {
        name: partial(contender, *workload.inputs)
        for name, contender in (workload.contenders | workload.unchecked).items()
    }
    on_gpu = calls if device.type == "cuda" else {}
    peaks = {name: peak_bytes(f, device) / workload.inputs[0].nbytes for name, f in on_gpu.items()}
    floor_us = (sum(x.nbytes for x in moved) + workload.moved_again) / copy_speed
    return [
        Row(
            case=case,
            timing=timing,
            dtype=name_of(dtype),
            shape=list(workload.inputs[0].shape),
            floor_us=floor_us if workload.has_floor and timing != CROPS else 0,
            times_us={
                name: _time_us(call, timing, workload.calls_in_a_row, device)
                for name, call in calls.items()
            },
            peak_memory=peaks,
        )
        for timing in ("", *(workload.also if on_gpu else ()))
    ]
