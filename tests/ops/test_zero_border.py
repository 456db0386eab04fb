"""`border="zeros"`, against torch's convolutions."""

import itertools

import pytest
import torch
import torch.nn.functional as F

import torch_imgops as ti
from tests.borders import CALLS, assert_equals_the_matrices, use_filter, with_gradient
from tests.oracles import round_half_even
from tests.support import PYRAMID_INTEGERS, assert_same, channels_last, random, short
from torch_imgops._eager import chunks

pytestmark = pytest.mark.ragged

FEW_SIZES = [(1, 1), (2, 3), (5, 16)]
SIZES = [*itertools.product([1, 2, 3, 4, 7], repeat=2), (6, 16), (17, 32), (18, 37)]


def convolved(name, x, center=0.375):
    """In float64, which holds the sums of every integer dtype exactly."""
    outer, channels = 1 / 4 - center / 2, x.shape[1]
    taps = torch.tensor([outer, 1 / 4, center, 1 / 4, outer], dtype=torch.float64)
    weight, x = taps.outer(taps).repeat(channels, 1, 1, 1), x.cpu().double()
    if name == "pyr_down":
        return F.conv2d(x, weight, stride=2, padding=2, groups=channels)
    return F.conv_transpose2d(x, 4 * weight, None, 2, 2, output_padding=1, groups=channels)


@pytest.mark.parametrize("name", ["pyr_down", "pyr_up"])
@pytest.mark.parametrize("dtype", PYRAMID_INTEGERS, ids=short)
@pytest.mark.parametrize("channels", [1, 3, 8])
@pytest.mark.parametrize("rounding", ["half_up", "half_even"])
def test_integers_are_the_convolution_rounded(backend, device, name, dtype, channels, rounding):
    for size in FEW_SIZES if backend == "interpreter" else SIZES[::2]:
        x = channels_last(random((2, channels, *size), dtype, device))
        sums = (256 * convolved(name, x)).long()
        expected = (sums + 128) >> 8 if rounding == "half_up" else round_half_even(sums, 256)
        assert_same(getattr(ti, name)(x, border="zeros", rounding=rounding), expected.to(dtype))


@pytest.mark.parametrize("name", ["pyr_down", "pyr_up"])
@pytest.mark.parametrize("center", [0.375, 0.5])
@pytest.mark.parametrize("channels", [1, 3, 8])
def test_floats_and_gradients_are_the_convolutions(backend, device, name, center, channels):
    def ours(ops, x):
        return [getattr(ops, name)(x, border="zeros", center=center)]

    for size in FEW_SIZES if backend == "interpreter" else SIZES:
        x = channels_last(torch.randn(2, channels, *size, device=device))
        expected = with_gradient(lambda _, x: [convolved(name, x, center)], None, x.double())
        bound = 16 * torch.finfo(x.dtype).eps
        torch.testing.assert_close(with_gradient(ours, ti, x), expected, rtol=0, atol=bound)


@pytest.mark.parametrize("name", ["pyr_down", "pyr_up"])
@pytest.mark.parametrize("border", [("zeros", "reflect"), ("symmetric", "zeros")], ids=str)
def test_zeros_on_one_axis(monkeypatch, device, name, border):
    ops = use_filter(monkeypatch, border)
    for size in FEW_SIZES:
        x = torch.randn(1, 2, *size, device=device)
        assert_equals_the_matrices(CALLS[name], ops, x)
        assert_equals_the_matrices(CALLS[name], ops, x.mT)


@pytest.mark.parametrize("name", ["pyr_down", "pyr_up"])
@pytest.mark.usefixtures("_on_the_reference")
def test_the_reference_in_chunks(monkeypatch, name):
    monkeypatch.setattr(chunks, "_CPU_BYTES", 2**10)
    ops = use_filter(monkeypatch, "zeros")
    assert_equals_the_matrices(CALLS[name], ops, torch.randn(2, 1, 69, 75))


@pytest.mark.parametrize("name", ["pyr_down", "pyr_up"])
def test_torch_func(real_device, name):
    def total(x):
        return getattr(ti, name)(x, border="zeros").sin().sum()

    x = torch.randn(2, 1, 5, 6, dtype=torch.float64, requires_grad=True)
    (expected,) = torch.autograd.grad(convolved(name, x).sin().sum(), x)
    torch.testing.assert_close(
        torch.vmap(torch.func.grad(total))(x.to(real_device)).cpu(), expected
    )
