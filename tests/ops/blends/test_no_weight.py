"""What has no weight has no effect on a blend or its gradients."""

import math
from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.gradients import assert_gradients_equal_the_twins
from tests.ops.blends.expected import assert_is_rounded, cv2_blend, cv2_blend_stack
from tests.ops.blends.holes import blend_beside_holes, holed_pair, made_equal
from tests.oracles import dense_blend, dense_blend_stack
from tests.support import assert_same, channels_last, leaf, short, slow

F32, LOWEST = torch.float32, torch.finfo(torch.float32).min
NO_DATA = [math.nan, math.inf, -math.inf, 1e9, LOWEST]


def with_patches(image):
    """Return a copy with a patch of each no-data value."""
    image = image.clone()
    for i, value in enumerate(NO_DATA):
        image[..., 2:, 7 * i : 7 * i + 6] = torch.tensor(value).to(image.dtype)
    return image


def by_definition(function, *tensors):
    return torch.vmap(function)(*[x[None] for x in tensors])[0]


@pytest.mark.parametrize("kind", [torch.bool, F32], ids=short)
@pytest.mark.parametrize("dtype", [F32, *slow(torch.float16, torch.float64)], ids=short)
@pytest.mark.parametrize("center", [0.375, *slow(0.4)])
def test_a_flat_mask_gives_its_image_exactly_whatever_the_other_holds(device, kind, dtype, center):
    kept, unused = torch.randn(2, 9, 37, device=device).to(dtype)
    unused, zeros = with_patches(unused), torch.zeros(9, 37, dtype=kind, device=device)
    call = partial(ti.blend, levels=3, center=center)
    assert_same(call(kept, unused, zeros), kept)
    assert_same(call(unused, kept, torch.ones_like(zeros)), kept)


def test_one_nan_under_zeros_in_six_levels(real_device):
    kept, unused = 255 * torch.rand(2, 256, 256, device=real_device)
    unused[128, 128], zeros = math.nan, torch.zeros_like(kept)
    assert_same(ti.blend(kept, unused, zeros, 6, out_dtype=torch.uint8), kept.round().byte())
    merged = ti.blend_stack(torch.stack([kept, unused]), torch.stack([1 + zeros, zeros]), 6)
    assert_is_rounded(merged, kept.cpu().double(), kept)


def test_each_side_of_a_seam_is_exact_beyond_its_reach(device):
    left, right = torch.randn(2, 5, 112, device=device)
    a, b = with_patches(left.flip(-1)).flip(-1), with_patches(right)
    call = partial(ti.blend, levels=3)
    mask = (torch.arange(112, device=device) >= 56).float()
    for result in call(a, b, mask), by_definition(call, a, b, mask):
        assert_same(result[:, :42], left[:, :42])
        assert_same(result[:, 70:], right[:, 70:])
        assert_is_rounded(result[:, 50:62], cv2_blend(left, right, mask, 3)[:, 50:62], left, right)


@pytest.mark.parametrize("levels", [1, 3])
def test_at_a_nan_or_an_infinity_the_images_count_as_equal(device, levels):
    a, b, mask = holed_pair(device)
    equal, call = made_equal(a, b), partial(ti.blend, levels=levels)
    assert_is_rounded(result := call(a, b, mask), cv2_blend(*equal, mask, levels), *equal)
    assert_same(by_definition(call, a, b, mask), result)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_with_weight_it_spoils_only_its_own_pixel(device, value):
    a, b, mask = torch.rand(3, 6, 20, device=device)
    a[1, 3] = b[4, 12] = a[5, 19] = b[5, 19] = value
    call = partial(ti.blend, levels=3)
    for result in call(a, b, mask), by_definition(call, a, b, mask):
        assert_same(result.isfinite(), a.isfinite() & b.isfinite())


@pytest.mark.parametrize("wanted", ["012", "0", "1", "2"])
@pytest.mark.parametrize("order", [torch.Tensor.contiguous, channels_last], ids=["same", "other"])
def test_gradients_beside_holes(device, wanted, order):
    inputs = [x.requires_grad_(str(i) in wanted) for i, x in enumerate(holed_pair(device))]
    assert_gradients_equal_the_twins(
        blend_beside_holes, inputs, make=lambda x: order(torch.randn_like(x))
    )


def test_every_route_gives_those_gradients(real_device):
    def total(blend, a, b, mask):
        return blend(a, b, mask, 3).square().sum()

    def twin(a, b, mask, levels):
        return dense_blend(*made_equal(a, b), mask, levels)

    inputs = [leaf(x.double()) for x in holed_pair(real_device)]
    on_cpu, ours = [leaf(x.cpu()) for x in inputs], partial(total, ti.blend)
    expected = torch.autograd.grad(total(twin, *on_cpu), on_cpu, create_graph=True)
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
    first = torch.autograd.grad(ours(*inputs), inputs, create_graph=True)
    for actual in [
        first,
        torch.autograd.grad(compiled(*inputs), inputs),
        torch.func.grad(ours, (0, 1, 2))(*inputs),
    ]:
        torch.testing.assert_close(actual, expected, check_device=False)
    second = [
        torch.autograd.grad(sum(x.square().sum() for x in found), leaves)
        for found, leaves in ((first, inputs), (expected, on_cpu))
    ]
    torch.testing.assert_close(*second, check_device=False)


def test_an_image_with_no_weight_gets_a_gradient_of_exactly_zero(device):
    inputs, grad = [leaf(x) for x in torch.randn(2, 9, 13, device=device)], torch.randn(9, 13)
    for value in (0, 1):
        result = ti.blend(*inputs, torch.full_like(inputs[0], value).detach(), 3)
        found = torch.autograd.grad(result, inputs, grad.to(device))
        assert_same(found[value], grad)
        assert not found[1 - value].any()


def holed_stack(device):
    """Return three layers, the same with no-data in the second, and weights that leave it out."""
    images, weights = torch.rand(2, 3, 5, 64, device=device)
    holed = images.clone()
    holed[1], weights[1, :, :52] = with_patches(images[1]), 0
    holed[1, :, 21:35] = images[1, :, 21:35]  # a finite band has a say in its weight's gradient
    return images, holed, weights


@pytest.mark.parametrize("levels", [1, 3])
def test_a_band_of_a_stack_with_no_weight_adds_nothing(device, levels):
    images, holed, weights = holed_stack(device)
    holed[1, :, 21:35], call = LOWEST, partial(ti.blend_stack, levels=levels)
    for result in call(holed, weights), by_definition(call, holed, weights):
        assert_is_rounded(result, cv2_blend_stack(images, weights, levels), images)


def test_nor_does_it_reach_a_gradient(real_device):
    def total(merge, images, weights):
        return merge(images, weights, 3).square().sum()

    images, holed, weights = (leaf(x.double()) for x in holed_stack(real_device))
    clean = leaf(images.cpu()), leaf(weights.cpu())
    expected = torch.autograd.grad(total(dense_blend_stack, *clean), clean)
    for of_images, of_weights in [
        torch.autograd.grad(total(ti.blend_stack, holed, weights), (holed, weights)),
        torch.func.grad(partial(total, ti.blend_stack), (0, 1))(holed, weights),
    ]:
        torch.testing.assert_close(of_images.cpu(), expected[0])
        torch.testing.assert_close(of_weights[::2].cpu(), expected[1][::2])
        torch.testing.assert_close(of_weights[1, :, 44:].cpu(), expected[1][1, :, 44:])
        assert of_weights.isfinite().all()


def test_faint_weights_give_the_images_their_usual_gradient(real_device):
    images, weights = leaf(torch.rand(2, 6, 9, device=real_device)), torch.ones(2, 1, 1)
    for scale in (1, 2.0**-130):
        merged = ti.blend_stack(images, scale * weights.to(real_device), 2)
        torch.testing.assert_close(torch.autograd.grad(merged.sum(), images)[0], 0 * images + 0.5)
