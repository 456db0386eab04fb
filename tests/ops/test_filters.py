"""pyr_up and pyr_down."""

import itertools
import math

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from tests.oracles import (
    assert_is_filtered,
    assert_is_pyr_down,
    assert_is_pyr_up,
    cv2_filter,
    dense_pyr_up,
    filter_sum,
)
from tests.support import (
    FILTERS,
    FLOATS,
    PYRAMID_INTEGERS,
    assert_is_dense_in_the_order_of,
    assert_same,
    layouts,
    limits,
    pyr_up_calls,
    random,
    short,
    slow,
)

HWC = (-3, -2)


@pytest.fixture(params=FILTERS)
def name(request):
    return request.param


def size_if_up(name, size):
    return {"size": size} if name == "pyr_up" else {}


def widened(name, n):
    """A side at which this filter takes the same path as pyr_up does at ``n``."""
    return n if name == "pyr_up" else 2 * n - n % 2


@pytest.mark.parametrize(
    ("row", "dtype", "rounding", "expected"),
    [
        ([0, 64, 128], torch.uint8, "half_up", [16, 32, 64, 96, 120, 128]),
        ([7], torch.uint8, "half_up", [7, 7]),
        ([0, 1], torch.uint8, "half_up", [0, 1, 1, 1]),
        ([0, 1], torch.uint8, "half_even", [0, 0, 1, 1]),
        ([0, -1], torch.int16, "half_up", [0, 0, -1, -1]),
        ([-1, -2], torch.int16, "half_even", [-1, -2, -2, -2]),
    ],
)
def test_known_rows(device, row, dtype, rounding, expected):
    image = torch.tensor([row], dtype=dtype, device=device)
    result = torch.ops.torch_imgops.pyr_up(image, rounding=rounding)
    assert_same(result, torch.tensor([expected, expected], dtype=dtype))


@pytest.mark.parametrize(
    ("row", "dtype", "rounding", "expected"),
    [
        ([0, 16, 32, 48, 64], torch.uint8, "half_up", [12, 32, 52]),
        ([7], torch.uint8, "half_up", [7]),
        ([0, 1], torch.uint8, "half_up", [1]),
        ([0, 1], torch.uint8, "half_even", [0]),
        ([0, -1], torch.int16, "half_up", [0]),
        ([-1, -2], torch.int16, "half_even", [-2]),
    ],
)
def test_known_rows_halved(device, row, dtype, rounding, expected):
    image = torch.tensor([row], dtype=dtype, device=device)
    result = torch.ops.torch_imgops.pyr_down(image, rounding=rounding)
    assert_same(result, torch.tensor([expected], dtype=dtype))


@pytest.mark.parametrize("subject", ["astronaut", "camera", "chelsea"])
@pytest.mark.parametrize("planar", [False, True])
def test_photographs_equal_cv2(backend, device, name, subject, planar):
    photo = torch.from_numpy(np.atleast_3d(getattr(skimage.data, subject)()))
    if backend == "interpreter":
        photo = photo[100:119, 200:224]
    image = photo.to(device).permute(2, 0, 1)
    result = getattr(torch.ops.torch_imgops, name)(image.contiguous() if planar else image)
    assert_same(result.permute(1, 2, 0), cv2_filter(name, photo))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16], ids=short)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8, 16])
@pytest.mark.parametrize("width", [16, pytest.param(5, marks=pytest.mark.ragged)])
def test_interleaved_equals_cv2(device, name, dtype, channels, width):
    image = random((7, widened(name, width), channels), dtype, device)
    assert_same(getattr(ti, name)(image, dim=HWC), cv2_filter(name, image))


# A tile depends on the size of a dtype, so one dtype of each size meets every channel count.
@pytest.mark.parametrize(
    ("dtype", "channels"),
    [
        *itertools.product([torch.int8, torch.float16, *FLOATS[2:]], [1, 2, 3, 4, 16]),
        *itertools.product([torch.uint8, torch.int16, torch.int32, torch.bfloat16], [3, 8]),
    ],
    ids=short,
)
@pytest.mark.parametrize("width", [8, 3])
def test_channels_last_batches(device, name, dtype, channels, width):
    image = random((2, 5, widened(name, width), channels), dtype, device).permute(0, 3, 1, 2)
    result = getattr(ti, name)(image)
    assert_is_filtered(name, result, image)
    assert result.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("dtype", PYRAMID_INTEGERS, ids=short)
@pytest.mark.parametrize("rounding", ["half_up", "half_even"])
@pytest.mark.parametrize("channels", [1, 8])
def test_integers_at_their_limits(device, name, dtype, rounding, channels):
    low, high = limits(dtype)
    image = torch.tensor([low, high, high - 1, 0, 1])[
        torch.randint(5, (9, widened(name, 8), channels))
    ]
    image[:3, :3], image[-3:, -3:] = high, low
    image = image.to(device, dtype)
    result = getattr(ti, name)(image, dim=HWC, rounding=rounding)
    assert_is_filtered(name, result, image, dim=HWC, rounding=rounding)


@pytest.mark.ragged
@pytest.mark.parametrize("shape", [(1, 2, 1), (2, 3, 3), (4, 8, 1), (5, 9, 1), (4, 3, 8)], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_every_size_equals_cv2(device, shape, transposed):
    image = random(shape, torch.uint8, device)
    if transposed:
        image = image.transpose(0, 1).contiguous().transpose(0, 1)
    for rows, columns in itertools.product((-1, 0, 1), repeat=2):
        size = (2 * shape[0] + rows, 2 * shape[1] + columns)
        assert_same(ti.pyr_up(image, size, dim=HWC), cv2_filter("pyr_up", image, size))


@pytest.mark.ragged
@pytest.mark.parametrize("channels", [1, *slow(3, 8)])
def test_tiny_images_are_mirrored_as_often_as_they_need(device, channels):
    for size in [*itertools.product((1, 2, 3, 4), repeat=2), (9, 5), (18, 6)]:
        image = random((*size, channels), torch.uint8, device)
        assert_same(ti.pyr_down(image, dim=HWC), cv2_filter("pyr_down", image))


@pytest.mark.ragged
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64], ids=short)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_rows_of_one_run_and_of_several_halved(device, dtype, channels):
    for row_bytes in (16, 48) if dtype == torch.float64 else (4, 12, 8, 24, 16, 48):
        image = random((3, row_bytes // dtype.itemsize, channels), dtype, device)
        assert_is_pyr_down(ti.pyr_down(image, dim=HWC), image, dim=HWC)


@pytest.mark.ragged
@pytest.mark.parametrize("width", [2, 4, 6, 12, 20, 41])
@pytest.mark.parametrize("channels", [1, 3])
def test_doubled_byte_rows_that_divide_by_2_4_or_8_but_not_16(device, width, channels):
    image = random((2, 9, width, channels), torch.uint8, device)
    for result, each in zip(ti.pyr_up(image, dim=HWC), image, strict=True):
        assert_same(result, cv2_filter("pyr_up", each))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_odd_size_is_a_crop_of_the_full_result(backend, device, dtype):
    height, width = (7, 24) if backend == "interpreter" else (77, 204)
    image = random((height, width), dtype, device)
    for size in [(2 * height - 1, 2 * width), (2 * height, 2 * width - 1)]:
        assert_same(ti.pyr_up(image, size), ti.pyr_up(image)[: size[0], : size[1]])


@pytest.mark.ragged
@pytest.mark.parametrize(("shape", "size"), [((2, 2), (4, 5)), ((1, 1), (3, 3)), ((1, 1), (1, 1))])
def test_every_pixel_is_written(device, shape, size):
    result = ti.pyr_up(torch.full(shape, 0.5, device=device), size)
    assert_same(result, torch.full(size, 0.5))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=short)
def test_floats_agree_with_cv2(device, name, dtype):
    image = torch.rand(6, 9, 3, dtype=dtype, device=device)
    bound = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(
        getattr(ti, name)(image, dim=HWC).cpu(), cv2_filter(name, image), rtol=0, atol=bound
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("channels", [1, 8])
@pytest.mark.parametrize("extreme", ["max", "tiny"])
def test_floats_at_their_limits(device, name, dtype, channels, extreme):
    scale = getattr(torch.finfo(dtype), extreme)
    image = torch.rand(6, 8, channels, dtype=torch.float64) * 2 - 1
    image[:3, :3], image[-3:, -3:] = 1, -1
    image = (image * scale).to(device, dtype)
    assert_is_filtered(name, getattr(ti, name)(image, dim=HWC), image, dim=HWC)


@pytest.mark.parametrize("value", [math.inf, math.nan])
@pytest.mark.parametrize("channels", [1, 8])
def test_inf_and_nan_reach_only_their_taps(device, name, value, channels):
    spots = torch.zeros(4, 5, 8, channels, dtype=torch.uint8)
    for i, (row, column) in enumerate([(0, 0), (1, 1), (2, 4), (4, 7)]):
        spots[i, row, column, 0] = 1
    options = {"dim": HWC, **size_if_up(name, (11, 17))}
    touched = torch.from_numpy(filter_sum(name, spots, **options) > 0)
    result = getattr(ti, name)(torch.where(spots.bool(), value, 1.0).to(device), **options)
    assert_same(result, torch.where(touched, value, 1.0))


@pytest.mark.parametrize(
    "dtype",
    [torch.uint8, torch.float32, *slow(torch.int8, torch.uint16, torch.bfloat16, torch.float64)],
    ids=short,
)
@settings(max_examples=8)
@given(call=pyr_up_calls(), data=st.data(), rounding=st.sampled_from(["half_up", "half_even"]))
def test_any_layout(device, name, dtype, call, data, rounding):
    shape, size, dim = call
    image = data.draw(layouts(shape))(dtype, device)
    before = image.clone()
    options = {"dim": dim, "rounding": rounding, **size_if_up(name, size)}
    result = getattr(ti, name)(image, **options)
    assert_is_filtered(name, result, image, **options)
    assert_same(image, before)
    assert_is_dense_in_the_order_of(result, image)


@pytest.mark.ragged
@pytest.mark.parametrize("dtype", [torch.uint8, *slow(torch.float16)], ids=short)
@pytest.mark.parametrize("channels", [1, 3, 16])
def test_one_shape_at_many_alignments(device, name, dtype, channels):
    count = 3 * widened(name, 8) * channels
    for start in (0, 1, 2, 4, 8, 16):
        image = random((start + count,), dtype, device)[start:].view(3, -1, channels)
        assert_is_filtered(name, getattr(ti, name)(image, dim=HWC), image, dim=HWC)


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (2, 3, 1, 4), (2, 3, 4, 1), (2, 1, 4, 4)], ids=str)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_memory_format_survives_sides_of_one(name, shape, memory_format):
    result = getattr(ti, name)(torch.empty(shape, memory_format=memory_format))
    assert result.stride() == torch.empty(result.shape, memory_format=memory_format).stride()


def test_empty_batch(device, name):
    result = getattr(ti, name)(torch.empty(0, 3, 4, 5, dtype=torch.uint8, device=device))
    size = (8, 10) if name == "pyr_up" else (2, 3)
    assert (result.shape, result.dtype) == ((0, 3, *size), torch.uint8)


@pytest.mark.parametrize("dtype", [torch.uint8, *FLOATS], ids=short)
def test_public_reference_gives_the_same_bits(backend, device, name, dtype):
    image = random((2, 5, 8), dtype, device)
    options = size_if_up(name, (11, 15))
    result = getattr(ti, name)(image, **options)
    if name == "pyr_down" and backend in ("cuda", "interpreter"):
        options = {"dim": (-1, -2)}  # the kernels take the two passes in the other order
    assert_same(getattr(ti.reference, name)(image, **options), result)


@pytest.mark.ragged
@pytest.mark.parametrize("shape", [(1, 2, 1), (7, 5, 3)], ids=str)
@pytest.mark.parametrize("surplus", [(1, 0), (-1, 1), (1, 1)], ids=str)
def test_a_transposed_image_keeps_the_rules_of_size_2n_plus_1(device, shape, surplus):
    image = random(shape, torch.float32, device).transpose(0, 1).requires_grad_()
    size = [2 * n + extra for n, extra in zip(image.shape, surplus, strict=False)]
    result = ti.pyr_up(image, size, dim=(0, 1))
    assert_is_pyr_up(result, image, size, dim=(0, 1))
    upstream = torch.randn_like(result)
    expected = torch.autograd.grad(dense_pyr_up(image, size, (0, 1)), image, upstream)
    torch.testing.assert_close(torch.autograd.grad(result, image, upstream), expected)
