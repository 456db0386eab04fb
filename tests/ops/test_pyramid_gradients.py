"""The fused backward of the three pyramid functions."""

from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import torch_imgops as ti
from tests.gradients import (
    PYRAMIDS,
    assert_gradients_equal_the_twins,
    assert_infinities_reach_only_their_taps,
    inputs_of,
)
from tests.support import FLOATS, OurCalls, channels_last, leaf, random, short

HWC = (-3, -2)


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
@pytest.mark.parametrize("shape", [(2, 3, 9, 12), (1, 1, 2, 1), (1, 5, 6, 3)], ids=str)
@pytest.mark.parametrize("name", PYRAMIDS)
def test_gradients_equal_those_of_matrices(device, name, shape, dtype):
    inputs = inputs_of(name, channels_last(random(shape, dtype, device)), 3)
    assert_gradients_equal_the_twins(partial(PYRAMIDS[name], levels=3), inputs)


@pytest.mark.parametrize("used", ["0", "3", "01", "12", "02", "023", "13"])
@pytest.mark.parametrize("name", ["gaussian", "laplacian"])
def test_levels_that_are_not_used(device, name, used):
    inputs, call = [leaf(torch.randn(7, 10, device=device))], partial(PYRAMIDS[name], levels=4)
    assert_gradients_equal_the_twins(call, inputs, [*map(int, used)])


@pytest.mark.parametrize("name", PYRAMIDS)
def test_the_gradient_of_a_sum_is_read_as_it_lies(device, name):
    inputs = inputs_of(name, torch.empty(2, 7, 10, device=device), 3)
    call = partial(PYRAMIDS[name], levels=3)
    assert_gradients_equal_the_twins(call, inputs, make=lambda x: x.new_ones(()).expand_as(x))


@pytest.mark.parametrize("size", [(12, 16), (13, 15)], ids=str)
@pytest.mark.parametrize("name", PYRAMIDS)
def test_an_infinite_gradient_reaches_only_its_taps(device, name, size):
    assert_infinities_reach_only_their_taps(name, torch.empty(size, device=device))


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("gaussian", ["_pyramid_backward", "_pyr_down_backward"]),
        ("laplacian", ["_pyramid_backward"]),
        ("collapse", ["_collapse_backward"]),
    ],
)
def test_backward_does_not_go_level_by_level(name, ops):
    results = PYRAMIDS[name](ti, inputs_of(name, torch.empty(20, 20), 5), 5)
    with OurCalls() as calls:
        torch.autograd.backward(results, [torch.ones_like(x) for x in results])
    assert [called for called, _ in calls.calls] == [f"{op}.default" for op in ops]


def test_a_level_may_be_changed_in_place(real_device):
    x = leaf(random((5, 6), torch.float64, real_device))
    assert gradcheck(lambda x: ti.laplacian_pyramid(x, 3)[1].mul_(2), [x])


def test_gradcheck(real_device):
    x = leaf(random((5, 4, 2), torch.float64, real_device))
    levels = [leaf(level) for level in ti.laplacian_pyramid(x, 3, dim=HWC)]
    for function, inputs in [
        (lambda x: tuple(ti.gaussian_pyramid(x, 3, dim=HWC)), [x]),
        (lambda x: tuple(ti.laplacian_pyramid(x, 3, dim=HWC)), [x]),
        (lambda *levels: ti.collapse_pyramid(levels, dim=HWC), levels),
        (lambda band: ti.collapse_pyramid([band, levels[1].detach()], dim=HWC), levels[:1]),
    ]:
        assert gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
        assert gradgradcheck(function, inputs, check_fwd_over_rev=True)
