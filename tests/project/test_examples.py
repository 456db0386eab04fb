import importlib
import itertools
import re

import cv2
import numpy as np
import PIL.Image
import pytest
import torch

from examples import motion
from tests.support import random, run_python


@pytest.mark.slow
def test_training_lowers_the_loss():
    printed = run_python("-m", "examples.train", "--steps", 100)
    before, after = map(float, re.findall(r"\d\.\d+", printed))
    assert after < 0.6 * before


def run_motion(monkeypatch, tmp_path, *arguments):
    output = tmp_path / "motion.png"
    monkeypatch.setattr("sys.argv", ["motion", *map(str, arguments), "--output", str(output)])
    motion.main()
    return cv2.imread(str(output))


@pytest.mark.parametrize("frames_in_a_batch", [0, 1, 4, 100])
def test_motion_equals_numpy_across_batches(real_device, monkeypatch, frames_in_a_batch):
    frames = random((11, 8, 6, 3), torch.uint8)
    monkeypatch.setattr(motion, "BATCH_BYTES", frames_in_a_batch * frames[0].nbytes)
    results = [motion.compare(batch, 150) for batch in motion.batches(frames, real_device)]
    change, share = (torch.cat(parts).cpu() for parts in zip(*results, strict=True))
    difference = np.abs(np.diff(frames.numpy().astype(int), axis=0))
    np.testing.assert_allclose(change, difference.mean((1, 2, 3)), rtol=1e-6)
    np.testing.assert_allclose(share, (difference.max(3) > 150).mean((1, 2)), rtol=1e-6)


def test_motion_streams_an_endless_video_and_shrinks_large_frames():
    endless = itertools.repeat(torch.zeros(1080, 1920, 3, dtype=torch.uint8))
    first, second = itertools.islice(motion.batches(endless, "cpu"), 2)
    assert (first.shape, second.shape) == ((10, 270, 480, 3), (11, 270, 480, 3))


def test_motion_finds_the_cuts_in_a_file_and_marks_them(tmp_path, monkeypatch, capsys):
    path = tmp_path / "shots.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 20, (320, 240))
    for frame in motion.sample_video().frames:
        writer.write(frame.contiguous().numpy())
    writer.release()
    picture = run_motion(monkeypatch, tmp_path, path)
    printed = capsys.readouterr()
    assert re.findall(r"frame (\d+), at (\S+) s", printed.out) == [("60", "3.00"), ("120", "6.00")]
    assert "180/180" in printed.err
    blue, _, red = picture.astype(int).transpose(2, 0, 1)
    marked_columns = np.flatnonzero((red - blue > 60).sum(0) > 50)
    assert (np.diff(marked_columns) > 2).sum() == 1


def test_motion_does_not_take_fast_movement_for_cuts():
    assert motion.find_cuts([1, 2, 9, 20, 30, 35, 35, 30, 20, 9, 2, 1, 1, 1, 1, 40, 1, 1]) == [16]


def test_an_interrupted_motion_run_plots_what_it_read(tmp_path, monkeypatch, capsys):
    def frames():
        yield from random((5, 4, 4, 3), torch.uint8)
        raise KeyboardInterrupt

    monkeypatch.setattr(motion, "BATCH_BYTES", 1)
    monkeypatch.setattr(motion, "sample_video", lambda: motion.Video(frames(), None, 0))
    assert run_motion(monkeypatch, tmp_path).std() > 5
    assert "Frames: 5." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "reason"),
    [("missing.mp4", "no such file"), ("empty.mp4", "not a video"), ("still.gif", "two frames")],
)
def test_motion_says_why_it_refuses_a_file(tmp_path, monkeypatch, capsys, name, reason):
    (tmp_path / "empty.mp4").touch()
    PIL.Image.new("L", (20, 16)).save(tmp_path / "still.gif")
    with pytest.raises(SystemExit):
        run_motion(monkeypatch, tmp_path, tmp_path / name)
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "motion.png").exists()


@pytest.mark.parametrize("example", ["blend", "fuse", "motion"])
def test_a_missing_output_folder_is_refused_at_once(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [example, "--output", str(tmp_path / "missing" / "out.png")])
    with pytest.raises(SystemExit):
        importlib.import_module(f"examples.{example}").main()
    assert "missing is not a folder" in capsys.readouterr().err
