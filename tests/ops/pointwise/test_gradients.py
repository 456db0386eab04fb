import math

import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck

import torch_imgops as ti
from tests.oracles import TORCH_TWINS
from tests.support import (
    EVERY_MODE,
    FLOATS,
    LAYOUTS,
    POINTWISE,
    OurCalls,
    assert_same,
    leaf,
    random,
    run_python,
    short,
    small_integers,
)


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
    a, b = LAYOUTS[layout](*torch.randn(2, 2, 3, 2, 144, device=device))
    shape = torch.broadcast_shapes(a.shape, b.shape)
    stepped = small_integers(torch.randn(*shape, 2, device=device))[..., 1]
    for upstream in (None, stepped, torch.full((), 3.0, device=device).expand(shape)):
        assert_gradients_equal_the_twins("absdiff", a, b, upstream)


@pytest.mark.parametrize("wanted", [(0,), (1,), (0, 1)])
def test_only_the_gradients_asked_for_are_computed(wanted):
    result = ti.maximum(*(torch.randn(3, requires_grad=i in wanted) for i in range(2)))
    with OurCalls() as seen:
        result.sum().backward()
    ((_, gradients),) = seen.calls
    assert tuple(i for i, x in enumerate(gradients) if x.numel()) == wanted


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


@pytest.mark.slow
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
