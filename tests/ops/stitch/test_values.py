"""The method of `stitch` is free, so these check what it promises."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

import torch_imgops as ti
from tests.support import (
    FLOATS,
    PYRAMID_INTEGERS,
    assert_all_same,
    assert_is_dense_in_the_order_of,
    assert_same,
    layouts,
    leaf,
    random,
    short,
)


def side_by_side(left, right, overlap, levels):
    return ti.stitch([left, right], [(0, 0), (0, left.shape[-1] - overlap)], levels)


def flat(value, device, size=(40, 300)):
    return torch.full(size, float(value), device=device)


@pytest.mark.parametrize("dtype", [*PYRAMID_INTEGERS, *FLOATS], ids=short)
def test_a_grid_of_tiles_comes_back_exactly(real_device, dtype):
    image = random((2, 37, 50), dtype, real_device)
    offsets = [*itertools.product((0, 12, 24), (0, 17, 34))]
    tiles = [image[:, row : row + 16, column : column + 22] for row, column in offsets]
    assert_same(ti.stitch(tiles, offsets, 4), image)


def test_two_cut_outs_of_a_photograph_come_back_with_no_halo(real_device):
    photo = torch.from_numpy(skimage.data.chelsea()).to(real_device)
    rows, columns = torch.arange(300).view(-1, 1, 1), torch.arange(451).view(-1, 1)
    valid = [((rows - 150).square() + (columns - x).square() < 130**2) for x in (140, 310)]
    valid = [x.to(real_device) for x in valid]
    tiles = [photo.where(x, 255) for x in valid]
    result = ti.stitch(tiles, [(0, 0)] * 2, 6, valid=valid, dim=(0, 1))
    assert_same(result, photo * (valid[0] | valid[1]))


@settings(max_examples=25)
@given(data=st.data())
def test_any_tiles_that_agree_come_back_and_the_rest_is_0(real_device, data):
    """They have any layout and holes, and may lie partly or wholly off the canvas."""
    draw, world = data.draw, torch.randn(2, 48, 48, device=real_device)
    world[0, 20, 20:22] = torch.tensor([math.inf, math.nan])
    covered, tiles, offsets, masks = torch.zeros_like(world).bool(), [], [], []
    for _ in range(draw(st.integers(1, 5))):
        row, column, height, width = (draw(st.integers(1, 23)) for _ in range(4))
        box = ..., slice(row, row + height), slice(column, column + width)
        shape = draw(st.sampled_from([None, (2, height, width), (1, height, width), (1, 1, width)]))
        mask = shape and torch.rand(shape, device=real_device) < 0.7
        tile = draw(layouts((2, height, width), expand=False))(torch.float32, real_device)
        tiles.append(tile.copy_(world[box] if mask is None else world[box].where(mask, math.nan)))
        covered[box] |= True if mask is None else mask
        offsets.append((row - 8, column - 8))
        masks.append(mask)
    result = ti.stitch(tiles, offsets, draw(st.integers(1, 32)), valid=masks, size=(25, 30))
    assert_same(result, world.where(covered, 0)[:, 8:33, 8:38])
    assert_is_dense_in_the_order_of(result, tiles[0])


@pytest.mark.parametrize("dark", [0, 100.1])
def test_an_offset_fades_far_beyond_a_narrow_overlap(real_device, dark):
    tiles = flat(dark, real_device), flat(dark + 40, real_device)
    for pair in (tiles, tiles[::-1]):
        result = side_by_side(*pair, 16, 6)
        assert result.diff().abs().max() < 1
        assert result.aminmax() == (tiles[0][0, 0], tiles[1][0, 0])
        assert_all_same([result[:, :150], result[:, -150:]], [x[:, :150] for x in pair])


def test_each_level_doubles_the_fade(real_device):
    tiles = flat(0, real_device, (4, 600)), flat(40, real_device, (4, 600))
    for levels in range(2, 9):
        is_between = (side_by_side(*tiles, 16, levels)[0] - 20).abs() < 16
        assert is_between.sum().item() == pytest.approx(2**levels, rel=0.1)


@pytest.mark.parametrize("shift", [0, 70])
@pytest.mark.parametrize(("overlap", "steepest"), [(64, 1), (16, 2)])
def test_four_exposures_meet_with_no_step_and_no_rim(real_device, shift, overlap, steepest):
    """Where three tiles meet in a narrow overlap, the fade is steeper, as the manual says."""
    tiles = [flat(x, real_device, (200, 200)) for x in (10, 50, 20, 40)]
    offsets = [(0, 0), (shift, far := 200 - overlap), (far, 0), (far + shift, far)]
    result = ti.stitch(tiles, offsets, 6)
    result = result.where(result != 0, math.nan)
    assert max(result.diff(dim=axis).nan_to_num().abs().max() for axis in (0, 1)) < steepest
    assert not ((result < 10) | (result > 50)).any()


@pytest.mark.parametrize("overlap", [8, 16, 64, 200])
@pytest.mark.parametrize("levels", [1, 6])
def test_fine_detail_changes_over_in_the_middle_of_the_overlap(real_device, overlap, levels):
    """Stripes that are one pixel out of step would cancel wherever the tiles were mixed."""
    stripes = (torch.arange(60, device=real_device) % 2 * 2.0 - 1)[:, None]
    for width in (300, 389):
        tile = stripes.expand(-1, width)
        signs = (side_by_side(tile, -tile, overlap, levels) * stripes)[20:40]
        assert (signs.abs() > 0.9).all()
        seams = (signs > 0).sum(1) - (width - overlap)
        assert ((seams - overlap / 2).abs() <= overlap / 6).all()


def test_tiles_that_only_touch_are_left_as_they_are(real_device):
    tiles = torch.randn(2, 5, 7, device=real_device)
    assert_same(side_by_side(*tiles, 0, 4), torch.cat([*tiles], 1))


@pytest.mark.parametrize("overlap", [1, 2, 3, 64])
@pytest.mark.parametrize("ends_by_a_mask", [False, True])
def test_any_overlap_fades_an_offset(real_device, overlap, ends_by_a_mask):
    left, right = flat(10, real_device, (40, 300 + 200 * ends_by_a_mask)), flat(50, real_device)
    valid = [torch.arange(500, device=real_device) < 300, None] if ends_by_a_mask else None
    assert ti.stitch([left, right], [(0, 0), (0, 300 - overlap)], 6, valid=valid).diff().max() < 1


def test_masks_that_only_touch_for_a_stretch_leave_no_step(real_device):
    rows, columns = torch.arange(400.0)[:, None], torch.arange(500)
    masks = [columns < 250 + ((rows - 200).abs() - 60).relu() * 0.3, columns >= 250]
    tiles = [flat(x, real_device, (400, 500)) for x in (10, 50)]
    result = ti.stitch(tiles, [(0, 0)] * 2, 6, valid=[x.to(real_device) for x in masks])
    assert result.diff().max() < 1


def grid(image, side, overlap):
    starts = [range(0, n - overlap, side - overlap) for n in image.shape[-2:]]
    offsets = [*itertools.product(*starts)]
    return [image[..., y : y + side, x : x + side] for y, x in offsets], offsets


def test_a_models_errors_near_the_edges_have_no_effect(real_device):
    """The model is a mean of 9x9 pixels, with zeros around its input."""
    photo = torch.from_numpy(skimage.data.camera()[:256, :256]).to(real_device)[None].double()
    model = partial(F.avg_pool2d, kernel_size=9, stride=1, padding=4)
    tiles, offsets = grid(photo, 96, 16)
    assert_same(ti.stitch([*map(model, tiles)], offsets, 7), model(photo))


def test_what_the_outer_quarter_holds_changes_no_bit(real_device):
    clean, offsets = grid(torch.zeros(2, 76, 76, device=real_device), 36, 16)
    clean = [torch.randn_like(x) for x in clean]
    spoiled = [x.clone() for x in clean]
    for tile, (row, column) in zip(spoiled, offsets, strict=True):
        for lines, start in (tile, row), (tile.mT, column):
            lines[:, : 4 * (start > 0)] = 1e6
            lines[:, 36 - 4 * (start < 40) :] = math.nan
    assert_same(ti.stitch(spoiled, offsets, 5), ti.stitch(clean, offsets, 5))


@pytest.mark.parametrize("overlap", [4, 16, 128])
def test_a_rectangular_mask_is_a_crop(real_device, overlap):
    left, right = torch.randn(2, 2, 40, 400, device=real_device)
    offsets, valid = (
        [(0, 0), (0, 200 - overlap)],
        [torch.arange(400, device=real_device) < 200, None],
    )
    masked = ti.stitch([left, right], offsets, 4, valid=valid)
    assert_same(masked, ti.stitch([left[..., :200], right], offsets, 4))


def test_nothing_drifts_along_a_row(real_device):
    ramp = torch.linspace(118, 138, 128, device=real_device).expand(20, 128, 128)
    result = ti.stitch(ramp, [(0, 112 * i) for i in range(20)], 9)
    assert (result[:, 400:-400] - 128).abs().max() < 2


def test_the_order_of_the_tiles_changes_no_bit(real_device):
    tiles = [torch.randn(2, 20 + i % 2, 24, device=real_device) for i in range(9)]
    offsets = [(15 * (i // 3) + i % 4, 17 * (i % 3) + i % 2) for i in range(9)]
    valid = [x[:1] > -1 if i % 3 else None for i, x in enumerate(tiles)]
    order = torch.randperm(9).tolist()
    shuffled, at, masks = ([x[i] for i in order] for x in (tiles, offsets, valid))
    assert_same(ti.stitch(shuffled, at, 5, valid=masks), ti.stitch(tiles, offsets, 5, valid=valid))


def test_probabilities_stay_probabilities(real_device):
    tiles = torch.zeros(2, 64, 64, device=real_device)
    tiles[0, 20:40, 40:56] = 1
    result = side_by_side(*tiles, 32, 5)
    assert result.min() == 0
    assert 0.5 < result.max() <= 1


def test_a_window_is_a_crop_of_the_whole(real_device):
    tiles, offsets = (
        torch.randn(3, 2, 30, 40, device=real_device),
        np.array([[0, 0], [3, 33], [9, 61]]),
    )
    whole = F.pad(ti.stitch(tiles, offsets, 6), (9, 99, 9, 99))
    for top, left in (0, 0), (5, 51), (-9, -3), (50, 120):
        window = ti.stitch(tiles, offsets - (top, left), 6, size=(21, 30))
        assert_same(window, whole[:, top + 9 : top + 30, left + 9 : left + 39])


class Written(TorchDispatchMode):
    """Counts the elements of all results that are not views, within our ops too."""

    elements = 0

    def __torch_dispatch__(self, op, types, args=(), options=None):
        if "stitch" in op.name():
            with self:
                return op.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **options)
        result = op(*args, **(options or {}))
        self.elements += result.numel() if torch.is_tensor(result) and not op.is_view else 0
        return result


def elements_of_a_step(tiles, offsets, levels, **options):
    with Written() as written:
        ti.stitch([*map(leaf, tiles)], offsets, levels, **options).sum().backward()
    return written.elements


@pytest.mark.parametrize("levels", [2, 32])
def test_the_work_of_a_step_grows_with_the_tiles_and_not_their_square(levels):
    """Four times the tiles have two more levels."""
    few, many = (
        elements_of_a_step(torch.rand(n, 32, 32), [(0, 24 * i) for i in range(n)], levels)
        for n in (5, 20)
    )
    assert 3 * few < many < 5 * few


@pytest.mark.parametrize("second", [(0, 2040), (10**8, 10**8)], ids=str)
def test_neither_many_levels_nor_a_gap_cost_work(second):
    tiles, size = torch.rand(2, 3, 16, 2048), (16, 4088)
    usual = elements_of_a_step(tiles, [(0, 0), (0, 2040)], 3)
    assert elements_of_a_step(tiles, [(0, 0), second], 32, size=size) < 2 * usual
