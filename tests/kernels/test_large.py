"""Offsets past 32 bits, and batches past the limits of a launch grid."""

import pytest
import torch

import torch_imgops as ti
from tests.oracles import assert_is_pyr_down, assert_is_pyr_up
from tests.support import assert_same, random

HUGE = 2**31 + 4099
pytestmark = pytest.mark.slow
# A group runs on one worker, so at most two tests hold their gigabytes at a time.
FIRST_GROUP, SECOND_GROUP = (pytest.mark.xdist_group(name) for name in ("huge", "huge_too"))


@pytest.fixture(autouse=True)
def _give_memory_back():
    yield
    torch.cuda.empty_cache()


@pytest.mark.parametrize("shape", [(3, 2, 8, 1), (3, 2, 3, 16), (3, 2, 100, 1)], ids=str)
@pytest.mark.parametrize("far_axis", [0, 1])
def test_views_whose_offsets_pass_32_bits(device, shape, far_axis):
    # Pages that are never touched cost no memory on a CPU.
    values = random(shape, torch.uint8, device)
    strides = list(values.stride())
    strides[far_axis] = 2**31 // (shape[far_axis] - 1) + 4096
    far = torch.empty_strided(shape, strides, dtype=torch.uint8, device=device).copy_(values)
    assert_is_pyr_up(ti.pyr_up(far, dim=(1, 2)), values, dim=(1, 2))
    assert_is_pyr_down(ti.pyr_down(far, dim=(1, 2)), values, dim=(1, 2))
    assert_same(*(ti.laplacian_pyramid(x, 2, dim=(1, 2))[0] for x in (far, values)))
    assert_same(ti.maximum(far, 100), values.clamp(min=100))
    for dim in (0, 1):
        assert_same(ti.amax(far, dim), values.amax(dim))
    assert_same(ti.minimum(values, 100, out=far), values.clamp(max=100))


@pytest.mark.parametrize(
    ("shape", "strides"),
    [((1, 8), (2**33, 1)), ((8, 1), (1, 2**33)), ((2, 100), (1, 2**31 // 110))],
)
def test_huge_strides_within_32_bit_offsets(device, shape, strides):
    values, dense = (random(shape, torch.uint8, device) for _ in range(2))
    far = torch.empty_strided(shape, strides, dtype=torch.uint8, device=device).copy_(values)
    assert_is_pyr_up(ti.pyr_up(far), values)
    assert_is_pyr_down(ti.pyr_down(far), values)
    assert_same(ti.maximum(dense, far), torch.maximum(dense, values))
    assert_same(ti.absdiff_sum(dense, far), (dense.int() - values).abs().sum())


@pytest.mark.parametrize("shape", [(1, 2**31 + 10), (2**31 + 10, 1)], ids=str)
def test_a_side_past_2_to_the_31_gets_64_bit_indices(monkeypatch, shape):
    pytest.importorskip("triton")
    from torch_imgops import triton_kernels

    types = []
    monkeypatch.setattr(
        "torch_imgops._runtime.selection.for_device", lambda device: triton_kernels.TritonBackend()
    )
    monkeypatch.setattr(
        triton_kernels.launch.Launch,
        "bind",
        lambda self, _: lambda *_: types.append(self.kernel.variant.types),
    )
    ti.pyr_down(torch.ones(1, 1, dtype=torch.uint8).expand(shape))
    assert "i64" in str(types)
    assert "i32" not in str(types)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1, 2**31 + 10), (2**31 + 10, 1)], ids=str)
@FIRST_GROUP
def test_a_side_past_2_to_the_31_with_a_small_span(shape):
    result = ti.pyr_down(torch.full((1, 1), 7, dtype=torch.uint8, device="cuda").expand(shape))
    assert result.numel() == 2**30 + 5
    assert (result == 7).all()


@pytest.mark.parametrize("channels", [1, 8])
def test_more_than_65535_images(real_device, channels):
    images = random((70_001, 2, 3, channels), torch.uint8, real_device)
    assert_is_pyr_up(ti.pyr_up(images, dim=(1, 2)), images, dim=(1, 2))
    assert_is_pyr_down(ti.pyr_down(images, dim=(1, 2)), images, dim=(1, 2))
    crops = images[:, :, 1:]
    assert_same(ti.maximum(crops, crops.flip(0)), torch.maximum(crops, crops.flip(0)))
    assert_same(ti.amin(crops, (1, 2)), crops.amin((1, 2)))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape",
    [(23171, 23171, 1), (46400, 46400, 1), (13400, 13400, 3), (5800, 5800, 16), (10400, 10400, 5)],
    ids=str,
)
@FIRST_GROUP
def test_pyr_up_past_2_to_the_31(shape):
    image = torch.empty(shape, dtype=torch.uint8, device="cuda").random_()
    image[-2:] = 7
    result = ti.pyr_up(image, dim=(0, 1))
    assert result.numel() > 2**31
    assert (result[-1] == 7).all()
    for start in range(0, shape[0], 1000):
        top, stop = max(start - 1, 0), start + 1000
        expected = ti.reference.pyr_up(image[top : stop + 1], dim=(0, 1))
        assert torch.equal(result[2 * start : 2 * stop], expected[2 * (start - top) :][:2000])


@pytest.mark.gpu
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x[: HUGE // 1001 * 1001].view(-1, 1001)[:, 1:],
        lambda x: x[: HUGE // 3 * 3].view(-1, 3)[:, 1:],
    ],
    ids=["dense", "long rows", "short rows"],
)
@FIRST_GROUP
def test_pointwise_ops_and_reductions_past_2_to_the_31(view):
    a, b = (view(torch.empty(HUGE, dtype=torch.uint8, device="cuda").random_()) for _ in range(2))
    expected = torch.maximum(a, b) - torch.minimum(a, b)
    assert torch.equal(ti.absdiff(a, b), expected)
    assert ti.absdiff_sum(a, b) == sum(part.sum() for part in expected.chunk(16))
    assert torch.equal(ti.absdiff_max(a, b, -1), expected.amax(-1))


def test_a_count_past_2_to_the_31(real_device):
    column, row = (random(shape, torch.uint8, real_device) for shape in [(46400, 1), (46400,)])
    equal = column.flatten().bincount(minlength=256) * row.bincount(minlength=256)
    assert ti.absdiff_count(column, row, 0) == 46400**2 - equal.sum()
    assert ti.absdiff_count(column, row, -1).item() == 46400**2


@pytest.mark.gpu
@FIRST_GROUP
def test_broadcast_past_2_to_the_31():
    column, row = random((46400, 1), torch.uint8, "cuda"), random((46400,), torch.uint8, "cuda")
    assert torch.equal(ti.maximum(column, row), torch.maximum(column, row))


@pytest.mark.gpu
@pytest.mark.parametrize("channels", [1, 8])
@SECOND_GROUP
def test_gradients_past_2_to_the_31(channels):
    images = torch.zeros(2100 // channels, 512, 512, channels, dtype=torch.half, device="cuda")
    up = ti.pyr_up(images.requires_grad_(), dim=(1, 2))
    target = torch.randn_like(up)
    assert up.numel() > 2**31
    (actual,) = torch.autograd.grad(ti.absdiff(up, target), images, target)
    for i in (0, len(images) // 2, -1):
        image = images[i].detach().cpu().requires_grad_()
        one = target[i].cpu()
        (expected,) = torch.autograd.grad((ti.pyr_up(image, dim=(0, 1)) - one).abs(), image, one)
        torch.testing.assert_close(actual[i].cpu(), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(46400, 46400, 1), (26801, 26801, 3)], ids=str)
@SECOND_GROUP
def test_pyramids_past_2_to_the_31(shape):
    image = torch.empty(shape, dtype=torch.uint8, device="cuda").random_()
    band, low = ti.laplacian_pyramid(image, 2, dim=(0, 1))
    for start in range(0, shape[0], 2000):
        top = max(start - 2, 0)
        expected = ti.reference.pyr_down(image[top : start + 2001], dim=(0, 1))
        assert torch.equal(low[start // 2 :][:1000], expected[(start - top) // 2 :][:1000].short())
    assert torch.equal(ti.collapse_pyramid([band, low], dim=(0, 1)).byte(), image)


@pytest.mark.gpu
@SECOND_GROUP
@pytest.mark.parametrize("masked", [False, True])
def test_loss_past_2_to_the_31(masked):
    """A batch of copies has the loss of one image, and its gradient in equal shares."""
    one, target = torch.randn(2, 512, 512, dtype=torch.half, device="cuda")
    copies, results = 2**13 + 2**11, []
    form = {"mask": target.abs(), "reduction": "none", "mask_mode": "sampled"} if masked else {}
    for count in (1, copies):
        input = one.expand(count, -1, -1).requires_grad_()
        loss = ti.laplacian_loss(input, target.expand_as(input), 3, **form).mean()
        (gradient,) = torch.autograd.grad(loss * 2**18 * count, input)
        results.append([loss, gradient[0], gradient[count // 2], gradient[-1]])
    torch.testing.assert_close(*results)


@pytest.mark.gpu
@SECOND_GROUP
def test_blends_past_2_to_the_31():
    """A batch of copies has the blend of one image, and a stack of copies is that image."""
    a, b = random((2, 512, 512), torch.uint8, "cuda")
    mask, copies = torch.rand(512, 512, device="cuda") + 0.5, 2**13 + 2**7
    many = a.repeat(copies, 1, 1)
    result = ti.blend(many, b.expand_as(many), mask - 0.5, 3)
    assert torch.equal(result, ti.blend(a, b, mask - 0.5, 3).expand_as(result))
    assert torch.equal(ti.blend_stack(many, mask, 3), a)


@pytest.mark.gpu
@SECOND_GROUP
def test_scaled_bands_past_2_to_the_31():
    image, copies = random((512, 512), torch.uint8, "cuda"), 2**13 + 2**7
    gains = torch.tensor([2, 0.5, 1], device="cuda").view(3, 1, 1, 1).repeat(1, copies, 1, 1)
    gains[:, -1] = 1
    result = ti.scale_bands(image.expand(copies, -1, -1), gains)
    assert torch.equal(result[:-1], ti.scale_bands(image, (2, 0.5, 1)).expand_as(result[:-1]))
    assert torch.equal(result[-1], image)


@pytest.mark.gpu
@SECOND_GROUP
def test_filled_holes_past_2_to_the_31():
    image, copies = random((512, 512), torch.uint8, "cuda"), 2**13 + 2**7
    result = ti.fill_holes(image.repeat(copies, 1, 1), valid := image > 200)
    assert torch.equal(result, result[0].expand_as(result))
    assert ti.absdiff_max(result[-1], ti.fill_holes(image, valid)) <= 1
