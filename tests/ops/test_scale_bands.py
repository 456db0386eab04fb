import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_imgops as ti
from tests.gradients import assert_gradients_equal_the_twins
from tests.ops.blends.expected import assert_is_rounded, cv2_scale_bands
from tests.support import (
    EVERY_MODE,
    FLOATS,
    PYRAMID_INTEGERS,
    assert_is_dense_in_the_order_of,
    assert_same,
    channels_last,
    layouts,
    leaf,
    pyr_up_calls,
    random,
    short,
)
from torch_imgops._runtime import selection

GAINS = (1.75, 0.25, -1, 1.25)
DTYPES = [*PYRAMID_INTEGERS, *FLOATS]


def assert_is_scaled(result, image, gains, dim=(-2, -1)):
    is_wide = {torch.float64, torch.int32} & {image.dtype, getattr(gains, "dtype", None)}
    exact, compute = cv2_scale_bands(image, gains, dim), torch.float64 if is_wide else torch.float32
    assert_is_rounded(result, exact, image, compute=compute)


def test_a_photograph_equals_a_loop_over_cv2(backend, device):
    photo = torch.from_numpy(skimage.data.chelsea())
    photo = photo[100:119, 200:224] if backend == "interpreter" else photo
    result = ti.scale_bands(photo.to(device), (2, 1.5, 1, 1), dim=(0, 1))
    assert result.dtype == torch.uint8
    assert_is_scaled(result, photo, (2, 1.5, 1, 1), (0, 1))


@pytest.mark.parametrize("dtype", DTYPES, ids=short)
@pytest.mark.parametrize("levels", [1, 2, 4])
def test_each_dtype_is_kept_and_rounded_once(device, dtype, levels):
    image = random((2, 9, 12), dtype, device)
    result = ti.scale_bands(image, GAINS[:levels])
    assert result.dtype == dtype
    assert_is_scaled(result, image, GAINS[:levels])


@pytest.mark.parametrize("dtype", DTYPES, ids=short)
def test_gains_of_one_give_the_image_back_exactly(device, dtype):
    image = random((7, 10), dtype, device)
    if dtype.is_floating_point:
        image[2:5, 3:] = torch.finfo(dtype).max / 2
    assert_same(ti.scale_bands(image, [1] * 3), image)
    assert_same(ti.scale_bands(image, torch.ones(3, device=device)), image)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("shape", [(3,), (3, 2, 1, 1, 1), (3, 3, 1, 1), (3, 2, 3, 1, 1)], ids=str)
@pytest.mark.parametrize("kind", [torch.float32, torch.float16, torch.float64], ids=short)
def test_each_sample_or_channel_may_have_its_own_gains(device, kind, shape, interleaved):
    images = random((2, 3, 6, 9), torch.uint8, device)
    images = channels_last(images) if interleaved else images
    gains = (2 * torch.rand(*shape, 2, device=device)).to(kind)[..., 1]
    assert_is_scaled(ti.scale_bands(images, gains), images, gains)


@settings(max_examples=6)
@given(call=pyr_up_calls(), data=st.data())
def test_any_layout(device, call, data):
    shape, _, dim = call
    image = data.draw(layouts(shape))(torch.float32, device)
    sizes = [
        1 if axis in dim else data.draw(st.sampled_from([1, n])) for axis, n in enumerate(shape)
    ]
    gains = data.draw(layouts([2, *sizes]))(torch.float32, device).tanh()
    assert_is_scaled(result := ti.scale_bands(image, gains, dim=dim), image, gains, dim)
    assert_is_dense_in_the_order_of(result, image)


@pytest.mark.parametrize("out_dtype", [torch.uint8, torch.int64, torch.float64], ids=short)
def test_out_dtype_rounds_to_even_and_saturates(device, out_dtype):
    values = torch.tensor([0.25, 0.75, 1.25, 200, -3, torch.nan], device=device)
    result = ti.scale_bands(values.view(-1, 1, 1).expand(-1, 2, 3), (2, 2), out_dtype=out_dtype)
    expected = {torch.uint8: [0, 2, 2, 255, 0, 0], torch.int64: [0, 2, 2, 400, -6, 0]}
    assert_same(
        result[:, 1, 2],
        torch.tensor(expected.get(out_dtype, (2 * values).tolist()), dtype=out_dtype),
    )


def test_new_numbers_reuse_one_plan(device, monkeypatch):
    image = torch.randn(5, 6, device=device)
    ti.scale_bands(image, (1, 2))
    monkeypatch.setattr(selection, "for_device", lambda device: pytest.fail("planned again"))
    for gains in [(0.5, 0), (0, 1.5), (1.25, 1)]:
        assert_is_scaled(ti.scale_bands(image, gains), image, gains)


def test_an_empty_batch_and_the_most_levels(real_device):
    image = random((2, 3, 5), torch.uint8, real_device)
    assert ti.scale_bands(image[:0], GAINS).shape == (0, 3, 5)
    assert_is_scaled(ti.scale_bands(image, [0] * 31 + [1]), image, [0] * 31 + [1])


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("shape", [(3,), (3, 3, 1, 1), (1, 2, 1, 1, 1)], ids=str)
def test_gradients_equal_those_of_matrices(device, shape, dtype):
    image = leaf(channels_last(random((2, 3, 6, 9), dtype, device)))
    gains = leaf(torch.rand(shape, device=device).to(dtype))
    assert_gradients_equal_the_twins(lambda ops, x: [ops.scale_bands(*x)], [image, gains])
    assert_gradients_equal_the_twins(lambda ops, x: [ops.scale_bands(*x, GAINS)], [image])


def test_the_gains_of_an_integer_image_get_a_gradient(real_device):
    def call(ops, x):
        return [ops.scale_bands(*x, **{"out_dtype": torch.float64} if ops is ti else {})]

    gains = leaf(torch.rand(3, dtype=torch.float64, device=real_device))
    assert_gradients_equal_the_twins(call, [random((6, 9), torch.uint8, real_device), gains])


def test_derivatives_equal_finite_differences(real_device):
    image, gains = (leaf(random(x, torch.float64, real_device)) for x in [(2, 3, 5), (3, 2, 1, 1)])
    for call, inputs in (
        (ti.scale_bands, (image, gains)),
        (lambda x: ti.scale_bands(x, GAINS), image),
    ):
        assert torch.autograd.gradcheck(call, inputs, fast_mode=True, **EVERY_MODE)
        assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


def test_vmap_over_gains(real_device):
    image, gains = random((5, 6), torch.uint8, real_device), torch.rand(3, 4, device=real_device)
    mapped = torch.vmap(lambda x: ti.scale_bands(image, x), in_dims=1)(gains)
    for result, own in zip(mapped, gains.T, strict=True):
        assert_is_scaled(result, image, own)


X = torch.ones(2, 3, 4, 5)
BY_THE_OPS = [
    ((X, torch.ones(3).long()), {}, TypeError, "dtype of gains must be one of float16"),
    ((X.bool(), GAINS), {}, TypeError, "dtype of input"),
    ((X, torch.ones(())), {}, ValueError, r"gains must have shape \(levels,\)"),
    ((X, torch.ones(4, 2)), {}, ValueError, r"broadcast to \(2, 3, 1, 1\).*got \(4, 2\)"),
    ((X, torch.ones(4, 4, 5)), {}, ValueError, r"broadcast to \(2, 3, 1, 1\)"),
    ((X, torch.ones(4, 2, 1, 1)), {}, ValueError, r"broadcast to \(2, 3, 1, 1\)"),
    ((X, torch.ones(4, 1, 1, 1, 1, 1)), {}, ValueError, "gains must have shape"),
    ((X, torch.ones(33)), {}, ValueError, "1 to 32 levels, the low-pass last; got 33"),
    ((X, torch.ones(0)), {}, ValueError, "1 to 32 levels"),
    ((X, []), {}, ValueError, "1 to 32 levels"),
    ((X, torch.ones(3, device="meta")), {}, RuntimeError, "same device, but got gains on meta"),
    ((X, GAINS), {"dim": (1, -3)}, ValueError, "two different axes"),
    ((X, GAINS), {"out_dtype": torch.bool}, TypeError, "out_dtype must be"),
]
BY_THE_FUNCTION = [
    ((X, 1.5), {}, TypeError, "gains must be a tuple of numbers or one Tensor, got 1.5"),
    ((X, [torch.ones(())] * 2), {}, TypeError, "or one Tensor"),
    ((X, X[0, 0, 0].numpy()), {}, TypeError, r"convert it with \.tolist"),
    ((X, range(10**12)), {}, ValueError, "1 to 32 levels"),
    ((X, [10**400]), {}, ValueError, "must fit in a float"),
    ((X.numpy(), GAINS), {}, TypeError, "torch.from_numpy"),
]


@pytest.mark.parametrize(
    ("namespace", "args", "options", "error", "message"),
    [(ti, *row) for row in BY_THE_OPS + BY_THE_FUNCTION]
    + [(torch.ops.torch_imgops, *row) for row in BY_THE_OPS],
)
def test_bad_arguments_are_named(namespace, args, options, error, message):
    with pytest.raises(error, match=f"^scale_bands: .*{message}"):
        namespace.scale_bands(*args, **options)
