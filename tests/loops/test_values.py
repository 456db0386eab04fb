"""The loops work in vectors of 32 lanes, so these rows end at every place within one."""

import pytest
import torch

import torch_imgops as ti
from benchmarks.measure import peak_bytes
from tests.ops.blends.expected import (
    assert_is_rounded,
    cv2_blend,
    cv2_blend_stack,
    cv2_fill_holes,
    cv2_scale_bands,
)
from tests.ops.reductions.expected import assert_is_reduced
from tests.oracles import TWINS, assert_is_filtered, cv2_filter
from tests.support import (
    FILTERS,
    REDUCTIONS,
    assert_all_same,
    assert_same,
    channels_last,
    leaf,
    limits,
    operands_of,
    random,
    short,
    slow,
)
from torch_imgops._numba import band_gains, run_planners, threads
from torch_imgops._numba.tables import SEGMENT
from torch_imgops._runtime import plan_cache

U8, U16, F32 = torch.uint8, torch.uint16, torch.float32
CHANNELS = [1, 3, *slow(2, 4, 5, 37)]
WIDTHS = [*range(1, 70), 127, 128, 129]


@pytest.mark.parametrize("dtype", [U8, *slow(U16, torch.int16)], ids=short)
@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("name", FILTERS)
def test_filters_equal_cv2_at_every_width(loops, name, channels, dtype):
    for width in WIDTHS:
        image = random((2 + width % 4, width, channels), dtype)
        assert_same(getattr(ti, name)(image, dim=(0, 1)), cv2_filter(name, image))
    assert len(loops) == len(WIDTHS)


@pytest.mark.parametrize("channels", CHANNELS)
@pytest.mark.parametrize("surplus", [None, -1, 0, 1])
def test_float_filters_and_their_gradients_at_every_width(loops, surplus, channels):
    name, widths = "pyr_down" if surplus is None else "pyr_up", WIDTHS[::3]
    for width in widths:
        height = 1 + width % 7
        image = leaf(channels_last(torch.randn(2, channels, height, width)))
        size = () if surplus is None else [(2 * height + surplus, 2 * width + surplus)]
        result, expected = (getattr(ops, name)(image, *size) for ops in (ti, TWINS))
        assert_is_filtered(name, result, image, *size)
        assert_same(result, getattr(ti.reference, name)(image, *size))
        upstream = torch.randn_like(result)
        gradients = (torch.autograd.grad(x, image, upstream) for x in (result, expected))
        torch.testing.assert_close(*gradients)
    assert len(loops) == 2 * len(widths)


@pytest.mark.parametrize("channels", [3, *slow(1, 5)])
def test_bands_are_scaled_and_blended_at_every_width(loops, channels):
    for width in WIDTHS[2::3]:
        images = random((2, 2 + width % 4, width, channels), U8)
        (a, b), weights = images, torch.rand(*images.shape[:3], 1)
        for ours, oracle, arguments in [
            (ti.scale_bands, cv2_scale_bands, (a, (2, 0.5))),
            (ti.fill_holes, cv2_fill_holes, (a, weights[0] < 0.1)),
            (ti.blend, cv2_blend, (a, b, weights[0], 2)),
            (ti.blend_stack, cv2_blend_stack, (images, weights, 2)),
        ]:
            loops.clear()
            result = ours(*arguments, dim=(-3, -2))
            assert_is_rounded(result, oracle(*arguments, (-3, -2)), images)
            assert "joined" in [name for name, *_ in loops]


@pytest.mark.parametrize("layout", [channels_last, *slow(torch.Tensor.contiguous)])
def test_small_and_large_images_get_the_same_scaled_bands(loops, monkeypatch, layout):
    images = layout(random((2, 3, 21, 37), U8))
    every_gain = (2, 0.5, 0.7, 1), (0.3, 0, 3, -1), *torch.rand(2, 4, 2, 1, 1, 1)
    at_once = [ti.scale_bands(images, gains) for gains in every_gain]
    assert len(loops) == 6 * len(every_gain)
    monkeypatch.setattr(band_gains, "_MOST_ELEMENTS", 0)
    plan_cache.clear()
    assert_all_same([ti.scale_bands(images, gains) for gains in every_gain], at_once)


@pytest.mark.parametrize("dtype", [U8, *slow(U16, torch.int16)], ids=short)
def test_pointwise_ops_and_sums_at_every_length(loops, dtype):
    lengths = [*range(2, 200), 383, 384, 385, *range(SEGMENT - 2, SEGMENT + 3), 3 * SEGMENT + 217]
    for length in lengths:
        a, b = random((2, length), dtype)
        distances = (a.long() - b.long()).abs()
        assert_same(ti.absdiff(a, b), distances.clamp(max=torch.iinfo(dtype).max).to(dtype))
        assert_same(ti.maximum(a, 99), a.long().clamp(min=99).to(dtype))
        assert_same(ti.absdiff_sum(a, b), distances.sum())
    assert len(loops) == (3 if dtype == U16 else 2) * len(lengths)


@pytest.mark.parametrize("dtype", [U8, *slow(U16, F32)], ids=short)
@pytest.mark.parametrize("dim", [None, (0, 1), 2, 0], ids=str)
@pytest.mark.parametrize("name", [REDUCTIONS[0], *slow(*REDUCTIONS[1:])])
def test_reductions_of_pixels(loops, name, dim, dtype):
    a, b = random((2, 2, 17_001, 3), dtype)  # a row is longer than any segment
    assert_is_reduced(name, operands_of(name, a, b), dim)
    assert loops or (name in ("amax", "amin") and dtype != U16 and dim in (None, 0))


@pytest.mark.parametrize("dtype", [U8, *slow(U16, torch.int8, torch.int16)], ids=short)
def test_no_narrow_total_wraps(loops, monkeypatch, dtype):
    monkeypatch.setattr(run_planners, "_ENOUGH_TASKS", 1)
    low, high = limits(dtype)
    for rows, length, dim in [(200, SEGMENT, None), (9000, 1000, None), (9_000_000, 32, 0)]:
        a, b = (torch.full((length,), x, dtype=dtype).expand(rows, -1) for x in (low, high))
        total = ti.absdiff_sum(a, b, dim)
        assert (total == (high - low) * (a.numel() // total.numel())).all()
    assert len(loops) == 3


def every_kind_of_loop(x):
    x, frames = leaf(x), (x * 255).byte()
    loss = ti.laplacian_loss(ti.pyr_down(ti.pyr_up(x)), x.detach().flip(0), 3)
    return [
        *torch.autograd.grad(loss, x),  # the value is torch's own sum, which follows its threads
        *ti.laplacian_pyramid(frames, 3),
        ti.scale_bands(frames, x[:2, :, :1, :1].detach()),
        ti.absdiff(frames[1:], frames[:-1]),
        *(ti.absdiff_sum(x[1:], x[:-1], dim) for dim in (None, (2, 3), 0)),
    ]


@pytest.mark.parametrize("layout", [channels_last, *slow(torch.Tensor.contiguous)])
def test_threads_change_no_bit(loops, monkeypatch, request, layout):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    monkeypatch.setattr(threads, "_LEAST_BYTES", 1)
    monkeypatch.setattr(run_planners, "_LEAST_SPLIT", 1)
    images = layout(torch.rand(3, 3, 123, 170))
    expected = every_kind_of_loop(images)
    assert {start for _, start, _ in loops} == {0}
    for count in (2, 7):
        torch.set_num_threads(count)
        loops.clear()
        assert_all_same(every_kind_of_loop(images), expected)
        shared = {name for name, start, _ in loops if start}
        assert shared == {"upsample", "downsample", "sum_back", "joined", "combine", "fold"}
    loops.clear()
    ti.pyr_up(images)
    assert len(loops) == 7


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize(("width", "has_loop"), [(200_001, True), (700_001, False)])
def test_the_reference_takes_a_row_whose_sums_would_leave_the_cache(loops, name, width, has_loop):
    image = random((3, width // 2 if name == "pyr_up" else width), U8)
    assert_same(getattr(ti, name)(image), cv2_filter(name, image))
    assert bool(loops) == has_loop


@pytest.mark.parametrize(
    "call",
    [ti.pyr_up, ti.pyr_down, lambda x: ti.absdiff(x, x), lambda x: ti.absdiff_sum(x, x)],
    ids=["pyr_up", "pyr_down", "absdiff", "absdiff_sum"],
)
def test_a_loop_makes_no_tensor_but_its_result(call):
    images = random((6, 1000, 500), U8)
    assert peak_bytes(lambda: call(images), images.device) - call(images).nbytes < 100
