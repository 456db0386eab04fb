"""Process a large picture tile by tile, as a model that cannot hold it all would, and stitch it."""

import argparse
import itertools
from pathlib import Path

import numpy as np
import skimage.data
import torch
from torch import Tensor
from tqdm import tqdm

import torch_imgops as ti

from .options import add_levels, parse_with_output
from .pictures import check_format, read_image, write_image

HWC = (0, 1)


def process(tile: Tensor) -> Tensor:
    """Put your model here. This one brings each (H, W, 3) tile, from 0 to 1, towards mid-grey."""
    gamma = (np.log(0.45) / tile.mean().clamp(0.05, 0.95).log()).sqrt()
    return ti.scale_bands(tile**gamma, (1.5, 1), dim=HWC).clamp_(0, 1)


def starts(length: int, side: int, overlap: int) -> list[int]:
    """The last tile moves back so far that it is whole."""
    return [*range(0, length - side, side - overlap), max(length - side, 0)]


def processed_tiles(
    picture: Tensor, side: int, overlap: int, device: torch.device
) -> tuple[list[Tensor], list[tuple[int, int]]]:
    """They keep the picture's dtype, and stay on the CPU, which has the more memory."""
    rows, columns = (starts(length, side, overlap) for length in picture.shape[:2])
    offsets, tiles = [*itertools.product(rows, columns)], []
    white = torch.iinfo(picture.dtype).max
    for row, column in tqdm(offsets, "Processing", unit="tile"):
        tile = picture[row : row + side, column : column + side].to(device).float() / white
        if tile.shape[2] > 3:  # the model must not see the colour under clear pixels
            tile = ti.fill_holes(tile[..., :3], tile[..., 3:], dim=HWC)
        tiles.append((process(tile) * white).round_().to(picture.dtype).cpu())
    return tiles, offsets


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.tiles", description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: a sample")
    parser.add_argument(
        "--tile", type=int, help="a tile's side; default: 1024, or 160 for the sample"
    )
    parser.add_argument("--overlap", type=int, default=16, help="in pixels")
    add_levels(parser, "more widen the fade")
    parser.add_argument("--compare", action="store_true", help="put a plain cut on the left")
    options = parse_with_output(parser, "stitched.png")
    side = (1024 if options.image else 160) if options.tile is None else options.tile
    if not 0 < 2 * options.overlap <= side:
        parser.error(
            f"--overlap must be from 1 to half of --tile, got {options.overlap} and {side}"
        )
    try:
        image = read_image(options.image) if options.image else skimage.data.rocket()
        check_format(options.output, image)
    except ValueError as error:
        parser.error(str(error))

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    picture = torch.from_numpy(image)
    tiles, offsets = processed_tiles(picture, side, options.overlap, device)
    valid = None
    if picture.shape[2] > 3:
        valid = [picture[y : y + side, x : x + side, 3:] for y, x in offsets]
    counts = [1, options.levels] if options.compare else [options.levels]
    results = [ti.stitch(tiles, offsets, n, valid=valid, dim=HWC).numpy() for n in counts]
    write_image(options.output, np.hstack([np.dstack([x, image[..., 3:]]) for x in results]))
    print(f"Wrote {options.output}, from {len(tiles)} tiles")


if __name__ == "__main__":
    main()
