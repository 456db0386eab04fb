import copy
import pickle
from functools import partial

import numpy as np
import PIL.Image
import pytest
import skimage.data
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import torch_imgops as ti
from tests.ops.blends.expected import assert_is_rounded
from tests.oracles import (
    assert_is_filtered,
    cv2_filter,
    dense_collapse_pyramid,
    dense_laplacian_pyramid,
    dense_pyr_down,
    dense_pyr_up,
    dense_scale_bands,
    filter_sum,
    round_half_even,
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
    if name == "pyr_down":
        return labels[::2, ::2]
    # Python's `round` takes a tie to the even number.
    rows, columns = ([min(round(i / 2), n - 1) for i in range(2 * n)] for n in labels.shape[:2])
    return labels[rows][:, columns]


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


@pytest.mark.parametrize("mode", sorted({*PIL.Image.MODES} - {"1", "P", "PA", "RGBA", "LA", "HSV"}))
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


EVERY_TRANSFORM = [PyrUp(), PyrDown(), RandomBandGain((0, 0)), RandomBandGain((1.5, 1.5))]


@pytest.mark.parametrize("each", EVERY_TRANSFORM, ids=str)
@pytest.mark.parametrize(
    ("mode", "shown", "hidden"), [("RGBA", (255, 0, 0), (0, 255, 0)), ("LA", (200,), (30,))]
)
def test_hidden_colour_neither_shows_nor_is_erased(each, mode, shown, hidden):
    image = PIL.Image.new(mode, (90, 4), (*hidden, 0))
    image.paste((*shown, 255), (0, 0, 21, 4))
    result = np.array(each(image))
    colours, alpha = result[..., :-1], result[..., -1]
    assert (colours[alpha > 0] == shown).all()
    assert (colours[:, -1] == hidden).all()
    assert np.array_equal(alpha, each(image.getchannel("A")))


@pytest.mark.parametrize("rounding", ["half_up", "half_even"])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_colour_is_the_mean_by_alpha(name, mode, rounding):
    pixels, transform = random((*SIZE, len(mode)), torch.uint8), KINDS[name](rounding=rounding)
    result = pixels_of(transform(PIL.Image.fromarray(pixels.numpy())))
    alpha = pixels[..., -1:].long()
    total, weight = (filter_sum(name, x, dim=(0, 1)) for x in (pixels[..., :-1] * alpha, alpha))
    half_up, half_even = (2 * total + weight) // (2 * weight), round_half_even(total, weight)
    assert np.array_equal(result[..., :-1], half_up if rounding == "half_up" else half_even)
    pixels[..., -1] = 255
    opaque = pixels_of(transform(PIL.Image.fromarray(pixels.numpy())))
    assert_is_filtered(name, opaque, pixels.int(), dim=(0, 1), rounding=rounding)


@pytest.mark.parametrize("each", EVERY_TRANSFORM, ids=str)
def test_reds_on_both_sides_of_hue_zero_stay_red(each):
    image = PIL.Image.new("HSV", (16, 4), (2, 255, 255))
    image.paste((253, 255, 255), (0, 0, 7, 4))
    result = each(image)
    red, green, blue = np.array(result.convert("RGB")).T
    assert result.mode == "HSV"
    assert red.min() > 250
    assert max(green.max(), blue.max()) < 25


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
    with pytest.raises(TypeError, match=f"^{KINDS[name].__name__}.*positional"):
        KINDS[name](2)
    restored = pickle.loads(pickle.dumps(KINDS[name](rounding="half_even")))
    assert repr(restored) == f"{KINDS[name].__name__}(border=reflect, rounding=half_even)"


@pytest.mark.parametrize(
    ("dtype", "filter"),
    [
        (torch.uint8, {"border": ("symmetric", "circular")}),
        (torch.float32, {"border": "replicate", "center": 0.5}),
    ],
    ids=["uint8", "float32"],
)
def test_each_takes_a_border_and_a_centre(dtype, filter):
    pixels = (255 * torch.rand(3, *SIZE)).to(dtype)
    blur = partial(ti.scale_bands, gains=(0, 1))  # which stays within the image's range
    pairs = (PyrUp, ti.pyr_up), (PyrDown, ti.pyr_down), (partial(RandomBandGain, (0, 0), 2), blur)
    for kind, function in pairs:
        result = pickle.loads(pickle.dumps(kind(**filter)))(pixels)
        assert_same(result, function(pixels, **filter))
        assert not torch.equal(result, function(pixels))
        with pytest.raises(ValueError, match=r"(Pyr\w+|RandomBandGain): border"):
            kind(border="mirror")


def test_only_the_single_filters_take_a_border_of_zeros():
    flat = torch.full((3, 8, 8), 256.0)
    # The share of the taps that lie inside the image at its first pixel, on each axis.
    assert PyrDown(border="zeros")(flat)[0, 0, 0] == 256 * (11 / 16) ** 2
    assert PyrUp(border="zeros")(flat)[0, 0, 0] == 256 * (7 / 8) ** 2
    with pytest.raises(ValueError, match="RandomBandGain: border"):
        RandomBandGain(border="zeros")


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
    expected = dense_collapse_pyramid([x * g for x, g in bands])
    if dtype.is_floating_point:  # a video's frames share their range, and a batch's images do not
        own, axes = (
            pixels.cpu().double(),
            (1, 2, 3) if kind is not tv_tensors.Video else (0, 1, 2, 3),
        )
        expected = expected.clamp(own.amin(axes, True), own.amax(axes, True))
    assert_is_rounded(plain(result), expected, pixels)


@pytest.mark.parametrize(
    ("kind", "batch"),
    [(torch.Tensor, (4, 3)), (tv_tensors.Image, (4, 3)), (tv_tensors.Video, (4, 2, 3))],
)
def test_each_sample_of_a_batch_gets_its_own_gains(real_device, kind, batch):
    pixels = random((*batch, *SIZE), torch.uint8, real_device)
    torch.manual_seed(1)
    result = RandomBandGain((0.25, 1.5), 3, per_sample=True)(pixels.as_subclass(kind))
    assert type(result) is kind
    torch.manual_seed(1)
    torch.rand(2)  # the draw for images that are no batch
    gains = 0.25 + 1.25 * torch.rand(2, 4, device=real_device)
    for sample, own, (first, second) in zip(plain(result), pixels, gains.T.tolist(), strict=True):
        assert_is_rounded(sample, dense_scale_bands(own.cpu().double(), (first, second, 1)), own)


def test_per_sample_leaves_single_images_and_labels_as_they_were():
    transform, frames = RandomBandGain((0, 3), per_sample=True), random((3, *SIZE), torch.uint8)
    frames = frames.expand(2, 3, *SIZE)
    masks, images = tv_tensors.Mask(frames), tv_tensors.Image(frames)
    first, second, video, labels = transform(images, images, tv_tensors.Video(frames), masks)
    assert torch.equal(first, second)
    assert not torch.equal(*first)
    assert torch.equal(*video)
    assert labels is masks
    with pytest.raises(ValueError, match=r"RandomBandGain: .* one length, got \[1, 2\]"):
        transform(images, tv_tensors.Image(frames[:1]))


@pytest.mark.parametrize("seed", range(4))
def test_a_float_pipeline_equals_the_uint8_one(real_device, seed):
    photo = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1).to(real_device)
    to_float, to_bytes = (v2.ToDtype(dtype, scale=True) for dtype in (torch.float32, torch.uint8))
    results = []
    for pipeline in RandomBandGain(), v2.Compose([to_float, RandomBandGain(), to_bytes]):
        torch.manual_seed(seed)
        results.append(pipeline(photo).int())
    assert (results[0] - results[1]).abs().max() <= 1


def test_each_float_image_keeps_a_range_of_its_own(real_device):
    steps = (torch.arange(64, device=real_device) >= 16).float().expand(1, 4, 64)
    batch = torch.stack([0.1 + 0.8 * steps, 0.4 + 0.2 * steps, 4 * steps - 2, 2 + 8 * steps])
    batch[3, 0, 0, -2:] = torch.tensor([torch.nan, torch.inf])
    result = RandomBandGain((3, 3), 2)(batch)[..., :48].flatten(1)
    (unit, dull, normalised, depth) = torch.stack(result.aminmax(dim=1), 1).tolist()
    assert (unit, normalised, depth) == ([0, 1], [-2, 2], [2, 10])
    assert 0 < dull[0] < 0.4 < 0.6 < dull[1] < 1
    assert RandomBandGain()(batch[:, :0]).shape == (4, 0, 4, 64)


@pytest.mark.parametrize("gain", [0.5, 1.5])
@pytest.mark.parametrize("hole", [torch.inf, -torch.inf])
def test_an_infinity_does_not_become_a_plausible_depth(real_device, gain, hole):
    depth = torch.linspace(2, 10, 40, device=real_device).repeat(1, 9, 1)
    depth[0, 4, 20] = hole
    result, unclamped = RandomBandGain((gain, gain), 2)(depth), ti.scale_bands(depth, (gain, 1))
    assert unclamped.isinf().sum() > 1
    assert_same(result, unclamped.where(~unclamped.isfinite(), unclamped.clamp(2, 10)))


def test_an_overflow_of_finite_pixels_is_still_clamped(real_device):
    edge = 60000 * (torch.arange(16, device=real_device) >= 8).half().repeat(1, 4, 1)
    assert ti.scale_bands(edge, (3, 1)).isinf().any()
    assert [x.item() for x in RandomBandGain((3, 3), 2)(edge).aminmax()] == [0, 60000]


@pytest.mark.gpu
@pytest.mark.parametrize("per_sample", [False, True])
def test_band_gains_do_not_synchronise(request, per_sample):
    image, transform = (
        torch.randn(2, 3, *SIZE, device="cuda"),
        RandomBandGain((2, 2), 4, per_sample),
    )
    expected = transform(image)
    request.addfinalizer(lambda: torch.cuda.set_sync_debug_mode("default"))
    torch.cuda.set_sync_debug_mode("error")
    result = transform(image)
    torch.cuda.set_sync_debug_mode("default")
    assert_same(result, expected)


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
    # HSV goes through RGB, which has no hue or saturation for so dark a pixel.
    image.putpixel((2, 1), (0, 0, 1) if mode == "HSV" else (1,) * len(image.getbands()))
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
        (lambda: RandomBandGain((0, 10**400)), ValueError, "gain must fit in a float"),
        (lambda: RandomBandGain(range(10**30)), TypeError, "gain must be two numbers"),
        (lambda: RandomBandGain(per_sample="no"), TypeError, "per_sample must be a bool"),
        (lambda: RandomBandGain(levels=0), ValueError, "levels must be from 1 to 32"),
        (lambda: RandomBandGain()(torch.ones(3, 3).long()), TypeError, "dtype of an image"),
    ],
)
def test_band_gains_refuse_bad_arguments(call, error, message):
    with pytest.raises(error, match=f"RandomBandGain: .*{message}"):
        call()
