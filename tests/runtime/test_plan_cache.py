"""A call that looks like an earlier one reuses its plan, which must never show in the result."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

import torch_imgops as ti
from tests.losses import assert_equals_oracle, value_and_gradients
from tests.oracles import assert_is_pyr_up, dense_laplacian_loss
from tests.support import assert_same, leaf, random
from torch_imgops._runtime import plan_cache, selection


def test_new_data_and_new_floats_reuse_one_plan(device, monkeypatch):
    ti.absdiff(random((3, 5), torch.float32, device), 0.25)
    monkeypatch.setattr(selection, "for_device", lambda device: pytest.fail("planned again"))
    inputs = [(random((3, 5), torch.float32, device), n) for n in (0.25, -7.5, float("inf"))]
    results = [ti.absdiff(x, number) for x, number in inputs]
    for result, (x, number) in zip(results, inputs, strict=True):
        assert_same(result, (x - number).abs())


def test_new_loss_weights_reuse_one_plan(device, monkeypatch):
    input, target = torch.randn(2, 3, 4, device=device)
    loss = partial(ti.laplacian_loss, levels=2)
    value_and_gradients(loss, input, target)
    monkeypatch.setattr(selection, "for_device", lambda device: pytest.fail("planned again"))
    for weights in [(0.5, 0), (0, 3)]:
        oracle = partial(dense_laplacian_loss, levels=2, weights=weights)
        assert_equals_oracle(partial(loss, weights=weights), oracle, input, target)


def test_a_full_cache_forgets_only_its_oldest_plan(monkeypatch):
    monkeypatch.setattr(plan_cache, "CAPACITY", 4)
    for length in range(1, 6):
        ti.maximum(torch.ones(length), 0)
    monkeypatch.setattr(selection, "for_device", lambda device: 1 / 0)
    assert [ti.maximum(torch.ones(length), 0).sum() for length in range(2, 6)] == [2, 3, 4, 5]
    with pytest.raises(ZeroDivisionError):
        ti.maximum(torch.ones(1), 0)


def test_a_subclass_of_float_is_planned_as_a_float(device, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    x = torch.tensor([10], dtype=torch.uint8, device=device)
    for default in (torch.float32, torch.float64):
        torch.set_default_dtype(default)
        assert_same(ti.absdiff(x, np.float64(1.5)), torch.tensor([8.5]))
    monkeypatch.setattr(selection, "for_device", lambda device: pytest.fail("planned again"))
    assert ti.absdiff(x, np.float64(2.5)).item() == 7.5


def test_numbers_that_compare_equal_keep_their_own_dtypes(device, request):
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    mask = torch.tensor([False, True], device=device)
    for default in (torch.float32, torch.float64, torch.float32):
        torch.set_default_dtype(default)
        for number, dtype in [(True, torch.bool), (1, torch.int64), (1.0, default)]:
            assert_same(ti.absdiff(mask, number), (~mask).to(dtype))


@pytest.mark.parametrize("wrap", [int, torch.tensor], ids=["number", "0-d CPU tensor"])
def test_an_integer_that_needs_a_wider_type_than_the_last(device, wrap):
    x = torch.tensor([0, 200], dtype=torch.uint8, device=device)
    for number in (5, 2**16 + 5, -(2**32), 5):
        expected = [min(abs(value - number), 255) for value in (0, 200)]
        assert ti.absdiff(x, wrap(number)).tolist() == expected


def test_gradients_follow_a_changing_host_scalar(device):
    x = torch.tensor([1.0, 3.0], device=device, requires_grad=True)
    for level, expected in [(0.0, [1, 1]), (2.0, [0, 1]), (4.0, [0, 0])]:
        result = ti.maximum(torch.tensor(level), x)
        assert torch.autograd.grad(result.sum(), x)[0].tolist() == expected


def test_one_image_with_each_option(device):
    image = random((6, 6, 6), torch.uint8, device)
    choices = [{}, {"rounding": "half_even"}, {"dim": (0, 1)}, {"size": (11, 13)}]
    for options in choices * 2:
        assert_same(ti.pyr_up(image, **options), ti.reference.pyr_up(image, **options))
    assert_is_pyr_up(ti.pyr_up(image.mT), image.mT)


def test_overlap_is_checked_at_every_call(device):
    memory = torch.arange(64.0, device=device)
    ti.maximum(memory[:16], 100.0, out=memory[32:48])
    with pytest.raises(ValueError, match="overlaps part of input"):
        ti.maximum(memory[:16], 100.0, out=memory[8:24])
    assert memory[:32].tolist() == list(range(32))


def test_no_tensor_is_kept_alive(real_device):
    x = leaf(random((4, 4), torch.float32, real_device))
    up = ti.pyr_up(x)
    difference = ti.absdiff(up, torch.tensor(0.5))
    larger = ti.maximum(difference, up)
    # Autograd's device thread would hold the gradient for a moment after it returns.
    with torch.autograd.set_multithreading_enabled(False):
        (gradient,) = torch.autograd.grad(larger.sum(), x)
    out = ti.minimum(gradient, gradient, out=torch.empty_like(gradient))
    memories = [
        weakref.ref(t.untyped_storage()) for t in (x, up, difference, larger, gradient, out)
    ]
    del x, up, difference, larger, gradient, out
    assert [memory() for memory in memories] == [None] * 6


def test_stays_bounded_under_threads(real_device, monkeypatch):
    monkeypatch.setattr(plan_cache, "CAPACITY", 8)
    ramp = torch.arange(64, device=real_device)

    def is_right(n):
        return ti.maximum(ramp[: n % 20], 5).tolist() == [max(i, 5) for i in range(n % 20)]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(400)))
    assert len(plan_cache._plans) <= 8


def test_addresses_are_told_apart_as_finely_as_the_kernels_need():
    pytest.importorskip("triton")
    from torch_imgops.triton_kernels.launch import VECTOR_BYTES

    assert plan_cache.ALIGNMENT % VECTOR_BYTES == 0
