"""The fused gradients of the blends and of `scale_bands`, against matrix products in float64."""

from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from tests.borders import OTHER_FILTERS, use_filter
from tests.gradients import assert_gradients_equal_the_twins
from tests.kernels.cuts import CUTS, on_the_kernels
from tests.kernels.jobs import blend_stack, each_job
from tests.ops.blends.expected import assert_is_rounded, cv2_blend, cv2_fill_holes, cv2_scale_bands
from tests.support import channels_last, layouts, leaf, pyr_up_calls, random, short, slow

pytestmark = pytest.mark.ragged
MOSTLY_SLOW = ["aligned RGB", *slow(*[cut for cut in CUTS if cut != "aligned RGB"])]


def assert_right(job, images, shape, levels=3, wanted=slice(None)):

    call, inputs = job(images, shape, levels)
    inputs[wanted] = map(leaf, inputs[wanted])
    return assert_gradients_equal_the_twins(call, inputs)


@on_the_kernels
@each_job
@pytest.mark.parametrize("cut", MOSTLY_SLOW)
@pytest.mark.parametrize("dtype", [torch.bfloat16, *slow(torch.float32)], ids=short)
def test_each_cut(device, shape, job, dtype):
    images = random((2, 2, *shape), dtype, device).movedim(-1, -3)
    assert_right(job, images, (2, 1, *shape[:2]))


@on_the_kernels
@each_job
@pytest.mark.parametrize("cut", ["unaligned"])
@pytest.mark.parametrize(
    ("channels", "interleaved", "shared"),
    [
        (3, False, (1, 1)),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (26, False, (2, 1)),
                (29, False, (2, 1)),
                (12, True, (2, 1)),
                (10, True, (1, 1)),
                (9, True, (2, 1)),
                (3, True, (1, 3)),
                (6, True, (2, 6)),
            ]
        ),
    ],
    ids=str,
)
def test_channels_that_share_a_mask(device, shape, job, channels, interleaved, shared):
    """Many are summed in groups, and others, or those on a second axis, afterwards."""
    images = random((4, channels, 3, 11), torch.float16, device)
    images = channels_last(images) if interleaved else images
    assert_right(job, images.unflatten(0, (2, 2)), (*shared, 3, 11), levels=2)


@each_job
@pytest.mark.parametrize("levels", [1, 3])
@pytest.mark.parametrize("wanted", [slice(1), slice(-1, None)], ids=["image", "weights"])
def test_one_gradient_alone(device, job, wanted, levels):
    images = random((3, 2, 5, 7), torch.float32, device)
    assert_right(job, images, (1, 5, 7), levels, wanted)


@each_job
@settings(max_examples=4)
@given(call=pyr_up_calls(), data=st.data())
def test_any_layout(device, job, call, data):
    shape = call[0]
    images = data.draw(layouts([2, *shape]))(torch.float32, device).tanh()
    images = data.draw(layouts([2, *shape], expand=False))(torch.float32, device).copy_(images)
    function, inputs = job(images, [data.draw(st.sampled_from([1, n])) for n in shape], 2)
    make = data.draw(layouts(shape))
    assert_gradients_equal_the_twins(
        function, [*map(leaf, inputs)], make=lambda x: make(x.dtype, device)
    )


@on_the_kernels
@each_job
@pytest.mark.parametrize("cut", ["unaligned", *slow("blocks", "fours of channels")])
@pytest.mark.parametrize(
    "filter", ["circular", *slow(*[x for x in OTHER_FILTERS if x != "circular"])]
)
def test_other_filters(monkeypatch, device, shape, job, filter):
    ours = use_filter(monkeypatch, **OTHER_FILTERS[filter])
    images = random((2, 1, *shape), torch.float16, device).movedim(-1, -3)
    call, inputs = job(images, (1, 1, *shape[:2]), 3)
    inputs = [*map(leaf, inputs)]
    assert_gradients_equal_the_twins(lambda ops, x: call(ours if ops is ti else ops, x), inputs)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
def test_a_stacks_gradients_follow_the_scale_of_its_weights(device, scale):
    images, weights = torch.rand(2, 3, 6, 9, device=device)

    def gradients(*inputs):
        inputs = [*map(leaf, inputs)]
        return torch.autograd.grad(ti.blend_stack(*inputs, 2), inputs, images[0] * 2.0**-12)

    usual, scaled = gradients(images, weights), gradients(images, weights * scale)
    torch.testing.assert_close((scaled[0], scaled[1] * scale), usual, rtol=1e-4, atol=1e-9)


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned"])
@pytest.mark.parametrize("size", [(12, 5), *slow((68, 67))], ids=str)
def test_a_mask_that_lies_across_its_image(device, shape, size):
    images = random((2, 2, 2, *size[::-1]), torch.float32, device).mT
    mask = torch.rand(2, 1, *size, device=device)
    assert_is_rounded(ti.blend(*images, mask, 2), cv2_blend(*images, mask, 2), images)
    valid = mask < 0.5
    assert_is_rounded(ti.fill_holes(images[0], valid), cv2_fill_holes(images[0], valid), images)
    assert_right(blend_stack, images, mask.shape, levels=2)


LARGE = {
    "planar": ((3, 3, 768, 1024), torch.float32, torch.clone),
    "odd": ((3, 3, 701, 999), torch.float32, torch.clone),
    "odd video": ((3, 3, 701, 999), torch.float16, channels_last),
    "transposed": ((3, 3, 701, 996), torch.float32, lambda x: x.mT.contiguous().mT),
    "features": ((24, 96, 47, 45), torch.bfloat16, torch.clone),
    "interleaved features": ((24, 96, 47, 45), torch.bfloat16, channels_last),
    "one plane": ((1, 1, 2501, 2999), torch.float32, torch.clone),
}


@pytest.mark.gpu
@each_job
@pytest.mark.parametrize(("size", "dtype", "layout"), LARGE.values(), ids=LARGE)
def test_full_sizes(job, size, dtype, layout):
    """With the limits as they are, and programs that really run at once."""
    images = layout(random((2 * size[0], *size[1:]), dtype, "cuda")).unflatten(0, (2, -1))
    check = partial(assert_right, job, images, (size[0], 1, *size[2:]), levels=5)
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append(check())
    assert all(map(torch.equal, *runs))


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 3, 768, 1024), (3, 3, 701, 999)], ids=str)
def test_full_size_scaled_bands_equal_a_loop_over_cv2(shape):
    image, gains = torch.rand(shape, device="cuda"), 2 * torch.rand(6, 3, 1, 1, 1, device="cuda")
    assert_is_rounded(ti.scale_bands(image, gains), cv2_scale_bands(image, gains), image)
