"""`fill_holes` beside cv2's inpainting, and `stitch` beside its blender."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import skimage.data
import torch
from torch import Tensor

import torch_imgops as ti

from .. import holes
from ..workload import OURS
from .timing import NO_EXTRA, Calls, Row, timed

PATCH_SIDES = 4, 16, 64
GRIDS = (2, 2, 1088, 64), (4, 4, 1088, 64), (32, 32, 136, 8)  # rows, columns, side and overlap
_INPAINTINGS = {"Telea": cv2.INPAINT_TELEA, "Navier-Stokes": cv2.INPAINT_NS}


def _patches(shape: tuple[int, ...], side: int) -> Tensor:
    """Squares at seeded places, which cover about a tenth of the image."""
    hidden, generator = torch.zeros(shape, dtype=torch.bool), np.random.default_rng(0)
    for _ in range(max(hidden.numel() // side**2 // 10, 1)):
        row, column = (generator.integers(n - side) for n in shape)
        hidden[row : row + side, column : column + side] = True
    return hidden


def hidden_patches(seconds: float) -> Iterator[Row]:
    """Middlebury's motorcycle. Its own holes are filled too, but only the patches are scored."""
    truth = torch.from_numpy(skimage.data.stereo_motorcycle()[2])
    scale = 256  # disparities are usually stored in 16 bits
    for side in PATCH_SIDES:
        hidden = _patches(truth.shape, side)
        valid, scored = truth.isfinite() & ~hidden, truth.isfinite() & hidden
        image = (truth.where(valid, 0) * scale).round().to(torch.uint16)
        theirs = partial(cv2.inpaint, image.numpy(), (~valid).byte().numpy(), 3)
        calls: Calls = {OURS: partial(ti.fill_holes, image, valid)}
        calls |= {name: partial(theirs, flag) for name, flag in _INPAINTINGS.items()}
        errors = {
            name: (torch.as_tensor(call()).float() / scale - truth)[scored].abs().mean().item()
            for name, call in calls.items()
        }
        row = timed(
            f"patches of {side}x{side}", image.dtype, calls | {NO_EXTRA: calls[OURS]}, seconds
        )
        yield row | {"errors": errors}


def _by_the_blender(tiles: list[Any], offsets: holes.Offsets) -> Any:
    """Each tile's mask ends in the middle of an overlap, as a seam finder's would."""
    half = ((side := len(tiles[0])) - offsets[1][1]) // 2
    height, width = (x + side for x in offsets[-1])
    blender = cv2.detail.MultiBandBlender(0, holes.STITCH_LEVELS - 1)
    blender.prepare((0, 0, width, height))
    for tile, (y, x) in zip(tiles, offsets, strict=True):
        mask = np.zeros((side, side), np.uint8)
        rows = slice(half * (y > 0), side - half * (y + side < height))
        mask[rows, half * (x > 0) : side - half * (x + side < width)] = 255
        blender.feed(tile, mask, (x, y))
    result, _ = blender.blend(np.empty(0), np.empty(0))
    return result.clip(0, 255).astype(np.uint8)


def tiles(seconds: float) -> Iterator[Row]:
    """Of an enlarged photograph, HWC. The tiles agree, so the error is the method's own."""
    for rows, columns, side, overlap in GRIDS:
        size = [n * (side - overlap) + overlap for n in (columns, rows)]
        photo = torch.from_numpy(cv2.resize(skimage.data.astronaut(), size))
        planes, offsets = holes.grid_of_tiles(
            rows, columns, side, overlap, lambda _, x=photo: x.movedim(2, 0)
        )
        parts = [x.movedim(0, 2).contiguous() for x in planes]
        calls: Calls = {
            OURS: partial(ti.stitch, parts, offsets, holes.STITCH_LEVELS, dim=(0, 1)),
            "MultiBandBlender": partial(_by_the_blender, [x.numpy() for x in parts], offsets),
        }
        errors = {
            name: ti.absdiff_max(torch.as_tensor(call()), photo).item()
            for name, call in calls.items()
        }
        row = timed(
            f"stitch, {len(parts)} tiles", photo.dtype, calls | {NO_EXTRA: calls[OURS]}, seconds
        )
        yield row | {"errors": errors}
