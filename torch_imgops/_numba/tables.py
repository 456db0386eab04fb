"""The numbers that tell a loop how its tensors lie in memory. Nothing here needs Numba."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .._core.axes import Axis

LANES = 32  # the elements in a vector
DTYPES = (
    *(torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32),
    *(torch.float32, torch.float64),
)
ROUND = 192  # a reduced run has this many totals: whole vectors, and whole pixels too
SEGMENT = 256 * ROUND  # the most elements of a dense run that are one task
MOST_CHANNELS = 4  # a loop is compiled for each count up to this, and one for all others


class Images(NamedTuple):
    """What the table of a filter starts with. The axes of the batch follow."""

    height: int
    width: int
    out_height: int
    out_width: int
    channels: int
    # The elements from one row to the next.
    out_pitch: int
    pitch: int
    base_pitch: int
    line: int  # the same in scratch memory, where a row has `margin` elements on each side
    margin: int
    half_even: int
    subtracts: int
    of_up: int  # one loop serves both adjoints, so that the loss has less to compile


class Runs(NamedTuple):
    """What the table of a reduction starts with. The kept axes follow, then the reduced ones.

    A run is dense in every operand. It is cut into segments, whose axis comes first in its group.
    """

    length: int
    segment: int
    kept_segments: int
    reduced_segments: int
    period: int  # the results to which a reduced run adds in turn, or 0 if the run is kept
    kept: int  # the entries of the kept axes
    reduced: int
    split: int  # the entries of the reduced axes that make one partial result
    results: int  # the elements of a partial result, or 0 if there is just one split
    terms: int


def of_axes(axes: Sequence[Axis], first: int = 0) -> list[int]:
    """Return their count, then each one's size and strides in three tensors from the ``first``."""
    return [len(axes), *(n for x in axes for n in (x.size, *x.strides[first:], 0, 0, 0)[:4])]
