"""gaussian_pyramid, laplacian_pyramid and collapse_pyramid."""

import math
from functools import partial

import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from tests.oracles import bands_by, cv2_filter, dense_collapse_pyramid
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_all_same,
    assert_is_dense_in_the_order_of,
    assert_same,
    channels_last,
    layouts,
    leaf,
    limits,
    pyr_up_calls,
    random,
    short,
    slow,
)

HWC = (-3, -2)
WIDER = {
    torch.uint8: torch.int16,
    torch.int8: torch.int16,
    torch.uint16: torch.int32,
    torch.int16: torch.int32,
}


def test_a_photograph_equals_cv2(backend, device):
    photo = torch.from_numpy(skimage.data.chelsea())
    if backend == "interpreter":
        photo = photo[100:119, 200:224]
    gaussian = [photo]
    for _ in range(3):
        gaussian.append(cv2_filter("pyr_down", gaussian[-1]))
    down, up = partial(cv2_filter, "pyr_down"), partial(cv2_filter, "pyr_up")
    expected = [*gaussian, *bands_by(down, up, photo.short(), 4, HWC)]
    image = photo.to(device)
    actual = [*ti.gaussian_pyramid(image, 4, dim=HWC), *ti.laplacian_pyramid(image, 4, dim=HWC)]
    assert actual[0] is image
    assert_all_same([level.cpu() for level in actual], expected)


@pytest.mark.ragged
@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int16, *slow(torch.int8, torch.uint16)], ids=short
)
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 16, 1), (6, 5, 3), (3, 2, 8)], ids=str)
def test_integers_come_back_exactly(device, dtype, shape):
    # Lone extremes make the largest differences.
    image = torch.tensor(limits(dtype))[(torch.rand(shape) < 0.2).long()].to(device, dtype)
    levels = ti.laplacian_pyramid(image, 3, dim=HWC)
    assert {level.dtype for level in levels} == {WIDER[dtype]}
    assert_same(ti.collapse_pyramid(levels, dim=HWC), image.to(WIDER[dtype]))


@pytest.mark.parametrize(
    "dtype",
    [torch.float16, *slow(torch.uint8, torch.float32)],
    ids=short,
)
@settings(max_examples=5)
@given(call=pyr_up_calls(), data=st.data())
def test_fusing_changes_no_bit_in_any_layout(device, dtype, call, data):
    shape, _, dim = call
    image, wide = data.draw(layouts(shape))(dtype, device), WIDER.get(dtype, dtype)
    band, coarse = ti.laplacian_pyramid(image, 2, dim=dim)
    assert_same(coarse, ti.pyr_down(image, dim=dim).to(wide))
    up = ti.pyr_up(coarse, [shape[axis] for axis in dim], dim=dim)
    # A transposed image is filtered along its other axis first, which rounds floats differently.
    if not dtype.is_floating_point or up.stride() == band.stride():
        assert_same(band, image.to(wide) - up)
        assert_same(ti.collapse_pyramid([band, coarse], dim=dim), band + up)
    assert_is_dense_in_the_order_of(band, image)


@pytest.mark.parametrize("dtype", [*WIDER, torch.int32], ids=short)
@settings(max_examples=6)
@given(call=pyr_up_calls(), data=st.data())
def test_collapse_saturates_and_reads_levels_in_any_layouts(device, dtype, call, data):
    shape, _, dim = call
    halved = [(n + 1) // 2 if axis in dim else n for axis, n in enumerate(shape)]
    band, coarse = (data.draw(layouts(x))(dtype, device) for x in (shape, halved))
    up = ti.reference.pyr_up(coarse.cpu(), [shape[axis] for axis in dim], dim=dim)
    result = ti.collapse_pyramid((band, coarse), dim=dim)
    assert_same(result, (band.cpu().long() + up.long()).clamp(*limits(dtype)).to(dtype))
    assert_is_dense_in_the_order_of(result, band)


@pytest.mark.parametrize(
    ("dtypes", "promoted"),
    [
        ((torch.bfloat16, torch.float32, torch.float32), torch.float32),
        ((torch.float16, torch.float16, torch.bfloat16), torch.float32),
        ((torch.int32, torch.float16, torch.uint16), torch.float16),
        ((torch.uint8, torch.int8, torch.uint8), torch.int16),
        ((torch.int16, torch.uint16, torch.uint8), torch.int32),
        ((torch.uint8, torch.uint8, torch.uint16), torch.uint16),
    ],
    ids=str,
)
def test_collapse_promotes_its_levels(real_device, dtypes, promoted):
    # Flat levels are upsampled exactly, and their sum is too large for int8 and uint8.
    pairs = zip([(5, 8), (3, 4), (2, 2)], dtypes, strict=True)
    levels = [torch.full(shape, 100, dtype=dtype, device=real_device) for shape, dtype in pairs]
    assert_same(ti.collapse_pyramid(levels), torch.full((5, 8), 300, dtype=promoted))


def test_a_band_may_be_convolved_under_autocast(real_device):
    convolve = torch.nn.Conv2d(3, 3, 1).to(real_device)
    band, *rest = ti.laplacian_pyramid(torch.randn(1, 3, 9, 12, device=real_device), 3)
    with torch.autocast(real_device.type, torch.bfloat16):
        band = convolve(band)
        image = ti.collapse_pyramid([band, *rest])
    torch.testing.assert_close(image, dense_collapse_pyramid([band.float(), *rest]))
    assert_same(torch.autograd.grad(image.sum(), band)[0], torch.ones_like(band))


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, *FLOATS], ids=short)
def test_collapse_rounds_and_saturates_into_every_integer_dtype(real_device, dtype):
    def exact(value, low, high):
        return 0 if math.isnan(value) else round(min(max(value, low), high))

    edges = [2.0**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, -0.5, 0)]
    values = [0.5, 1.5, 2.5, 0.75, 1e30, math.inf, math.nan, *edges]
    values = torch.tensor([values, [-x for x in values]], dtype=torch.float64)
    if not dtype.is_floating_point:
        values = values.nan_to_num().clamp(*limits(dtype))
    level = values.to(real_device, dtype)
    for out_dtype in INTEGERS:
        result = ti.collapse_pyramid([level], out_dtype=out_dtype)
        assert result.dtype == out_dtype
        assert result.tolist() == [
            [exact(x, *limits(out_dtype)) for x in r] for r in level.tolist()
        ]


def test_collapse_keeps_order_and_gradients_with_out_dtype(real_device):
    image = random((5, 8, 3), torch.uint8, real_device).permute(2, 0, 1)
    levels = [leaf(level) for level in ti.laplacian_pyramid(image.float(), 3)]
    result = ti.collapse_pyramid(levels, out_dtype=torch.uint8)
    assert_same(result, image)
    assert_is_dense_in_the_order_of(result, image)
    result = ti.collapse_pyramid(levels, out_dtype=torch.float64)
    assert result.dtype == torch.float64
    assert_same(torch.autograd.grad(result.sum(), levels[0])[0], torch.ones_like(levels[0]))


def test_sides_stay_at_one(real_device):
    image = random((2, 3, 5), torch.uint8, real_device)
    sizes = [(2, 3, 5), (2, 2, 3), (2, 1, 2), *[(2, 1, 1)] * 29]
    assert [level.shape for level in ti.gaussian_pyramid(image, 32)] == sizes
    levels = ti.laplacian_pyramid(image, 32)
    assert [level.shape for level in levels] == sizes
    assert_same(ti.collapse_pyramid(levels).byte(), image)


def test_results_of_one_level_are_copies():
    image = torch.ones(2, 2)
    ti.laplacian_pyramid(image, 1)[0].zero_()
    ti.collapse_pyramid([image]).zero_()
    assert_same(image, torch.ones(2, 2))
    assert ti.laplacian_pyramid(image.byte(), 1)[0].dtype == torch.int16


def test_each_level_has_its_own_storage(real_device):
    image = channels_last(random((2, 3, 9, 12), torch.float32, real_device))
    for level in ti.gaussian_pyramid(image, 4) + ti.laplacian_pyramid(image, 4):
        assert_is_dense_in_the_order_of(level, image)


def test_empty_batch(device):
    levels = ti.laplacian_pyramid(torch.empty(0, 5, 4, dtype=torch.uint8, device=device), 2)
    assert [level.shape for level in levels] == [(0, 5, 4), (0, 3, 2)]
    assert ti.collapse_pyramid(levels).shape == (0, 5, 4)


@pytest.mark.parametrize("in_dims", [(0, None), (None, 1), (2, 0)], ids=str)
def test_vmap_over_some_levels(in_dims):
    levels = [random(shape, torch.int16) for shape in [(4, 5, 6), (4, 3, 3)]]
    pairs = list(zip(levels, in_dims, strict=True))
    expected = ti.collapse_pyramid([x[:1].expand_as(x) if d is None else x for x, d in pairs])
    mapped = [x[0] if d is None else x.movedim(0, d) for x, d in pairs]
    assert_same(torch.vmap(lambda *x: ti.collapse_pyramid(x), in_dims)(*mapped), expected)
