"""The examples that blend, fuse and stitch the user's files."""

import importlib

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data
import tifffile
import torch

from tests.ops.blends.expected import assert_is_rounded, cv2_blend
from tests.support import random, run_python

pytest.importorskip("pyvips")

from examples import blend, fuse, tiles


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def main(example, *arguments):
        monkeypatch.setattr("sys.argv", [example, "--output", "out.png", *arguments])
        importlib.import_module(f"examples.{example}").main()
        return cv2.imread("out.png", cv2.IMREAD_UNCHANGED)

    return main


@pytest.mark.slow
def test_the_sample_blend_has_no_seam(tmp_path):
    run_python("-m", "examples.blend", "--compare", "--output", tmp_path / "blend.png")
    cut, blended = np.split(cv2.imread(str(tmp_path / "blend.png")).astype(int), 2, axis=1)
    seam = np.diff(blend.oval_around_the_sample_eye()[..., 0], axis=0)
    jumps = [np.abs(np.diff(image, axis=0))[seam].mean() for image in (cut, blended)]
    assert jumps[1] < jumps[0] / 4
    assert np.abs(cut - blended)[:, :20].mean() < 5


@pytest.mark.parametrize(("dtype", "channels"), [(torch.uint8, 3), (torch.uint16, 4)], ids=str)
@pytest.mark.parametrize("mode", ["1", "L", "I;16", "RGB", "LA"])
def test_blend_keeps_the_depth_and_alpha_of_files_with_any_mask(run, dtype, channels, mode):
    images, mask = random((2, 21, 30, channels), dtype), random((21, 30), torch.bool)
    for name, image in zip("ab", images, strict=True):
        cv2.imwrite(f"{name}.png", image.numpy())
    drawn = PIL.Image.fromarray(mask.numpy())
    if mode == "LA":  # white on a clear ground, whose hidden colour is white too
        drawn = PIL.Image.merge(mode, [PIL.Image.new("L", drawn.size, 255), drawn.convert("L")])
    if mode == "I;16":
        drawn = PIL.Image.fromarray(mask.numpy() * np.uint16(65535))
    drawn.convert(mode).save("mask.png")
    result = torch.from_numpy(run("blend", "a.png", "b.png", "--mask", "mask.png", "--levels", "3"))
    assert result.dtype == dtype
    assert_is_rounded(result, cv2_blend(*images, mask[..., None], 3, (0, 1)), images)


def test_two_files_are_joined_down_the_middle(run):
    for name, value in {"a.png": 10, "b.png": 200}.items():
        cv2.imwrite(name, np.full((3, 4), value, np.uint8))
    assert (run("blend", "a.png", "b.png", "--levels", "1").T == [[10], [10], [200], [200]]).all()


@pytest.mark.parametrize("grey", [False, True])
def test_fusion_equals_opencvs(real_device, grey):
    """On noise, since where a photograph is flat, rounding errors decide its weights."""
    images = random((3, 37, 50, 1 if grey else 3), torch.uint8)
    # OpenCV's exposure term would count a grey value once, where three channels count it thrice.
    expected = cv2.createMergeMertens(1, 1, 3 if grey else 1).process(list(images.numpy()))
    result = fuse.fuse(images.expand(-1, -1, -1, 3).to(real_device)).cpu().numpy()
    assert np.abs(result - (255 * np.atleast_3d(expected)).clip(0, 255)).max() < 0.55


def with_a_clear_border(photo, hidden):
    framed = np.full((*photo.shape[:2], 4), (*hidden, 0), np.uint8)
    framed[20:-20, 20:-20] = np.dstack([photo, np.full_like(photo[..., 0], 255)])[20:-20, 20:-20]
    return PIL.Image.fromarray(framed)


def test_a_photograph_fused_with_its_cut_out_comes_back(run):
    photo = skimage.data.chelsea()[:120, :150]
    PIL.Image.fromarray(photo).save("whole.png")
    with_a_clear_border(photo, (0, 255, 0)).save("cut.png")
    fused = run("fuse", "whole.png", "cut.png")
    assert np.array_equal(fused[..., 2::-1], photo)
    assert (fused[..., 3] == 255).all()


@pytest.mark.parametrize("example", ["blend", "fuse"])
def test_the_colour_under_clear_pixels_has_no_effect_on_the_rest(run, example):
    results, photo = [], skimage.data.chelsea()[:120, :150]
    for hidden in ((0, 255, 0), (255, 0, 255)):
        with_a_clear_border(photo, hidden).save("a.png")
        with_a_clear_border(photo // 2, (0, 0, 0)).save("b.png")
        results.append(run(example, "a.png", "b.png"))
    assert np.array_equal(*(x[20:-20, 20:-20] for x in results))
    assert np.array_equal(results[0][..., 3], np.array(PIL.Image.open("a.png"))[..., 3])


@pytest.mark.parametrize("example", ["blend", "fuse"])
def test_two_cut_outs_come_back_with_no_halo(run, example):
    photo = np.dstack([skimage.data.chelsea()[:120, :150], np.full((120, 150), 255, np.uint8)])
    expected = np.zeros_like(photo)
    for name, box in {"a.png": np.s_[:100, :60], "b.png": np.s_[15:, 40:]}.items():
        cut_out = np.zeros_like(photo)
        cut_out[box] = expected[box] = photo[box]
        PIL.Image.fromarray(cut_out).save(name)
    result = run(example, "a.png", "b.png")[..., [2, 1, 0, 3]]
    assert np.array_equal(result * (result[..., 3:] > 0), expected)


def test_cut_outs_of_two_exposures_meet_with_no_step(run):
    for name, value, columns in [("a.png", 100, np.s_[:108]), ("b.png", 140, np.s_[92:])]:
        cut_out = np.zeros((30, 200, 4), np.uint8)
        cut_out[:, columns] = value, value, value, 255
        cv2.imwrite(name, cut_out)
    result = run("blend", "a.png", "b.png").astype(int)
    assert np.abs(np.diff(result, axis=1)).max() == 1
    assert (result[..., 3] == 255).all()


@pytest.mark.parametrize(("dtype", "channels"), [(torch.uint8, 3), (torch.uint16, 4)], ids=str)
@pytest.mark.parametrize("size", [(5, 7), (41, 64)], ids=str)
def test_tiles_that_a_model_leaves_alone_give_the_file_back(
    run, monkeypatch, dtype, channels, size
):
    image = random((*size, channels), dtype).numpy()
    image[:4, :3, 3:] = 0  # a clear corner
    cv2.imwrite("a.png", image)
    monkeypatch.setattr(tiles, "process", lambda tile: tile)
    assert np.array_equal(run("tiles", "a.png", "--tile", "24", "--overlap", "4"), image)


@pytest.mark.parametrize("command", ["blend a.tif a.tif", "fuse a.tif a.tif", "tiles a.tif"])
@pytest.mark.parametrize("kind", ["unassalpha", "unspecified"])
def test_the_colour_stays_where_a_fourth_band_is_zero(run, monkeypatch, command, kind):
    image = random((20, 30, 4), torch.uint8).numpy()
    image[5:15, :10, 3] = 0
    tifffile.imwrite("a.tif", image, photometric="rgb", extrasamples=[kind])
    monkeypatch.setattr(tiles, "process", lambda tile: tile)
    assert np.array_equal(run(*command.split())[..., [2, 1, 0, 3]], image)


def test_an_infrared_band_hides_nothing(run, monkeypatch):
    images = random((2, 20, 30, 4), torch.uint8)
    images[0, 5:15, :10, 3] = 0
    for name, image in zip(("a.tif", "b.tif"), images.numpy(), strict=True):
        tifffile.imwrite(name, image, photometric="rgb", extrasamples=["unspecified"])
    result = torch.from_numpy(run("blend", "a.tif", "b.tif", "--levels", "2")[..., [2, 1, 0, 3]])
    assert_is_rounded(
        result, cv2_blend(*images, torch.arange(30)[:, None] >= 15, 2, (0, 1)), images
    )
    monkeypatch.setattr(tiles, "process", lambda tile: 1 - tile)
    assert np.array_equal(run("tiles", "a.tif")[..., 2::-1], 255 - images[0, ..., :3])


@pytest.mark.parametrize(("value", "expected"), [(1.01, 255), (-0.01, 0), (float("nan"), 0)])
def test_a_models_result_is_saturated(run, monkeypatch, value, expected):
    monkeypatch.setattr(tiles, "process", lambda tile: torch.full_like(tile[..., :1], value))
    assert (run("tiles") == expected).all()


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize(
    "resize",
    [lambda x: x.repeat_interleave(2, 0).repeat_interleave(2, 1), lambda x: x[::2, ::2]],
    ids=["doubles", "halves"],
)
def test_the_scale_is_that_of_the_models_result(run, monkeypatch, channels, resize):
    image = random((42, 64, channels), torch.uint8)
    image[:4, :3, 3:] = 0
    cv2.imwrite("a.png", image.numpy())
    monkeypatch.setattr(tiles, "process", resize)
    assert np.array_equal(run("tiles", "a.png", "--tile", "24", "--overlap", "4"), resize(image))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: x[1:-1, 1:-1], "by one whole number"),
        (lambda x: x[::2, ::2], "2 must divide the sides"),
        (lambda x: x[..., :2], "process must give (H, W, 3)"),
        (lambda x: x.repeat(2, 2, 1), "cannot hold 66002x8 pixels, only 65500 a side; name a .png"),
    ],
    ids=["crops", "halves an odd side", "two channels", "too wide"],
)
def test_what_cannot_be_written_is_refused_after_one_tile(run, monkeypatch, capsys, model, reason):
    cv2.imwrite("a.png", np.zeros((4, 33001), np.uint8))
    seen = []
    monkeypatch.setattr(tiles, "process", lambda tile: seen.append(tile) or model(tile))
    with pytest.raises(SystemExit):
        run("tiles", "a.png", "--output", "out.jpg")
    assert reason in capsys.readouterr().err
    assert len(seen) == 1


def test_the_sample_tiles_have_no_seam(run, capsys):
    cut, stitched = np.split(run("tiles", "--compare").astype(int), 2, axis=1)
    steps = [np.abs(np.diff(x[:100].mean((0, 2))))[140:170].max() for x in (cut, stitched)]
    assert steps[1] < steps[0] / 4
    assert "15/15" in capsys.readouterr().err


def test_fusion_of_files_and_of_the_samples(run):
    *exposures, fused = np.split(run("fuse", "--compare"), 4, axis=1)
    assert fused.mean() > exposures[1].mean()
    assert (fused == 255).mean() < (exposures[2] == 255).mean()
    for i, image in enumerate(exposures):
        cv2.imwrite(f"{i}.png", image * np.uint16(257))
    deep = run("fuse", "0.png", "1.png", "2.png")
    assert deep.dtype == np.uint16
    assert np.abs(deep / 257 - fused).mean() < 0.5


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("blend a.png", "give two images"),
        ("blend a.png wide.png", "of one size and dtype; got 6x4 uint8, 9x4 uint8"),
        ("blend a.png missing.png", "No such file"),
        ("blend a.png a.png --mask wide.png", "must be 6x4 like the images"),
        ("blend a.png a.png --mask a.png", "selects nothing"),
        ("blend deep.png deep.png --output out.jpg", "cannot hold 16 bits"),
        ("blend long.png long.png --compare --output out.jpg", "cannot hold 66000x2 pixels"),
        ("fuse long.png long.png --compare --output out.jpg", "cannot hold 99000x2 pixels"),
        ("tiles missing.png", "No such file"),
        ("tiles a.png --tile 20", "--overlap must be from 1 to half of --tile"),
        ("tiles deep.png --output out.jpg", "cannot hold 16 bits"),
        ("fuse a.png", "two exposures or more"),
        ("fuse a.png deep.png", "of one size and dtype"),
        ("fuse float.tif float.tif", "needs one of uint8, uint16"),
    ],
)
def test_bad_files_are_refused_with_the_reason(run, tmp_path, capsys, arguments, reason):
    for name, dtype in {"a.png": np.uint8, "deep.png": np.uint16, "float.tif": np.float32}.items():
        cv2.imwrite(name, np.ones((4, 6), dtype))
    cv2.imwrite("long.png", np.ones((2, 33000), np.uint8))
    cv2.imwrite("wide.png", np.ones((4, 9), np.uint8))
    with pytest.raises(SystemExit):
        run(*arguments.split())
    assert reason in capsys.readouterr().err
    assert not list(tmp_path.glob("out.*"))
