"""Reads the examples' pictures, as (H, W, C) arrays."""

import io
import re
import struct
from collections.abc import Sequence
from operator import add
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyvips
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from .pictures import TO_BGR, opaque

PHOTO_DTYPES = ("uint8", "uint16")  # those that a PNG holds
TO_RGB = {1: [0, 0, 0], 2: [0, 0, 0, 1], 3: [0, 1, 2], 4: [0, 1, 2, 3]}  # by channel count
_TIFF = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_DAMAGE = re.compile("premature end|bad Huffman|instead of RST|tiff2vips", re.IGNORECASE)
_NETPBM_WHITE = re.compile(rb"P([2356])(?:(?:\s|#.*\n)+(\d+)){3}")
_PFM_SCALE = re.compile(rb"\A(P[Ff]\s+\d+\s+\d+\s+-?)\S+")


def read_image(path: Path, dtypes: Sequence[str] = PHOTO_DTYPES) -> Any:
    """Return upright RGB, and any fourth band, in the file's own depth."""
    try:
        image = np.atleast_3d(_decode(path.read_bytes()))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, struct.error, pyvips.Error, cv2.error) as error:
        reason = " ".join(str(getattr(error, "detail", None) or error).split())
        raise ValueError(f"cannot read {path} as a picture: {reason}") from None
    if image.dtype.name not in dtypes:
        raise ValueError(f"{path} is {image.dtype}; this needs one of {', '.join(dtypes)}")
    if image.shape[2] not in TO_RGB:
        raise ValueError(f"{path} has {image.shape[2]} channels; this needs at most 4")
    return image.take(TO_RGB[image.shape[2]], axis=2)


def read_alike(paths: Sequence[Path], dtypes: Sequence[str] = PHOTO_DTYPES) -> list[Any]:
    """Return pictures of one size and dtype. If one has alpha, all get it."""
    images = [read_image(path, dtypes) for path in paths]
    kinds = [f"{image.shape[1]}x{image.shape[0]} {image.dtype}" for image in images]
    if len(set(kinds)) > 1:
        raise ValueError(f"give images of one size and dtype; got {', '.join(kinds)}")
    channels = max(image.shape[2] for image in images)
    return [
        np.pad(x, [(0, 0), (0, 0), (0, channels - x.shape[2])], constant_values=opaque(x))
        for x in images
    ]


def has_alpha(image: Any, paths: Sequence[Path]) -> bool:
    """Return whether a picture from these files has alpha, and not a band such as infrared."""
    for data in map(Path.read_bytes, paths if image.shape[2] > 3 else ()):
        if data.startswith(_TIFF) and EXTRASAMPLE.UNSPECIFIED in _page(data).extrasamples:
            return False
    return bool(image.shape[2] > 3)


def _decode(data: bytes) -> Any:
    if re.match(rb"BM|P[1-6Ff]\s", data):
        # OpenCV would divide depths by a PFM's scale, which the files' writers mean as a note.
        return _to_full_range(_by_opencv(_PFM_SCALE.sub(rb"\g<1>1", data)), data)
    options = {}
    if data.startswith(_TIFF):
        page = _page(data)
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
            return _by_opencv(data)  # libvips would take it for RGB
        options = {"page": page.index}
    try:
        return _by_libvips(data, "warning", **options)
    except pyvips.Error as error:
        # Lost pixels draw only a warning, but so do harmless padding and odd tags.
        if _DAMAGE.search(error.detail):
            raise
    return _by_libvips(data, "error", **options)


def _page(data: bytes) -> Any:
    """Return the header of a TIFF's one picture. Its thumbnails and overviews do not count."""
    with TiffFile(io.BytesIO(data)) as file:
        pages: list[Any] = [x.aspage() for x in file.pages]
        pages = [x for x in pages if not (x.is_reduced or x.is_mask)]
        # In a large stack, ImageJ writes only the first page's header.
        _check_is_one(max(len(pages), (file.imagej_metadata or {}).get("images", 0)))
    if not pages or max(map(add, pages[0].dataoffsets, pages[0].databytecounts)) > len(data):
        raise ValueError("it is cut short")
    if pages[0].photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB):
        raise ValueError("its colours are Lab; save it as RGB")
    return pages[0]


def _check_is_one(pages: int) -> None:
    if pages > 1:
        raise ValueError(f"it has {pages} pages, as for channels, depths or frames; save one alone")


def _by_libvips(data: bytes, fail_on: str, **page: int) -> Any:
    picture = pyvips.Image.new_from_buffer(data, "", fail_on=fail_on, **page).autorot()
    _check_is_one(1 if page else picture.get_n_pages())
    # Other values stay as they are, since a depth map must not lose its last bit.
    has_profile = "icc-profile-data" in picture.get_fields() or picture.interpretation == "cmyk"
    if has_profile and picture.format in ("uchar", "ushort"):
        picture = picture.icc_transform("srgb", embedded=True)
    return picture.numpy().reshape(picture.height, picture.width, picture.bands)


def _by_opencv(data: bytes) -> Any:
    if (image := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        raise ValueError("it is damaged or cut short")
    return image if image.ndim == 2 else image.take(TO_BGR[: image.shape[2]], axis=2)


def _to_full_range(image: Any, data: bytes) -> Any:
    """A PGM or PPM states the value of its white, which OpenCV applies only to bytes in text."""
    header = _NETPBM_WHITE.match(data)
    if not header or (header[1] in b"23" and image.dtype == np.uint8):
        return image
    scaled = image * (opaque(image) / int(header[2]))
    return scaled.round().clip(0, opaque(image)).astype(image.dtype)
