"""Process a large picture tile by tile, as a model that cannot hold it all would, and stitch it."""

import argparse
import itertools
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
import torch
from torch import Tensor
from tqdm import tqdm

import torch_imgops as ti

from .options import add_levels, parse_with_output
from .pictures import check_format, write_image
from .reading import has_alpha, read_image

HWC = (0, 1)


def process(tile: Tensor) -> Tensor:
    """Put your model here. It takes and returns (H, W, 3) from 0 to 1, and may enlarge the tile.

    This one brings each tile towards mid-grey.
    """
    gamma = (np.log(0.45) / tile.mean().clamp(0.05, 0.95).log()).sqrt()
    return ti.scale_bands(tile**gamma, (1.5, 1), dim=HWC)


def starts(length: int, side: int, overlap: int) -> list[int]:
    """The last tile moves back so far that it is whole."""
    return [*range(0, length - side, side - overlap), max(length - side, 0)]


def processed(tile: Tensor, device: torch.device, *, is_cut_out: bool) -> Tensor:
    """Return the model's colours in the tile's dtype, on the CPU, which has the more memory."""
    white = torch.iinfo(tile.dtype).max
    values = tile.to(device).float() / white
    colours = values[..., :3]
    if is_cut_out:  # the model must not see the colour under clear pixels
        colours = ti.fill_holes(colours, values[..., 3:], dim=HWC)
    result = process(colours).float()
    if result.dim() != 3 or result.shape[2] not in (1, 3):
        raise ValueError(f"process must give (H, W, 3) or (H, W, 1), got {tuple(result.shape)}")
    result = (result * white).nan_to_num_(0).round_().clamp_(0, white)
    return result.to(tile.dtype).cpu().expand(-1, -1, 3)


def scale_of(result: Tensor, tile: Tensor, offsets: list[tuple[int, ...]]) -> Fraction:
    """Return how much the model enlarged a tile: by a whole number, or by one over that."""
    scale, across = map(Fraction, result.shape[:2], tile.shape[:2])
    sizes = f"process turned {tuple(tile.shape[:2])} into {tuple(result.shape[:2])}"
    if scale != across or 1 not in (scale.numerator, scale.denominator):
        raise ValueError(f"{sizes}; it must multiply or divide both sides by one whole number")
    if any(start % scale.denominator for offset in offsets for start in offset):
        raise ValueError(f"{sizes}, so {scale.denominator} must divide the sides and --overlap")
    return scale


def resized(picture: Any, scale: Fraction) -> Any:
    """Return it with its pixels repeated or skipped."""
    smaller = picture[:: scale.denominator, :: scale.denominator]
    return smaller if scale <= 1 else smaller.repeat(int(scale), 0).repeat(int(scale), 1)


def stitched(image: Any, side: int, options: argparse.Namespace) -> Any:
    """Return the processed picture, with a plain cut beside it if that was asked for."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    is_cut_out = has_alpha(image, [options.image])
    counts = [1, options.levels] if options.compare else [options.levels]
    offsets = [*itertools.product(*(starts(n, side, options.overlap) for n in image.shape[:2]))]
    for i, (row, column) in enumerate(tqdm(offsets, "Processing", unit="tile")):
        tile = torch.from_numpy(image[row : row + side, column : column + side])
        result = processed(tile, device, is_cut_out=is_cut_out)
        if not i:  # the first result shows whether the rest are worth making
            scale = scale_of(result, tile, offsets)
            height, width = (int(n * scale) for n in image.shape[:2])
            check_format(options.output, image, (height, len(counts) * width))
            tiles = torch.empty(len(offsets), *result.shape, dtype=result.dtype)
        tiles[i] = result

    corners = np.array(offsets) * scale.numerator // scale.denominator
    fourth, valid = resized(image[..., 3:], scale), None
    if is_cut_out:
        tall, wide = tiles.shape[1:3]
        valid = torch.from_numpy(np.stack([fourth[y : y + tall, x : x + wide] for y, x in corners]))
    results = [ti.stitch(tiles, corners, n, valid=valid, dim=(1, 2)).numpy() for n in counts]
    if is_cut_out:  # some files keep data under clear pixels
        results = [np.where(fourth, x, resized(image[..., :3], scale)) for x in results]
    return np.hstack([np.dstack([x, fourth]) for x in results])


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
        write_image(options.output, stitched(image, side, options))
    except ValueError as error:
        parser.error(str(error))
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
