"""Rows that the level engine reads and writes by words: every width, offset and channel count."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from tests.borders import use_filter
from tests.conftest import KERNELS
from tests.ops.blends.expected import assert_is_rounded, cv2_blend, cv2_blend_stack
from tests.oracles import bands_by, cv2_filter, dense_pyr_down
from tests.support import assert_all_same, assert_same, random, short, slow
from torch_imgops._runtime import selection

kernels = pytest.importorskip("torch_imgops.triton_kernels")
pytestmark = [pytest.mark.ragged, pytest.mark.parametrize("backend", [KERNELS], indirect=True)]

HWC = (0, 1)
DOWN, UP = partial(cv2_filter, "pyr_down"), partial(cv2_filter, "pyr_up")


@pytest.fixture(autouse=True)
def _every_image_is_large(backend, monkeypatch):
    limited = kernels.TritonBackend(kernels.Limits(large_image=0, small_level=0, enough_threads=40))
    monkeypatch.setattr(selection, "for_device", lambda device: limited)


def at_the_end_of_its_memory(pixels, offset, gap=0):
    """Its rows start ``gap`` elements after one another's end."""
    height, width, channels = pixels.shape
    pitch = width * channels + gap
    memory = random((offset + height * pitch - gap,), pixels.dtype, pixels.device)
    if memory.is_floating_point():
        memory.fill_(torch.nan)
    return memory.as_strided(pixels.shape, (pitch, channels, 1), offset).copy_(pixels)


@pytest.mark.parametrize(
    ("dtype", "channels"),
    [
        (torch.uint8, 1),
        (torch.uint8, 3),
        *[pytest.param(torch.uint8, n, marks=pytest.mark.slow) for n in (2, 4)],
        *[pytest.param(torch.uint16, n, marks=pytest.mark.slow) for n in (1, 3)],
    ],
    ids=short,
)
def test_a_row_may_end_anywhere_in_a_run(device, dtype, channels):
    for width in range(11, 19) if channels == 1 else range(7, 11):
        pixels = random((5, width, channels), dtype)
        image = at_the_end_of_its_memory(pixels.to(device), offset=width % 4)
        assert_same(ti.pyr_down(image, dim=HWC), coarse := DOWN(pixels))
        up = cv2_filter("pyr_up", coarse, pixels.shape[:2])
        levels = ti.laplacian_pyramid(image, 2, dim=HWC)
        assert_all_same([x.cpu().int() for x in levels], [pixels.int() - up.int(), coarse.int()])
        assert_same(ti.collapse_pyramid(levels, dim=HWC, out_dtype=dtype), pixels)


@pytest.mark.parametrize("border", ["zeros", ("zeros", "reflect"), ("circular", "zeros")], ids=str)
@pytest.mark.parametrize(
    ("dtype", "channels"), [(torch.uint8, 1), (torch.uint8, 3), (torch.float16, 1)], ids=short
)
def test_a_border_of_zeros_may_start_anywhere_in_a_run(
    monkeypatch, device, dtype, channels, border
):
    ops = use_filter(monkeypatch, border)
    for width in range(11, 19) if channels == 1 else range(7, 11):
        pixels = random((4 + width % 2, width, channels), torch.uint8).to(dtype)
        image = at_the_end_of_its_memory(pixels.to(device), offset=1 + width % 2 * 2)
        exact = dense_pyr_down(pixels.double(), dim=HWC)
        expected = exact if dtype.is_floating_point else (exact + 0.5).floor()
        assert_same(ops.pyr_down(image, dim=HWC), expected.to(dtype))


def test_a_coarse_run_that_is_shorter_than_a_word(device):
    for width in (7, 9, 11, 13):
        band, low = random((2, width, 1), torch.uint8), random((1, width // 2 + 1, 1), torch.uint8)
        levels = band.to(device), low.to(device)
        expected = (band.float() + cv2_filter("pyr_up", low, (2, width))).clamp(max=255)
        assert_same(ti.collapse_pyramid(levels, dim=HWC, out_dtype=torch.float32), expected)


@pytest.mark.parametrize("dtype", [torch.float16, *slow(torch.bfloat16, torch.int8)], ids=short)
@settings(max_examples=3)
@given(st.integers(1, 7), st.integers(11, 40), st.integers(0, 3), st.integers(0, 5))
def test_crops_have_the_bits_of_the_strided_form(device, dtype, height, width, offset, gap):
    pixels = random((height, width, 1), dtype, device)
    strided = pixels.repeat_interleave(2, 1)[:, ::2]
    crop = at_the_end_of_its_memory(pixels, offset, gap)
    assert_all_same(*(ti.laplacian_pyramid(x, 2, dim=HWC) for x in (crop, strided)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "channels", "kind"),
    [
        (torch.uint8, 3, torch.float32),
        (torch.uint16, 1, torch.half),
        (torch.uint8, 1, torch.bool),
    ],
    ids=short,
)
def test_blends_of_layers_that_each_have_their_own_misalignment(device, dtype, channels, kind):
    images = random((3, 5, 13, channels), dtype, device)
    weights = torch.randint(2, (3, 5, 13, 1), device=device).to(kind)
    exact = cv2_blend_stack(images, weights, 2, (1, 2))
    assert_is_rounded(ti.blend_stack(images, weights, 2, dim=(1, 2)), exact, images)
    pair = images[1], images[2], weights[1], 2
    assert_is_rounded(ti.blend(*pair, dim=HWC), cv2_blend(*pair, HWC), images)


@pytest.mark.gpu
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_a_batch_of_photos_equals_cv2(memory_format):
    photos = random((9, 3, 125, 375), torch.uint8).contiguous(memory_format=memory_format)
    levels = ti.laplacian_pyramid(photos.cuda(), 5)
    for i, photo in enumerate(photos.permute(0, 2, 3, 1)):
        own = [x[i].permute(1, 2, 0).cpu() for x in levels]
        assert_all_same(own, bands_by(DOWN, UP, photo.short(), 5, HWC))
