"""Every way that the back ends walk memory."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from benchmarks.measure import peak_bytes
from tests.support import (
    LAYOUTS,
    REDUCTIONS,
    assert_same,
    channels_last,
    layouts,
    operands_of,
    random,
    short,
)
from torch_imgops._eager import chunks
from torch_imgops._numba import run_planners

from .expected import assert_is_reduced


def pixels(x, channels=3):
    return x[: x.numel() // (96 * channels) * 96 * channels].view(2, -1, 48, channels)


def cropped(x):
    return x[:, 1:, 3:-4]


# From a run of elements to an operand, with the axes to reduce.
WALKS = {
    "all": (lambda x: x, None),
    "all, unaligned": (lambda x: x[1:], None),
    "per frame": (pixels, (1, 2, 3)),
    "per frame, crops": (lambda x: cropped(pixels(x)), (1, 2, 3)),
    "per frame, wide crops": (lambda x: x[:12288].view(2, 3, 2048)[..., 5:], (1, 2)),
    "per frame, narrow crops": (lambda x: pixels(x)[:, :, :5], (1, 2, 3)),
    "per small image": (lambda x: x.view(-1, 192)[:-1], 1),
    "per channel": (pixels, (1, 2)),
    "per channel of 2": (lambda x: pixels(x, 2), (0, 1, 2)),
    "per channel of 4": (lambda x: pixels(x, 4), (1, 2)),
    "per channel of 16": (lambda x: pixels(x, 16), (1, 2)),
    "per channel of 5": (lambda x: pixels(x, 5), (1, 2)),
    "per channel, aligned crops": (lambda x: pixels(x)[:, :, 16:], (1, 2)),
    "per channel, crops": (lambda x: cropped(pixels(x)), (0, 1, 2)),
    "per channel, wide crops": (lambda x: x.view(-1, 768, 3)[:, 1:], (0, 1)),
    "over channels": (pixels, 3),
    "over 4 channels": (lambda x: pixels(x, 4), 3),
    "over channels, crops": (lambda x: x.view(-1, 128, 3)[:, 1:-2], 2),
    "over planes": (lambda x: x.view(2, 3, -1), 1),
    "over frames": (lambda x: x.view(-1, 2304), 0),
    "over frames, crops": (lambda x: x.view(-1, 3, 256)[..., 1:], 0),
    "over frames, wide crops": (lambda x: x.view(-1, 1152)[:, 1:], 0),
    "over planes, wide crops": (lambda x: x.view(-1, 3, 1152)[..., 1:], 1),
    "over many rows": (lambda x: x.view(-1, 16), 0),
    "over every other axis": (lambda x: x.view(6, 4, -1, 16), (0, 2)),
}


@pytest.fixture(params=["as it is", "shared"])
def _work(request, backend, monkeypatch):
    """Small inputs are cut as large ones would be: into chunks, shares or programs."""
    if request.param == "shared" and backend == "reference":
        monkeypatch.setattr(chunks, "_CPU_BYTES", 2**10)
    elif request.param == "shared" and backend == "numba":
        monkeypatch.setattr(run_planners, "_LEAST_SPLIT", 1)
    elif request.param == "shared":
        from torch_imgops.triton_kernels.reductions import tiles

        for name in ("_TURNS_FOR_A_LAUNCH", "_LEAST_TURNS", "_LEAST_TERMS"):
            monkeypatch.setattr(tiles, name, 1)
        monkeypatch.setattr(tiles, "_MOST_WARPS", 28)


@pytest.mark.ragged
@pytest.mark.usefixtures("_work")
@pytest.mark.parametrize("walk", WALKS)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("absdiff_sum", torch.uint8),
        ("absdiff_max", torch.float32),
        pytest.param("absdiff_mean", torch.float16, marks=pytest.mark.slow),
        pytest.param("absdiff_count", torch.int8, marks=pytest.mark.slow),
        pytest.param("amin", torch.uint16, marks=pytest.mark.slow),
        pytest.param("amax", torch.float64, marks=pytest.mark.slow),
    ],
    ids=short,
)
def test_each_walk(device, walk, name, dtype):
    view, dim = WALKS[walk]
    a, b = (view(random((13824,), dtype, device)) for _ in range(2))
    assert_is_reduced(name, operands_of(name, a, b, 50), dim)


@pytest.mark.ragged
@pytest.mark.parametrize("width", [127, 129])
@pytest.mark.parametrize(
    "dtypes",
    [(torch.int16, torch.int16), (torch.uint16, torch.uint8), (torch.half, torch.bfloat16)],
    ids=str,
)
def test_16_bit_rows_at_every_skew_up_to_the_end_of_their_memory(device, dtypes, width):
    for start in range(4):
        a = random((start + 3 * (width + 1),), dtypes[0], device)[start:].view(3, -1)
        b = random((3, width + start), dtypes[1], device)[:, start:]
        if a.is_floating_point():
            a[:, 0] = torch.nan  # it shares a word with the crop
        assert_is_reduced("absdiff_sum", (a[:, 1:], b), 1)


@pytest.mark.ragged
@pytest.mark.parametrize("layout", LAYOUTS)
def test_operands_of_different_layouts(device, layout):
    a, b = LAYOUTS[layout](*(random((2, 3, 2, 144), torch.uint8, device) for _ in range(2)))
    for dim in (None, min(1, max(a.dim(), b.dim()) - 1)):
        assert_is_reduced("absdiff_sum", (a, b), dim)


@pytest.mark.ragged
@pytest.mark.parametrize("name", REDUCTIONS)
@settings(max_examples=8)
@given(
    shape=st.lists(st.sampled_from([1, 2, 3, 5, 16]), min_size=1, max_size=4),
    dtype=st.sampled_from([torch.uint8, torch.uint16, torch.float32]),
    keepdim=st.booleans(),
    data=st.data(),
)
def test_any_strides_and_axes(device, name, shape, dtype, keepdim, data):
    a, b = (data.draw(layouts(shape))(dtype, device) for _ in range(2))
    dim = data.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1))
    before = a.clone()
    assert_is_reduced(name, operands_of(name, a, b, 0.5), tuple(dim), keepdim)
    assert_same(a, before)


def test_the_result_keeps_the_memory_order(real_device):
    x = channels_last(random((2, 3, 4, 5), torch.uint8, real_device))
    assert ti.amax(x, 0).stride() == (1, 15, 3)
    assert ti.absdiff_sum(x, 1, 0, keepdim=True).is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("dim", [None, 0], ids=str)
def test_a_long_float_sum_stays_accurate_and_is_the_same_on_every_run(real_device, dim):
    """Equal terms are the worst case, since their rounding errors do not cancel."""
    tenths = torch.full((1, 2**12), 0.1, device=real_device).expand(2**12, -1)
    means = ti.absdiff_mean(tenths, 0, dim)
    torch.testing.assert_close(means, torch.full_like(means, 0.1), rtol=2e-5, atol=0)
    noise = torch.randn(2**10, 2**12, device=real_device)
    assert_same(*(ti.absdiff_sum(noise, 0, dim) for _ in range(2)))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float16], ids=short)
@pytest.mark.parametrize("dim", [None, 0, 1, (2, 3)], ids=str)
@pytest.mark.slow
def test_no_temporary_nears_the_size_of_the_input(real_device, monkeypatch, dtype, dim):
    monkeypatch.setattr(chunks, "_CPU_BYTES", 2**15)
    frames = 64 if real_device.type == "cuda" else 8  # its allocator can round up by a megabyte
    a, b = (channels_last(random((frames, 3, 256, 384), dtype, real_device)) for _ in range(2))
    for name in ("absdiff_mean", "absdiff_count", "absdiff_max", "amin"):

        def call(name=name):
            return getattr(ti, name)(*operands_of(name, a, b), dim)

        assert peak_bytes(call, real_device) - call().nbytes < a.nbytes / 3
