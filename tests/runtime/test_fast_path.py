"""The fast path must show in nothing but the time, and the package must work without it."""

import os

import pytest
import torch
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import torch_imgops as ti
from tests.support import assert_same, leaf, run_python
from torch_imgops._core import allocation
from torch_imgops._runtime import fast_path

CALLS = {
    "maximum": lambda x: ti.maximum(x, x),
    "pyr_down": ti.pyr_down,
    "laplacian_loss": lambda x: ti.laplacian_loss(x, x, 1),
    "collapse_pyramid": lambda x: ti.collapse_pyramid([x, x[::2, ::2]]),
}
FUSED = {"laplacian_loss": "_laplacian_loss_bands", "collapse_pyramid": "_collapse_levels"}


@pytest.fixture
def x(real_device):
    """Each call has been made with it before, so there is a shortcut to resist."""
    image = torch.randn(2, 4, device=real_device)
    for call in [*CALLS.values()] * 2:
        call(image)
    return image


def test_is_taken_by_plain_calls(x):
    def chosen(*args):
        return fast_path.choose(args, "with a graph", "without")

    assert chosen(x, 3) == "without"
    assert chosen(x, torch.nn.Parameter(x)) == "with a graph"
    with torch.no_grad(), torch.autocast(x.device.type):
        assert chosen(leaf(x)) == "without"
    with torch.inference_mode():
        assert chosen(x.clone()) == "without"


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
    # Below autograd, a composite op has become its fused one.
    if kind is TorchDispatchMode:
        name = FUSED.get(name, name)
    assert any(function.startswith(f"torch_imgops.{name}.") for function in seen)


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


# Each child process spoils one name before it imports the package, and prints what it then gets.
SPOILING = """
import operator, os, sys, torch

def check(name, how):
    path, _, attribute = name.rpartition(".")
    if how == "no module":
        sys.modules[name] = None
    elif how == "missing":
        delattr(operator.attrgetter(path)(torch) if path else torch, attribute)
    else:
        setattr(operator.attrgetter(path)(torch) if path else torch, attribute, lambda: None)
    import torch_imgops as ti
    torch.autograd.forward_ad._current_level = -1  # torch's own forward mode needs this one

    x = torch.full((2, 4), 7.0, requires_grad=True)
    out = ti.maximum(x.detach(), 9, out=torch.empty(2, 4))
    total = lambda x: ti.absdiff(ti.pyr_up(ti.pyr_down(x)), 5).sum() + ti.laplacian_loss(x, out, 2)
    slopes = torch.autograd.grad(total(x), x)[0].sum(), torch.func.grad(total)(x).sum()
    print(total(x).item(), *(s.item() for s in slopes), ti._runtime.shortcuts, flush=True)

torch.func.grad(torch.sum)(torch.ones(1))  # the children then need not import what this does
for name, how in zip(sys.argv[1::2], sys.argv[2::2]):
    if not os.fork():
        check(name, how)
        os._exit(0)
    assert os.wait()[1] == 0, (name, how)
"""
PRIVATE_NAMES = [
    "_unpack_dual",
    "_C._dispatch_keys",
    "_C._dispatch_tls_local_include_set",
    "_C._autograd._profiler_enabled",
    "DispatchKeySet.raw_repr",
    "autograd.forward_ad._current_level",
]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_the_public_route_serves_when_a_private_name_is_missing_or_changed():
    spoilt = [(name, how) for name in PRIVATE_NAMES for how in ("missing", "changed")]
    spoilt.append(("torch_imgops._runtime.fast_path", "no module"))
    spoilt += [("_C._dynamo.guards.TensorGuards", how) for how in ("missing", "changed")]
    arguments = [word for pair in spoilt for word in pair]
    printed = run_python("-c", SPOILING, *arguments, CUDA_VISIBLE_DEVICES="")
    assert printed.splitlines() == ["18.0 7.0 7.0 None"] * len(spoilt)


@pytest.mark.gpu
@pytest.mark.parametrize("changed", [None, lambda: None, lambda *_: torch.empty(0)])
def test_the_public_allocator_serves_when_the_private_one_is_gone(monkeypatch, request, changed):
    allocation.allocator.cache_clear()
    request.addfinalizer(allocation.allocator.cache_clear)
    monkeypatch.delattr(torch._C._dynamo.guards, "_empty_strided_cuda")
    if changed:
        monkeypatch.setattr(torch._C._dynamo.guards, "_empty_strided_cuda", changed, raising=False)
    x = torch.arange(6.0, device="cuda")
    for _ in ("planned", "from the plan cache"):
        assert_same(ti.maximum(x, 2), x.clamp(min=2))


def test_a_shortcut_serves_only_calls_that_look_the_same(x, monkeypatch):
    def thrice(x):
        return [ti.absdiff(x, 1.0) for _ in ("planned", "cached", "by a shortcut")][-1]

    thrice(x)
    with monkeypatch.context() as patch:
        patch.setattr(fast_path, "choose", lambda *_: pytest.fail("took no shortcut"))
        assert_same(ti.absdiff(x, 2.5), (x - 2.5).abs())
    unaligned, negated = x.new_ones(9)[1:].view(2, 4), torch._neg_view(x)
    for other in (x.T.contiguous().T, unaligned, negated, x.double(), x.cpu()):
        assert_same(thrice(other), (other - 1).abs())
        thrice(x)
    with torch.no_grad():
        assert not thrice(leaf(x)).requires_grad
    assert thrice(leaf(x)).requires_grad
    thrice(x)
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(thrice(forward_ad.make_dual(x, x))).tangent is not None
    assert_same(torch.vmap(thrice)(x[None])[0], thrice(x))


def freed(x, offset):
    """As FSDP leaves a parameter between uses."""
    view = x.new_empty(offset + x.numel())[offset:].view_as(x)
    view.untyped_storage().resize_(0)
    return view


ODD_TENSORS = {
    "nested": (lambda x: torch.nested.nested_tensor([*x]), TypeError, "unbind"),
    "jagged": (lambda x: torch.nested.nested_tensor([*x], layout=torch.jagged), TypeError, "unb"),
    "coo": (torch.Tensor.to_sparse, TypeError, "to_dense"),
    "csr": (torch.Tensor.to_sparse_csr, TypeError, "to_dense"),
    "freed": (lambda x: freed(x, 0), RuntimeError, "has no memory"),
    "freed, with an offset": (lambda x: freed(x, 4), RuntimeError, "has no memory"),
}
PLACES = {
    "input": lambda x, y: ti.absdiff(y, x),
    "other": ti.absdiff,
    "out": lambda x, y: ti.maximum(x, x, out=y),
    "mask": lambda x, y: ti.blend(x, x, y, 1),
    "mask of the loss": lambda x, y: ti.laplacian_loss(x, x, 1, mask=y),
    "level": lambda x, y: ti.collapse_pyramid([x.repeat(2, 2), y]),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ODD_TENSORS)
def test_an_odd_tensor_gets_its_error_on_a_cold_cache_and_a_warm_one(real_device, kind, place):
    (make, error, message), call = ODD_TENSORS[kind], PLACES[place]
    x, y = torch.rand(2, 2, 4, device=real_device)
    for _ in ("cold", "planned", "cached", "with a shortcut"):
        with pytest.raises(error, match=message):
            call(x, make(y))
        call(x, y)
