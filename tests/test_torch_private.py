"""Pins torch's private names. The DTensor one is exercised by test_distributed.py."""

import re
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from torch_imgops import _torch_private

from .support import ROOT


def test_private_names_stay_in_one_file():
    private = re.compile(r"\b(torch|forward_ad|DTensor)(\.\w+)*\._[a-zA-Z]|from torch\S* import _")
    sources = [*(ROOT / "torch_imgops").rglob("*.py"), *(ROOT / "triton_kernels").rglob("*.py")]
    assert [path.name for path in sources if private.search(path.read_text())] == [
        "_torch_private.py"
    ]


def test_a_call_below_autograd_records_nothing():
    x = torch.ones(2, requires_grad=True)
    assert not _torch_private.call_below_autograd(torch.ops.aten.sin.default, x).requires_grad


def test_the_shortcut_to_the_device_is_taken_only_when_nothing_is_in_between(real_device):
    library, answers = torch.library.Library("imgops_probe", "FRAGMENT"), []
    name = library.define(f"on_{real_device.type}(Tensor x) -> Tensor")

    def kernel(keys, x):
        answers.append(_torch_private.only_the_device_is_left(keys))
        return x.sum()

    library.impl(name, kernel, "Autograd", with_keyset=True)
    op, x = getattr(torch.ops.imgops_probe, name), torch.ones(2, device=real_device)
    op(x)
    op(torch.nn.Parameter(x))
    op(x.to("meta"))
    op(torch.complex(x, x).conj().imag)
    torch.func.grad(op)(x)
    with FlopCounterMode(display=False):
        op(x)
    assert answers == [True, True, False, False, False, False]


def test_unpack_dual_gives_the_tangent_or_none():
    x = torch.ones(2)
    assert _torch_private.unpack_dual(x, 0)[1] is None
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(x, 2 * x)
        assert [part.tolist() for part in _torch_private.unpack_dual(dual, 0)] == [[1, 1], [2, 2]]


def test_a_graph_node_works_at_every_level_of_torch_func():
    class Sine(_torch_private.GraphNode):
        @staticmethod
        def save(ctx, x):
            ctx.save_for_backward(x)

        @staticmethod
        def backward(ctx, grad):
            return None, grad * ctx.saved_tensors[0].cos()

    def squared(x):
        return Sine.record(partial(_torch_private.call_below_autograd, torch.sin), x).square()

    x = torch.tensor(0.3)
    torch.testing.assert_close(torch.func.grad(torch.func.grad(squared))(x), 2 * (2 * x).cos())
