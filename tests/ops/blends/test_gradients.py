from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.ops.blends.expected import assert_is_rounded, cv2_blend, cv2_blend_stack
from tests.support import EVERY_MODE, OurCalls, channels_last, leaf, random

CALLS = {
    "blend": (ti.blend, cv2_blend, lambda x, w: (x[0], x[1], w[0])),
    "blend_stack": (ti.blend_stack, cv2_blend_stack, lambda x, w: (x, w)),
}
pytestmark = pytest.mark.parametrize(("ours", "oracle", "pick"), CALLS.values(), ids=CALLS)


def test_derivatives_equal_finite_differences(real_device, ours, oracle, pick):
    images = torch.randn(2, 2, 3, 5, dtype=torch.float64, device=real_device)
    tensors = [leaf(x) for x in pick(images, torch.rand_like(images[:, :1]) + 0.1)]
    assert_is_rounded(ours(*tensors, 3), oracle(*tensors, 3), images, compute=torch.float64)
    call = partial(ours, levels=3)
    assert torch.autograd.gradcheck(call, tensors, fast_mode=True, **EVERY_MODE)
    assert torch.autograd.gradgradcheck(call, tensors, fast_mode=True)


@pytest.mark.parametrize("shape", [(3, 1, 5, 6), (3, 2, 1, 6), (3, 1, 1, 1), (1, 2, 5, 6)], ids=str)
@pytest.mark.parametrize("wanted", [(0, 1), (0,), (1,)], ids=str)
def test_masks_that_broadcast_and_hold_zeros_and_ones(
    real_device, ours, oracle, pick, shape, wanted
):
    images = torch.randn(3, 2, 5, 6, dtype=torch.float64, device=real_device)
    weights = (3 * torch.rand(shape).to(images) - 1).clamp(0, 1)
    weights[-1] += 0.5
    inputs = [x.requires_grad_(i in wanted) for i, x in enumerate((images, weights))]

    def call(*x):
        return ours(*pick(*x), 3)

    assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_forward_ad=True)


def test_a_mask_of_integer_images_gets_a_gradient(real_device, ours, oracle, pick):
    images = channels_last(random((2, 3, 4, 6), torch.uint8, real_device))
    *pixels, mask = pick(images, torch.rand(2, 3, 4, 6, device=real_device).half())
    result = ours(*pixels, mask := leaf(mask), 2, out_dtype=torch.float32)
    assert result.stride() == images[0].stride()
    assert_is_rounded(result, oracle(*pixels, mask, 2), images)
    (gradient,) = torch.autograd.grad(result.sum(), mask)
    wide = leaf(mask.double())
    (expected,) = torch.autograd.grad(ours(*pixels, wide, 2, out_dtype=torch.float64).sum(), wide)
    torch.testing.assert_close(gradient, expected.half())


def test_gradients_are_finite_where_no_image_has_weight(real_device, ours, oracle, pick):
    images, weights = torch.rand(2, 2, 6, 24, device=real_device)
    weights[..., :14] = 0
    tensors = [leaf(x) for x in pick(images, weights)]
    assert_is_rounded(result := ours(*tensors, 2), oracle(*tensors, 2), images)
    assert all(x.isfinite().all() for x in torch.autograd.grad(result.sum(), tensors))


def test_with_no_gradient_to_record_a_call_is_one_op(ours, oracle, pick):
    tensors = [leaf(x) for x in pick(*torch.rand(2, 2, 4, 6))]
    with torch.no_grad(), OurCalls() as calls:
        ours(*tensors, 3)
    assert [name for name, _ in calls.calls] == [f"_{ours.__name__}_levels.default"]


def test_vmap_and_autocast(real_device, ours, oracle, pick):
    images, weights = torch.rand(2, 2, 4, 5, 6, device=real_device)
    *pixels, mask = pick(images, weights)
    with torch.autocast(real_device.type):
        mapped = torch.vmap(lambda w: ours(*pixels, w, 2), in_dims=-3)(mask.unsqueeze(-4))
    for result, w in zip(mapped, mask.split(1, -3), strict=True):
        assert_is_rounded(result, oracle(*pixels, w, 2), images)
