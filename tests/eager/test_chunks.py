"""The reference works chunk by chunk. Here the chunks are tiny, so that every seam is met."""

import re
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from benchmarks.measure import peak_bytes
from tests.losses import assert_equals_oracle
from tests.oracles import TWINS, assert_is_filtered, cv2_filter, exact_pointwise
from tests.support import (
    FILTERS,
    FLOATS,
    INTEGERS,
    POINTWISE,
    PYRAMID_INTEGERS,
    assert_all_same,
    assert_same,
    channels_last,
    layouts,
    leaf,
    limits,
    pyr_up_calls,
    random,
    short,
)
from torch_imgops._eager import chunks, steps

pytestmark = pytest.mark.usefixtures("_on_the_reference")


@pytest.fixture(params=[8, 200])
def _tiny_chunks(request, monkeypatch):
    monkeypatch.setattr(chunks, "_CPU_BYTES", request.param)
    monkeypatch.setattr(chunks, "_SHORTEST_SIDE", 1 if request.param == 8 else 2)


tiny_chunks = pytest.mark.usefixtures("_tiny_chunks")


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.integers(1, 500), st.data())
def test_regions_cover_a_shape_once_and_keep_to_the_limit(shape, limit, data):
    covered = torch.zeros(shape)
    for region in chunks.regions(shape, data.draw(st.permutations(range(len(shape)))), limit, {}):
        assert 0 < covered[region].add_(1).numel() <= limit
    assert (covered == 1).all()


@tiny_chunks
@pytest.mark.parametrize("dtype", [*PYRAMID_INTEGERS, *FLOATS], ids=short)
@pytest.mark.parametrize("name", FILTERS)
@settings(max_examples=15)
@given(call=pyr_up_calls(), data=st.data(), rounding=st.sampled_from(["half_up", "half_even"]))
def test_filters(name, dtype, call, data, rounding):
    shape, size, dim = call
    image = data.draw(layouts(shape))(dtype, "cpu")
    options = {"dim": dim, "rounding": rounding} | ({"size": size} if name == "pyr_up" else {})
    assert_is_filtered(name, getattr(ti, name)(image, **options), image, **options)


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("shape", [(1081, 1919, 3), (3, 700_001), (700_001, 2)], ids=str)
def test_large_images_equal_cv2(name, shape):
    image = random(shape, torch.uint8)
    assert_same(getattr(ti, name)(image, dim=(0, 1)), cv2_filter(name, image))


@pytest.mark.parametrize("name", FILTERS)
def test_float_bits_depend_on_neither_the_seams_nor_the_layout(monkeypatch, name):
    images = torch.randn(2, 3, 67, 45)

    def with_gradient(x):
        result = getattr(ti, name)(x := leaf(x))
        return result, *torch.autograd.grad(result, x, result)

    whole = with_gradient(images)
    monkeypatch.setattr(chunks, "_CPU_BYTES", 1000)
    for view in (images, channels_last(images), images.mT.contiguous().mT):
        assert_all_same(with_gradient(view), whole)


@tiny_chunks
@pytest.mark.parametrize("size", [None, (17, 21), (18, 23), (19, 22)], ids=str)
@pytest.mark.parametrize("shape", [(9, 11), (2, 9, 11)], ids=str)
def test_adjoints(size, shape):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    results = [ops.pyr_up(x, size) if size else ops.pyr_down(x) for ops in (ti, TWINS)]
    upstream = torch.randn_like(results[0])
    torch.testing.assert_close(*(torch.autograd.grad(y, x, upstream) for y in results))


@tiny_chunks
@pytest.mark.parametrize("dtype", INTEGERS, ids=short)
@pytest.mark.parametrize("name", POINTWISE)
def test_integers_broadcast_and_in_place(name, dtype):
    low, high = limits(dtype)
    edges = torch.tensor([low, low + 1, 0, 1, high // 2, high // 2 + 1, high], dtype=dtype)
    a = torch.cat([edges, random((6,), dtype)]).repeat(7, 1)
    for b in (edges[:, None], a[0, 3], high, random(a.shape, torch.bool)):
        assert_same(getattr(ti, name)(a, b), exact_pointwise(name, a, b, dtype))
    expected = exact_pointwise(name, a, edges[:, None], dtype)
    first, second = a.clone(), a.clone()
    assert_same(getattr(ti, name)(first, edges[:, None], out=first), expected)
    assert_same(getattr(ti, name)(edges[:, None], second, out=second), expected)


@tiny_chunks
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint16], ids=short)
@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize(
    "layout",
    [torch.Tensor.contiguous, channels_last, lambda x: x[..., 1:]],
    ids=["contiguous", "channels_last", "cropped"],
)
def test_operands_of_one_layout(name, dtype, layout):
    a, b = (layout(random((2, 3, 7, 6), dtype)) for _ in range(2))
    expected = exact_pointwise(name, a, b, dtype)
    assert_same(getattr(ti, name)(a, b), expected)
    assert_same(getattr(ti, name)(a, b.contiguous()), expected)
    assert_same(getattr(ti, name)(a, b, out=b), expected)


@tiny_chunks
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
def test_gradients_pyramids_and_the_loss(layout):
    def results(ops, x, y):
        x, y = leaf(x), leaf(y)
        up = ops.collapse_pyramid([band * 2 for band in ops.laplacian_pyramid(x, 3)])
        loss = ops.laplacian_loss(ops.maximum(up, y[0, :, :1]), ops.absdiff(x, y), 3)
        return loss, *torch.autograd.grad(loss, (x, y))

    x, y = (layout(torch.randn(5, 3, 7, 6, dtype=torch.float64)) for _ in range(2))
    torch.testing.assert_close(results(ti, x, y), results(TWINS, x, y))


@tiny_chunks
@pytest.mark.parametrize("layout", [torch.Tensor.contiguous, channels_last])
@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("shape", [(5, 3, 7, 6), (41, 2, 1, 2)], ids=str)
def test_a_masked_loss(layout, reduction, shape):
    x, y = (layout(torch.randn(shape)) for _ in range(2))
    form = {"levels": 3, "mask": torch.rand_like(x[:, :1]), "reduction": reduction}
    form["mask_mode"] = "sampled"
    assert_equals_oracle(*(partial(ops.laplacian_loss, **form) for ops in (ti, TWINS)), x, y)


def backward(op, *inputs):
    first, *rest = inputs
    result = op(first := leaf(first), *rest)
    torch.autograd.grad(result, first, result.new_ones(()).expand_as(result))


# With the bytes that a call must hold at once, as multiples of its input's.
CALLS = {
    "pyr_up": (ti.pyr_up, 4),
    "pyr_down": (ti.pyr_down, 1 / 4),
    "uint16 absdiff": (lambda x: ti.absdiff(x.view(torch.uint16), 3), 1),
    "mixed maximum": (lambda x: ti.maximum(x.view(torch.int32), x.view(torch.uint32)), 2),
    "laplacian_pyramid": (lambda x: ti.laplacian_pyramid(x, 2), 1 + 1 / 4),
    "pyr_up gradient": (lambda x: backward(ti.pyr_up, x), 4 + 1),
    "pyr_down gradient": (lambda x: backward(ti.pyr_down, x), 1 / 4 + 1),
    "absdiff gradient": (lambda x: backward(ti.absdiff, x, 0.5), 1 + 1),
    "loss gradient": (lambda x: backward(lambda a: ti.laplacian_loss(a, x), x), 1 / 4 + 1 / 4 + 1),
    "blend": (lambda x: ti.blend(x, x, x[0], 3), 1),
    # It keeps a byte for each element, which says where the images' difference is usable.
    "blend gradient": (lambda x: backward(ti.blend, x, x, x[0], 3), 1 + 1 / 4 + 1),
    "bands scaled": (lambda x: ti.scale_bands(x, (2, 0.5, 1)), 1),
    "blend_stack": (lambda x: ti.blend_stack(x, x[0], 3), 1 / 128),
    "bands filled in": (lambda x: ti.fill_holes(x, x[0] > 0.5), 1),
    "loss gradient with holes": (
        lambda x: backward(ti.nn.LaplacianLoss(), x, x, x[0] > 0.5),
        1 / 4 + 1 / 4 + 1,
    ),
    "masked loss gradient": (
        lambda x: backward(ti.nn.LaplacianLoss(mask_mode="sampled"), x, x, x.view(torch.int32)[0]),
        1 / 4 + 1 / 4 + 1,
    ),
}


@pytest.mark.parametrize(
    ("name", "shape"),
    [(name, (128, 32, 32)) for name in CALLS]
    + [(name, (256, 512)) for name in CALLS if not re.search("loss|blend|bands", name)],
    ids=str,
)
def test_temporaries_grow_with_neither_the_batch_nor_the_image(monkeypatch, name, shape):
    """The loss and the blends hold whole planes, and take several chunks at once."""
    at_once = steps.Steps.chunks_at_once if re.search("loss|blend|bands", name) else 1
    monkeypatch.setattr(chunks, "_CPU_BYTES", 2**14 // at_once)
    (call, results), images = CALLS[name], torch.rand(shape)
    temporaries = peak_bytes(lambda: call(images), images.device) - results * images.nbytes
    assert -1000 < temporaries < 8 * 2**14
