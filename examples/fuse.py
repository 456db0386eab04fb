"""Fuse bracketed exposures into one picture, by the method of Mertens, Kautz and Van Reeth."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from torch import Tensor

import torch_imgops as ti

from .holes import with_holes_filled
from .options import parse_with_output
from .pictures import check_format, write_image
from .reading import has_alpha, read_alike

GAMMA = 2.2
_ROWS = 32


def quality(image: Tensor) -> Tensor:
    """How well each pixel of an (H, W, C) image shows the scene. Alpha plays no part."""
    colours = (
        image[..., :3].permute(2, 0, 1).to(torch.float32, memory_format=torch.contiguous_format)
    )
    red, green, blue = colours.div_(torch.iinfo(image.dtype).max)
    grey = (0.299 * red).add_(0.587 * green).add_(0.114 * blue)
    padded = F.pad(grey[None], (1, 1, 1, 1), "reflect")[0]
    neighbours = (padded[:-2, 1:-1] + padded[2:, 1:-1]).add_(padded[1:-1, :-2])
    contrast = neighbours.add_(padded[1:-1, 2:]).sub_(grey, alpha=4).abs_()
    is_grey = torch.equal(red, green) and torch.equal(red, blue)
    # A few rows at a time stay in the cache.
    for weights, rows in zip(contrast.split(_ROWS), colours.split(_ROWS, 1), strict=True):
        weights *= (rows - 0.5).square_().sum(0).div_(-0.08).exp_()
        if not is_grey:  # saturation would rule out every pixel
            weights *= rows.sub_(rows.mean(0)).square_().sum(0).sqrt_()
    return contrast


def fuse(images: Tensor, shown: Tensor | float = 1) -> Tensor:
    """Return one picture from aligned (N, H, W, C) uint8 or uint16 photographs."""
    weights = torch.stack([quality(image) for image in images]).add_(1e-12).mul_(shown)
    weights /= weights.sum(0)
    levels = min(images.shape[1:3]).bit_length()
    return ti.blend_stack(images, weights[..., None], levels, dim=(1, 2))


def fuse_cut_outs(images: Tensor) -> Tensor:
    """Return the same of RGBA photographs. What any of them shows is shown."""
    alpha = images[..., 3].float()
    fused = fuse(with_holes_filled(images), alpha.where(alpha.any(0), 1))
    fused[..., 3] = alpha.amax(0)
    # Some files keep data under clear pixels.
    hidden = ti.blend_stack(images, alpha.new_ones(()), 1, dim=(1, 2))
    return fused.int().where(alpha.any(0)[..., None], hidden.int()).to(images.dtype)


def read_brackets(paths: list[Path]) -> list[Any]:
    """With no files, a sample photograph is darkened and brightened by two stops."""
    if not paths:
        gains = [2 ** (stops / GAMMA) for stops in (-2, 0, 2)]
        return [(skimage.data.rocket() * gain).clip(0, 255).astype(np.uint8) for gain in gains]
    images = read_alike(paths)
    if len(images) < 2 or min(images[0].shape[:2]) < 2:
        raise ValueError("give two exposures or more, of at least 2x2 pixels")
    return images


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.fuse", description=__doc__)
    parser.add_argument(
        "images", nargs="*", type=Path, help="aligned, and of one size; default: simulated ones"
    )
    parser.add_argument("--compare", action="store_true", help="put the exposures on the left")
    options = parse_with_output(parser, "fused.png")
    try:
        images = read_brackets(options.images)
        (height, width), panels = images[0].shape[:2], 1 + options.compare * len(images)
        check_format(options.output, images[0], (height, panels * width))
    except ValueError as error:
        parser.error(str(error))

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    merge = fuse_cut_outs if has_alpha(images[0], options.images) else fuse
    fused = merge(torch.from_numpy(np.stack(images)).to(device)).cpu().numpy()
    write_image(options.output, np.hstack([*images, fused]) if options.compare else fused)
    print(f"Wrote {options.output}, from {len(images)} exposures")


if __name__ == "__main__":
    main()
