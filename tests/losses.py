"""Compares a loss and its gradients with an oracle."""

import pytest
import torch
from torch.autograd import grad

from tests.support import leaf


def value_and_gradients(loss, input, target):
    input, target = leaf(input), leaf(target)
    value = loss(input, target)
    factors = torch.arange(3, 3 + value.numel()).to(value).view_as(value)  # one for each sample
    return value.detach(), *grad(value, (input, target), factors)


def assert_equals_oracle(loss, oracle, input, target):
    """The oracle runs in float64. Gradients may then be off by their own dtype's rounding."""
    value, *gradients = value_and_gradients(loss, input, target)
    exact, *expected = value_and_gradients(oracle, input.double().cpu(), target.double().cpu())
    dtype = torch.promote_types(torch.promote_types(input.dtype, target.dtype), torch.float32)
    assert (value.dtype, value.shape, value.device) == (dtype, exact.shape, input.device)
    eps = torch.finfo(dtype).eps
    assert value.tolist() == pytest.approx(exact.tolist(), rel=8 * eps)
    for actual, wanted, x in zip(gradients, expected, (input, target), strict=True):
        assert actual.dtype == x.dtype
        bounds = {"rtol": torch.finfo(x.dtype).eps, "atol": 8 * eps * wanted.abs().max().item()}
        torch.testing.assert_close(actual.double().cpu(), wanted, **bounds)
