import importlib
import re

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch
from torchvision import tv_tensors

from examples import motion
from examples.blend import blend
from tests.support import assert_same, run_python, short


@pytest.mark.slow
def test_blend_writes_a_picture_with_no_seam(tmp_path):
    run_python("-m", "examples.blend", "--output", tmp_path / "blend.png")
    cut, blended = np.split(cv2.imread(str(tmp_path / "blend.png")).astype(int), 2, axis=1)
    seam = cut.shape[1] // 2
    jumps = [np.abs(image[:, seam + 1] - image[:, seam]).mean() for image in (cut, blended)]
    assert jumps[1] < jumps[0] / 4
    assert np.abs(cut - blended)[:, :20].mean() < 5


def test_blend_with_a_plain_mask_gives_one_image():
    first, second = torch.from_numpy(skimage.data.astronaut()[:154, :203]).chunk(2)
    for value, expected in enumerate([first, second]):
        assert_same(blend(first, second, torch.full((77, 203, 1), value)), expected)


@pytest.mark.slow
def test_training_lowers_the_loss():
    printed = run_python("-m", "examples.train", "--steps", 100)
    before, after = map(float, re.findall(r"\d\.\d+", printed))
    assert after < 0.6 * before


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16], ids=short)
def test_motion_equals_numpy_and_stays_an_image(real_device, dtype):
    scale = torch.iinfo(dtype).max // 255
    clips = (motion.read_clips(motion.SAMPLE).int() * scale).to(dtype)
    expected = np.abs(np.diff(clips.long().numpy(), axis=1)).max(1)
    change = motion.largest_change(clips.to(real_device))
    assert_same(change.as_subclass(torch.Tensor), torch.from_numpy(expected).to(dtype))
    moved = expected.max(1) > 25.5 * scale
    assert moved.any()
    assert not moved.all()
    sample = motion.sample_of(clips.to(real_device))
    assert type(sample["change"]) is tv_tensors.Image
    assert sample["change"].shape == sample["frame"].shape == (4, 3, 50, 28)
    assert np.array_equal(sample["mask"].cpu()[..., ::2, ::2], moved)


@pytest.mark.slow
def test_motion_runs_in_workers_and_as_a_batch(tmp_path):
    printed = run_python("-m", "examples.motion", "--output", tmp_path / "motion.png")
    assert printed.count("agree") == 2
    assert cv2.imread(str(tmp_path / "motion.png")).std() > 20


def save_gif(path, count, size=(20, 16)):
    first, *rest = (PIL.Image.new("L", size, 10 * i) for i in range(count))
    first.save(path, save_all=True, append_images=rest)
    return path


@pytest.mark.parametrize(("count", "clips"), [(2, (1, 2)), (12, (2, 6)), (25, (4, 6))])
def test_motion_takes_a_video_of_any_length(tmp_path, count, clips):
    read = motion.read_clips(save_gif(tmp_path / "short.gif", count))
    assert read.shape == (*clips, 3, 16, 20)
    assert read[..., 0, 0, 0].flatten().tolist() == [10 * i for i in range(clips[0] * clips[1])]


def test_motion_keeps_large_frames_small_and_shows_progress(tmp_path, capsys):
    read = motion.read_clips(save_gif(tmp_path / "large.gif", 2, (1920, 1080)))
    assert read.shape == (1, 2, 3, 270, 480)
    assert "Reading" in capsys.readouterr().err


def test_motion_says_why_it_refuses_a_file(tmp_path):
    (tmp_path / "empty.mp4").touch()
    save_gif(tmp_path / "still.gif", 1)
    reasons = {"missing.mp4": "no such file", "empty.mp4": "not a video", "still.gif": "one frame"}
    for name, reason in reasons.items():
        with pytest.raises(ValueError, match=reason):
            motion.read_clips(tmp_path / name)


@pytest.mark.parametrize("example", ["blend", "motion"])
def test_a_missing_output_folder_is_refused_at_once(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [example, "--output", str(tmp_path / "missing" / "out.png")])
    with pytest.raises(SystemExit):
        importlib.import_module(f"examples.{example}").main()
    assert "missing is not a folder" in capsys.readouterr().err
