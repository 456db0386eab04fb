"""Join two photographs band by band, so that the seam is as wide as each band's detail."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
from torch import Tensor

import torch_imgops as ti

from .holes import with_holes_filled
from .options import add_levels, parse_with_output
from .pictures import check_format, opaque, write_image
from .reading import has_alpha, read_alike, read_image

HWC = (0, 1)


def read_pair(paths: list[Path]) -> list[Any]:
    if not paths:
        return [skimage.data.coffee()[28:328, 115:566], skimage.data.chelsea()]
    if len(paths) != 2:
        raise ValueError(f"give two images, got {len(paths)}")
    return read_alike(paths)


def oval_around_the_sample_eye() -> Any:
    rows, columns = np.ogrid[:300, :451]
    return (np.hypot((rows - 115) / 42, (columns - 172) / 64) < 1)[..., None]


def read_mask(path: Path | None, height: int, width: int) -> Any:
    """From 0 for the first image to 1 for the second."""
    if path is None:
        return np.arange(width)[:, None] >= width // 2
    picture = read_image(path)
    if picture.shape[:2] != (height, width):
        size = f"{picture.shape[1]}x{picture.shape[0]}"
        raise ValueError(f"{path} must be {width}x{height} like the images, got {size}")
    values = picture / np.float32(opaque(picture))
    mask = values[..., :3].mean(2, keepdims=True)
    if has_alpha(picture, [path]):
        mask *= values[..., 3:]
    if mask.max() < 0.5:
        raise ValueError(f"{path} selects nothing; paint the second image's part white")
    return mask


def blend_cut_outs(pair: Tensor, mask: Tensor, levels: int) -> Tensor:
    """Return the blend of RGBA images. Where one is clear the other shows, whatever the mask."""
    in_first, in_second = pair[..., 3:].bool()
    first, second = with_holes_filled(pair)
    mask = torch.where(in_first == in_second, mask, in_second)
    shown = ti.blend(first, second, mask, levels, dim=HWC)
    hidden = ti.blend(pair[0], pair[1], mask, 1, dim=HWC)  # some files keep data under clear pixels
    return shown.int().where(in_first | in_second, hidden.int()).to(pair.dtype)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.blend", description=__doc__)
    parser.add_argument("images", nargs="*", type=Path, help="two of one size; default: samples")
    parser.add_argument(
        "--mask",
        type=Path,
        help="white for the second image, black or clear for the first; default: the right half",
    )
    add_levels(parser, "more widen the seam")
    parser.add_argument("--compare", action="store_true", help="put a plain cut on the left")
    options = parse_with_output(parser, "blend.png")
    counts = [1, options.levels] if options.compare else [options.levels]
    try:
        images = read_pair(options.images)
        height, width = images[0].shape[:2]
        if options.images or options.mask:
            selection = read_mask(options.mask, height, width)
        else:
            selection = oval_around_the_sample_eye()
        check_format(options.output, images[0], (height, len(counts) * width))
    except ValueError as error:
        parser.error(str(error))

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    pair, mask = (torch.from_numpy(x).to(device) for x in (np.stack(images), selection))
    if has_alpha(images[0], options.images):
        results = [blend_cut_outs(pair, mask, levels) for levels in counts]
    else:
        results = [ti.blend(pair[0], pair[1], mask, levels, dim=HWC) for levels in counts]
    write_image(options.output, np.hstack([x.cpu().numpy() for x in results]))
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
