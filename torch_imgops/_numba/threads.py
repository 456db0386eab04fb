"""Runs a loop over a range of work, in as many threads as torch may use.

The threads are Python's, and the loops release the GIL. Numba's own thread pools either abort after
a fork, or when two threads call them at once, or need a package of their own.
"""

import os
from array import array
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch

from . import huge_pages

_LEAST_BYTES = 2**21  # less is done before another thread has woken
_CACHE_LINE = 64
_NUMBERS = int, float, bool
_ZERO = array("B", [0])  # repeating it is several times as quick as `torch.zeros`


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="torch_imgops")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its threads


class ParallelLoop:
    """Calling it with the loop's tensors and numbers does all its ``count`` tasks."""

    def __init__(
        self, loop: Callable[..., None], table: Iterable[int], count: int, scratch: int, moved: int
    ) -> None:
        """Keep the loop. Each thread needs ``scratch`` bytes; all read and write ``moved``."""
        self.loop, self.count, self.scratch = loop, count, scratch
        self.table = array("q", table)
        self.address = self.table.buffer_info()[0]
        self.most_threads = min(count, moved // _LEAST_BYTES)

    def __call__(self, *operands: Any) -> None:
        """Run the loop on the operands, of which the result is the first."""
        if self.most_threads < 2:
            self._run(0, self.count, operands)
            return
        if isinstance(operands[0], torch.Tensor):
            huge_pages.ask_for(operands[0])
        threads = min(self.most_threads, torch.get_num_threads())
        first, *others = (
            partial(self._run, self.count * i // threads, self.count * (i + 1) // threads, operands)
            for i in range(threads)
        )
        started: dict[Callable[[], None], Future[None]] = {}
        with suppress(RuntimeError):  # no thread starts while Python exits
            for part in others:
                started[part] = _pool().submit(part)
        first()
        for part in others:
            if part not in started or started[part].cancel():
                part()
            else:
                started[part].result()

    def _run(self, start: int, stop: int, operands: tuple[Any, ...]) -> None:
        """Run part of the loop. This holds the tensors, so they outlive an interrupted caller."""
        values = [x if type(x) in _NUMBERS else x.data_ptr() for x in operands]
        # Zeroed, since junk lanes are computed too, and a subnormal there would be slow.
        scratch = _ZERO * (self.scratch + _CACHE_LINE)
        address = scratch.buffer_info()[0]
        self.loop(start, stop, address + -address % _CACHE_LINE, self.address, *values)
