"""The functions take torchvision's tensors, and give an image for an image."""

import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.tv_tensors import Image, Mask, Video

import torch_imgops as ti
from tests.support import POINTWISE, assert_same, leaf

# Each takes a namespace, an image and a mask, and gives a list of images.
GIVE_IMAGES = {
    **{name: lambda ops, x, m, name=name: [getattr(ops, name)(x, 0.5)] for name in POINTWISE},
    "pyr_up": lambda ops, x, m: [ops.pyr_up(x)],
    "pyr_down": lambda ops, x, m: [ops.pyr_down(x)],
    "a mask first": lambda ops, x, m: [ops.minimum(m, x)],
    "gaussian_pyramid": lambda ops, x, m: ops.gaussian_pyramid(x, 3),
    "laplacian_pyramid": lambda ops, x, m: ops.laplacian_pyramid(x, 3),
    "collapse_pyramid": lambda ops, x, m: [ops.collapse_pyramid(ops.laplacian_pyramid(x, 2))],
    "blend": lambda ops, x, m: [ops.blend(x, x.flip(-1), m, 2), ops.blend(x.flip(-1), x, m, 2)],
    "scale_bands": lambda ops, x, m: [ops.scale_bands(x, (2, 1))],
    "fill_holes": lambda ops, x, m: [ops.fill_holes(x, m)],
    "over channels": lambda ops, x, m: [ops.absdiff_max(x, m, -3, True), ops.amin(x, -3, True)],
}


@pytest.fixture
def tensors(real_device):
    return torch.rand(2, 3, 6, 7, device=real_device), torch.rand(6, 7, device=real_device) < 0.5


@pytest.mark.parametrize("kind", [Image, Video])
@pytest.mark.parametrize("name", GIVE_IMAGES)
def test_an_image_stays_an_image(tensors, kind, name):
    (pixels, mask), call = tensors, GIVE_IMAGES[name]
    for ops in (ti, ti.reference)[: 1 + hasattr(ti.reference, name)]:
        results = call(ops, kind(pixels), Mask(mask))
        for result, expected in zip(results, call(ops, pixels, mask), strict=True):
            assert (type(result), type(expected)) == (kind, torch.Tensor)
            assert_same(result, expected)


def test_a_result_is_flipped_along_with_its_image(tensors):
    image = Image(tensors[0])
    _, flipped = v2.RandomHorizontalFlip(1)(image, larger := ti.nn.PyrUp()(image))
    assert_same(flipped, larger.flip(-1))


def test_videos_beside_images_and_merged_into_one(tensors):
    (pixels, mask), frame = tensors, Image(tensors[0][0])
    assert type(ti.absdiff(frame, Video(pixels))) is Video
    merged = ti.blend_stack(Video(pixels), Mask(mask), 2)
    assert type(merged) is type(ti.amax(Video(pixels), 0)) is Image
    assert_same(merged, ti.blend_stack(pixels, mask, 2))
    assert ti.gaussian_pyramid(frame, 2)[0] is frame


@pytest.mark.parametrize("return_type", ["Tensor", "TVTensor"])
def test_what_is_no_image_is_plain(tensors, return_type):
    pixels, mask = tensors
    image, target = Image(leaf(pixels), requires_grad=True), Video(pixels.flip(0))
    with tv_tensors.set_return_type(return_type):
        loss = ti.laplacian_loss(image, target, mask=Mask(mask))
        others = ti.absdiff_mean(image, target), ti.amax(image, (2, 3), True), ti.amin(image, -1)
    assert {type(x) for x in (loss, *others)} == {torch.Tensor}
    assert_same(loss, ti.laplacian_loss(pixels, pixels.flip(0), mask=mask))
    assert torch.autograd.grad(loss, image)[0].any()
    assert type(torch.ops.torch_imgops.pyr_up(image)) is torch.Tensor


@pytest.mark.parametrize("ops", [ti, ti.reference], ids=["function", "reference"])
def test_out_is_returned_as_it_is(tensors, ops):
    (pixels, mask), out = tensors, Video(torch.empty_like(tensors[0]))
    version = out._version
    assert ops.maximum(Image(pixels), Mask(mask), out=out) is out
    assert_same(out, torch.maximum(pixels, mask))
    assert out._version > version
