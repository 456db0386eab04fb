"""gaussian_pyramid, laplacian_pyramid and collapse_pyramid."""

from functools import partial

import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck

import torch_imgops as ti

from .oracles import bands_by, cv2_filter
from .support import (
    FLOATS,
    assert_all_same,
    assert_is_dense_in_the_order_of,
    assert_same,
    layouts,
    leaf,
    limits,
    pyr_up_calls,
    random,
    short,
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
@pytest.mark.parametrize("dtype", WIDER, ids=short)
@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 16, 1), (6, 5, 3), (3, 2, 8)], ids=str)
def test_integers_come_back_exactly(device, dtype, shape):
    # Lone extremes make the largest differences.
    image = torch.tensor(limits(dtype))[(torch.rand(shape) < 0.2).long()].to(device, dtype)
    levels = ti.laplacian_pyramid(image, 3, dim=HWC)
    assert {level.dtype for level in levels} == {WIDER[dtype]}
    assert_same(ti.collapse_pyramid(levels, dim=HWC), image.to(WIDER[dtype]))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, *FLOATS], ids=short)
@settings(max_examples=8)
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


def test_empty_batch(device):
    levels = ti.laplacian_pyramid(torch.empty(0, 5, 4, dtype=torch.uint8, device=device), 2)
    assert [level.shape for level in levels] == [(0, 5, 4), (0, 3, 2)]
    assert ti.collapse_pyramid(levels).shape == (0, 5, 4)


def test_gradcheck(real_device):
    x = leaf(random((5, 4, 2), torch.float64, real_device))
    levels = [leaf(level) for level in ti.laplacian_pyramid(x, 3, dim=HWC)]
    for function, inputs in [
        (lambda x: tuple(ti.gaussian_pyramid(x, 3, dim=HWC)), [x]),
        (lambda x: tuple(ti.laplacian_pyramid(x, 3, dim=HWC)), [x]),
        (lambda *levels: ti.collapse_pyramid(levels, dim=HWC), levels),
        (lambda band: ti.collapse_pyramid([band, levels[1].detach()], dim=HWC), levels[:1]),
    ]:
        assert gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("in_dims", [(0, None), (None, 1), (2, 0)], ids=str)
def test_vmap_over_some_levels(in_dims):
    levels = [random(shape, torch.int16) for shape in [(4, 5, 6), (4, 3, 3)]]
    pairs = list(zip(levels, in_dims, strict=True))
    expected = ti.collapse_pyramid([x[:1].expand_as(x) if d is None else x for x, d in pairs])
    mapped = [x[0] if d is None else x.movedim(0, d) for x, d in pairs]
    assert_same(torch.vmap(lambda *x: ti.collapse_pyramid(x), in_dims)(*mapped), expected)
