import math
from functools import partial

import pytest
import torch
from torch.func import jacfwd, jacrev, vmap

import torch_imgops as ti
from tests.oracles import TWINS
from tests.support import (
    COMPARISONS,
    EVERY_MODE,
    REDUCTIONS,
    assert_all_same,
    assert_same,
    channels_last,
    leaf,
    operands_of,
    random,
    short,
)

DIFFERENTIABLE = [name for name in REDUCTIONS if name != "absdiff_count"]


def value_and_gradients(op, operands, **options):
    operands = [*map(leaf, operands)]
    result = op(*operands, **options)
    weights = torch.arange(1, result.numel() + 1).view(result.shape).to(result)
    return result, *torch.autograd.grad(
        result, [x for x in operands if torch.is_tensor(x)], weights
    )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=short)
@pytest.mark.parametrize(
    "options", [{}, {"dim": (-1, 0)}, {"dim": 1, "keepdim": True}], ids=["all", "two", "keepdim"]
)
def test_equals_the_torch_expression_at_ties_and_nan(device, name, dtype, options):
    a, b = torch.randint(-2, 3, (2, 4, 2, 8), device=device).to(dtype)
    a[0, 0, 0] = math.nan if options else 0
    for other in (b, b[0, :, :1], 1.0):
        actual, expected = (
            value_and_gradients(getattr(ops, name), operands_of(name, a, other), **options)
            for ops in (ti, TWINS)
        )
        torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("dim", [None, 1])
def test_every_mode_to_second_order(real_device, name, dim):
    a, b = (leaf(random(shape, torch.float64, real_device)) for shape in [(3, 1), (2, 3, 2)])
    inputs = operands_of(name, b, a)

    def squared(*operands):
        return getattr(ti, name)(*operands, dim).square()

    assert torch.autograd.gradcheck(squared, inputs, **EVERY_MODE)
    assert torch.autograd.gradgradcheck(squared, inputs, check_fwd_over_rev=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize(
    "transform", [jacrev, jacfwd, torch.func.hessian], ids=lambda f: f.__name__
)
def test_torch_func(real_device, name, transform):
    a, b = torch.randint(3, (2, 3, 4), device=real_device).float()

    def derivative(ops):
        return transform(lambda x: getattr(ops, name)(*operands_of(name, x, b[0]), 0) ** 2)(a)

    torch.testing.assert_close(derivative(ti), derivative(TWINS))


def test_an_integer_image_beside_a_learned_colour(device):
    image, colour = random((2, 4, 3), torch.uint8, device), torch.tensor([9.0, 99, 199]).to(device)
    actual, expected = (
        value_and_gradients(partial(ops.absdiff_mean, image), [colour], dim=0)
        for ops in (ti, TWINS)
    )
    torch.testing.assert_close(actual, expected)


def test_a_gradient_has_the_memory_order_of_its_operand(real_device):
    a, b = (channels_last(torch.randn(2, 3, 4, 5, device=real_device)) for _ in range(2))
    _, *gradients = value_and_gradients(ti.absdiff_mean, (a, b), dim=(2, 3))
    assert [x.stride() for x in gradients] == [a.stride()] * 2


def test_a_count_has_no_gradient(real_device):
    x = leaf(torch.randn(5, device=real_device))
    assert not ti.absdiff_count(x, 0, 0.5).requires_grad
    _, tangent = torch.func.jvp(lambda x: x * ti.absdiff_count(x, 0, -1), (x,), (x,))
    assert_same(tangent, 5 * x)


def test_an_empty_batch_has_an_empty_gradient(real_device):
    a, b = torch.zeros(0, 3, device=real_device), torch.ones(3, device=real_device)
    _, *gradients = value_and_gradients(ti.absdiff_mean, (a, b))
    assert_all_same(gradients, [a, b * 0])


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("options", [{}, {"dim": -2}, {"dim": (0, 1), "keepdim": True}], ids=str)
@pytest.mark.parametrize("in_dims", [(0, None), (2, 0), (1, 1)], ids=str)
def test_vmap_equals_a_loop(real_device, name, options, in_dims):
    a, b = random((3, 3, 3), torch.uint8, real_device), random((3, 3), torch.uint8, real_device)

    def reduce(a, b):
        return getattr(ti, name)(*operands_of(name, a, b, 99), **options)

    samples = [[x] * 3 if d is None else x.unbind(d) for x, d in zip((a, b), in_dims, strict=True)]
    assert_same(vmap(reduce, in_dims)(a, b), torch.stack([*map(reduce, *samples)]))


@pytest.mark.parametrize("name", COMPARISONS)
@pytest.mark.parametrize(
    ("image", "number"), [(torch.uint8, torch.int32), (torch.float16, torch.float64)], ids=short
)
@pytest.mark.parametrize("shape", [(5,), ()], ids=str)
def test_vmap_promotes_0_d_samples_as_a_loop_does(real_device, name, image, number, shape):
    numbers = torch.tensor([1000.1, -3], device=real_device).to(number)
    x = random(shape, image, real_device)

    def reduce(other):
        return getattr(ti, name)(*operands_of(name, x, other, 99), keepdim=True)

    assert_same(vmap(reduce)(numbers), torch.stack([*map(reduce, numbers)]))
