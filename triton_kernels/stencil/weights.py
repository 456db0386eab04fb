"""Turns a `Filter` into the constants that kernels are compiled for, and derives its adjoints.

Away from the borders, the adjoint of each filter is the other one with its own divisor. Near a
border some weights differ, because the filter read a pixel again. Those are found in its matrix.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..._core.filter import (
    REPEATED_COLUMN,
    SCALE,
    Border,
    Filter,
    down_weight,
    source_index,
    up_weight,
)
from ..launch import compile_time

# Where an output lies: the fine pixels past 2i, the coarse pixel i, and the fine length.
_Place = tuple[int, int, int]
_PLACES = [(n - 1 - 2 * i, i, n) for n in range(1, 17) for i in range((n + 1) // 2)]
_NEAR_A_BORDER = 4, 3, 7  # for each of the three, how many of its least values may differ


@dataclass(frozen=True)
class Taps:
    """One direction of a filter or an adjoint, by the distance from pixel 2i-2 to 2i+2."""

    integers: tuple[float, ...]  # whole wherever they are used
    floats: tuple[float, ...]
    is_tent: bool  # whether the outer taps are left out, since 0 times infinity would be NaN
    # Of an adjoint, for each tap: a part of the `_Place`, a value of it, and the weight there.
    exceptions: Any
    adjoint: bool
    mirrors_start: bool
    mirrors_end: bool
    doubles_edge: bool
    wraps: bool
    zeros: bool  # whether loads give zeros past a border, or with `wraps` in the seam
    seam: str  # what it does where an odd line wraps around, as in ``circular.py``; or ""
    reach: int  # the coarse pixels past i that upsampling reads
    before: tuple[int, int]  # the pixels that lie at -1 and -2
    after: tuple[int, int]  # the same at n and n+1, counted from n


def _taps(filter: Filter, border: Border, divisor: int, seam: str, weight: Any = None) -> Taps:
    floats, far, found = tuple(tap / divisor for tap in filter.taps), 9, None
    if weight and not filter.wraps:
        found = tuple(_exceptions(partial(weight, k), floats[k]) for k in range(5))
    seam *= filter.wraps
    return compile_time(
        Taps,
        integers=filter.taps,
        floats=floats,
        is_tent=filter.is_tent,
        exceptions=found,
        adjoint=bool(weight),
        before=(source_index(-1, far, border), source_index(-2, far, border)),
        after=tuple(source_index(far + i, far, border) - far for i in (0, 1)),
        seam=seam,
        reach=2 if seam == "spreads" else 1,
        **border._asdict(),
    )


def _exceptions(weight: Callable[[int, int], float | None], usual: float) -> tuple[Any, ...]:
    """Return the places where ``weight(i, n)`` is neither usual nor None. Later ones overrule."""
    wanted = {place: x for place in _PLACES if (x := weight(*place[1:])) is not None}
    given: dict[_Place, float] = dict.fromkeys(wanted, usual)
    found = []
    for part, count in enumerate(_NEAR_A_BORDER):
        for value in range(count):
            places = [place for place in wanted if place[part] == value]
            # In the longest line only one border has an effect. Tiny lines are put right last.
            for place in places if part == 2 else places[-1:]:
                if given[place] != wanted[place]:
                    found.append((part, value, wanted[place]))
                    given |= dict.fromkeys(places, wanted[place])
    assert given == wanted
    return tuple(found)


@functools.cache
def down(filter: Filter, *, crosses_seam: bool = False) -> Taps:
    """Return pyr_down's taps. With ``crosses_seam`` they also serve past an odd line's ends."""
    return _taps(filter, filter.down_border, SCALE, "turns" * crosses_seam)


@functools.cache
def up(filter: Filter) -> Taps:
    return _taps(filter, filter.up_border, SCALE // 2, "")


@functools.cache
def down_adjoint(filter: Filter, *, may_be_odd: bool = True) -> Taps:
    def weight(k: int, i: int, n: int) -> float | None:
        fine, coarse = 2 * i + k % 2, i + (k + 1) // 2 - 1
        return down_weight(filter, coarse, fine, n) if fine < n and 0 <= 2 * coarse < n else None

    border = filter.up_border._replace(zeros=False)  # `upsample` gives an adjoint its zeros
    return _taps(filter, border, SCALE, "spreads" * may_be_odd, weight)


@functools.cache
def up_adjoint(filter: Filter, *, zero_border: bool, may_be_odd: bool = True) -> Taps:
    """Return the adjoint's taps. With a zero border they serve any size, given as 2n.

    Without one, taps past a border get no weight, so what they read need only be finite.
    """
    assert not filter.up_border.mirrors_end  # the pixel before the last would need a sixth tap

    def weight(k: int, i: int, n: int) -> float | None:
        fine = 2 * i + k - 2
        if 0 <= fine < n + zero_border and not (zero_border and n % 2):
            return up_weight(filter, fine, i, (n + 1) // 2, REPEATED_COLUMN)
        return None if zero_border else 0.0

    border = filter.down_border._replace(zeros=zero_border)
    return _taps(filter, border, SCALE // 2, "skips" * may_be_odd, weight)
