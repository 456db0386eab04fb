import copy
import pickle

import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2

from tests.ops.blends.expected import assert_is_rounded
from tests.oracles import (
    assert_is_filtered,
    cv2_filter,
    dense_collapse_pyramid,
    dense_laplacian_pyramid,
    dense_pyr_down,
    dense_pyr_up,
)
from tests.support import PYRAMID_INTEGERS, assert_same, random, short
from torch_imgops.transforms import PyrDown, PyrUp, RandomBandGain

KINDS = {"pyr_up": PyrUp, "pyr_down": PyrDown}
SIZE = (13, 18)
NEW_SIZES = {"pyr_up": (26, 36), "pyr_down": (7, 9)}


@pytest.fixture(params=KINDS)
def name(request):
    return request.param


@pytest.fixture
def transform(name):
    return KINDS[name]()


def plain(x):
    return x.as_subclass(torch.Tensor)


def nearest(name, labels):
    """Of an array whose first two axes are the rows and columns."""
    return labels.repeat(2, 0).repeat(2, 1) if name == "pyr_up" else labels[::2, ::2]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32], ids=short)
@pytest.mark.parametrize("rounding", ["half_up", "half_even"])
@pytest.mark.parametrize("kind", [torch.Tensor, tv_tensors.Image, tv_tensors.Video])
def test_images_and_videos_keep_their_type(real_device, name, kind, dtype, rounding):
    pixels = random((2, 3, *SIZE), dtype, real_device)
    result = KINDS[name](rounding=rounding)(pixels.as_subclass(kind))
    assert type(result) is kind
    assert_is_filtered(name, plain(result), pixels, rounding=rounding)


def test_gradients_reach_an_image(transform):
    image = torch.ones(1, *SIZE, requires_grad=True)
    result = transform(tv_tensors.Image(image))
    result.sum().backward()
    assert image.grad.sum() == result.numel()


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.uint16, torch.int64], ids=short)
@pytest.mark.parametrize("shape", [SIZE, (1, 1), (4, *SIZE), (0, *SIZE)], ids=str)
def test_masks_get_no_new_labels(real_device, name, transform, shape, dtype):
    mask = tv_tensors.Mask(random(shape, dtype, real_device))
    result = transform(mask)
    assert type(result) is tv_tensors.Mask
    expected = nearest(name, plain(mask).cpu().movedim((-2, -1), (0, 1)).numpy())
    assert_same(plain(result).movedim((-2, -1), (0, 1)), torch.from_numpy(expected.copy()))
    assert not mask.numel() or result.data_ptr() != mask.data_ptr()


@pytest.mark.parametrize("size", [(21, 21), (22, 35)], ids=str)
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32], ids=short)
def test_boxes_and_keypoints_stay_on_their_pixels(transform, size, dtype):
    image, mask = torch.zeros(1, *size), torch.zeros(1, *size, dtype=torch.bool)
    image[0, 14, 16], mask[0, 12:18, 10:20] = 1, True
    image, mask, boxes, points = transform(
        tv_tensors.Image(image),
        tv_tensors.Mask(mask),
        tv_tensors.BoundingBoxes([[10, 12, 20, 18]], format="XYXY", canvas_size=size, dtype=dtype),
        tv_tensors.KeyPoints([[16, 14]], canvas_size=size, dtype=dtype),
    )
    assert boxes.canvas_size == points.canvas_size == image.shape[-2:]
    assert boxes.dtype == points.dtype == dtype
    assert boxes.tolist() == (masks_to_boxes(mask) + torch.tensor([0, 0, 1, 1])).tolist()
    assert points.tolist() == [(image[0] == image.max()).nonzero()[0].tolist()[::-1]]


@pytest.mark.parametrize("format", tv_tensors.BoundingBoxFormat, ids=lambda format: format.name)
def test_every_box_format_equals_resize_at_even_sizes(name, transform, format):
    rotated = tv_tensors.is_rotated_bounding_format(format)
    values, source = ([20, 15, 9, 5, 30.0], "CXCYWHR") if rotated else ([3, 5, 20, 17.0], "XYXY")
    boxes = tv_tensors.BoundingBoxes(
        values, format=source, canvas_size=(30, 40), clamping_mode=None
    )
    boxes = v2.ConvertBoundingBoxFormat(format)(boxes)
    result = transform(boxes)
    expected = v2.Resize((60, 80) if name == "pyr_up" else (15, 20))(boxes)
    torch.testing.assert_close(plain(result), plain(expected), rtol=0, atol=1e-3)
    assert vars(result) == vars(expected)


def test_integer_keypoints_stay_on_the_canvas():
    corner = tv_tensors.KeyPoints([[[3, 4]]], canvas_size=(5, 4))
    assert PyrDown()(corner).tolist() == [[[1, 2]]]


def test_other_entries_pass_through(name, transform):
    class Embedding(tv_tensors.TVTensor):
        pass

    others = [torch.ones(3, 3), torch.ones(3, 3).as_subclass(Embedding), "cat", 3, None]
    empty = tv_tensors.BoundingBoxes(torch.empty(0, 4), format="XYWH", canvas_size=SIZE)
    sample = {"others": others, "image": tv_tensors.Image(torch.ones(3, *SIZE)), "boxes": empty}
    result = transform(sample)
    assert all(a is b for a, b in zip(result["others"], others, strict=True))
    assert result["image"].shape[-2:] == result["boxes"].canvas_size == NEW_SIZES[name]


def pil_photo(mode):
    return PIL.Image.fromarray(skimage.data.astronaut()[100:113, 200:218]).convert(mode)


def pixels_of(image):
    """As Pillow shows them to users, whatever bytes it keeps."""
    rows = [[image.getpixel((x, y)) for x in range(image.width)] for y in range(image.height)]
    return torch.tensor(rows, dtype=torch.float32 if image.mode == "F" else torch.int32)


@pytest.mark.parametrize("mode", sorted({*PIL.Image.MODES} - {"1", "P", "PA"}))
def test_every_other_pil_mode_is_filtered(name, transform, mode):
    image = PIL.Image.new(mode, SIZE[::-1])
    values = torch.randint(65536 if mode[0] in "IF" else 256, (*SIZE, len(image.getbands())))
    for y, x in np.ndindex(SIZE):
        image.putpixel((x, y), tuple(values[y, x].tolist()))
    before = pixels_of(image)
    result = transform(image)
    assert (result.mode, result.size) == (mode, NEW_SIZES[name][::-1])
    assert_is_filtered(name, pixels_of(result), before, dim=(0, 1))
    assert_same(pixels_of(image), before)


def test_lab_colours_either_side_of_grey_average_to_grey():
    image = PIL.Image.new("LAB", (2, 1), (128, 130, 128))
    image.putpixel((1, 0), (128, 126, 128))
    assert PyrDown()(image).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("mode", ["1", "P", "PA"])
def test_palette_and_bilevel_images_are_labels(name, transform, mode):
    image = pil_photo(mode)
    result = transform(image)
    assert (result.mode, result.getpalette()) == (mode, image.getpalette())
    assert np.array_equal(np.array(result), nearest(name, np.array(image)))


def test_inside_other_v2_transforms():
    photo = torch.from_numpy(skimage.data.chelsea())
    pipeline = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomApply([PyrDown()], p=1),
            v2.RandomApply([PyrDown()], p=0),
            v2.RandomChoice([PyrUp()]),
            v2.RandomHorizontalFlip(p=1),
            v2.SanitizeBoundingBoxes(),
        ]
    )
    boxes = tv_tensors.BoundingBoxes([[10, 20, 50, 60]], format="XYXY", canvas_size=(300, 451))
    target = {"boxes": boxes, "labels": torch.tensor([4])}
    for each in (pipeline, pickle.loads(pickle.dumps(pipeline)), copy.deepcopy(pipeline)):
        image, result = each(PIL.Image.fromarray(photo.numpy()), target)
        expected = cv2_filter("pyr_up", cv2_filter("pyr_down", photo)).flip(1)
        assert_same(plain(image).permute(1, 2, 0), expected)
        assert (result["boxes"].tolist(), result["labels"].tolist()) == ([[402, 20, 442, 60]], [4])


def test_rounding_is_checked_at_once_shown_and_pickled(name):
    with pytest.raises(ValueError, match=r"Pyr\w+: rounding must be 'half_up' or 'half_even'"):
        KINDS[name](rounding="down")
    restored = pickle.loads(pickle.dumps(KINDS[name](rounding="half_even")))
    assert repr(restored) == f"{KINDS[name].__name__}(rounding=half_even)"


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=short)
@pytest.mark.parametrize("kind", [torch.Tensor, tv_tensors.Image, tv_tensors.Video])
def test_each_band_gets_a_gain_from_torchs_generator(real_device, kind, dtype):
    pixels = random((2, 3, *SIZE), dtype, real_device)
    torch.manual_seed(1)
    result = RandomBandGain((0.25, 1.5), 3)(pixels.as_subclass(kind))
    assert (type(result), result.dtype) == (kind, dtype)
    torch.manual_seed(1)
    gains = [*(0.25 + 1.25 * torch.rand(2)), 1]
    bands = zip(dense_laplacian_pyramid(pixels.cpu().double(), 3), gains, strict=True)
    assert_is_rounded(plain(result), dense_collapse_pyramid([x * g for x, g in bands]), pixels)


@pytest.mark.parametrize("dtype", PYRAMID_INTEGERS, ids=short)
def test_a_gain_of_one_is_exact_and_of_zero_a_blur(dtype):
    pixels = random((3, 375, 21), dtype)
    assert_same(RandomBandGain((1, 1), 6)(pixels), pixels)
    blurred = dense_pyr_up(dense_pyr_down(pixels.double()), (375, 21))
    assert_is_rounded(RandomBandGain((0, 0), 2)(pixels), blurred, pixels)


def test_a_sample_shares_its_gains_and_keeps_its_labels():
    image = tv_tensors.Image(pil_photo("RGB"))
    boxes = tv_tensors.BoundingBoxes([[1, 2, 5, 6]], format="XYXY", canvas_size=SIZE)
    labels = [tv_tensors.Mask(image[0]), boxes, pil_photo("P"), torch.ones(3, 3), "cat"]
    transform = pickle.loads(pickle.dumps(RandomBandGain((0, 3))))
    first, second, *others = transform(image, pil_photo("RGB"), *labels)
    assert_same(plain(first), plain(tv_tensors.Image(second)))
    assert all(a is b for a, b in zip(others, labels, strict=True))
    assert not torch.equal(first, image)
    assert not torch.equal(first, transform(image))


@pytest.mark.parametrize("mode", PIL.Image.MODES)
def test_a_gain_of_one_keeps_every_pil_mode(mode):
    image = PIL.Image.new(mode, (5, 4))
    image.putpixel((2, 1), (1,) * len(image.getbands()))
    result = RandomBandGain((1, 1), 2)(image)
    assert (result.mode, result.tobytes()) == (mode, image.tobytes())


def test_gradients_pass_through_band_gains():
    image = torch.rand(1, 5, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(RandomBandGain((1.5, 1.5), 3), image, fast_mode=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: RandomBandGain(0.5), TypeError, "gain must be two numbers"),
        (lambda: RandomBandGain("ab"), TypeError, "gain must be two numbers"),
        (lambda: RandomBandGain((2, 1)), ValueError, "the lower first"),
        (lambda: RandomBandGain((0, torch.nan)), ValueError, "finite"),
        (lambda: RandomBandGain(levels=0), ValueError, "levels must be from 1 to 32"),
        (lambda: RandomBandGain()(torch.ones(3, 3).long()), TypeError, "dtype of an image"),
    ],
)
def test_band_gains_refuse_bad_arguments(call, error, message):
    with pytest.raises(error, match=f"RandomBandGain: .*{message}"):
        call()
