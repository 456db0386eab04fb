"""Writes the examples' pictures, which are (H, W, C) arrays of RGB and any fourth band."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

TO_BGR = [2, 1, 0, 3]  # and back
_LONGEST_JPEG, _LONGEST_PNG = 65_500, 1_000_000


def opaque(image: Any) -> float:
    return 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max


def check_format(path: Path, image: Any, size: Sequence[int]) -> None:
    """Refuse a file that cannot hold such pixels at that (height, width)."""
    is_png = path.suffix.lower() == ".png"
    if not is_png and (image.dtype != np.uint8 or image.shape[2] > 3):
        raise ValueError(f"{path} cannot hold 16 bits or alpha; name a .png file")
    if max(size) > (longest := _LONGEST_PNG if is_png else _LONGEST_JPEG):
        cure = "" if is_png else "; name a .png file"
        raise ValueError(
            f"{path} cannot hold {size[1]}x{size[0]} pixels, only {longest} a side{cure}"
        )


def write_image(path: Path, image: Any) -> None:
    _, data = cv2.imencode(path.suffix, image.take(TO_BGR[: image.shape[2]], axis=2))
    path.write_bytes(data.tobytes())
