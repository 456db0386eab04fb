"""Plot how much each frame of a video changes and how much of it moves, and find the cuts."""

import argparse
import itertools
import statistics
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import skimage.data
import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

import torch_imgops as ti

from .options import add_output

BATCH_BYTES = 2**26
LONGEST_SIDE = 640  # frames are halved until they fit, which quiets noise and grain
# A cut changes a frame by this many grey levels, and this many times as much as those around it.
CUT_CHANGE, CUT_RATIO, NEIGHBOURS = 12, 3, 5
PLOTTED_POINTS = 2000


class Video(NamedTuple):
    frames: Iterator[Tensor]  # uint8 (height, width, 3)
    length: int | None  # as the file states it
    per_second: float


def open_video(path: Path) -> Video:
    capture = cv2.VideoCapture(str(path))
    if not capture.isOpened():
        reason = "not a video" if path.exists() else "no such file"
        raise ValueError(f"cannot read {path}: {reason}")

    def frames() -> Iterator[Tensor]:
        while (read := capture.read())[0]:
            yield torch.from_numpy(read[1])

    length = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    return Video(frames(), length if length > 0 else None, capture.get(cv2.CAP_PROP_FPS))


def sample_video() -> Video:
    """Three shots of 60 frames. Each rests on a photograph, and then pans across it."""
    photos = skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee()
    lefts = [0] * 20 + [round(i**2 / 20) for i in range(40)]
    frames = (torch.from_numpy(x[:240, left : left + 320]) for x in photos for left in lefts)
    return Video(frames, len(photos) * len(lefts), 30)


def batches(frames: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Each starts with the last frame of the one before, so that every pair is in one batch."""
    frames, last = iter(frames), list[Tensor]()
    for first in frames:
        others = itertools.islice(frames, max(BATCH_BYTES // first.nbytes - 1, 0))
        batch = torch.stack([first, *others]).to(device)
        while max(batch.shape[1:3]) > LONGEST_SIDE:
            batch = ti.pyr_down(batch, dim=(1, 2))
        yield torch.cat([*last, batch])
        last = [batch[-1:]]


def compare(batch: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """For each frame after the first: its mean change, and the share of its pixels that moved."""
    before, after = batch[:-1], batch[1:]
    change = ti.absdiff_mean(after, before, dim=(1, 2, 3))
    in_any_channel = ti.absdiff_max(after, before, dim=3)
    moved = ti.absdiff_count(in_any_channel, 0, threshold, dim=(1, 2))
    return change, moved / batch.shape[1:3].numel()


def find_cuts(changes: Sequence[float]) -> list[int]:
    """The first frame of each new shot. ``changes[i]`` leads to frame ``i + 1``."""

    def usual(i: int) -> float:
        around = [*changes[max(i - NEIGHBOURS, 0) : i], *changes[i + 1 : i + 1 + NEIGHBOURS]]
        return statistics.median(around or [0])

    return [i + 1 for i, x in enumerate(changes) if x > CUT_CHANGE and x > CUT_RATIO * usual(i)]


def plot(changes: Sequence[float], shares: Sequence[float], cuts: list[int], path: Path) -> None:
    """In a long video a point stands for several frames, and shows their peak."""
    step = -(-len(changes) // PLOTTED_POINTS)
    figure = Figure(figsize=(11, 5), layout="constrained")
    top, bottom = figure.subplots(2, sharex=True)
    for panel, values, scale, label in [
        (top, changes, 1, "mean change, grey levels"),
        (bottom, shares, 100, "moving pixels, %"),
    ]:
        starts = range(0, len(values), step)
        peaks = [scale * max(values[start : start + step]) for start in starts]
        panel.plot([start + 1 for start in starts], peaks, ".-", markersize=2, linewidth=1)
        whole_height = panel.get_xaxis_transform()
        panel.vlines(cuts, 0, 1, "tab:red", ":", label="cut", transform=whole_height, linewidth=1)
        panel.set(ylabel=label, ylim=(0, None))
    top.legend(loc="upper right")
    bottom.set_xlabel("frame")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.motion", description=__doc__)
    parser.add_argument("video", nargs="?", type=Path, help="default: pans over three photographs")
    help = "a pixel moves if a channel changes by more than this; default 25"
    parser.add_argument(
        "--threshold", type=int, choices=range(255), default=25, metavar="0-254", help=help
    )
    add_output(parser, "motion.png")
    options = parser.parse_args()
    try:
        video = open_video(options.video) if options.video else sample_video()
    except ValueError as error:
        parser.error(str(error))

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    changes, shares = array("f"), array("f")
    try:
        for batch in batches(tqdm(video.frames, "Comparing", video.length, unit="frame"), device):
            change, share = compare(batch, options.threshold)
            shares.extend(share.tolist())
            changes.extend(change.tolist())
    except KeyboardInterrupt:
        print("Interrupted; the rest of the video is left out")
    if not changes:
        parser.error("motion needs two frames, and fewer were read")

    cuts = find_cuts(changes)
    for frame in cuts:
        time = f", at {frame / video.per_second:.2f} s" if video.per_second > 0 else ""
        print(f"Cut to frame {frame}{time}")
    plot(changes, shares, cuts, options.output)
    print(f"Frames: {len(changes) + 1}. Cuts: {len(cuts)}. Wrote {options.output}")


if __name__ == "__main__":
    main()
