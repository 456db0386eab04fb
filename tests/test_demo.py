import sys

import cv2
import pytest
import skimage.data
import torch

from examples import demo

from .support import run_python


def test_default_photographs(tmp_path):
    printed = run_python("-m", "examples.demo", "--output", tmp_path / "demo.png")
    backend = "Triton kernels" if torch.cuda.is_available() else "plain-torch reference"
    assert f"Back end: {backend}" in printed
    assert printed.count(": 0 values differ") == 3
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 20


@pytest.fixture
def run_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("grey.png", skimage.data.camera()[:51, :33])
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
    ("names", "message"),
    [(["missing.png"], "cannot read missing.png"), (["grey.png", "cat.jpg"], "33x51, 451x300")],
)
def test_bad_files(run_demo, capsys, tmp_path, names, message):
    with pytest.raises(SystemExit):
        run_demo(*names)
    assert message in capsys.readouterr().err
    assert not (tmp_path / "demo.png").exists()
