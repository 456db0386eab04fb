"""Each back end's results and gradients, against those of the method on a whole canvas."""

import math

import pytest
import torch

import torch_imgops as ti
from tests.ops.stitch.expected import dense_stitch
from tests.support import assert_is_dense_in_the_order_of, leaf, short, slow
from torch_imgops._ops.stitching import placed

pytestmark = pytest.mark.ragged


def _tiles(planes, *sizes):
    return [200 * torch.rand(*planes, *size, dtype=torch.float64) for size in sizes]


def _grid():
    return _tiles((3,), *[(21, 40)] * 4), [(0, 0), (1, 33), (16, 0), (15, 30)], 4, {}


def _mixed():
    """Five channels do not divide into groups."""
    tiles = _tiles((5,), (19, 35), (1, 1), (4, 9), (30, 2))
    return tiles, [(2, 3), (20, 37), (0, 31), (1, 2)], 3, {}


def _masked():
    tiles, ragged = _tiles((2,), (9, 14), (7, 11), (8, 6)), torch.rand(2, 9, 14) < 0.6
    tiles[0][~ragged] = math.nan
    return tiles, [(0, 0), (3, 6), (1, 9)], 3, {"valid": [ragged, torch.rand(1, 11) < 0.8, None]}


def _window():
    tiles = _tiles((), (9, 14), (9, 14), (3, 3))
    return tiles, [(-4, -12), (-3, -3), (60, 2)], 2, {"size": (20, 70)}


def _not_finite():
    tiles = _tiles((2, 2), (6, 12), (6, 12))
    tiles[0][0, 0, 2, 7:11] = torch.tensor([math.inf, 1, math.nan, -math.inf])
    return tiles, [(0, 0), (0, 6)], 3, {}


def _plain_cut():
    return _tiles((2,), (6, 12), (7, 5)), [(0, 0), (2, 9)], 1, {}


def _large():
    """Each tile has whole blocks to itself, and one of those has the greatest pixel."""
    tiles = _tiles((2,), (60, 62), (60, 62))
    tiles[0][:, 40, 30], tiles[1] = 260, tiles[1] + 50
    tiles[0][:, 30, 58] = 259
    return tiles, [(0, 0), (1, 58)], 3, {}


def moved(options, device):
    valid = options.get("valid", ())
    return options | ({"valid": [x if x is None else x.to(device) for x in valid]} if valid else {})


@pytest.mark.parametrize(
    "scene", [_grid, _mixed, _masked, _window, _not_finite, _plain_cut, _large]
)
def test_results_and_gradients(device, scene):
    tiles, offsets, levels, options = scene()
    theirs, ours = [*map(leaf, tiles)], [leaf(x.to(device)) for x in tiles]
    expected = dense_stitch(theirs, offsets, levels, **options)
    actual = ti.stitch(ours, offsets, levels, **moved(options, device))
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=1e-9, equal_nan=True)
    grad = torch.randn_like(expected)
    gradients = [x.cpu() for x in torch.autograd.grad(actual, ours, grad.to(device))]
    torch.testing.assert_close(
        gradients, torch.autograd.grad(expected, theirs, grad), rtol=0, atol=1e-11
    )


@pytest.mark.parametrize("scene", [_grid, _mixed, _masked, _window])
def test_patches_of_any_size(monkeypatch, scene):
    monkeypatch.setattr(placed, "_PATCH_PIXELS", 24)
    monkeypatch.setattr(placed, "patches", uncached := placed.patches.__wrapped__)
    monkeypatch.setattr("torch_imgops._ops.stitching.definition.patches", uncached)
    test_results_and_gradients(torch.device("cpu"), scene)


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [
        (torch.uint8, None),
        (torch.uint8, torch.float32),
        (torch.float16, torch.int8),
        *[pytest.param(x, None, marks=pytest.mark.slow) for x in (torch.uint16, torch.int32)],
    ],
    ids=short,
)
def test_dtypes_are_rounded_and_saturated(device, dtype, out_dtype):
    tiles, offsets = torch.stack(_tiles((3,), (5, 9), (5, 9))).to(dtype), [(0, 0), (1, 4)]
    result = ti.stitch(tiles.to(device), offsets, 3, out_dtype=out_dtype).cpu()
    expected = dense_stitch(tiles, offsets, 3)
    assert result.dtype == (out_dtype or dtype)
    if result.is_floating_point():
        torch.testing.assert_close(result, expected.to(result.dtype))
    else:
        assert (
            result.double() - expected.clamp(max=torch.iinfo(result.dtype).max)
        ).abs().max() < 0.501


@pytest.mark.parametrize("dtype", [torch.float32, *slow(torch.float16, torch.bfloat16)], ids=short)
def test_a_batch_of_interleaved_crops_with_one_mask(device, dtype):
    tiles, offsets = torch.rand(3, 9, 16, 4).to(dtype), [(4, 7), (0, 0), (1, 8)]
    mask = torch.rand(7, 13, 1) < 0.8
    theirs, ours = leaf(tiles.double()), leaf(tiles.to(device))
    crops = [x[:, 1:-1, 3:, :3] for x in (theirs, ours)]
    expected = dense_stitch(crops[0].movedim(3, 1), offsets, 3, valid=[mask[..., 0]] * 3)
    actual = ti.stitch(crops[1], offsets, 3, valid=mask.to(device), dim=(1, 2))
    assert_is_dense_in_the_order_of(actual, crops[1][0])
    torch.testing.assert_close(actual.cpu(), expected.movedim(0, 2).to(dtype))
    grad = torch.randn(expected.shape).to(dtype)
    (gradient,) = torch.autograd.grad(actual, ours, grad.movedim(0, 2).to(device))
    torch.testing.assert_close(
        gradient.cpu(), torch.autograd.grad(expected, theirs, grad)[0].to(dtype)
    )


def test_a_plane_with_no_known_pixel_is_0(device):
    tiles = torch.full((2, 2, 3, 4), 7, dtype=torch.uint8, device=device)
    valid = torch.arange(2, device=device).view(1, 2, 1, 1)
    assert ti.stitch(tiles, [(0, 0), (0, 2)], 2, valid=valid).flatten(1).tolist() == [
        [0] * 18,
        [7] * 18,
    ]


@pytest.mark.parametrize("turned", [False, True])
def test_a_pixel_that_is_not_trusted_does_not_widen_the_range(device, turned):
    """It lies in the other tile's first row, which a block of the kernels only just reaches."""
    tiles, known = torch.zeros(2, 5, 6, device=device), torch.ones(5, 6, device=device)
    tiles[0, 4, 2], tiles[0, 1, 5], tiles[1], known[0, 1::2], known[1:3, 0] = 1, 9, 1, 0, 0
    tiles, known, offset = (tiles.mT, known.T, (3, 1)) if turned else (tiles, known, (1, 3))
    assert ti.stitch([*tiles], [(0, 0), offset], 3, valid=[known, None]).max() == 1


def test_the_largest_floats_stay_finite(device):
    tiles = torch.finfo().max * torch.tensor([-1.0, 1], device=device).view(2, 1, 1).expand(2, 3, 8)
    assert ti.stitch(tiles, [(0, 0), (0, 4)], 3).isfinite().all()


@pytest.mark.gpu
@pytest.mark.parametrize("masked", [False, True])
def test_many_large_tiles_on_a_gpu(masked):
    tiles = 200 * torch.rand(30, 3, 211, 333, dtype=torch.float64)
    offsets = [(190 * (i // 6) + i % 4, 300 * (i % 6) + i % 3) for i in range(30)]
    # A rectangular mask has the same factors on each device, so the seams are the same.
    valid = (torch.arange(333) > 2).expand(211, -1) if masked else None
    found = []
    for device in ("cpu", "cuda"):
        x = leaf(tiles.to(device))
        result = ti.stitch(x, offsets, 7, valid=valid if valid is None else valid.to(device))
        found.append([y.cpu() for y in (result, *torch.autograd.grad(result.square().sum(), x))])
    torch.testing.assert_close(*found)
