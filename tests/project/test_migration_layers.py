"""The migration page's layers, pyramids and augmentation, against each project's formula."""

import re

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F

import torch_imgops as ti
from tests.borders import binomial, with_gradient
from tests.oracles import bands_by
from tests.support import ROOT

PAGE = (ROOT / "docs" / "migration.md").read_text("utf-8")
LINES = dict(re.findall(r"^\| (.+?) \| .+ \| `(.*\(x\b.*)` \|$", PAGE, re.MULTILINE))


def l2_pooling(x):
    window = torch.from_numpy(np.hanning(5)[1:-1])
    weight = (window.outer(window) / window.sum() ** 2).expand(x.shape[1], 1, 3, 3)
    return (F.conv2d(x**2, weight, stride=2, padding=1, groups=x.shape[1]) + 1e-12).sqrt()


FORMULAS = {
    "timm's `BlurPool2d`": lambda x: binomial(x, 3, "reflect")[..., ::2, ::2],
    "CUT's `Downsample`": lambda x: binomial(x, 3, "reflect")[..., ::2, ::2],
    """CUT's, with `filt_size=5, pad_type="zero"`""": (
        lambda x: binomial(x, 5, "constant")[..., ::2, ::2]
    ),
    "DISTS's `L2pooling`": l2_pooling,
}


def from_the_page(start, **names):
    """The names that the rest of that block of code defines."""
    names |= {"ti": ti, "torch": torch}
    exec(re.search(rf"{start}.*?(?=```)", PAGE, re.DOTALL)[0], names)
    return names


def test_every_line_has_a_formula():
    assert LINES.keys() == FORMULAS.keys()


@pytest.mark.parametrize("layer", FORMULAS)
@pytest.mark.parametrize("size", [(8, 12), (7, 9), (6, 11)], ids=str)
def test_a_line_gives_its_layer(layer, size):
    x = torch.randn(2, 3, *size, dtype=torch.float64).relu()
    ours = eval(f"lambda ti, x: [{LINES[layer]}]")
    expected = with_gradient(lambda _, x: [FORMULAS[layer](x)], None, x)
    torch.testing.assert_close(with_gradient(ours, ti, x), expected)


VDP_TAPS = np.array([0.05, 0.25, 0.4, 0.25, 0.05])


def vdp_down(x):
    """Both axes are padded at their end as suits the count of rows."""

    def halved(line):
        end = line[[-1, -2]] if len(x) % 2 else line[[-1]]
        padded = np.concatenate([line[[1, 0]], line, [0, 0]])
        found = np.convolve(padded, VDP_TAPS, "valid")[::2]
        found[-1] += end @ VDP_TAPS[-len(end) :]
        return found

    return np.apply_along_axis(halved, 1, np.apply_along_axis(halved, 0, x))


def vdp_up(x, size):
    def doubled(line, length):
        stuffed = np.kron(np.pad(line, 1, "edge"), [2, 0])
        return np.convolve(stuffed, VDP_TAPS, "valid")[:length]

    return np.apply_along_axis(doubled, 1, np.apply_along_axis(doubled, 0, x, size[0]), size[1])


@pytest.mark.parametrize(
    ("size", "equal_levels"),
    [((64, 96), 4), ((65, 97), 4), ((108, 192), 2), ((64, 97), 0), ((64, 94), 1), ((65, 102), 0)],
)
def test_the_vdp_pyramid_differs_only_where_the_page_says(size, equal_levels):
    x = torch.rand(size, dtype=torch.float64)
    theirs = [*map(torch.from_numpy, bands_by(vdp_down, vdp_up, x.numpy(), 4))]
    ours = from_the_page("def vdp_bands")["vdp_bands"](x, 4)
    torch.testing.assert_close(ours[:equal_levels], theirs[:equal_levels])
    for own, other in zip(ours[equal_levels:], theirs[equal_levels:], strict=True):
        torch.testing.assert_close(own[:, :-6], other[:, :-6])
        assert not torch.allclose(own, other)


@pytest.mark.parametrize("kind", ["uint8", "float32", "grey"])
def test_the_albumentations_recipe_scales_cv2s_bands(kind):
    albumentations = pytest.importorskip("albumentations")
    photo = skimage.data.astronaut()[:101, 200:350]
    image = {"uint8": photo, "float32": photo / np.float32(255), "grey": photo[..., 1]}[kind]
    function = from_the_page("def vary_sharpness", A=albumentations, photo=photo)["vary_sharpness"]
    steps = [albumentations.VerticalFlip(p=1), albumentations.Lambda(image=function)]
    torch.manual_seed(1)
    result = albumentations.Compose(steps)(image=image, mask=(mask := photo[..., 0] // 128))

    def up(x, size):
        return cv2.pyrUp(x, dstsize=size[::-1])

    *bands, total = bands_by(cv2.pyrDown, up, image[::-1].astype(np.float64), 4, dim=(0, 1))
    torch.manual_seed(1)
    for band, gain in [*zip(bands, (0.5 + torch.rand(3)).tolist(), strict=True)][::-1]:
        total = gain * band + up(total, band.shape[:2])
    most, bound = (1, 1e-6) if kind == "float32" else (255, 0.501)
    assert result["image"].dtype == image.dtype
    np.testing.assert_allclose(result["image"], total.clip(0, most), rtol=0, atol=bound)
    assert (result["mask"] == mask[::-1]).all()
