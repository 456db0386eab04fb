import re

import cv2
import numpy as np
import skimage.data
import torch

from examples.blend import blend

from .support import assert_same, run_python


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


def test_training_lowers_the_loss():
    printed = run_python("-m", "examples.train", "--steps", 100)
    before, after = map(float, re.findall(r"\d\.\d+", printed))
    assert after < 0.6 * before
