import math
from functools import partial

import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

import torch_imgops as ti
from tests.gradients import assert_gradients_equal_the_twins
from tests.ops.blends.expected import assert_is_rounded, cv2_fill_holes
from tests.support import (
    EVERY_MODE,
    FLOATS,
    INTEGERS,
    PYRAMID_INTEGERS,
    assert_is_dense_in_the_order_of,
    assert_same,
    layouts,
    leaf,
    pyr_up_calls,
    random,
    short,
    slow,
)


def assert_is_filled(result, image, valid, dim=(-2, -1)):
    compute = torch.float64 if image.dtype in (torch.float64, torch.int32) else torch.float32
    known = image.cpu().double().where(valid.cpu().bool(), 0)
    assert result.dtype == image.dtype
    assert_is_rounded(result, cv2_fill_holes(image, valid, dim), known, compute=compute)
    assert_same(result.cpu().double().where(valid.cpu().bool(), 0), known)


def with_a_large_hole(height, width, device):
    valid = torch.rand(height, width, device=device) < 0.6
    valid[1:, width // 4 :] = False
    return valid


def test_a_real_disparity_map_equals_a_loop_over_cv2(backend, device):
    depth = torch.from_numpy(skimage.data.stereo_motorcycle()[2]).to(device)
    depth = depth[160:179, 100:124] if backend == "interpreter" else depth
    valid = depth.isfinite()
    assert 0.05 < 1 - valid.float().mean() < 0.9
    assert_is_filled(result := ti.fill_holes(depth, valid), depth, valid)
    assert result.aminmax() == depth[valid].aminmax()


@pytest.mark.parametrize("dtype", [*PYRAMID_INTEGERS, *FLOATS], ids=short)
def test_each_dtype_is_kept_and_rounded_once(device, dtype):
    image, valid = random((2, 7, 12), dtype, device), with_a_large_hole(7, 12, device)
    assert_is_filled(ti.fill_holes(image, valid), image, valid)


@pytest.mark.parametrize("kind", [*INTEGERS, *FLOATS], ids=short)
def test_any_value_but_0_means_known(real_device, kind):
    image, valid = torch.randn(5, 6, device=real_device), with_a_large_hole(5, 6, real_device)
    shades = (valid * (-0.25 if kind.is_floating_point else 7)).to(kind)
    assert_same(ti.fill_holes(image, shades), ti.fill_holes(image, valid))


def test_what_a_hole_holds_changes_no_bit_and_known_pixels_keep_theirs(device):
    image, valid = torch.randn(6, 9, device=device), with_a_large_hole(6, 9, device)
    image[0, :3], valid[0, :3] = torch.tensor([-0.0, 1e-42, 1e38]), True
    expected = ti.fill_holes(image, valid)
    assert expected.isfinite().all()
    assert torch.equal(expected[valid].view(torch.int32), image[valid].view(torch.int32))
    for hole in (math.nan, -math.inf):
        assert_same(ti.fill_holes(image.where(valid, hole), valid), expected)


def test_a_known_infinity_stays_out_of_small_holes_far_from_it(device):
    image, valid = torch.ones(2, 24, device=device), torch.ones(2, 24, device=device).bool()
    image[0, 0], valid[1, 20] = math.inf, False
    assert_same(ti.fill_holes(image, valid), image)
    assert_same(torch.vmap(ti.fill_holes)(image[None], valid[None])[0], image)


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (3, 70)], ids=str)
def test_one_pixel_fills_its_plane_and_none_gives_zeros(device, size):
    image = torch.full((2, *size), math.nan, device=device)
    image[0, -1, -1] = 0.5
    expected = torch.tensor([0.5, 0]).view(2, 1, 1).expand_as(image)
    assert_same(ti.fill_holes(image, image.isfinite()), expected)


def test_values_from_0_to_1_stay_there(real_device):
    image = torch.rand(8, 1, 1, device=real_device) < torch.linspace(-1, 2, 200).to(real_device)
    image, valid = image.float().expand(8, 150, 200), torch.rand(8, 150, 200) < 0.002
    assert ti.fill_holes(image, valid.to(real_device)).aminmax() == (0, 1)


@pytest.mark.ragged
@settings(max_examples=6)
@given(call=pyr_up_calls(), data=st.data())
def test_any_layout(device, call, data):
    shape, _, dim = call
    image = data.draw(layouts(shape))(torch.float32, device)
    sizes = [data.draw(st.sampled_from([n, n, 1])) for n in shape]
    valid, before = data.draw(layouts(sizes))(torch.bool, device), image.clone()
    assert_is_filled(result := ti.fill_holes(image, valid, dim=dim), image, valid, dim)
    assert_is_dense_in_the_order_of(result, image)
    assert_same(image, before)


def test_an_empty_batch(real_device):
    empty = leaf(torch.empty(0, 3, 4, device=real_device))
    result = ti.fill_holes(empty, empty > 0)
    assert result.shape == torch.autograd.grad(result.sum(), empty)[0].shape == (0, 3, 4)


@pytest.mark.parametrize("dtype", [torch.float32, *slow(torch.float16, torch.float64)], ids=short)
@pytest.mark.parametrize("size", [(9, 14), *slow((1, 1), (2, 40))], ids=str)
def test_the_gradient_equals_that_of_matrices_and_is_0_in_holes(device, dtype, size):
    valid = with_a_large_hole(*size, device)
    image = leaf(random((2, *size), dtype, device).where(valid, math.nan))

    def call(ops, inputs):
        return [ops.fill_holes(*inputs, valid.to(inputs[0].device))]

    (gradient,) = assert_gradients_equal_the_twins(call, [image])
    assert not gradient[:, ~valid].any()


def test_the_gradient_of_a_sum_under_a_mask_of_numbers_counts_each_pixel_once(device):
    """Such a gradient has strides of 0. The second plane has no known pixel, and stays 0."""
    valid = torch.stack([with_a_large_hole(6, 11, device), torch.zeros(6, 11, device=device)])
    image = leaf(torch.randn(2, 6, 11, device=device))
    (gradient,) = torch.autograd.grad(ti.fill_holes(image, 3 * valid).sum(), image)
    torch.testing.assert_close(gradient.sum((1, 2)).cpu(), torch.tensor([66.0, 0.0]))


def test_a_known_pixel_keeps_its_infinite_gradient_to_itself(device):
    valid, image = with_a_large_hole(6, 11, device), leaf(torch.randn(6, 11, device=device))
    grad = torch.ones_like(image).masked_fill(valid & (image > 0), math.inf)
    (gradient,) = torch.autograd.grad(ti.fill_holes(image, valid), image, grad)
    assert_same(gradient.isfinite(), grad.isfinite())


def test_gradcheck(real_device):
    image = leaf(torch.randn(2, 4, 9, dtype=torch.float64, device=real_device))
    fill = partial(ti.fill_holes, valid=with_a_large_hole(4, 9, real_device))
    assert gradcheck(fill, image, fast_mode=True, **EVERY_MODE)
    assert gradgradcheck(fill, image, fast_mode=True, check_fwd_over_rev=True)


def test_only_the_mask_is_saved(real_device):
    saved, valid = [], with_a_large_hole(4, 9, real_device)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
        ti.fill_holes(leaf(torch.randn(2, 4, 9, device=real_device)), valid)
    assert [x.data_ptr() for x in saved] == [valid.data_ptr()]


def test_one_compiled_graph_serves_every_count_of_levels(real_device):
    compiled = torch.compile(ti.fill_holes, backend="aot_eager", fullgraph=True, dynamic=True)
    for size, stance in [((5, 9), "default"), ((70, 300), "fail_on_recompile")]:
        image = leaf(torch.randn(size, device=real_device))
        valid, grad = with_a_large_hole(*size, real_device), torch.randn_like(image)
        with torch.compiler.set_stance(stance):
            results = [fill(image, valid) for fill in (compiled, ti.fill_holes)]
        assert_same(*results)
        assert_same(*(torch.autograd.grad(x, image, grad)[0] for x in results))


X = torch.zeros(3, 3, 4, 5)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((X.long(), X), TypeError, "the dtype of input must be one of uint8"),
        ((X, X.numpy()), TypeError, "valid must be a Tensor, got a NumPy array"),
        ((X, X.cfloat()), TypeError, "the dtype of valid must be"),
        ((X, X[..., :2]), ValueError, "valid must broadcast to the shape of input"),
        ((X, X[0]), ValueError, "add an axis to say which"),
        ((X[..., :0], X[..., :0]), ValueError, "at least one row and one column"),
        ((X, X.to("meta")), RuntimeError, "on the same device"),
    ],
)
def test_bad_input_is_refused(arguments, error, message):
    with pytest.raises(error, match=f"fill_holes: .*{message}"):
        ti.fill_holes(*arguments)
