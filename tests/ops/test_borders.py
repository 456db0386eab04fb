"""`border` and `center`, against cv2 and against matrices."""

import itertools

import cv2
import pytest
import torch

import torch_imgops as ti
from tests import oracles
from tests.borders import (
    CALLS,
    FLAT_BORDERS,
    OTHER_FILTERS,
    PADDING,
    assert_equals_the_matrices,
    use_filter,
)
from tests.ops.blends.expected import assert_is_rounded
from tests.support import assert_all_same, assert_same, channels_last, leaf, random, short
from torch_imgops._eager import chunks

pytestmark = pytest.mark.ragged

CV2 = {
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
    "replicate": cv2.BORDER_REPLICATE,
    "circular": cv2.BORDER_WRAP,
}
SIZES = [(1, 1), (2, 3), (3, 2), (1, 4), (5, 7), (6, 16), (9, 10)]
EVERY_SMALL_SIZE = [*itertools.product(range(1, 9), repeat=2), (6, 16), (17, 32), (18, 37)]


@pytest.mark.parametrize("border", CV2)
@pytest.mark.parametrize(
    ("dtype", "channels"), [(torch.uint8, 1), (torch.uint8, 3), (torch.int16, 5)], ids=short
)
def test_pyr_down_equals_cv2(backend, device, border, dtype, channels):
    for size in SIZES if backend == "interpreter" else EVERY_SMALL_SIZE:
        image = random((*size, channels), dtype)
        result = ti.pyr_down(image.to(device), dim=(0, 1), border=border)
        expected = cv2.pyrDown(image.numpy(), borderType=CV2[border])
        assert_same(result, torch.from_numpy(expected).view(result.shape))


@pytest.mark.parametrize("border", ["symmetric", "circular", ("circular", "replicate")], ids=str)
def test_integers_are_the_matrices_rounded(monkeypatch, device, border):
    ops = use_filter(monkeypatch, border)

    def rounded(name):
        return lambda x, size=None: (oracles.dense_filter(name, x, size) + 0.5).floor()

    down, up = rounded("pyr_down"), rounded("pyr_up")
    for size in SIZES[1::2]:
        image = random(size, torch.uint8, device)
        exact, levels = image.cpu().double(), ops.laplacian_pyramid(image, 3)
        assert_same(ops.pyr_up(image).double(), up(exact))
        assert_same(ops.pyr_down(image.T).double(), down(exact.T))
        assert_all_same([x.cpu().double() for x in levels], oracles.bands_by(down, up, exact, 3))
        assert_same(ops.collapse_pyramid(levels, out_dtype=torch.uint8), image)


@pytest.mark.parametrize("filter", OTHER_FILTERS)
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_equal_the_matrices(monkeypatch, backend, device, name, filter):
    ops = use_filter(monkeypatch, **OTHER_FILTERS[filter])
    for size in [(5, 6)] if backend == "interpreter" else SIZES:
        x = torch.randn(2, 1, *size, dtype=torch.float64, device=device)
        assert_equals_the_matrices(CALLS[name], ops, x)


@pytest.mark.parametrize("border", PADDING)
@pytest.mark.parametrize("name", ["pyr_down", "pyr_up"])
def test_the_filters_at_each_size_and_in_each_order(monkeypatch, backend, device, name, border):
    ops = use_filter(monkeypatch, (border, "circular"), 0.4)
    for size in SIZES[:6:2] if backend == "interpreter" else EVERY_SMALL_SIZE[::3]:
        x = torch.randn(1, 1, *size, device=device)
        assert_equals_the_matrices(CALLS[name], ops, x.mT.contiguous().mT)
    assert_equals_the_matrices(CALLS[name], ops, channels_last(x.new_empty(1, 3, 3, 8).normal_()))


def an_infinity_in_each_plane(size):
    """It lies in a corner, next to one, or within."""
    spots = torch.zeros(5, *size)
    for plane, (row, column) in zip(
        spots, [(0, 0), (1, 1), (2, 2), (-2, -2), (-1, -1)], strict=True
    ):
        plane[row, column] = 1
    return spots


@pytest.mark.parametrize(
    ("name", "border"),
    [
        *itertools.product(["pyr_down", "pyr_up"], PADDING),
        *itertools.product(["gaussian_pyramid"], FLAT_BORDERS),
    ],
)
def test_the_tents_outer_taps_pass_no_infinity_on(monkeypatch, device, name, border):
    def result_and_gradient(ops, size, spot, device):
        def marked(size):
            return torch.where(an_infinity_in_each_plane(size) > 0, spot, 0).to(device)

        x = leaf(marked(size))
        y = ops.gaussian_pyramid(x, 3)[2] if "pyramid" in name else getattr(ops, name)(x)
        return y.detach(), *torch.autograd.grad(y, x, marked(y.shape[1:]))

    ops = use_filter(monkeypatch, border, 0.5)
    for size in [(9, 12), (10, 11)]:
        reached = result_and_gradient(oracles.TWINS, size, 1.0, "cpu")
        expected = [torch.where(x > 0, torch.inf, 0).to(device) for x in reached]
        assert_all_same(result_and_gradient(ops, size, torch.inf, device), expected)


@pytest.mark.parametrize("filter", OTHER_FILTERS)
@pytest.mark.usefixtures("_on_the_reference")
def test_the_reference_in_chunks(monkeypatch, filter):
    monkeypatch.setattr(chunks, "_CPU_BYTES", 2**10)
    ops, x = use_filter(monkeypatch, **OTHER_FILTERS[filter]), torch.randn(2, 1, 69, 75)
    for name in ("pyr_up", "laplacian_pyramid"):
        assert_equals_the_matrices(CALLS[name], ops, x)
    options = OTHER_FILTERS[filter]
    assert_same(ti.reference.pyr_down(x, **options), ops.pyr_down(x))
    assert_same(ti.reference.pyr_up(x, **options), ops.pyr_up(x))


def test_bytes_take_another_centre_where_the_work_is_in_floats(monkeypatch, device):
    ops = use_filter(monkeypatch, "circular", 0.4)
    images = random((2, 6, 9), torch.uint8, device)
    mask = images[0] > 128
    for call in (
        lambda ops, x, mask: ops.scale_bands(x, [1.5, 0.5, 1.0]),
        lambda ops, x, mask: ops.blend(x[0], x[1], mask, 3),
        lambda ops, x, mask: ops.fill_holes(x, mask),
    ):
        exact = call(oracles.TWINS, images.cpu().double(), mask.cpu())
        assert_is_rounded(call(ops, images, mask), exact, images)


@pytest.mark.parametrize("border", FLAT_BORDERS)
@pytest.mark.parametrize("center", [0.25, 0.4, 0.5])
@pytest.mark.usefixtures("_on_the_reference")
def test_flat_stays_flat_and_a_pyramid_collapses_to_its_image(border, center):
    options, flat, image = (
        {"border": border, "center": center},
        torch.ones(7, 10),
        torch.rand(7, 10),
    )
    *bands, low = ti.laplacian_pyramid(flat, 4, **options)
    assert max(x.abs().max() for x in (*bands, low - 1)) <= 2 * torch.finfo(flat.dtype).eps
    levels = ti.laplacian_pyramid(image, 4, **options)
    torch.testing.assert_close(ti.collapse_pyramid(levels, **options), image)


def test_a_panorama_has_no_seam(device):
    def sharpened(x):
        return ti.scale_bands(x, (2, 1.5, 1), border=("reflect", "circular"))

    image = random((5, 16), torch.uint8, device)
    assert_same(sharpened(image.roll(4, 1)), sharpened(image).roll(4, 1))


def test_two_filters_share_no_plan(real_device):
    """The third call of each takes a shortcut."""
    x = torch.rand(6, 8, device=real_device)
    for options in [{}, *OTHER_FILTERS.values(), {"center": 0.4}, {"center": 0.41}]:
        for _ in range(3):
            expected = ti.reference.pyr_down(x, **options)
            torch.testing.assert_close(ti.pyr_down(x, **options), expected)
