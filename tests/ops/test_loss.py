import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import grad, gradcheck, gradgradcheck

import torch_imgops as ti
from tests.losses import assert_equals_oracle, value_and_gradients
from tests.oracles import conv_laplacian_loss, dense_laplacian_loss
from tests.support import (
    assert_all_same,
    assert_is_dense_in_the_order_of,
    assert_same,
    channels_last,
    layouts,
    leaf,
    pyr_up_calls,
    random,
    short,
    slow,
)


@pytest.mark.parametrize("size", [(24, 32), *slow((21, 27), (22, 19))], ids=str)
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last], ids=["planar", "last"])
def test_equals_the_conv_recipe(device, size, layout):
    input, target = (layout(torch.rand(1, 3, *size, device=device)) for _ in range(2))
    weights = (1, 2, 0.5, 0.25)
    loss = partial(ti.laplacian_loss, levels=4, weights=weights)
    assert_equals_oracle(loss, partial(conv_laplacian_loss, weights=weights), input, target)


@pytest.mark.parametrize("size", [(128, 192), (129, 203)], ids=str)
def test_defaults_and_the_five_band_loss(real_device, size):
    input, target = torch.rand(2, 2, 3, *size, dtype=torch.float64, device=real_device)
    oracle = partial(conv_laplacian_loss, weights=[1] * 5)
    assert_equals_oracle(ti.laplacian_loss, oracle, input, target)
    weights = (1, 1, 1, 1, 1, 0)
    oracle = partial(conv_laplacian_loss, weights=weights)
    assert_equals_oracle(ti.nn.LaplacianLoss(6, weights=weights), oracle, input, target)


@pytest.mark.ragged
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (5, 2, 3), *slow((1, 6, 1), (3, 4, 8), (9, 8, 1))], ids=str
)
@pytest.mark.parametrize("levels", [1, 4])
def test_small_images(device, shape, levels):
    input, target = torch.randn(2, *shape, device=device)
    options = {"levels": levels, "dim": (0, 1)}
    loss, oracle = partial(ti.laplacian_loss, **options), partial(dense_laplacian_loss, **options)
    assert_equals_oracle(loss, oracle, input, target)


@pytest.mark.parametrize(
    "dtypes",
    [
        (torch.float16, torch.float16),
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float16),
        (torch.float32, torch.float64),
    ],
    ids=str,
)
def test_dtypes(device, dtypes):
    input, target = (random((2, 6, 16), dtype, device) for dtype in dtypes)
    loss, oracle = partial(ti.laplacian_loss, levels=2), partial(dense_laplacian_loss, levels=2)
    assert_equals_oracle(loss, oracle, input, target)


@pytest.mark.slow
@settings(max_examples=6)
@given(call=pyr_up_calls(), data=st.data())
def test_any_two_layouts(device, call, data):
    shape, _, dim = call
    input = data.draw(layouts(shape, expand=False))(torch.float32, device)
    target = data.draw(layouts(shape))(torch.float32, device)
    before = [input.clone(), target.clone()]
    loss = partial(ti.laplacian_loss, levels=2, dim=dim)
    assert_equals_oracle(loss, partial(dense_laplacian_loss, levels=2, dim=dim), input, target)
    assert_all_same([input, target], before)
    assert_is_dense_in_the_order_of(value_and_gradients(loss, input, target)[1], input)


def test_a_low_pass_of_weight_zero(device):
    options = {"levels": 2, "weights": (2, 0)}
    loss, oracle = partial(ti.laplacian_loss, **options), partial(dense_laplacian_loss, **options)
    assert_equals_oracle(loss, oracle, *torch.randn(2, 5, 8, device=device))


def test_the_value_is_the_same_without_a_gradient(device):
    input, target = torch.randn(2, 5, 8, device=device)
    assert_same(
        ti.laplacian_loss(input, target, 3), ti.laplacian_loss(leaf(input), target, 3).detach()
    )


def test_saved_tensors_may_come_back_with_other_strides(device):
    input, target = (channels_last(torch.randn(1, 2, 5, 8, device=device)) for _ in range(2))
    loss = partial(ti.laplacian_loss, levels=2)
    hooks = (lambda x: x.contiguous() if x.is_floating_point() else x, lambda x: x)
    with torch.autograd.graph.saved_tensors_hooks(*hooks):
        assert_equals_oracle(loss, partial(dense_laplacian_loss, levels=2), input, target)


def test_only_the_target_needs_a_gradient(device):
    input, target = torch.randn(2, 5, 8, device=device)
    loss, target = partial(ti.laplacian_loss, levels=2), leaf(target.half())
    assert_same(
        grad(3 * loss(input, target), target)[0], value_and_gradients(loss, input, target)[2]
    )


def test_equal_images_have_no_gradient(device):
    image = torch.randn(5, 8, device=device)
    results = value_and_gradients(partial(ti.laplacian_loss, levels=2), image, image)
    assert not any(result.any() for result in results)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_inf_and_nan_are_as_in_the_definition(device, value):
    def definition(a, b):
        return sum(band.abs().mean() for band in ti.laplacian_pyramid(a - b, 2))

    input, target = torch.randn(2, 12, 16, device=device)
    input[3, 15] = value
    actual = value_and_gradients(partial(ti.laplacian_loss, levels=2), input, target)
    assert actual[0].isnan()
    torch.testing.assert_close(
        actual, value_and_gradients(definition, input, target), equal_nan=True
    )


def test_float16_differences_do_not_overflow(device):
    bright = torch.full((4, 8), 60000, dtype=torch.float16, device=device)
    assert ti.laplacian_loss(bright, -bright, 2).item() == 120000


def test_nothing_underflows_before_the_scale_is_applied(device):
    """These weights give each pixel the share that it has in a batch of 2**27."""
    loss = partial(ti.laplacian_loss, levels=3, weights=[2.0**-20] * 3)
    prediction, target = leaf(random((8, 16), torch.float16, device)), torch.randn(8, 16).to(device)
    wide = leaf(prediction.float())
    (unscaled,) = grad(loss(wide, target), wide)
    assert (unscaled.half() == 0).float().mean() > 0.5
    scaler = torch.amp.GradScaler(device.type)
    with torch.autocast(device.type, torch.float16):
        value = loss(prediction, target)
    scaler.scale(value).backward()
    assert_same(prediction.grad, (unscaled * scaler.get_scale()).half())


def test_gradcheck(real_device):
    inputs = [leaf(random((5, 6), torch.float64, real_device)) for _ in range(2)]
    loss = partial(ti.laplacian_loss, levels=3, weights=(1, 0.5, 2))
    assert gradcheck(loss, inputs, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(loss, inputs, check_fwd_over_rev=True, check_batched_grad=True)


@pytest.mark.parametrize("power", [1, 2])
def test_gradient_penalty_equals_torch(real_device, power):
    x, target = torch.randn(2, 5, 6, dtype=torch.float64, device=real_device)

    def second_order(loss):
        input = leaf(x)
        value = loss(input, target, 3)
        (slope,) = grad(value if power == 1 else value.square(), input, create_graph=True)
        return grad(slope.square().sum(), input)

    torch.testing.assert_close(second_order(ti.laplacian_loss), second_order(dense_laplacian_loss))


def test_backward_may_be_mapped_or_given_a_tangent(real_device):
    input, target = torch.randn(2, 5, 6, device=real_device)
    input, scales = leaf(input), torch.tensor([2.0, -4.0], device=real_device)
    value = ti.laplacian_loss(input, target, 3)

    def backward(scale):
        return grad(value, input, scale, retain_graph=True)[0]

    expected = torch.stack([backward(scale) for scale in scales])
    assert_same(torch.vmap(backward)(scales), expected)
    with torch.autograd.forward_ad.dual_level():
        result = backward(torch.autograd.forward_ad.make_dual(*scales))
        assert_same(torch.stack(torch.autograd.forward_ad.unpack_dual(result)), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=short)
def test_a_tangent_has_the_dtype_of_the_loss(real_device, dtype):
    input, target, tangent = random((3, 5, 6), dtype, real_device)
    loss = partial(ti.laplacian_loss, target=target, levels=3)
    value, slope = torch.func.jvp(loss, (input,), (tangent,))
    assert value.dtype == slope.dtype == torch.promote_types(dtype, torch.float32)
    with torch.autograd.forward_ad.dual_level():
        dual = loss(torch.autograd.forward_ad.make_dual(input, tangent))
        assert_same(torch.autograd.forward_ad.unpack_dual(dual).tangent, slope)


def test_saves_a_byte_for_each_pixel_and_the_gradient_of_level_1(real_device):
    saved = []
    input, target = torch.randn(2, 8, 16, device=real_device)
    input = leaf(input)
    hooks = (lambda x: saved.append(x.nbytes) or x.clone(), lambda x: x)
    with torch.autograd.graph.saved_tensors_hooks(*hooks):
        value = ti.laplacian_loss(input, target, 3)
    assert sum(saved) == 128 + 32 * 4
    value += 1
    expected = grad(dense_laplacian_loss(input, target, 3), input)
    torch.testing.assert_close(grad(value, input), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=short)
def test_repeats_to_the_bit(real_device, dtype):
    input, target = random((2, 4, 3, 256, 384), dtype, real_device)
    expected = value_and_gradients(ti.laplacian_loss, input, target)
    for _ in range(3):
        assert_all_same(value_and_gradients(ti.laplacian_loss, input, target), expected)


def test_an_empty_batch_gives_nan_as_any_mean_does(device):
    empty = torch.empty(0, 4, 4, device=device)
    value, gradient, _ = value_and_gradients(ti.laplacian_loss, empty, empty)
    assert value.isnan()
    assert gradient.shape == empty.shape
