import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import grad, gradcheck, gradgradcheck

import torch_imgops as ti
from tests.oracles import dense_filter, dense_pyr_down, dense_pyr_up
from tests.support import (
    EVERY_MODE,
    FILTERS,
    assert_same,
    layouts,
    leaf,
    pyr_up_calls,
    random,
    short,
    slow,
    small_integers,
)

HWC = (-3, -2)


def assert_adjoint_is_exact(upstream, input_shape, dim, name="pyr_up"):
    """Autograd through float64 matrices is the oracle."""
    size = [tuple(upstream.shape[axis] for axis in dim)] if name == "pyr_up" else []
    x = torch.zeros(input_shape, dtype=upstream.dtype, device=upstream.device, requires_grad=True)
    (actual,) = grad(getattr(ti, name)(x, *size, dim=dim), x, upstream)
    exact = torch.zeros(input_shape, dtype=torch.float64, requires_grad=True)
    (expected,) = grad(dense_filter(name, exact, *size, dim=dim), exact, upstream.double().cpu())
    assert_same(actual, expected.to(upstream.dtype))


def test_gradient_of_a_sum(device):
    x = torch.zeros(3, 3, device=device, requires_grad=True)
    ti.pyr_up(x).sum().backward()
    side = torch.tensor([1.375, 2.125, 2.5])
    assert_same(x.grad, torch.outer(side, side))


@pytest.mark.ragged
@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1), (1, 3, 3), (5, 4, 1), *slow((2, 2, 1), (8, 3, 1), (9, 1, 8), (3, 2, 5))],
    ids=str,
)
@pytest.mark.parametrize("transposed", [False, *slow(True)])
def test_adjoint_for_every_size(device, shape, transposed):
    for rows, columns in itertools.product((-1, 0, 1), repeat=2):
        size = (2 * shape[0] + rows, 2 * shape[1] + columns, shape[2])
        upstream = small_integers(torch.randn(size, device=device))
        if transposed:
            upstream = upstream.transpose(0, 1).contiguous().transpose(0, 1)
        assert_adjoint_is_exact(upstream, shape, (0, 1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, *slow(torch.float64)], ids=short)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("width", [12, pytest.param(3, marks=pytest.mark.ragged)])
def test_adjoint_of_interleaved_pixels(device, dtype, channels, width):
    upstream = small_integers(random((2, 10, 2 * width, channels), dtype, device))
    assert_adjoint_is_exact(upstream, (2, 5, width, channels), HWC)


@pytest.mark.parametrize("dtype", [torch.float32, *slow(torch.bfloat16, torch.float64)], ids=short)
@settings(max_examples=8)
@given(call=pyr_up_calls(), data=st.data())
@pytest.mark.slow
def test_adjoint_of_any_layout(device, dtype, call, data):
    shape, size, dim = call
    upsampled = [dict(zip(dim, size, strict=True)).get(axis, n) for axis, n in enumerate(shape)]
    upstream = small_integers(data.draw(layouts(upsampled))(dtype, device))
    assert_adjoint_is_exact(upstream, shape, dim)


@pytest.mark.ragged
@pytest.mark.parametrize("channels", [1, *slow(3, 8)])
def test_pyr_down_adjoint_for_every_size(device, channels):
    for size in [*itertools.product((1, 2, 3, 4), repeat=2), (5, 6), (6, 5), (9, 7), (7, 16)]:
        halved = [(n + 1) // 2 for n in size]
        upstream = small_integers(torch.randn(*halved, channels, device=device))
        assert_adjoint_is_exact(upstream, (*size, channels), HWC, "pyr_down")


@pytest.mark.parametrize("dtype", [torch.float16, *slow(torch.float32, torch.float64)], ids=short)
@settings(max_examples=8)
@given(call=pyr_up_calls(), data=st.data())
@pytest.mark.slow
def test_pyr_down_adjoint_of_any_layout(device, dtype, call, data):
    shape, size, dim = call
    sides = {axis: min(n, 2 * shape[axis]) for axis, n in zip(dim, size, strict=True)}
    upstream = small_integers(data.draw(layouts(shape))(dtype, device))
    assert_adjoint_is_exact(upstream, [sides.get(*x) for x in enumerate(shape)], dim, "pyr_down")


@pytest.mark.parametrize("size", [(8, 16), (7, 15)])
def test_an_infinite_gradient_of_pyr_down_reaches_only_its_taps(device, size):
    spots = torch.eye(32)[[0, 9, 22, 31]].view(4, 4, 8)
    exact = torch.zeros(4, *size, requires_grad=True)
    touched = grad(dense_pyr_down(exact), exact, spots)[0] > 0
    x = leaf(exact.to(device))
    (actual,) = grad(ti.pyr_down(x), x, torch.where(spots > 0, math.inf, 0).to(device))
    assert_same(actual, torch.where(touched, math.inf, 0))


@pytest.mark.parametrize("size", [(8, 16), (9, 17)])
def test_an_infinite_gradient_reaches_only_its_taps(device, size):
    spots = torch.zeros(4, *size)
    for i, (row, column) in enumerate([(0, 0), (3, 7), (-1, -1), (4, 8)]):
        spots[i, row, column] = 1
    exact = torch.zeros(4, 4, 8, requires_grad=True)
    touched = grad(dense_pyr_up(exact, size), exact, spots)[0] > 0
    x = leaf(exact.to(device))
    (actual,) = grad(ti.pyr_up(x, size), x, torch.where(spots > 0, math.inf, 0).to(device))
    assert_same(actual, torch.where(touched, math.inf, 0))


@pytest.mark.parametrize("name", FILTERS)
def test_filters_save_no_tensor(real_device, name):
    saved = []
    x = torch.randn(4, 4, device=real_device, requires_grad=True)
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda packed: packed):
        assert getattr(ti, name)(x).requires_grad
    assert not saved


@pytest.mark.parametrize(
    ("name", "size"), [("pyr_up", []), ("pyr_up", [(5, 9)]), ("pyr_up", [(7, 7)]), ("pyr_down", [])]
)
def test_gradcheck_filters(real_device, name, size):
    x = leaf(random((3, 4, 2), torch.float64, real_device))

    def op(x):
        return getattr(torch.ops.torch_imgops, name)(x, *size, dim=(0, 1))

    assert gradcheck(op, x, **EVERY_MODE)
    assert gradgradcheck(op, x, check_fwd_over_rev=True, check_batched_grad=True)
