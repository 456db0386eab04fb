"""Times contenders in turns, one of which may be ours without the `numba` extra."""

import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from ..measure import name_of, plain_torch, random

CPU = torch.device("cpu")
FRAME = (1080, 1920)
LAYOUTS = {"HWC": torch.channels_last, "CHW": torch.contiguous_format}
NO_EXTRA = "no extra"
_TURN_SECONDS = 0.03
Calls = dict[str, Callable[[], Any]]
Row = dict[str, Any]


def images(dtype: torch.dtype, layout: str, size: tuple[int, int], count: int = 1) -> Tensor:
    return random(dtype, CPU, (count, 3, *size)).contiguous(memory_format=LAYOUTS[layout])


def back_end_of(contender: str) -> AbstractContextManager[None]:
    return plain_torch(CPU) if contender.endswith(NO_EXTRA) else nullcontext()


def median_ms(calls: Calls, seconds: float) -> dict[str, float]:
    """The calls take turns, so that a busy machine slows them alike.

    A turn starts with a call that is not timed, since the cache holds another contender's data.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    turns, deadline = 0, None
    while turns < 5 or time.perf_counter() < (deadline or 0):
        for name, call in calls.items():
            with back_end_of(name):
                call()
                stop = time.perf_counter() + _TURN_SECONDS
                while (start := time.perf_counter()) < stop:
                    call()
                    times[name].append(time.perf_counter() - start)
        turns, deadline = turns + 1, deadline or time.perf_counter() + seconds
    return {name: 1e3 * statistics.median(each) for name, each in times.items()}


def timed(case: str, dtype: torch.dtype, calls: Calls, seconds: float) -> Row:
    return {"case": case, "dtype": name_of(dtype), "times_ms": median_ms(calls, seconds)}
