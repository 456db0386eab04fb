"""A plan of several launches, with its scratch memory.

A planner gives each launch slots in place of data. A call then puts the addresses of its tensors,
its numbers and the addresses of its scratch arrays in one list, from which each launch picks.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from .._core.allocation import allocator
from .driver import Run
from .launch import INTERPRETED, VECTOR_BYTES, Kernel, Launch, address

Slots = tuple[int, ...]
Picker = Callable[[list[Any]], Any]  # gives a launch's data


def picker(kernel: Kernel, *data: Any) -> Picker:
    """Return what picks a launch's data. ``data`` has a slot for each of the first parameters."""
    return itemgetter(*kernel.flattener(0, len(data))(data))


class Script:
    __slots__ = "_constants", "_dtypes", "_place", "_starts", "_steps", "numbers", "tensors"

    def __init__(self, beside: Tensor, tensors: int, numbers: int = 0) -> None:
        """Start a script. Each call gives that many ``tensors`` and ``numbers`` for its slots."""
        self._place = beside.get_device(), allocator(beside.device)
        self.tensors, self.numbers = _slots(0, tensors), _slots(tensors, numbers)
        self._starts = [0]  # the last is the length
        self._dtypes: list[torch.dtype] = []
        self._constants: list[int] = []
        self._steps: list[tuple[Run, Picker]] = []

    def scratch(
        self, dtype: torch.dtype, counts: Sequence[int], alignment: int = VECTOR_BYTES
    ) -> Slots:
        """Return the slots of new arrays of those lengths. A call allocates one buffer for all."""
        starts, size = self._starts, dtype.itemsize
        first, start = len(self.tensors) + len(self.numbers) + len(starts) - 1, starts[-1]
        for count in counts:
            starts.append(start := start + (count * size + alignment - 1 & -alignment))
        starts[-1] += -start % VECTOR_BYTES
        self._dtypes += [dtype] * len(counts)
        return _slots(first, len(counts))

    def release(self, slot: int) -> bool:
        """Give a scratch array no memory. Return false if the slot is a tensor's."""
        starts, index = self._starts, slot - len(self.tensors) - len(self.numbers)
        if index >= 0:
            freed = starts[index + 1] - starts[index] & -VECTOR_BYTES
            starts[index + 1 :] = [x - freed for x in starts[index + 1 :]]
        return index >= 0

    def constants(self, *values: int) -> Slots:
        """Return slots that hold these values in every call."""
        self._constants[:0] = values
        return _slots(-len(self._constants), len(values))

    def add(self, launch: Launch, pick: Picker) -> None:
        self._steps.append((launch.bind(self._place[0]), pick))

    def run(self, tensors: Iterable[Tensor], numbers: Sequence[float] = ()) -> None:
        values, starts = [*map(address, tensors), *numbers], self._starts
        if self._dtypes:
            (buffer,) = self._place[1]([((starts[-1],), (1,), torch.uint8)])
            if INTERPRETED:
                values += [buffer[i:].view(x) for i, x in zip(starts, self._dtypes, strict=False)]
            else:
                values += map(buffer.data_ptr().__add__, starts)
        values += self._constants
        for launch, pick in self._steps:
            launch(*pick(values))


@functools.cache
def _slots(first: int, count: int) -> Slots:
    return tuple(range(first, first + count))
