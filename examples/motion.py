"""Find what moves in the clips of a video: in DataLoader workers, and as one batch on the GPU."""

import argparse
import itertools
from pathlib import Path

import cv2
import skimage.data
import torch
from matplotlib.image import imsave
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from tqdm import trange

import torch_imgops as ti
from torch_imgops.transforms import PyrUp

from .options import add_output

SAMPLE = Path(skimage.data.data_dir, "no_time_for_that_tiny.gif")
CLIPS, FRAMES = 4, 6
LONGEST_SIDE = 480  # frames are halved until they fit, which bounds memory and quiets noise
THRESHOLD = 0.1  # of the dtype's range


def read_clips(path: Path) -> Tensor:
    """The start of a video, as uint8 (clips, frames, 3, height, width). A short one has fewer."""
    video, frames = cv2.VideoCapture(str(path)), []
    for _ in trange(CLIPS * FRAMES, desc="Reading", unit="frame", leave=False):
        found, pixels = video.read()
        if not found:
            break
        frame = torch.from_numpy(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
        while max(frame.shape) > LONGEST_SIDE:
            frame = ti.pyr_down(frame, dim=(0, 1))
        frames.append(frame)
    if not frames:
        raise ValueError(
            f"cannot read {path}: {'not a video' if path.exists() else 'no such file'}"
        )
    if len(frames) == 1:
        raise ValueError(f"{path} has one frame, and motion needs two")
    length = min(FRAMES, len(frames))
    return torch.stack(frames).unfold(0, length, length).permute(0, 4, 3, 1, 2)


def largest_change(clip: Tensor) -> tv_tensors.Image:
    """Of each value, from one frame to the next. ``clip`` is (..., frames, 3, height, width)."""
    frames = clip.unbind(-4)
    largest, change = torch.zeros_like(frames[0]), torch.empty_like(frames[0])
    for before, after in itertools.pairwise(frames):
        ti.absdiff(before, after, out=change)
        ti.maximum(largest, change, out=largest)
    # The ops return plain tensors, which a v2 transform would skip beside another image.
    return tv_tensors.Image(largest)


def motion_mask(change: Tensor) -> tv_tensors.Mask:
    # torch cannot compare uint16.
    return tv_tensors.Mask(change.int().amax(-3) > THRESHOLD * torch.iinfo(change.dtype).max)


def sample_of(clip: Tensor) -> dict[str, Tensor]:
    """Takes one clip or a batch of them, on any device."""
    change = largest_change(clip)
    frame = tv_tensors.Image(clip.select(-4, -1))
    sample: dict[str, Tensor] = PyrUp()(
        {"frame": frame, "change": change, "mask": motion_mask(change)}
    )
    return sample


class Motion(Dataset[dict[str, Tensor]]):
    def __init__(self, clips: Tensor) -> None:
        self.clips = clips

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return sample_of(self.clips[index])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.motion", description=__doc__)
    parser.add_argument("video", nargs="?", type=Path, default=SAMPLE, help="default: a tiny GIF")
    add_output(parser, "motion.png")
    options = parser.parse_args()
    try:
        eight_bit = read_clips(options.video)
    except ValueError as error:
        parser.error(str(error))
    count, length, _, height, width = eight_bit.shape
    print(f"Took the first {count * length} frames, at {width}x{height}, in clips of {length}")

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    for clips in ((eight_bit.int() * 257).to(torch.uint16), eight_bit):
        (loaded,) = DataLoader(Motion(clips), batch_size=CLIPS, num_workers=2)
        batched = sample_of(clips.to(device))
        same = all(torch.equal(loaded[key], batched[key].cpu()) for key in loaded)
        print(
            f"{clips.dtype}: {loaded['mask'].float().mean():.0%} of the pixels moved; "
            f"the workers and one batch on {device} {'agree' if same else 'DIFFER'}"
        )

    rows = loaded["frame"], loaded["change"], loaded["frame"] * loaded["mask"][:, None]
    picture = torch.cat([torch.cat(list(row), -1) for row in rows], -2)
    imsave(options.output, picture.permute(1, 2, 0).contiguous().numpy())
    print(f"Wrote {options.output}: each clip's last frame, its largest change, and what moved")


if __name__ == "__main__":
    main()
