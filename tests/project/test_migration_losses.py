"""The migration page's losses, against each project's formula."""

import re

import pytest
import skimage.data
import torch
import torch.nn.functional as F

import torch_imgops as ti
from tests.borders import binomial
from tests.losses import assert_equals_oracle, value_and_gradients
from tests.oracles import bands_by
from tests.support import ROOT

PAGE = (ROOT / "docs" / "migration.md").read_text("utf-8")
LINES = dict(re.findall(r"^\| (.+?) \| .+ \| `(ti\.laplacian_loss.+)` \|$", PAGE, re.MULTILINE))
# The weights of the bands, and whether there is a mask.
FORMULAS = {
    "RIFE, EMA-VFI": ([1] * 5, False),
    "ViTMatte, RobustVideoMatting": ([2**i / 5 for i in range(5)], False),
    "MGMatting": ([2**i for i in range(5)], True),
    "MaGGIe": ([1] * 3, True),
}


def blur(x):
    return binomial(x, 5, "reflect")


def band_and_next_level(x):
    x = x[..., : x.shape[-2] & ~1, : x.shape[-1] & ~1]
    half = blur(x)[..., ::2, ::2]
    return x - blur(torch.kron(half.contiguous(), x.new_tensor([[4, 0], [0, 0]]))), half


def formula(a, b, weights, mask=None):
    total = 0
    for i, weight in enumerate(weights):
        (a_band, a), (b_band, b) = map(band_and_next_level, (a, b))
        error = (a_band - b_band).abs()
        own = torch.ones_like(error) if mask is None else mask[..., :: 2**i, :: 2**i]
        total = total + weight * (own * error).sum() / own.sum()
    return total


def pasted(project, mask=None):
    return eval(f"lambda prediction, target: {LINES[project]}", {"ti": ti, "mask": mask})


def test_every_line_has_a_formula():
    assert LINES.keys() == FORMULAS.keys()


@pytest.mark.parametrize("project", FORMULAS)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_line_gives_its_projects_loss(project, channels):
    a, b = torch.rand(2, 2, channels, 64, 96, dtype=torch.float64)
    weights, masked = FORMULAS[project]
    mask = (torch.rand_like(a[:, :1]) < 0.5).double() if masked else None
    factor = channels if masked else 1
    assert_equals_oracle(
        pasted(project, mask), lambda a, b: formula(a, b, weights, mask) / factor, a, b
    )


@pytest.mark.parametrize("size", [(64, 96), (101, 75)], ids=str)
def test_the_cropping_loop_is_exact(size):
    names = {"ti": ti}
    exec(re.search(r"def cropping_loss.*?(?=```)", PAGE, re.DOTALL)[0], names)
    weights, _ = FORMULAS["ViTMatte, RobustVideoMatting"]
    a, b = torch.rand(2, 2, 1, *size, dtype=torch.float64)
    assert_equals_oracle(names["cropping_loss"], lambda a, b: formula(a, b, weights), a, b)


def mprnets_band(x):
    def replicating_blur(x):
        taps = x.new_tensor([0.05, 0.25, 0.4, 0.25, 0.05])
        return F.conv2d(F.pad(x, (2, 2, 2, 2), mode="replicate"), taps.outer(taps)[None, None])

    half = replicating_blur(x)[..., ::2, ::2].contiguous()
    stuffed = torch.kron(half, x.new_tensor([[4, 0], [0, 0]]))[..., : x.shape[-2], : x.shape[-1]]
    return x - replicating_blur(stuffed)


@pytest.mark.parametrize("size", [(16, 24), (17, 21)], ids=str)
def test_mprnets_edge_loss_differs_only_at_the_borders(size):
    names, x = {"ti": ti}, torch.rand(2, 1, *size, dtype=torch.float64)
    exec(re.search(r"edge_loss = .*?(?=```)", PAGE, re.DOTALL)[0], names)
    loss = names["edge_loss"]
    band, _ = ti.laplacian_pyramid(x, 2, border=loss.border, center=loss.center)
    torch.testing.assert_close(band[..., 2:-2, 2:-2], mprnets_band(x)[..., 2:-2, 2:-2])
    inner = F.pad(x[..., 5:-5, 5:-5], (5, 5, 5, 5))
    torch.testing.assert_close(loss(inner, 0 * x), (mprnets_band(inner) ** 2 + 1e-6).sqrt().mean())


def test_mprnets_upsampled_image_is_not_flat():
    row = 1 - mprnets_band(torch.ones(1, 1, 8, 8))[0, 0, 4]
    assert row.tolist() == pytest.approx([1.5, 1.1, 1, 1, 1, 1, 0.9, 0.5])


@pytest.mark.parametrize("size", [(64, 96), (101, 75)], ids=str)
def test_lptns_pyramid_is_ours(size):
    """It doubles a level whole, and then resizes that to an odd side by nearest pixels."""

    def up(x, size):
        return F.interpolate(blur(torch.kron(x.contiguous(), x.new_tensor([[4, 0], [0, 0]]))), size)

    x = torch.rand(2, 3, *size, dtype=torch.float64)
    expected = bands_by(lambda x: blur(x)[..., ::2, ::2], up, x, 4)
    torch.testing.assert_close(ti.laplacian_pyramid(x, 4), expected)


def test_a_loop_with_zeros_gives_the_bands_of_a_recipe_that_pads_with_them():
    x = torch.rand(2, 3, 13, 18, dtype=torch.float64)
    half, spread = binomial(x, 5, "constant")[..., ::2, ::2], torch.zeros_like(x)
    spread[..., ::2, ::2] = half
    ours = ti.pyr_up(ti.pyr_down(x, border="zeros"), x.shape[-2:], border="zeros")
    torch.testing.assert_close(ours, 4 * binomial(spread, 5, "constant"))


def test_the_swaps_that_the_docs_warn_of_give_other_gradients():
    def distance(one, other):
        expected, actual = (value_and_gradients(f, left, right)[1] for f in (one, other))
        return (actual - expected).norm() / expected.norm()

    photos = skimage.data.stereo_motorcycle()[:2]
    left, right = (torch.from_numpy(x[:203, :301, 1])[None, None] / 255 for x in photos)
    assert distance(pasted("RIFE, EMA-VFI"), ti.nn.LaplacianLoss(5)) > 0.2
    weights, _ = FORMULAS[project := "ViTMatte, RobustVideoMatting"]
    assert distance(lambda a, b: formula(a, b, weights), pasted(project)) > 0.2
    mask = left > left.median()
    masked, unmasked = pasted("MGMatting", mask), pasted("MGMatting")
    assert distance(masked, lambda a, b: unmasked(mask * a, mask * b)) > 0.2
