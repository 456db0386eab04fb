"""The reference makes no float64 tensor of its own, since MPS has none."""

import math
from fractions import Fraction

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import torch_imgops as ti
from tests.models import Bands, Change, Collage, Restorer, value_and_gradients
from tests.support import random, short
from torch_imgops import _eager
from torch_imgops._core.backend import Extent
from torch_imgops._eager import chunks, reducing


class NoFloat64(TorchDispatchMode):
    """A 0-d tensor is let through, as a number that stays on the CPU."""

    def __torch_dispatch__(self, op, types, args=(), options=None):
        result = op(*args, **(options or {}))
        if getattr(result, "dtype", None) == torch.float64 and result.dim():
            raise TypeError(f"{op} made a float64 tensor")
        return result


@pytest.fixture(autouse=True)
def _watch_the_reference(monkeypatch, _on_the_reference):
    """A mode is off within a kernel, so each plan enters it."""

    def watched(planner):
        return lambda *args, **options: in_mode(planner(*args, **options))

    def in_mode(plan):
        def run(*args):
            with NoFloat64():
                plan(*args)

        return plan and run

    for name, planner in vars(_eager.Reference).items():
        if name.startswith("plan_"):
            monkeypatch.setattr(_eager.Reference, name, watched(planner))


def test_the_watch_sees_float64():
    with pytest.raises(TypeError, match="made a float64 tensor"):
        ti.pyr_up(torch.ones(2, 2, dtype=torch.float64))


@pytest.mark.parametrize("kind", [Bands, Restorer, Change, Collage])
def test_every_op_and_gradient(kind):
    assert all(x.isfinite().all() for x in value_and_gradients(kind(), torch.randn(2, 3, 9, 12)))


@pytest.mark.parametrize(
    "dtype", [torch.uint8, torch.int32, torch.float16, torch.float32], ids=short
)
def test_a_mean_of_a_thousand_chunks(monkeypatch, dtype):
    monkeypatch.setattr(chunks, "_CPU_BYTES", 256)
    values = (
        torch.full((2, 70001), 0.7, dtype=dtype)
        if dtype.is_floating_point
        else random((2, 70001), dtype)
    )
    expected = values.double().abs().mean(1).float()
    bound = 2 * torch.finfo(torch.float32).eps * dtype.is_floating_point
    torch.testing.assert_close(ti.absdiff_mean(values, 0, 1), expected, rtol=bound, atol=0)


@pytest.mark.parametrize("count", [3, 2**24 + 1, 10**9 + 7, 2**31])
def test_an_integer_mean_is_the_nearest_float32(count):
    ties = [(2**24 + odd) * count + step for odd in (1, 3) for step in (-1, 0, 1)]
    sums = [0, 1, count, *ties, *(torch.randint(2**k, ()).item() * 7 for k in range(60))]
    sums = [total for total in sums if total < count * 2**32]
    means = reducing._mean(torch.tensor(sums), Extent([], count, 2**32 - 1, torch.int64, None))
    for total, mean in zip(sums, means, strict=True):
        candidates = [mean, *(mean.nextafter(torch.tensor(x)) for x in (-math.inf, math.inf))]
        own, *others = (abs(Fraction(x.item()) - Fraction(total, count)) for x in candidates)
        assert own < min(others) or (own == min(others) and mean.view(torch.int32) % 2 == 0)
