"""The op behind `RandomBandGain` of floats, against `scale_bands` and a clamp for each image."""

import pytest
import torch

from tests.ranges import five_kinds, in_range, one_by_one
from tests.support import assert_is_dense_in_the_order_of, assert_same, channels_last, short, slow

pytestmark = pytest.mark.ragged


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, *slow(torch.float64)], ids=short)
@pytest.mark.parametrize(
    "layout",
    [torch.Tensor.contiguous, channels_last, lambda x: x.repeat(1, 1, 1, 2)[..., :12]],
    ids=["planar", "channels_last", "crop"],
)
@pytest.mark.parametrize("count", [2, 5], ids=["finite", "any"])
def test_each_image_keeps_its_range(device, dtype, layout, count):
    images, gains = layout(five_kinds((2, 6, 12), dtype, device)[:count]), [4.0, 2.0, 1.0]
    assert_same(result := in_range(images, gains), one_by_one(images, gains))
    assert_is_dense_in_the_order_of(result, images)


@pytest.mark.parametrize(
    ("shape", "rank"), [((90, 101), 3), ((2, 2, 1, 5, 4), 3), ((2, 3, 2, 5, 4), 4)], ids=str
)
def test_any_rank_with_the_batch_inside_the_pixels(device, shape, rank):
    images = torch.randn(shape[::-1], device=device).permute(*range(len(shape))[::-1])
    gains = torch.tensor([3.0, 1], device=device)
    assert_same(in_range(images, gains, rank), one_by_one(images, gains, rank))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 768, 1024), (3, 701, 999)], ids=str)
def test_full_sizes(shape):
    images, gains = five_kinds(shape, torch.float32, "cuda"), [3.0, 2.0, 0.5, 1.0]
    assert_same(in_range(images, gains), one_by_one(images, gains))


def test_an_image_holds_its_rows_and_is_of_floats():
    with pytest.raises(ValueError, match=r"last 1 axes must hold dim=\(0, 1\)"):
        in_range(torch.ones(4, 4), [1.0], 1)
    with pytest.raises(TypeError, match="dtype of input"):
        in_range(torch.ones(4, 4, dtype=torch.uint8), [1.0])
