"""Reads and writes the examples' pictures, as (H, W, C) arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

# Together these keep a file's depth and alpha and, unlike IMREAD_UNCHANGED, turn it upright.
AS_SAVED = cv2.IMREAD_COLOR | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
PHOTO_DTYPES = ("uint8", "uint16")  # those that a PNG holds
TO_RGB = {1: [0, 0, 0], 2: [0, 0, 0, 1], 3: [2, 1, 0], 4: [2, 1, 0, 3]}  # by channel count


def read_image(path: Path, dtypes: Sequence[str] = PHOTO_DTYPES) -> Any:
    """RGB or RGBA, with the values that the file holds."""
    image = cv2.imread(str(path), AS_SAVED)
    if image is None:
        raise ValueError(
            f"cannot read {path}: {'not an image' if path.exists() else 'no such file'}"
        )
    if image.dtype.name not in dtypes:
        raise ValueError(f"{path} is {image.dtype}; this needs one of {', '.join(dtypes)}")
    image = np.atleast_3d(image)
    return image.take(TO_RGB[image.shape[2]], axis=2)


def opaque(image: Any) -> float:
    return 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max


def read_alike(paths: Sequence[Path], dtypes: Sequence[str] = PHOTO_DTYPES) -> list[Any]:
    """If one has alpha, all get it."""
    images = [read_image(path, dtypes) for path in paths]
    kinds = [f"{image.shape[1]}x{image.shape[0]} {image.dtype}" for image in images]
    if len(set(kinds)) > 1:
        raise ValueError(f"give images of one size and dtype; got {', '.join(kinds)}")
    channels = max(image.shape[2] for image in images)
    return [
        np.pad(x, [(0, 0), (0, 0), (0, channels - x.shape[2])], constant_values=opaque(x))
        for x in images
    ]


def check_format(path: Path, image: Any) -> None:
    if path.suffix.lower() != ".png" and (image.dtype != np.uint8 or image.shape[2] > 3):
        raise ValueError(f"{path} cannot hold 16 bits or alpha; name a .png file")


def write_image(path: Path, image: Any) -> None:
    _, data = cv2.imencode(path.suffix, image.take(TO_RGB[image.shape[2]], axis=2))
    path.write_bytes(data.tobytes())
