"""Finds the cuts of a video from how much each frame changes."""

import statistics
from collections.abc import Sequence
from itertools import groupby

# A cut changes a frame by this many grey levels, and this many times as much as those around it.
CUT_CHANGE, CUT_RATIO, NEIGHBOURS = 12, 3, 5
# Animation and converted rates show a frame several times. A longer run is a shot that rests.
REPEAT_CHANGE, MOST_REPEATS = 1, 7
LONGEST_FLASH = 3  # in frames that are not repeats


def find_cuts(changes: Sequence[float], thumbnails: Sequence[bytes]) -> list[int]:
    """The first frame of each new shot. ``changes[i]`` leads to frame ``i + 1``."""
    frames = _without_repeats(changes)
    steps = [changes[frame - 1] for frame in frames]

    def usual(i: int) -> float:
        around = steps[max(i - NEIGHBOURS, 0) : i] + steps[i + 1 : i + 1 + NEIGHBOURS]
        return statistics.median(around or [0])

    def distance(a: int, b: int) -> int:
        return sum(abs(x - y) for x, y in zip(thumbnails[a], thumbnails[b], strict=True))

    cuts, flash_end = [], -1
    for i, (frame, step) in enumerate(zip(frames, steps, strict=True)):
        if i > flash_end and step > CUT_CHANGE and step > CUT_RATIO * usual(i):
            # After a flash, the picture comes back to what it was.
            jump, later = distance(frame - 1, frame), frames[i + 1 : i + 1 + LONGEST_FLASH]
            if not any(CUT_RATIO * distance(frame - 1, x) < jump for x in later):
                cuts.append(frame)
            flash_end = i + LONGEST_FLASH  # no shot is so short
    return cuts


def _without_repeats(changes: Sequence[float]) -> list[int]:
    """The frames from 1 on. Beside repeats, every step of a pan would stand out."""
    frames: list[int] = []
    for is_still, group in groupby(range(len(changes)), lambda i: changes[i] < REPEAT_CHANGE):
        run = [i + 1 for i in group]
        if not is_still or len(run) > MOST_REPEATS:
            frames += run
    return frames
