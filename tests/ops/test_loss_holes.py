"""By default, what lies under a zero of the loss's mask has no effect."""

import math
from functools import partial

import cv2
import numpy as np
import pytest
import skimage.data
import torch

import torch_imgops as ti
from tests.losses import assert_equals_oracle, value_and_gradients
from tests.oracles import dense_laplacian_loss
from tests.support import assert_all_same, leaf, slow


def cv2_loss(difference, mask, levels):
    """Of one plane, in float64."""
    total, sums, mask = 0, np.where(mask, difference, 0).astype(float), mask.astype(float)
    for level in range(levels):
        band = np.divide(sums, mask, np.zeros_like(sums), where=mask > 0)
        own, sums, mask = mask, cv2.pyrDown(sums), cv2.pyrDown(mask)
        if level < levels - 1:
            coarse = np.divide(sums, mask, np.zeros_like(sums), where=mask > 0)
            band -= cv2.pyrUp(coarse, dstsize=band.shape[::-1])
        total += (own * np.abs(band)).sum() / own.sum()
    return total


@pytest.mark.parametrize("hole", [0, math.nan, math.inf])
def test_a_real_disparity_map(real_device, hole):
    truth = torch.from_numpy(skimage.data.stereo_motorcycle()[2]).to(real_device)
    valid = truth.isfinite()
    assert 0.05 < 1 - valid.float().mean() < 0.5
    perfect, target = truth.where(valid, 40), truth.where(valid, hole)
    loss = partial(ti.laplacian_loss, mask=valid)
    value, *gradients = value_and_gradients(loss, perfect, target)
    assert not any(x.any() for x in (value, *gradients))
    assert loss(perfect + 1, target).item() == pytest.approx(1, abs=1e-5)
    blurred = ti.pyr_up(ti.pyr_down(perfect), perfect.shape)
    expected = cv2_loss((blurred - target).cpu().numpy(), valid.cpu().numpy(), 5)
    assert loss(blurred, target).item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("penalty", ["l2", *slow("l1", "charbonnier")])
def test_holes_change_no_bit_and_get_no_gradient(device, penalty):
    input, target = torch.randn(2, 2, 9, 12, device=device)
    mask = torch.rand(2, 9, 12, device=device) < 0.7
    mask[1, :, :8] = False  # this leaves a hole in every level
    loss = partial(ti.laplacian_loss, levels=3, mask=mask, penalty=penalty, reduction="none")
    expected = value_and_gradients(loss, input, target)
    assert not expected[1][~mask].any()
    assert expected[1][mask].all()
    holed = input.where(mask, math.inf), target.where(mask, math.nan)
    assert_all_same(value_and_gradients(loss, *holed), expected)
    assert_all_same(loss(*holed), expected[0])


def test_holes_reach_no_transform_and_no_compiled_graph(real_device):
    input, target = torch.randn(2, 32, 32, device=real_device)
    target[5, 7] = math.nan
    loss = partial(ti.laplacian_loss, target=target, mask=target.isfinite(), penalty="l2")
    (expected,) = torch.autograd.grad(loss(input := leaf(input)), input)
    assert expected.isfinite().all()
    compiled = torch.compile(loss, backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(torch.autograd.grad(compiled(input), input)[0], expected)
    torch.testing.assert_close(torch.func.grad(loss)(input), expected)
    torch.testing.assert_close(torch.func.jvp(loss, (input,), (target,))[1].isfinite().item(), True)


@pytest.mark.parametrize("rows", [slice(17, 32), slice(63, 64)], ids=["square", "corner pixel"])
def test_an_offset_scores_the_low_pass_under_any_mask(device, rows):
    ones, mask = torch.ones(64, 64, device=device), torch.zeros(64, 64, device=device)
    mask[rows, rows] = 1
    loss = partial(ti.laplacian_loss, weights=(1, 1, 1, 1, 0.25), mask=mask.bool())
    value, gradient, _ = value_and_gradients(loss, ones, 0 * ones)
    assert value == 0.25
    assert gradient.sum().item() == pytest.approx(3 * 0.25)


def test_scaling_the_mask_changes_nothing_and_ones_equal_no_mask(real_device):
    def results(mask):
        return value_and_gradients(partial(ti.laplacian_loss, mask=mask, penalty="l2"), *images)

    *images, mask = torch.randn(3, 2, 21, 30, device=real_device)
    for scale in (2.0**-80, 2.0**80):
        assert_all_same(results(mask.relu() * scale), results(mask.relu()))
    torch.testing.assert_close(results(mask.new_ones(())), results(None))


def test_an_empty_mask_gives_zero_and_a_negative_one_nan(device):
    input, target, mask = torch.rand(3, 3, 6, 7, device=device)
    mask[0], mask[1, 2, 2] = 0, -1
    loss = partial(ti.laplacian_loss, mask=mask, reduction="none")
    (empty, negative, usual), gradient, _ = value_and_gradients(loss, input, target)
    assert empty == 0 < usual
    assert negative.isnan()
    assert not gradient[0].any()


def faint_mask(device):
    """A Gaussian, centred so far outside the image that float32 has only subnormals for it."""
    rows, columns = torch.arange(64.0)[:, None] + 68, torch.arange(64.0) - 32
    return torch.exp(-(rows**2 + columns**2).double() / 50).float().to(device)


def assert_equals_float64(input, target, mask, **form):
    """By the kernels or the steps, and by the definition. The oracle's mask has a peak of 1."""
    axes = (-2, -1) if form.get("reduction") == "none" else ()
    unit = mask.cpu().double() / mask.cpu().double().amax(axes, keepdim=True)
    loss, oracle = partial(ti.laplacian_loss, mask=mask, **form), dense_laplacian_loss
    assert_equals_oracle(loss, partial(oracle, mask=unit, **form), input, target)
    value, gradient, _ = value_and_gradients(loss, input, target)
    assert_all_same(loss(input, target), value)
    factors = torch.arange(3, 3 + value.numel()).to(value).view_as(value)
    defined, pull_back = torch.func.vjp(partial(loss, target=target), input)
    torch.testing.assert_close((defined, *pull_back(factors)), (value, gradient))


@pytest.mark.parametrize("penalty", ["l1", "l2", *slow("charbonnier")])
@pytest.mark.parametrize("mask_mode", ["valid", "sampled"])
def test_a_faint_mask_gives_the_loss_of_its_shape(device, penalty, mask_mode):
    input, target = torch.randn(2, 64, 64, device=device)
    form = {"levels": 5, "penalty": penalty, "eps": 0.5, "mask_mode": mask_mode}
    assert_equals_float64(input, target, faint_mask(device), **form)


@pytest.mark.parametrize(
    ("dtype", "scales"),
    [
        (torch.float32, (1e-30, 1e37, 3.4e38, 1e-42)),
        (torch.float64, (1e-300, 1, 1e300, 1e-320)),
        (torch.bfloat16, (1e-30, 1e37, 3e38, 1e-37)),
    ],
    ids=["float32", "float64", "bfloat16"],
)
@pytest.mark.parametrize("mask_mode", ["valid", "sampled"])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_each_loss_takes_a_mask_of_any_scale(device, dtype, scales, mask_mode, reduction):
    input, target = 1000 * torch.randn(2, 4, 9, 12, device=device)
    mask = torch.rand(4, 9, 12, dtype=torch.float64).mul_(2).sub_(0.5).clamp_(0, 1)
    mask = (mask * torch.tensor(scales, dtype=torch.float64).view(4, 1, 1)).to(device, dtype)
    assert_equals_float64(input, target, mask, levels=3, mask_mode=mask_mode, reduction=reduction)


def test_samples_that_are_interleaved_keep_their_own_scale(device):
    input, target, mask = torch.rand(3, 9, 12, 2, device=device).permute(0, 3, 1, 2)
    mask[0], mask[1] = mask[0] * 1e-40, mask[1] * 1e38
    assert_equals_float64(input, target, mask, levels=3, reduction="none")


def test_a_sampled_level_far_fainter_than_the_peak_counts_as_empty(device):
    input, target = torch.randn(2, 8, 8, device=device)
    mask = torch.full_like(input, 1e-44)
    mask[1, 1] = 1
    loss = partial(ti.laplacian_loss, levels=3, mask_mode="sampled")
    faint, empty = (
        value_and_gradients(partial(loss, mask=x), input, target) for x in (mask, mask == 1)
    )
    torch.testing.assert_close(faint, empty)
