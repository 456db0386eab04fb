"""Reads and writes the examples' pictures, as (H, W, C) arrays."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyvips

PHOTO_DTYPES = ("uint8", "uint16")  # those that a PNG holds
TO_RGB = {1: [0, 0, 0], 2: [0, 0, 0, 1], 3: [0, 1, 2], 4: [0, 1, 2, 3]}  # by channel count


def read_image(path: Path, dtypes: Sequence[str] = PHOTO_DTYPES) -> Any:
    """Upright RGB or RGBA, in the file's own depth."""
    try:
        picture = pyvips.Image.new_from_buffer(path.read_bytes(), "", fail_on="error").autorot()
        # Other values stay as they are, since a depth map must not lose its last bit.
        if "icc-profile-data" in picture.get_fields() or picture.interpretation == "cmyk":
            picture = picture.icc_transform("srgb", embedded=True)
        image = picture.numpy().reshape(picture.height, picture.width, picture.bands)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except pyvips.Error as error:
        reason = " ".join(error.detail.split()) or error.message
        raise ValueError(f"cannot read {path} as a JPEG, PNG, TIFF or WebP: {reason}") from None
    if image.dtype.name not in dtypes:
        raise ValueError(f"{path} is {image.dtype}; this needs one of {', '.join(dtypes)}")
    if picture.bands not in TO_RGB:
        raise ValueError(f"{path} has {picture.bands} channels; this needs at most 4")
    return image.take(TO_RGB[picture.bands], axis=2)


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
    _, data = cv2.imencode(path.suffix, image.take([2, 1, 0, 3][: image.shape[2]], axis=2))
    path.write_bytes(data.tobytes())
