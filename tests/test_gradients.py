import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import grad, gradcheck, gradgradcheck

import torch_imgops as ti

from .oracles import TORCH_TWINS, dense_filter, dense_pyr_down, dense_pyr_up
from .support import (
    FILTERS,
    FLOATS,
    LAYOUTS,
    POINTWISE,
    assert_same,
    layouts,
    leaf,
    pyr_up_calls,
    random,
    run_python,
    short,
    whole_storage,
)

HWC = (-3, -2)
EVERY_MODE = {
    "check_forward_ad": True,
    "check_batched_grad": True,
    "check_batched_forward_grad": True,
}


def assert_adjoint_is_exact(upstream, input_shape, dim, name="pyr_up"):
    """Autograd through float64 matrices is the oracle."""
    size = [tuple(upstream.shape[axis] for axis in dim)] if name == "pyr_up" else []
    x = torch.zeros(input_shape, dtype=upstream.dtype, device=upstream.device, requires_grad=True)
    (actual,) = grad(getattr(ti, name)(x, *size, dim=dim), x, upstream)
    exact = torch.zeros(input_shape, dtype=torch.float64, requires_grad=True)
    (expected,) = grad(dense_filter(name, exact, *size, dim=dim), exact, upstream.double().cpu())
    assert_same(actual, expected.to(upstream.dtype))


def small_integers(x):
    """With these, every sum is exact in float32, so results can be compared to the bit."""
    whole_storage(x).mul_(20).round_()
    return x


def test_gradient_of_a_sum(device):
    x = torch.zeros(3, 3, device=device, requires_grad=True)
    ti.pyr_up(x).sum().backward()
    side = torch.tensor([1.375, 2.125, 2.5])
    assert_same(x.grad, torch.outer(side, side))


@pytest.mark.ragged
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (2, 2, 1), (1, 3, 3), (5, 4, 1), (8, 3, 1), (9, 1, 8), (3, 2, 5)], ids=str
)
@pytest.mark.parametrize("transposed", [False, True])
def test_adjoint_for_every_size(device, shape, transposed):
    for rows, columns in itertools.product((-1, 0, 1), repeat=2):
        size = (2 * shape[0] + rows, 2 * shape[1] + columns, shape[2])
        upstream = small_integers(torch.randn(size, device=device))
        if transposed:
            upstream = upstream.transpose(0, 1).contiguous().transpose(0, 1)
        assert_adjoint_is_exact(upstream, shape, (0, 1))


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8, 16])
@pytest.mark.parametrize("width", [12, pytest.param(3, marks=pytest.mark.ragged)])
def test_adjoint_of_interleaved_pixels(device, dtype, channels, width):
    upstream = small_integers(random((2, 10, 2 * width, channels), dtype, device))
    assert_adjoint_is_exact(upstream, (2, 5, width, channels), HWC)


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@settings(max_examples=15)
@given(call=pyr_up_calls(), data=st.data())
def test_adjoint_of_any_layout(device, dtype, call, data):
    shape, size, dim = call
    upsampled = [dict(zip(dim, size, strict=True)).get(axis, n) for axis, n in enumerate(shape)]
    upstream = small_integers(data.draw(layouts(upsampled))(dtype, device))
    assert_adjoint_is_exact(upstream, shape, dim)


@pytest.mark.ragged
@pytest.mark.parametrize("channels", [1, 3, 8])
def test_pyr_down_adjoint_for_every_size(device, channels):
    for size in [*itertools.product((1, 2, 3, 4), repeat=2), (5, 6), (6, 5), (9, 7), (7, 16)]:
        halved = [(n + 1) // 2 for n in size]
        upstream = small_integers(torch.randn(*halved, channels, device=device))
        assert_adjoint_is_exact(upstream, (*size, channels), HWC, "pyr_down")


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@settings(max_examples=12)
@given(call=pyr_up_calls(), data=st.data())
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


@pytest.mark.parametrize("name", POINTWISE)
def test_gradcheck_pointwise(real_device, name):
    a, b = (leaf(random(shape, torch.float64, real_device)) for shape in [(2, 1, 3), (2, 3)])
    op = getattr(torch.ops.torch_imgops, name)
    for function, inputs in [(op, (a, b)), (lambda a: op(a, 0.1), (a,))]:
        assert gradcheck(function, inputs, **EVERY_MODE)
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True, check_batched_grad=True)


def assert_gradients_equal_the_twins(name, a, b, upstream=None, twin=None, **options):
    results = []
    for op in (lambda a, b: getattr(ti, name)(a, b, **options), twin or TORCH_TWINS[name]):
        inputs = leaf(a), leaf(b)
        result = op(*inputs)
        if upstream is None:
            upstream = small_integers(torch.randn_like(result))
        results.append(
            grad(result, [x for x in inputs if getattr(x, "requires_grad", 0)], upstream)
        )
    for actual, expected in zip(*results, strict=True):
        assert actual.device == expected.device
        assert_same(actual, expected)


def ties_and_nan(dtype, device):
    values = torch.tensor([0.0, -0.0, 0.1, 1, -2, math.inf, -math.inf, math.nan]).to(device, dtype)
    return [x.contiguous() for x in torch.broadcast_tensors(values[:, None], values)]


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_ties_and_nan_as_in_torch(device, name, dtype):
    a, b = ties_and_nan(dtype, device)
    assert_gradients_equal_the_twins(name, a, b)
    assert_gradients_equal_the_twins(name, a, b, torch.full_like(a, math.inf))


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize(
    "dtypes",
    [(torch.float16, torch.float32), (torch.bfloat16, torch.float16), (torch.uint8, torch.float16)],
    ids=str,
)
def test_mixed_dtypes(device, name, dtypes):
    a, b = (small_integers(torch.rand(6, 7, device=device)).to(dtype) for dtype in dtypes)
    assert_gradients_equal_the_twins(name, a, b)
    assert_gradients_equal_the_twins(name, b, a[0])


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=short)
def test_numbers_and_host_scalars(device, name, dtype):
    a, _ = ties_and_nan(dtype, device)
    scalar = torch.tensor(0.1, dtype=dtype)
    assert_gradients_equal_the_twins(name, a, scalar)
    assert_gradients_equal_the_twins(name, scalar, a)
    number = 1 if name == "absdiff" else 0.1  # 0.1 ties only once it is rounded to the dtype
    assert_gradients_equal_the_twins(
        name, a, number, twin=lambda a, b: TORCH_TWINS[name](a, a.new_tensor(b))
    )


@pytest.mark.parametrize("name", ["fmax", "fmin"])
@pytest.mark.parametrize(("suffix", "tie"), [("", 0.5), ("_ties_to_a", 1.0)])
def test_tie_rules_of_old_and_new_torch(device, name, suffix, tie):
    nan = math.nan
    a, b = torch.tensor([[1, nan, 1, nan, 1, 2], [1, 1, nan, nan, 2, 1]], device=device)
    expected = torch.tensor([tie, 0, 1, 1, name == "fmin", name == "fmax"])
    backward = torch.ops.torch_imgops._pointwise_backward
    a_grad, b_grad = backward(torch.ones_like(a), a, b, name + suffix, *[torch.float32] * 3)
    assert_same(a_grad, expected)
    assert_same(b_grad, 1 - expected)


@pytest.mark.parametrize("out_dtype", [torch.float16, torch.float64], ids=short)
def test_out_dtype(device, out_dtype):
    a, b = torch.randn(2, 9, device=device)
    assert_gradients_equal_the_twins(
        "absdiff", a, b, twin=lambda a, b: (a - b).abs().to(out_dtype), out_dtype=out_dtype
    )


@pytest.mark.ragged
@pytest.mark.parametrize("layout", LAYOUTS)
def test_pointwise_layouts_and_incoming_gradients(device, layout):
    a, b = LAYOUTS[layout](*torch.randn(2, 2, 3, 5, 144, device=device))
    shape = torch.broadcast_shapes(a.shape, b.shape)
    stepped = small_integers(torch.randn(*shape, 2, device=device))[..., 1]
    for upstream in (None, stepped, torch.full((), 3.0, device=device).expand(shape)):
        assert_gradients_equal_the_twins("absdiff", a, b, upstream)


@pytest.mark.parametrize("wanted", [(0,), (1,), (0, 1)])
def test_only_the_gradients_asked_for_are_computed(monkeypatch, wanted):
    from torch_imgops import _reference

    calls = []

    def spy(grad, a, b, wrt):
        calls.append(wrt)
        return grad

    monkeypatch.setattr(_reference.gradients, "maximum", spy)
    inputs = [torch.randn(3, requires_grad=i in wanted) for i in range(2)]
    ti.maximum(*inputs).sum().backward()
    assert tuple(calls) == wanted


def test_gradient_penalty_equals_torch(real_device):
    def second_order(op):
        torch.manual_seed(0)
        a, b = (leaf(random((5,), torch.float64, real_device)) for _ in range(2))
        (slope,) = grad(op(a, b).pow(3).sum(), a, create_graph=True)
        (flat,) = grad(op(a, b).sum(), a, create_graph=True)
        return grad(slope.square().sum(), (a, b)), grad(flat.sum(), a)

    torch.testing.assert_close(second_order(ti.absdiff), second_order(TORCH_TWINS["absdiff"]))


def test_empty_batches(device):
    x, bias = (
        torch.zeros(0, 3, 3, device=device, requires_grad=True),
        leaf(torch.ones(6).to(device)),
    )
    ti.absdiff(ti.pyr_up(x), bias).sum().backward()
    assert x.grad.shape == x.shape
    assert_same(bias.grad, torch.zeros(6))


def test_changing_a_saved_operand_is_noticed():
    a, b = torch.randn(3, requires_grad=True), torch.randn(3)
    result = ti.absdiff(a, b)
    b.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_fmax_ties_follow_torch_and_not_its_version_number():
    program = """
import torch
torch.__version__ = type(torch.__version__)("2.14.0a0" if torch.__version__ >= "2.14" else "2.14.1")
import torch_imgops as ti
for fmax in (ti.fmax, torch.fmax):
    print(torch.func.grad(fmax)(torch.ones(()), torch.ones(())).item())
"""
    ours, torchs = run_python("-c", program).split()
    assert ours == torchs
