"""The ways to read and write a row. Each has a file, and a rule in ``planning/accesses.py``."""

from collections.abc import Callable
from dataclasses import dataclass

import triton


@dataclass(frozen=True, eq=False)
class Method:
    """The device functions of one way, and the facts about it that the filters rely on."""

    load: triton.JITFunction  # returns the pieces of a run and its halo
    store: triton.JITFunction
    piece: Callable[[int, int], int]  # a piece's length, from a run's channels and pixels
    # A thread takes all channels of its pixels, which lie side by side. Such loads leave the border
    # to the filters.
    whole_pixels: bool = False
    whole_runs: bool = False  # the run divides the width, and is aligned
    in_ptx: bool = False  # on NVIDIA it uses ``ptx.py``
    prepare: triton.JITFunction | None = None  # returns a plane that is ready to be loaded from
