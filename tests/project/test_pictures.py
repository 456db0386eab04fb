"""The examples read pictures as people save them. Pillow and tifffile write these."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import skimage.data
import tifffile
from PIL import ImageCms

pytest.importorskip("pyvips")

from examples.pictures import read_image

DEEP = np.random.default_rng(0).integers(2**16, size=(6, 8, 4), dtype=np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)
GREY, GREY_AND_ALPHA = [0, 0, 0], [0, 0, 0, 1]
ROCKET = Path(skimage.data.data_dir) / "rocket.jpg"  # in Adobe RGB


def assert_reads_as(path, expected):
    np.testing.assert_array_equal(read_image(path), expected, strict=True)


@pytest.mark.parametrize("pixels", [BYTES, DEEP], ids=["8 bits", "16 bits"])
def test_the_layouts_of_tiff(tmp_path, pixels):
    def write(values, photometric, **options):
        tifffile.imwrite(tmp_path / "a.tif", values, photometric=photometric, **options)
        return tmp_path / "a.tif"

    planes, alpha = pixels[..., :3].transpose(2, 0, 1), {"extrasamples": ["unassalpha"]}
    assert_reads_as(write(planes, "rgb", planarconfig="separate"), pixels[..., :3])
    assert_reads_as(write(pixels[..., 0], "miniswhite"), ~pixels[..., GREY])
    assert_reads_as(write(pixels, "rgb", byteorder=">", compression="zlib", **alpha), pixels)
    assert_reads_as(write(pixels[..., :2], "minisblack", **alpha), pixels[..., GREY_AND_ALPHA])


@pytest.mark.parametrize("pixels", [BYTES, DEEP], ids=["8 bits", "16 bits"])
def test_a_grey_png_with_one_clear_value(tmp_path, pixels):
    grey = pixels[..., 0].copy()
    PIL.Image.fromarray(grey).save(tmp_path / "a.png", transparency=int(grey[2, 3]))
    alpha = np.where(grey == grey[2, 3], 0, np.iinfo(grey.dtype).max).astype(grey.dtype)
    assert_reads_as(tmp_path / "a.png", np.dstack([grey, grey, grey, alpha]))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_picture_that_is_tagged_as_turned(tmp_path, suffix):
    exif, path = PIL.Image.Exif(), tmp_path / f"a[1].{suffix}"
    PIL.Image.fromarray(BYTES[..., :3]).save(path, lossless=True)
    stored = np.array(PIL.Image.open(path))
    exif[PIL.Image.ExifTags.Base.Orientation] = 6
    PIL.Image.fromarray(BYTES[..., :3]).save(path, exif=exif, lossless=True)
    assert_reads_as(path, np.rot90(stored, -1))


def test_a_colour_profile_is_applied():
    photo = PIL.Image.open(ROCKET)
    profiles = io.BytesIO(photo.info["icc_profile"]), ImageCms.createProfile("sRGB")
    expected = np.array(ImageCms.profileToProfile(photo, *profiles), int)
    assert np.abs(read_image(ROCKET) - expected).max() <= 1 < np.abs(photo - expected).mean()


def test_cmyk_is_not_taken_for_rgba(tmp_path):
    PIL.Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(tmp_path / "red.jpg")
    red, green, blue = read_image(tmp_path / "red.jpg")[0, 0]
    assert red > 220 > 60 > max(green, blue)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
def test_a_file_that_is_cut_short_or_of_another_kind_is_refused(tmp_path, suffix):
    PIL.Image.open(ROCKET).save(path := tmp_path / f"a.{suffix}")
    if suffix != "bmp":
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"cannot read .* as a JPEG, PNG, TIFF or WebP: \w"):
        read_image(path)


def test_more_than_four_channels_are_refused(tmp_path):
    layout = {"photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(tmp_path / "a.tif", BYTES[..., [0, 1, 2, 3, 0]], **layout)
    with pytest.raises(ValueError, match="has 5 channels"):
        read_image(tmp_path / "a.tif")
