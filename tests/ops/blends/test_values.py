import math

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from tests.ops.blends.expected import assert_is_rounded, cv2_blend, cv2_blend_stack
from tests.support import (
    assert_is_dense_in_the_order_of,
    assert_same,
    layouts,
    leaf,
    random,
    short,
    slow,
    whole_storage,
    without_first_axes,
)
from torch_imgops._eager import chunks

U8, U16, F16, F32, F64 = torch.uint8, torch.uint16, torch.float16, torch.float32, torch.float64


def weights_of(shape, dtype, device):
    values = torch.rand(shape, device=device)
    return values < 0.5 if dtype == torch.bool else values.to(dtype)


@pytest.mark.parametrize(
    ("first", "second", "mask", "expected"),
    [
        (U8, U8, torch.bool, U8),
        (U16, U16, F32, U16),
        (F32, F32, F16, F32),
        (torch.int32, torch.int32, torch.bool, torch.int32),
        *[
            pytest.param(*row, marks=pytest.mark.slow)
            for row in [
                (F16, F16, F16, F16),
                (torch.bfloat16, F16, torch.bfloat16, F32),
                (U8, F16, F32, F16),
                (U8, torch.int8, F32, torch.int16),
                (U16, torch.int16, torch.bool, torch.int32),
                (U8, torch.int32, F16, torch.int32),
                (F32, F32, F64, F32),
                (F32, F64, torch.bool, F64),
            ]
        ],
    ],
    ids=short,
)
def test_blend_equals_a_loop_over_cv2(device, first, second, mask, expected):
    compute = F64 if {F64, torch.int32} & {first, second, mask} else F32
    a, b = (random((2, 9, 13), dtype, device) for dtype in (first, second))
    mask = weights_of((9, 13), mask, device)
    result = ti.blend(a, b, mask, 3)
    assert result.dtype == expected
    assert_is_rounded(result, cv2_blend(a, b, mask, 3), a, b, compute=compute)


@pytest.mark.parametrize("dtype", [U8, F32, *slow(U16, torch.bfloat16, F64)], ids=short)
@pytest.mark.parametrize("kind", [F32, *slow(torch.bool)], ids=short)
def test_blend_stack_equals_a_loop_over_cv2(device, dtype, kind):
    images, weights = random((3, 2, 9, 13), dtype, device), weights_of((3, 1, 9, 13), kind, device)
    result, exact = ti.blend_stack(images, weights, 3), cv2_blend_stack(images, weights, 3)
    assert result.dtype == dtype
    assert_is_rounded(result, exact, images, compute=F64 if dtype == F64 else F32)


def mertens_weights(images):
    """Those of OpenCV with the exposure term alone, which sum to 1."""
    weights = torch.exp(-((images / 255 - 0.5) ** 2) / 0.08).prod(-1, keepdim=True) + 1e-12
    return weights / weights.sum(0)


@pytest.mark.parametrize("size", [(16, 32), *slow((37, 21))], ids=str)
def test_blend_stack_is_the_merge_step_of_mertens(device, size):
    photo = torch.from_numpy(skimage.data.chelsea()[100:, 200:][: size[0], : size[1]])
    images = torch.stack([(photo * gain).clamp(max=255).byte() for gain in (0.4, 1.0, 2.5)])
    expected = cv2.createMergeMertens(0, 0, 1).process(list(images.numpy()))
    levels, weights = int(math.log2(min(size))) + 1, mertens_weights(images).to(device)
    result = ti.blend_stack(images.to(device), weights, levels, dim=(1, 2), out_dtype=F32)
    np.testing.assert_allclose(result.cpu() / 255, expected, rtol=0, atol=2e-6)


@st.composite
def blend_calls(draw, stacked):
    """Makers of two images and a mask, the count of levels, and a dim."""
    rank = draw(st.integers(2, 4))
    dim = tuple(axis + stacked for axis in draw(st.permutations(range(rank)))[:2])
    shape = [draw(st.integers(1, 3)) for _ in range(rank + stacked)]
    for axis in dim:
        shape[axis] = draw(st.sampled_from([1, 2, 3, 5, 8]))
    mask = without_first_axes([draw(st.sampled_from([n, n, 1])) for n in shape], shape, draw)
    return [draw(layouts(x)) for x in (shape, shape, mask)], draw(st.integers(1, 4)), dim


def check_any_strides(device, call, stacked):
    makers, levels, dim = call
    a, b, mask = (make(F32, device) for make in makers)
    whole_storage(mask).uniform_()
    before = [whole_storage(x).clone() for x in (a, b, mask)]
    ours, oracle = (ti.blend_stack, cv2_blend_stack) if stacked else (ti.blend, cv2_blend)
    arguments = (a, mask, levels) if stacked else (a, b, mask, levels)
    result = ours(*arguments, dim=dim)
    assert_is_rounded(result, oracle(*arguments, dim), a, b)
    assert_is_dense_in_the_order_of(result, a[0] if stacked else a)
    for x, old in zip((a, b, mask), before, strict=True):
        assert_same(whole_storage(x), old)


@pytest.mark.ragged
@pytest.mark.parametrize("stacked", [False, True], ids=["blend", "blend_stack"])
@pytest.mark.parametrize("examples", [2, *slow(16)])
def test_any_strides_axes_and_broadcasts(device, stacked, examples):
    @settings(max_examples=examples)
    @given(blend_calls(stacked))
    def check(call):
        check_any_strides(device, call, stacked)

    check()


@pytest.mark.usefixtures("_on_the_reference")
@pytest.mark.parametrize("chunk_bytes", [4, 75, 1200])
def test_the_reference_in_small_chunks(monkeypatch, chunk_bytes):
    monkeypatch.setattr(chunks, "_CPU_BYTES", chunk_bytes)
    images, weights = random((5, 2, 7, 9), U8), torch.rand(5, 1, 7, 9)
    assert_is_rounded(
        ti.blend_stack(images, weights, 3), cv2_blend_stack(images, weights, 3), images
    )
    pair = images, images.flip(0), weights, 3
    assert_is_rounded(ti.blend(*pair), cv2_blend(*pair), images)


@pytest.mark.parametrize("dtype", [U8, *slow(U16)], ids=short)
def test_a_plain_mask_gives_one_image_back_exactly(device, dtype):
    a, b = images = random((2, 7, 10), dtype, device)
    for value, expected in zip([False, True], images, strict=True):
        assert_same(ti.blend(a, b, torch.tensor(value, device=device), 3), expected)
    assert_same(ti.blend_stack(images, torch.tensor([0, 0.3], device=device).view(2, 1, 1), 3), b)


def test_int32_keeps_every_bit(device):
    image = torch.randint(2**30, 2**31, (7, 10), dtype=torch.int32, device=device)
    mask = torch.rand(2, 7, 10, device=device)
    assert_same(ti.blend(image, image, mask[0], 3), image)
    assert_same(ti.blend_stack(image.expand(2, 7, 10), mask, 3), image)
    assert_same(ti.blend(image, image, leaf(mask[0]), 3), image)


def test_one_level_rounds_ties_to_even_and_saturates(device):
    a, b = torch.tensor([[[0, 1, 100, 100, 5]], [[1, 2, 200, 200, 5]]], dtype=U8, device=device)
    mask = torch.tensor([0.5, 0.5, 2, -2, torch.nan], device=device)
    assert ti.blend(a, b, mask, 1).tolist() == [[0, 2, 255, 0, 0]]
    assert ti.blend(a, b, mask, 1, out_dtype=torch.int16).tolist() == [[0, 2, 300, -100, 0]]


@pytest.mark.parametrize("weight", [7.0, 41.0, 3 * 2.0**-100])
def test_a_mean_of_one_level_is_rounded_correctly(device, weight):
    values = torch.arange(255, device=device).view(1, 1, -1)
    images, weights = torch.cat([values, values + 1]).byte(), torch.tensor(weight, device=device)
    assert ti.blend_stack(images, weights, 1).tolist() == [[round(x + 0.5) for x in range(255)]]


def test_subnormal_weights_and_infinite_pixels(device):
    images = torch.tensor([[[1, torch.inf]], [[3, 0]]], device=device)
    result = ti.blend_stack(images, torch.tensor(2.0**-140, device=device), 1)
    assert result.tolist() == [[2, torch.inf]]


def test_a_level_is_zero_where_its_weights_sum_to_zero(device):
    images, weights = torch.rand(2, 2, 6, 24, device=device)
    weights[..., :14] = 0
    result = ti.blend_stack(images, weights, 2)
    assert_is_rounded(result, cv2_blend_stack(images, weights, 2), images)
    assert not result[:, :8].any()
    assert not ti.blend_stack(images, torch.tensor([1.0, -1], device=device).view(2, 1, 1), 2).any()


def test_a_nan_in_a_stack_reaches_only_the_pixels_whose_taps_touch_it(device):
    images, mask = torch.rand(2, 2, 3, 40, device=device)
    images[1, 1, 20] = torch.nan
    assert_same(ti.blend_stack(images, mask, 2).isnan(), cv2_blend_stack(images, mask, 2).isnan())


def test_empty_batches_and_an_empty_stack(device):
    images, one = torch.ones(2, 0, 4, 5, device=device), torch.ones((), device=device)
    assert ti.blend(*images, one, 2).shape == ti.blend_stack(images, one, 2).shape == (0, 4, 5)
    assert_same(ti.blend_stack(images.transpose(0, 1), one, 2), torch.zeros(2, 4, 5))


@pytest.mark.slow
def test_more_levels_than_one_launch_takes(device):
    images, weights = torch.rand(2, 2, 70, 3, device=device)
    assert_is_rounded(
        ti.blend_stack(images, weights, 9), cv2_blend_stack(images, weights, 9), images
    )
    pair = *images, weights[0], 32
    assert_is_rounded(ti.blend(*pair), cv2_blend(*pair), images)
