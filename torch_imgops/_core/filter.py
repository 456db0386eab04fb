"""The pyramid's filter as a value. Every back end derives its arithmetic and adjoints from it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .images import Dim
from .symbolic import is_lowering

SCALE = 16  # the sum of the taps. Those of each phase of pyr_up add up to half of it.
DOWN_SHIFT, UP_SHIFT = 8, 6  # divide an integer sum over both axes
# Of pyr_up's float passes, across rows and along them. The odd rows then need no multiplying.
UP_DIVISORS = 4, 16
# For size 2n+1, OpenCV repeats the last column, but the row before the last.
REPEATED_ROW, REPEATED_COLUMN = -2, -1


class Border(NamedTuple):
    """Past an end, a line is mirrored, or repeats its last pixel, or wraps around, or is 0."""

    mirrors_start: bool = False
    mirrors_end: bool = False
    doubles_edge: bool = False  # whether a mirror lies beside the last pixel, and not on it
    wraps: bool = False
    zeros: bool = False  # `source_index` then gives the last pixel, which is safe to read


class Stencil(NamedTuple):
    """Output ``i`` is the sum of ``weight * x[step * i + offset]``, in this order.

    Of OpenCV's weights, only the first is not a power of two, so a fused multiply-add changes no
    rounding. For floats each weight is divided first, so that large values stay finite. For
    integers the sum is divided at the end.
    """

    weights: dict[int, float]  # by offset. None is 0, since 0 times infinity would be NaN
    step: int
    reach: int  # the border that a line needs at each end
    border: Border


class Filter(NamedTuple):
    """Along one axis."""

    taps: tuple[float, ...]  # five, symmetric, over `SCALE`
    down_border: Border
    up_border: Border

    @property
    def wraps(self) -> bool:
        return self.down_border.wraps

    @property
    def suits_integers(self) -> bool:
        return self.taps == _OPENCV_TAPS

    @property
    def is_tent(self) -> bool:
        """Return whether the outer taps are 0."""
        return not self.taps[0]

    @property
    def down(self) -> Stencil:
        weights = {i: tap for i in (0, -2, 2, -1, 1) if (tap := self.taps[2 + i])}
        return Stencil(weights, 2, 2, self.down_border)

    @property
    def up(self) -> tuple[Stencil, Stencil]:
        """Return the stencils of pyr_up's even outputs and of its odd ones."""
        even = {i: tap for i in (0, -1, 1) if (tap := self.taps[2 + 2 * i])}
        odd = dict(enumerate(self.taps[1::2]))
        return Stencil(even, 1, 1, self.up_border), Stencil(odd, 1, 1, self.up_border)


Filters = tuple[Filter, Filter]  # across rows, and along them
Phases = Sequence[Sequence[Stencil]]  # for each of those, pyr_down's one or pyr_up's two


class DefaultCenter(float):
    """Given a plain float that is no literal, ``torch.compile(dynamic=True)`` traces twice."""


OPENCV_CENTER: float = DefaultCenter(0.375)
_OPENCV_TAPS = 1, 4, 6, 4, 1
# Of pyr_down, and of pyr_up.
BORDERS = {
    "reflect": (Border(mirrors_start=True, mirrors_end=True), Border(mirrors_start=True)),
    "symmetric": (Border(mirrors_start=True, mirrors_end=True, doubles_edge=True), Border()),
    "replicate": (Border(), Border()),
    "circular": (Border(wraps=True), Border(wraps=True)),
    "zeros": (Border(zeros=True), Border(zeros=True)),
}


def opencv_options() -> tuple[str, float]:
    """Return the default ``border`` and ``center``, as literals for a call's record."""
    return "reflect", 0.375


@functools.lru_cache(1024)
def filters_of(border: str, center: float) -> Filters:
    """Return each axis's filter. ``border`` is one name, or two with a comma between."""
    outer = SCALE * (1 / 4 - center / 2)
    taps = _OPENCV_TAPS if center == OPENCV_CENTER else (outer, 4.0, SCALE * center, 4.0, outer)
    names = border.split(",")
    return Filter(taps, *BORDERS[names[0]]), Filter(taps, *BORDERS[names[-1]])


def source_index(i: Any, n: Any, border: Border) -> Any:
    """Return the pixel that a line of ``n`` holds at ``i``, for ints, tensors and Numba alike."""
    if border.wraps or border.doubles_edge:  # ONNX has no remainder by a dynamic size
        inwards = (i < 0) * 1 - (i >= n) * 1
        i = i + inwards * (n if border.wraps else 1)
    i = abs(i) if border.mirrors_start else i * (i > 0)
    i = i - (i - (n - 1)) * (i >= n) * (2 if border.mirrors_end else 1)
    return i * (i > 0)


def is_zero(i: int, n: int, border: Border) -> bool:
    """Return whether a line of ``n`` holds its border's 0 at ``i``."""
    return border.zeros and not 0 <= i < n


def reads(place: int, i: int, n: int, border: Border) -> bool:
    """Return whether a line of ``n`` holds pixel ``i`` at that place."""
    return not is_zero(place, n, border) and source_index(place, n, border) == i


def down_weight(filter: Filter, output: int, i: int, n: int) -> float:
    """Return the weight of input ``i`` of ``n`` in that output of pyr_down."""
    total = 0.0
    for k in range(5):
        total += filter.taps[k] * reads(2 * output + k - 2, i, n, filter.down_border)
    return total / SCALE


def up_weight(filter: Filter, output: int, i: int, n: int, repeated: int) -> float:
    """Return the weight of input ``i`` in that output of pyr_up. Output 2n is ``repeated``."""
    total, output = 0.0, output if output < 2 * n else output + repeated
    for k in range(output % 2, 5, 2):
        total += filter.taps[k] * reads((output + k) // 2 - 1, i, n, filter.up_border)
    return 2 * total / SCALE


def repeat_extra_lines(out: Tensor, input: Tensor, dim: Dim) -> None:
    """Fill in the last column and row of ``out``, where its size is 2n+1."""
    for axis, repeated in ((dim[1], REPEATED_COLUMN), (dim[0], REPEATED_ROW)):
        if out.shape[axis] > 2 * input.shape[axis]:
            out.select(axis, -1).copy_(out.select(axis, repeated - 1))


def rounded(total: Tensor, shift: int, rounding: str) -> Tensor:
    """Return an integer sum over ``2**shift``, made in place. Half of that was added before."""
    if rounding == "half_even":
        total -= (total & 2**shift).sign()
    return shifted(total, shift)


def shifted(total: Tensor, shift: int) -> Tensor:
    """Return ``total >> shift``, made in place. Core ATen has no shift."""
    if is_lowering():
        return total.div_(2**shift, rounding_mode="floor")
    total >>= shift
    return total
