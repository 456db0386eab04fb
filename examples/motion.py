"""Plot how much each frame of a video changes and how much of it moves, and find the cuts."""

import argparse
import itertools
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

import torch_imgops as ti

from .cuts import find_cuts
from .options import parse_with_output
from .videos import damage, missing_end, open_video, sample_video

BATCH_BYTES = 2**26
LONGEST_SIDE = 640  # frames are halved until they fit, which quiets noise and grain
THUMBNAIL_LEVELS = 8  # which leave at most 5 pixels a side
PLOTTED_POINTS = 2000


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
    options = parse_with_output(parser, "motion.png")
    try:
        video = open_video(options.video) if options.video else sample_video()
    except ValueError as error:
        parser.error(str(error))

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    changes, shares, thumbnails = array("f"), array("f"), list[bytes]()
    try:
        for batch in batches(tqdm(video.frames, "Comparing", video.length, unit="frame"), device):
            change, share = compare(batch, options.threshold)
            tiny = ti.gaussian_pyramid(batch[bool(thumbnails) :], THUMBNAIL_LEVELS, dim=(1, 2))[-1]
            thumbnails.extend(map(bytes, tiny.flatten(1).tolist()))
            shares.extend(share.tolist())
            changes.extend(change.tolist())
    except KeyboardInterrupt:
        print("Interrupted; the rest of the video is left out")
    else:
        for warning in filter(None, (missing_end(video), damage(video))):
            print(f"Warning: {warning}", file=sys.stderr)
    if not changes:
        parser.error("motion needs two frames, and fewer were read")

    cuts = find_cuts(changes, thumbnails)
    for frame in cuts:
        print(f"Cut to frame {frame}, at {video.times[frame]:.2f} s")
    plot(changes, shares, cuts, options.output)
    print(f"Frames: {len(changes) + 1}. Cuts: {len(cuts)}. Wrote {options.output}")


if __name__ == "__main__":
    main()
