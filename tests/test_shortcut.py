"""The functions skip the dispatcher when it has nothing to do, which nobody may be able to tell."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import torch_imgops as ti
from torch_imgops._torch_private import first_kernel

from .support import assert_same, leaf

CALLS = {
    "maximum": lambda x: ti.maximum(x, x),
    "pyr_down": ti.pyr_down,
    "_laplacian_loss": lambda x: ti.laplacian_loss(x, x, 1),
}


@pytest.fixture
def x(real_device):
    return torch.randn(2, 4, device=real_device)


def test_is_taken_by_plain_calls(x):
    assert first_kernel((x, 3)) == "device"
    assert first_kernel((x, torch.nn.Parameter(x))) == "autograd"
    with torch.no_grad(), torch.autocast(x.device.type):
        assert first_kernel((leaf(x),)) == "device"
    with torch.inference_mode():
        assert first_kernel((x.clone(),)) == "device"


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("kind", [TorchFunctionMode, TorchDispatchMode])
def test_modes_see_the_op(x, name, kind):
    seen = []

    def record(self, function, types, args=(), options=None):
        seen.append(str(function))
        return function(*args, **(options or {}))

    hook = "__torch_function__" if kind is TorchFunctionMode else "__torch_dispatch__"
    with type("Recorder", (kind,), {hook: record})():
        CALLS[name](x)
    assert any(function.startswith(f"torch_imgops.{name}") for function in seen)


@pytest.mark.parametrize("name", CALLS)
def test_the_profiler_sees_the_op(x, name):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        CALLS[name](x)
    assert f"torch_imgops::{name}" in [event.name for event in profile.events()]


def test_subclasses_are_kept(x):
    class Frame(torch.Tensor):
        pass

    assert type(ti.maximum(x, x.as_subclass(Frame))) is Frame


def test_lazy_negation_and_zeros_are_resolved(x):
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    assert_same(ti.maximum(negated, x), x.abs())
    assert_same(ti.maximum(torch._efficientzerotensor(x.shape, device=x.device), x), x.relu())


def test_no_graph_is_recorded_below_autograd(x):
    with torch._C._AutoDispatchBelowAutograd():
        assert not ti.pyr_down(leaf(x)).requires_grad
