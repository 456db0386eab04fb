"""What a benchmark case builds: its inputs, our call and the peers' calls.

A peer is named "kind: form". All forms are timed and saved, and reports show each kind's fastest.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

OURS = "torch_imgops"
# Further ways to time a case. The last also runs autograd on one thread.
ONE_THREAD, GRAPH, CROPS = "one thread", "CUDA graph", "random crops"
# The axes that a reduction of (N, C, H, W) frames takes.
EVERYTHING, PER_FRAME, PER_CHANNEL = (0, 1, 2, 3), (1, 2, 3), (2, 3)
OVER_CHANNELS, OVER_FRAMES = (1,), (0,)
Random = Callable[..., Tensor]  # from a shape
Contenders = dict[str, Callable[..., Any]]


@dataclass
class Workload:
    inputs: tuple[Tensor, ...]
    contenders: Contenders  # results are checked against the first peer's
    unchecked: Contenders  # yardsticks, and filters that give other pixels
    moved_again: int = 0  # bytes beyond the inputs and results, such as a second pass's
    also: tuple[str, ...] = ()  # further ways to time it, each in a row of its own
    relative_error: float | None = None  # for sums over many pixels, whose order differs
    calls_in_a_row: int | None = None  # time this many by the clock, so that the host counts
    has_floor: bool = True  # false where arithmetic bounds the work, and a copy is no yardstick


Cases = dict[str, Callable[[Random], Workload]]


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
