"""The examples read pictures as people save them. Pillow and tifffile write these."""

import io
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data
import tifffile
from PIL import ImageCms

pytest.importorskip("pyvips")

from examples.reading import has_alpha, read_image

DEEP = np.random.default_rng(0).integers(2**16, size=(6, 8, 4), dtype=np.uint16)
BYTES = (DEEP >> 8).astype(np.uint8)
GREY, GREY_AND_ALPHA = [0, 0, 0], [0, 0, 0, 1]
ROCKET = Path(skimage.data.data_dir) / "rocket.jpg"  # in Adobe RGB


def assert_reads_as(path, expected):
    np.testing.assert_array_equal(read_image(path, [expected.dtype.name]), expected, strict=True)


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


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "ppm", "tga"])
def test_a_file_that_is_cut_short_or_of_another_kind_is_refused(tmp_path, suffix):
    PIL.Image.open(ROCKET).save(path := tmp_path / f"a.{suffix}")
    if suffix != "tga":
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"cannot read .* as a picture: \w"):
        read_image(path)


def test_more_than_four_channels_are_refused(tmp_path):
    layout = {"photometric": "minisblack", "planarconfig": "contig"}
    tifffile.imwrite(tmp_path / "a.tif", BYTES[..., [0, 1, 2, 3, 0]], **layout)
    with pytest.raises(ValueError, match="has 5 channels"):
        read_image(tmp_path / "a.tif")


def test_floats_with_a_colour_profile_keep_their_values(tmp_path):
    profile, values = PIL.Image.open(ROCKET).info["icc_profile"], BYTES[..., :3] / np.float32(255)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", iccprofile=profile)
    assert_reads_as(tmp_path / "a.tif", values)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiled_tiff_that_is_cut_short_is_refused(tmp_path, compression):
    photo, path = skimage.data.chelsea(), tmp_path / "a.tif"
    tifffile.imwrite(path, photo, tile=(64, 64), compression=compression)
    assert_reads_as(path, photo)
    whole = path.read_bytes()
    for length in (len(whole) * 2 // 3, 100, 9, 6):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cannot read"):
            read_image(path)


def test_tiffs_that_only_draw_warnings_still_open(tmp_path):
    tags = [(33550, "d", 3, (1, 1, 0), True), (65000, "s", 0, "private", True)]
    tifffile.imwrite(path := tmp_path / "a.tif", BYTES, photometric="rgb", extratags=tags)
    assert_reads_as(path, BYTES)
    cv2.imwrite(str(path), BYTES[..., [2, 1, 0, 3]])
    assert_reads_as(path, BYTES)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "jpeg"])
def test_ycbcr_is_not_taken_for_rgb(tmp_path, compression):
    colours = PIL.Image.new("RGB", (16, 16), (200, 90, 30))
    colours.convert("YCbCr").save(tmp_path / "a.tif", compression=compression)
    assert np.abs(read_image(tmp_path / "a.tif") - np.array(colours, int)).max() <= 3


def test_a_tile_that_cannot_be_decoded_is_refused(tmp_path):
    photo, path = skimage.data.chelsea(), tmp_path / "a.tif"
    tifffile.imwrite(path, photo, tile=(64, 64), compression="zlib")
    whole = path.read_bytes()
    path.write_bytes(whole[:90_000] + bytes(20_000) + whole[110_000:])
    with pytest.raises(ValueError, match="cannot read"):
        read_image(path)


def test_lab_is_refused_by_name(tmp_path):
    PIL.Image.new("RGB", (4, 4), (128, 128, 128)).convert("LAB").save(tmp_path / "a.tif")
    with pytest.raises(ValueError, match="its colours are Lab"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"imagej": True, "metadata": {"axes": "ZYX"}, "truncate": True},
        {"photometric": "minisblack", "metadata": None},
    ],
    ids=["channels", "depths with one header", "plain"],
)
def test_a_stack_of_pages_is_refused(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", BYTES.transpose(2, 0, 1), **options)
    with pytest.raises(ValueError, match="has 4 pages"):
        read_image(tmp_path / "a.tif")


def test_an_animation_is_refused(tmp_path):
    first, second = (PIL.Image.fromarray(x) for x in (BYTES, ~BYTES))
    first.save(tmp_path / "a.webp", save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="has 2 pages"):
        read_image(tmp_path / "a.webp")


@pytest.mark.parametrize("steps", [(1, 2), (2, 1)], ids=["overview", "thumbnail first"])
def test_smaller_copies_are_no_pages(tmp_path, steps):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for step in steps:
            file.write(BYTES[::step, ::step, :3], subfiletype=step - 1, metadata=None)
    assert_reads_as(tmp_path / "a.tif", BYTES[..., :3])


@pytest.mark.parametrize("kind", ["unassalpha", "unspecified"])
def test_a_tiff_says_whether_its_fourth_band_is_alpha(tmp_path, kind):
    tifffile.imwrite(path := tmp_path / "a.tif", BYTES, photometric="rgb", extrasamples=[kind])
    assert_reads_as(path, BYTES)
    assert has_alpha(BYTES, [path]) == (kind == "unassalpha")


def test_a_jpeg_with_padding_opens_and_one_with_a_gap_does_not(tmp_path):
    PIL.Image.fromarray(skimage.data.chelsea()).save(path := tmp_path / "a.jpg")
    whole, expected = path.read_bytes(), read_image(path)
    for place in (whole.index(b"\xff\xdb"), len(whole) - 2):
        path.write_bytes(whole[:place] + bytes(16) + whole[place:])
        assert_reads_as(path, expected)
    path.write_bytes(whole[:5000] + whole[7000:])
    with pytest.raises(ValueError, match="Corrupt JPEG data"):
        read_image(path)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("bmp", "RGB"), ("bmp", "P"), ("bmp", "1"), ("ppm", "RGB"), ("pgm", "L"), ("pbm", "1")],
)
def test_bmp_and_netpbm(tmp_path, suffix, mode):
    picture = PIL.Image.fromarray(BYTES[..., :3]).convert(mode)
    picture.save(tmp_path / f"a.{suffix}")
    assert_reads_as(tmp_path / f"a.{suffix}", np.array(picture.convert("RGB")))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"P6 1 1 65535\n\x01\x02\x03\x04\x05\x06", np.uint16([[[258, 772, 1286]]])),
        (b"P5\n# 2 2 2\n2 1 1023\n\x03\xff\x01\x00", np.uint16([[[65535] * 3, [16400] * 3]])),
        (b"P5 2 1 15\n\x0f\x07", np.uint8([[[255] * 3, [119] * 3]])),
        (b"P2 2 1 15\n15 7\n", np.uint8([[[255] * 3, [119] * 3]])),
        (
            b"Pf\n1 2\n-0.003922\n" + np.array([5, np.inf], "<f4").tobytes(),
            np.float32([[[np.inf] * 3], [[5] * 3]]),
        ),
        (b"PF\n1 1\n1.0\n" + np.array([1, 2, 3], ">f4").tobytes(), np.float32([[[1, 2, 3]]])),
    ],
    ids=["16 bits", "10 bits", "4 bits", "as text", "disparities", "big-endian floats"],
)
def test_deep_netpbm(tmp_path, data, expected):
    (tmp_path / "a.pnm").write_bytes(data)
    assert_reads_as(tmp_path / "a.pnm", expected)
