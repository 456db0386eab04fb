import sys

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch

from tests.support import ON_A_CPU, run_python

pytest.importorskip("pyvips")

from examples import demo


@pytest.mark.slow
def test_default_photographs(tmp_path):
    printed = run_python("-m", "examples.demo", "--output", tmp_path / "demo.png")
    backend = "Triton kernels" if torch.cuda.is_available() else ON_A_CPU
    assert f"Back end: {backend}" in printed
    assert printed.count(": 0 values differ") == 3
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 20


@pytest.fixture
def run_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("grey.png", skimage.data.camera()[:51, :33])
    cv2.imwrite("deep.png", np.ones((51, 33), np.uint16))
    cv2.imwrite("cat.jpg", skimage.data.chelsea())

    def run(*names):
        monkeypatch.setattr(sys, "argv", ["demo", *names])
        demo.main()

    return run


@pytest.mark.parametrize("names", [["grey.png"], ["cat.jpg", "cat.jpg"]])
def test_named_files(run_demo, capsys, tmp_path, names):
    run_demo(*names)
    assert capsys.readouterr().out.count(": 0 values differ") == 3
    assert (tmp_path / "demo.png").exists()


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels", "values"),
    [
        ("png", "uint16", 1, (1030, 1230)),
        ("png", "uint16", 3, (1030, 1230)),
        ("tif", "int16", 1, (-1000, 1000)),
        ("tif", "float32", 1, (-0.5, 1e6)),
    ],
)
def test_deep_files_keep_their_values(run_demo, capsys, suffix, dtype, channels, values):
    for name, value in zip("ab", values, strict=True):
        cv2.imwrite(f"{name}.{suffix}", np.full((9, 12, channels), value, dtype))
    run_demo(f"a.{suffix}", f"b.{suffix}")
    printed, difference = capsys.readouterr().out, values[1] - values[0]
    assert f"absdiff  (9, 12, 3) {dtype}, {difference:g} to {difference:g}:" in printed
    assert printed.count(": 0 values differ") == 3
    picture = cv2.imread("demo.png")
    # The lower value is drawn black, and the higher one white.
    assert (picture[200, 230].tolist(), picture[200, 700].tolist()) == ([0] * 3, [255] * 3)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_icon_stands_out_from_its_transparent_ground(run_demo, mode):
    icon = PIL.Image.new("RGBA", (16, 12))
    icon.paste((0, 0, 0, 255), (5, 4, 11, 8))
    icon.convert(mode).save("icon.png")
    run_demo("icon.png")
    picture = cv2.imread("demo.png")
    assert picture[200, 230].max() == 0
    assert picture[200, 60].min() > 100
    assert picture[400:, :460].max(2).min() == 0 < picture[400:, :460].min(2).max() - 254


def test_a_photograph_is_turned_upright_and_pairs_with_one_that_has_alpha(run_demo, capsys):
    exif = PIL.Image.Exif()
    exif[PIL.Image.ExifTags.Base.Orientation] = 6
    PIL.Image.new("RGB", (8, 4)).save("sideways.jpg", exif=exif)
    PIL.Image.new("RGBA", (4, 8)).save("upright.png")
    run_demo("sideways.jpg", "upright.png")
    assert "maximum  (8, 4, 4) uint8" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["missing.png"], "cannot read missing.png: No such file"),
        ([__file__], "as a picture"),
        (["grey.png", "cat.jpg"], "33x51 uint8, 451x300 uint8"),
        (["grey.png", "deep.png"], "33x51 uint8, 33x51 uint16"),
        (["--output", "missing/demo.png"], "missing is not a folder"),
        (["--output", "demo"], "must name a .png or .jpg file"),
    ],
)
def test_bad_files(run_demo, capsys, tmp_path, names, message):
    with pytest.raises(SystemExit):
        run_demo(*names)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "demo.png").exists()
