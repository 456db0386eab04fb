"""Reads the frames of a video, with the time at which each is shown."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import skimage.data
import torch
from torch import Tensor

PADDING = 0.2  # seconds by which a whole file's sound, or its decoder's delay, may outlast it
MOST_BAD_FRAMES = 1000  # in a row. OpenCV reports a bad frame as it does the end of the file.


class Video(NamedTuple):
    frames: Iterator[Tensor]  # uint8 (height, width, 3)
    times: Sequence[float]  # in seconds, of the frames read so far. A phone's rate varies.
    length: int | None  # as the file states it, or as its duration suggests
    per_second: float  # on average
    bad_frames: Sequence[float] = ()  # the time at which reading went on after each


def open_video(path: Path) -> Video:
    capture, times, bad_frames = cv2.VideoCapture(str(path)), array("d"), array("d")
    if not capture.isOpened():
        reason = "not a video, or one that was cut short" if path.exists() else "no such file"
        raise ValueError(f"cannot read {path}: {reason}")

    per_second = capture.get(cv2.CAP_PROP_FPS) or 25  # FFmpeg's own default

    def frames() -> Iterator[Tensor]:
        failures = 0
        while failures <= MOST_BAD_FRAMES:
            is_read, pixels = capture.read()
            if not is_read:
                failures += 1
                continue
            time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if times and time <= times[-1]:  # raw streams, and the end of an AVI, have no stamps
                time = times[-1] + (times[-1] - times[-2] if times[1:2] else 1 / per_second)
            times.append(time)
            bad_frames.extend([time] * failures)
            failures = 0
            yield torch.from_numpy(pixels)

    length = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    return Video(frames(), times, length if length > 0 else None, per_second, bad_frames)


def sample_video() -> Video:
    """Three shots of 60 frames. Each rests on a photograph, and then pans across it."""
    photos = skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee()
    lefts = [0] * 20 + [round(i**2 / 20) for i in range(40)]
    frames = (torch.from_numpy(x[:240, left : left + 320]) for x in photos for left in lefts)
    length = len(photos) * len(lefts)
    return Video(frames, [i / 30 for i in range(length)], length, 30)


def damage(video: Video) -> str | None:
    """Return a warning if frames had to be skipped."""
    if not video.bad_frames:
        return None
    return (
        f"frames that could not be read, and are not counted: {len(video.bad_frames)}, the first "
        f"near {video.bad_frames[0]:.2f} s"
    )


def missing_end(video: Video) -> str | None:
    """For a video that was read to its end. Many files state only a duration, so times decide."""
    if not video.length or not 0 < len(video.times) < video.length:
        return None
    longest_frame = max((b - a for a, b in pairwise(video.times)), default=0)
    end, duration = video.times[-1] + longest_frame, video.length / video.per_second
    if end + PADDING >= duration:
        return None
    return (
        f"the file states {duration:.2f} s, but its frames end at {video.times[-1]:.2f} s, after "
        f"{len(video.times)} of about {video.length}; it may be cut short or damaged"
    )
