import itertools
import math

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti

from .oracles import assert_is_pyr_up, cv2_pyr_up, pyr_up_sum
from .support import (
    FLOATS,
    PYRAMID_INTEGERS,
    assert_same,
    layouts,
    limits,
    pyr_up_calls,
    random,
    short,
)

DTYPES = [*PYRAMID_INTEGERS, *FLOATS]
HWC = (-3, -2)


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


@pytest.mark.parametrize("name", ["astronaut", "camera", "chelsea"])
@pytest.mark.parametrize("planar", [False, True])
def test_photographs_equal_cv2(backend, device, name, planar):
    photo = torch.from_numpy(np.atleast_3d(getattr(skimage.data, name)()))
    if backend == "interpreter":
        photo = photo[100:119, 200:224]
    image = photo.to(device).permute(2, 0, 1)
    result = torch.ops.torch_imgops.pyr_up(image.contiguous() if planar else image)
    assert_same(result.permute(1, 2, 0), cv2_pyr_up(photo))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.int16], ids=short)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8, 16])
@pytest.mark.parametrize("width", [16, pytest.param(5, marks=pytest.mark.ragged)])
def test_interleaved_equals_cv2(device, dtype, channels, width):
    image = random((7, width, channels), dtype, device)
    assert_same(ti.pyr_up(image, dim=HWC), cv2_pyr_up(image))


@pytest.mark.parametrize("dtype", DTYPES, ids=short)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8, 16])
@pytest.mark.parametrize("width", [8, 3])
def test_channels_last_batches(device, dtype, channels, width):
    image = random((2, 5, width, channels), dtype, device).permute(0, 3, 1, 2)
    result = ti.pyr_up(image)
    assert_is_pyr_up(result, image)
    assert result.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("dtype", PYRAMID_INTEGERS, ids=short)
@pytest.mark.parametrize("rounding", ["half_up", "half_even"])
@pytest.mark.parametrize("channels", [1, 8])
def test_integers_at_their_limits(device, dtype, rounding, channels):
    low, high = limits(dtype)
    image = torch.tensor([low, high, high - 1, 0, 1])[torch.randint(5, (9, 8, channels))]
    image[:3, :3], image[-3:, -3:] = high, low
    image = image.to(device, dtype)
    result = ti.pyr_up(image, dim=HWC, rounding=rounding)
    assert_is_pyr_up(result, image, dim=HWC, rounding=rounding)


@pytest.mark.ragged
@pytest.mark.parametrize("shape", [(1, 2, 1), (2, 3, 3), (4, 8, 1), (5, 9, 1), (4, 3, 8)], ids=str)
@pytest.mark.parametrize("transposed", [False, True])
def test_every_size_equals_cv2(device, shape, transposed):
    image = random(shape, torch.uint8, device)
    if transposed:
        image = image.transpose(0, 1).contiguous().transpose(0, 1)
    for rows, columns in itertools.product((-1, 0, 1), repeat=2):
        size = (2 * shape[0] + rows, 2 * shape[1] + columns)
        assert_same(ti.pyr_up(image, size, dim=HWC), cv2_pyr_up(image, size))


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
def test_floats_agree_with_cv2(device, dtype):
    image = torch.rand(6, 9, 3, dtype=dtype, device=device)
    bound = 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(
        ti.pyr_up(image, dim=HWC).cpu(), cv2_pyr_up(image), rtol=0, atol=bound
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("channels", [1, 8])
@pytest.mark.parametrize("extreme", ["max", "tiny"])
def test_floats_at_their_limits(device, dtype, channels, extreme):
    scale = getattr(torch.finfo(dtype), extreme)
    image = torch.rand(6, 8, channels, dtype=torch.float64) * 2 - 1
    image[:3, :3], image[-3:, -3:] = 1, -1
    image = (image * scale).to(device, dtype)
    assert_is_pyr_up(ti.pyr_up(image, dim=HWC), image, dim=HWC)


@pytest.mark.parametrize("value", [math.inf, math.nan])
@pytest.mark.parametrize("channels", [1, 8])
def test_inf_and_nan_reach_only_their_taps(device, value, channels):
    spots = torch.zeros(4, 5, 8, channels, dtype=torch.uint8)
    for i, (row, column) in enumerate([(0, 0), (1, 1), (2, 4), (4, 7)]):
        spots[i, row, column, 0] = 1
    touched = torch.from_numpy(pyr_up_sum(spots, (11, 17), HWC) > 0)
    result = ti.pyr_up(torch.where(spots.bool(), value, 1.0).to(device), (11, 17), dim=HWC)
    assert_same(result, torch.where(touched, value, 1.0))


@pytest.mark.parametrize("dtype", DTYPES, ids=short)
@settings(max_examples=15)
@given(call=pyr_up_calls(), data=st.data(), rounding=st.sampled_from(["half_up", "half_even"]))
def test_any_layout(device, dtype, call, data, rounding):
    shape, size, dim = call
    image = data.draw(layouts(shape))(dtype, device)
    before = image.clone()
    result = ti.pyr_up(image, size, dim=dim, rounding=rounding)
    assert_is_pyr_up(result, image, size, dim, rounding)
    assert_same(image, before)

    assert result.untyped_storage().nbytes() == result.nbytes
    telling = [axis for axis in range(image.dim()) if image.shape[axis] > 1 and image.stride(axis)]
    assert sorted(telling, key=result.stride) == sorted(telling, key=image.stride)


@pytest.mark.ragged
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16], ids=short)
@pytest.mark.parametrize("channels", [1, 3, 16])
def test_one_shape_at_many_alignments(device, dtype, channels):
    count = 3 * 8 * channels
    for start in (0, 1, 2, 4, 8, 16):
        image = random((start + count,), dtype, device)[start:].view(3, 8, channels)
        assert_is_pyr_up(ti.pyr_up(image, dim=HWC), image, dim=HWC)


@pytest.mark.parametrize("shape", [(1, 3, 1, 1), (2, 3, 1, 4), (2, 3, 4, 1), (2, 1, 4, 4)], ids=str)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_memory_format_survives_sides_of_one(shape, memory_format):
    result = ti.pyr_up(torch.empty(shape, memory_format=memory_format))
    assert result.stride() == torch.empty(result.shape, memory_format=memory_format).stride()


def test_empty_batch(device):
    result = ti.pyr_up(torch.empty(0, 3, 4, 5, dtype=torch.uint8, device=device))
    assert (result.shape, result.dtype) == ((0, 3, 8, 10), torch.uint8)


@pytest.mark.parametrize("dtype", [torch.uint8, *FLOATS], ids=short)
def test_public_reference_gives_the_same_bits(device, dtype):
    image = random((2, 5, 8), dtype, device)
    assert_same(ti.reference.pyr_up(image, (11, 15)), ti.pyr_up(image, (11, 15)))
