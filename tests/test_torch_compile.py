import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import torch_imgops as ti

from .models import Bands, value_and_gradients
from .oracles import TWINS
from .support import assert_same, random, short


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()
    # A cached graph would not notice a change to our fakes or formulas.
    with torch.compiler.config.patch(force_disable_caches=True):
        yield


@pytest.mark.parametrize(
    ("ops", "memory_format"),
    [(ti, torch.channels_last), (torch.ops.torch_imgops, torch.contiguous_format)],
    ids=["functions, channels_last", "torch.ops, contiguous"],
)
def test_inductor_forward_and_backward(real_device, ops, memory_format):
    model = Bands(ops).to(real_device)
    x = torch.randn(2, 3, 9, 12, device=real_device).contiguous(memory_format=memory_format)
    actual = value_and_gradients(model, x, torch.compile(model, fullgraph=True))
    torch.testing.assert_close(actual, value_and_gradients(Bands(TWINS).to(real_device), x))
    assert actual[0].is_contiguous(memory_format=memory_format)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_odd_and_even_sizes_share_one_graph(real_device, memory_format):
    model, counter = Bands().to(real_device), CompileCounterWithBackend("inductor")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for shape in [(2, 3, 9, 12), (4, 3, 10, 7), (5, 3, 16, 16), (2, 3, 5, 21)]:
        x = torch.randn(shape, device=real_device).contiguous(memory_format=memory_format)
        expected = value_and_gradients(model, x)
        torch.testing.assert_close(value_and_gradients(model, x, compiled), expected)
    assert counter.frame_count == 1


def test_a_bad_symbolic_size_is_refused_when_it_runs():
    compiled = torch.compile(
        lambda x, like: ti.pyr_up(x, like.shape), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    assert compiled(torch.zeros(3, 4), torch.zeros(5, 9)).shape == (5, 9)
    with pytest.raises(ValueError, match="size must be"):
        compiled(torch.zeros(3, 4), torch.zeros(5, 12))


def test_out_and_integers(real_device):
    def step(frame, brightest, canvas):
        up = ti.pyr_up(frame, dim=(0, 1), rounding="half_even")
        ti.absdiff(up, 300, out=canvas[1:, :, 1:])
        return ti.maximum(brightest, up, out=brightest)

    shapes = [(4, 5, 3), (8, 10, 3), (9, 10, 4)]
    actual = [random(shape, torch.uint8, real_device) for shape in shapes]
    expected = [x.clone() for x in actual]
    assert torch.compile(step, fullgraph=True)(*actual) is actual[1]
    step(*expected)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("numbers", [(3, 200, -7), (0.5, 2.25, -1.0)], ids=str)
def test_a_number_may_change_between_calls(numbers):
    compiled = torch.compile(ti.absdiff, fullgraph=True, backend="aot_eager")
    x = random((9,), torch.uint8)
    for number in numbers:
        assert_same(compiled(x, number), ti.absdiff(x, number))


def test_a_batch_whose_length_depends_on_data():
    def keep_bright(x):
        kept = x[x.mean((1, 2, 3)) > 0]
        return ti.absdiff(ti.pyr_up(kept), ti.pyr_up(ti.maximum(kept, x[0])))

    x = torch.randn(9, 2, 3, 4)
    assert_same(torch.compile(keep_bright, fullgraph=True, backend="aot_eager")(x), keep_bright(x))


@pytest.mark.gpu
def test_reduce_overhead_replays_on_new_data():
    model = Bands().cuda()
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    torch._dynamo.utils.counters.clear()
    for _ in range(4):
        x = torch.randn(2, 3, 17, 24, device="cuda")
        torch.compiler.cudagraph_mark_step_begin()
        actual = [t.clone() for t in value_and_gradients(model, x, compiled)]
        torch.testing.assert_close(actual, list(value_and_gradients(model, x)))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]
