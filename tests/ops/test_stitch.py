"""The method of `stitch` is free, so these check what it promises."""

import itertools
import math
from functools import partial

import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck, gradgradcheck
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.tv_tensors import Image, Mask

import torch_imgops as ti
from tests.support import (
    EVERY_MODE,
    FLOATS,
    PYRAMID_INTEGERS,
    assert_all_same,
    assert_is_dense_in_the_order_of,
    assert_same,
    layouts,
    leaf,
    random,
    short,
    slow,
)


def side_by_side(left, right, overlap, levels):
    return ti.stitch([left, right], [(0, 0), (0, left.shape[-1] - overlap)], levels)


def flat(value, device, size=(40, 300)):
    return torch.full(size, float(value), device=device)


@pytest.mark.parametrize("dtype", [torch.uint8, *slow(torch.float32)], ids=short)
def test_each_back_end_joins_two_tiles_as_the_definitions_do(device, dtype):
    tiles = random((2, 3, 6), dtype, device)
    result = side_by_side(*tiles, 3, 2)
    expected = torch.vmap(partial(side_by_side, overlap=3, levels=2))(*tiles[:, None].double())[0]
    if dtype == torch.uint8:
        assert (result - expected.clamp(0, 255)).abs().max() < 0.501
    else:
        torch.testing.assert_close(result, expected.float())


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
def test_four_exposures_meet_with_no_step_and_no_rim(real_device, shift):
    tiles = [flat(x, real_device, (200, 200)) for x in (10, 50, 20, 40)]
    offsets = [(0, 0), (shift, 184), (184, 0), (184 + shift, 184)]
    result = ti.stitch(tiles, offsets, 6)
    result = result.where(result != 0, math.nan)
    assert max(result.diff(dim=axis).nan_to_num().abs().max() for axis in (0, 1)) < 1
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


def test_the_axes_may_be_any_and_the_batch_empty(real_device):
    tiles, offsets = torch.randn(2, 3, 6, 8, device=real_device), [(1, 0), (0, 5)]
    result = ti.stitch([x.permute(2, 0, 1) for x in tiles], offsets, 3, dim=(2, 0))
    assert_same(result.permute(1, 2, 0), ti.stitch([*tiles], offsets, 3))
    assert ti.stitch([*tiles[:, :0]], offsets, 3).shape == (0, 7, 13)


def test_images_give_an_image():
    tiles, valid = torch.rand(2, 3, 4, 6), torch.rand(4, 6) < 0.8
    result = ti.stitch([*map(Image, tiles)], [(0, 0), (0, 3)], 2, valid=[Mask(valid), None])
    assert type(result) is Image
    assert_same(result, ti.stitch([*tiles], [(0, 0), (0, 3)], 2, valid=[valid, None]))


@pytest.fixture
def three_tiles(real_device):
    """The last is off the canvas."""
    valid = [torch.rand(5, 6, device=real_device) < 0.7, None, None]
    tiles = [*map(leaf, torch.randn(3, 2, 5, 6, dtype=torch.float64, device=real_device))]
    offsets = [(0, 0), (1, 3), (40, -9)]
    return lambda *tiles: ti.stitch(tiles, offsets, 3, valid=valid, size=(6, 8)), tiles


def test_gradcheck(three_tiles):
    assert gradcheck(*three_tiles, fast_mode=True, **EVERY_MODE)
    assert gradgradcheck(*three_tiles, fast_mode=True)


def test_holes_get_no_gradient_and_the_given_one_is_not_changed(real_device):
    tiles = torch.randn(2, 5, 6, device=real_device).where(
        random((2, 5, 6), torch.bool).to(real_device), math.nan
    )
    result = ti.stitch([*(tiles := leaf(tiles))], [(0, 0), (1, 3)], 3, valid=[*tiles.isfinite()])
    before = (grad := torch.randn_like(result)).clone()
    (gradient,) = torch.autograd.grad(result, tiles, grad)
    assert gradient.isfinite().all()
    assert not gradient[tiles.isnan()].any()
    assert_same(grad, before)


@pytest.mark.parametrize("compiler", ["aot_eager", *slow("inductor")])
def test_it_compiles_whole(three_tiles, compiler):
    function, tiles = three_tiles
    compiled = torch.compile(function, backend=compiler, fullgraph=True)
    actual, expected = (
        (result := f(*tiles), *torch.autograd.grad(result.square().sum(), tiles))
        for f in (compiled, function)
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.slow
def test_it_compiles_with_dynamic_sizes(real_device):
    function = partial(side_by_side, overlap=3, levels=2)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(5, 7, 3), (9, 12, 3)]:
        tiles = [random(shape, torch.uint8, real_device).movedim(2, 0) for _ in range(2)]
        assert_same(result := compiled(*tiles), function(*tiles))
        assert_is_dense_in_the_order_of(result, tiles[0])


class Written(TorchDispatchMode):
    """Counts the elements of all results that are not views."""

    elements = 0

    def __torch_dispatch__(self, op, types, args=(), options=None):
        result = op(*args, **(options or {}))
        self.elements += result.numel() if torch.is_tensor(result) and not op.is_view else 0
        return result


@pytest.mark.parametrize("levels", [2, 32])
def test_the_work_of_a_step_grows_with_the_tiles_and_not_their_square(levels):
    def elements_written(count):
        tiles = [leaf(torch.rand(4, 4)) for _ in range(count)]
        with Written() as written:
            ti.stitch(tiles, [(0, 3 * i) for i in range(count)], levels).sum().backward()
        return written.elements

    assert elements_written(200) < 4.4 * elements_written(50)


X, AT = torch.zeros(3, 4, 5), [(0, 0), (0, 3)]


@pytest.mark.parametrize(
    ("tiles", "offsets", "options", "error", "message"),
    [
        ([], [], {}, ValueError, "tiles must have at least one"),
        (X, AT, {}, TypeError, "tiles must be a list of Tensors, got Tensor; split"),
        ([X, X.numpy()], AT, {}, TypeError, r"tiles\[1\] must be a Tensor, got a NumPy array"),
        ([X, X.half()], AT, {}, TypeError, r"tiles\[1\] must have the dtype of tiles\[0\]"),
        ([X.long()] * 2, AT, {}, TypeError, r"the dtype of tiles\[0\] must be one of"),
        ([X, X.to("meta")], AT, {}, RuntimeError, r"got tiles\[1\] on meta beside cpu"),
        ([X, X[:1]], AT, {}, ValueError, r"differ from tiles\[0\] only in height and width"),
        ([X, X[None]], AT, {}, ValueError, r"differ from tiles\[0\] only in height and width"),
        ([X, X[:, :0]], AT, {}, ValueError, "at least one row and one column"),
        ([X, X], AT[:1], {}, ValueError, "offsets must have an entry for each of the 2 tiles"),
        ([X, X], range(10**12), {}, ValueError, "offsets must have an entry for each"),
        (range(10**12), AT, {}, TypeError, r"tiles\[0\] must be a Tensor"),
        ([X, X], torch.tensor(AT), {}, TypeError, r"offsets must be a list .*\.tolist"),
        ([X], [(0.5, 0)], {}, TypeError, r"offsets\[0\] must be a tuple of two ints"),
        ([X], [(0, 0, 0)], {}, ValueError, r"offsets\[0\] must be \(row, column\)"),
        ([X], [(-4, 0)], {}, ValueError, "offsets must leave a tile on the canvas"),
        ([X, X], AT, {"valid": [None]}, ValueError, "valid must have an entry for each"),
        ([X, X], AT, {"valid": X[:2]}, TypeError, "valid must be a list of masks"),
        ([X, X], AT, {"valid": [None, X.mT]}, ValueError, r"valid\[1\] must broadcast"),
        ([X, X], AT, {"size": (0, 4)}, ValueError, "size must be a positive"),
        ([X, X], AT, {"levels": 0}, ValueError, "levels must be from 1 to 32"),
        ([X, X], AT, {"dim": (1, -2)}, ValueError, "dim must name two different axes"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_input_is_refused(tiles, offsets, options, error, message):
    with pytest.raises(error, match=f"stitch: .*{message}"):
        ti.stitch(tiles, offsets, **{"levels": 3} | options)
