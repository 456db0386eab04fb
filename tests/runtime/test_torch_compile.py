import math
import re
import shutil
import sys
import types

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code

import torch_imgops as ti
from tests.models import Bands, Change, Collage, Restorer, value_and_gradients
from tests.oracles import TWINS
from tests.support import (
    FLOATS,
    POINTWISE,
    PYRAMID_INTEGERS,
    ROOT,
    assert_all_same,
    assert_same,
    channels_last,
    leaf,
    limits,
    random,
    run_python,
    short,
    slow,
)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    """Graphs are traced afresh. Compiled C++ and its headers may come from the cache."""
    torch.compiler.reset()
    with (
        torch._inductor.config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


@pytest.mark.parametrize(
    ("ops", "memory_format"),
    [(ti, torch.channels_last), (torch.ops.torch_imgops, torch.contiguous_format)],
    ids=["functions, channels_last", "torch.ops, contiguous"],
)
@pytest.mark.slow
def test_inductor_forward_and_backward(real_device, ops, memory_format):
    model = Bands(ops).to(real_device)
    x = torch.randn(2, 3, 9, 12, device=real_device).contiguous(memory_format=memory_format)
    actual = value_and_gradients(model, x, torch.compile(model, fullgraph=True))
    torch.testing.assert_close(actual, value_and_gradients(Bands(TWINS).to(real_device), x))
    assert actual[0].is_contiguous(memory_format=memory_format)


@pytest.mark.slow
def test_odd_and_even_sizes_share_one_graph(real_device):
    model, counter = Bands().to(real_device), CompileCounterWithBackend("inductor")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for shape in [(2, 3, 9, 12), (4, 3, 10, 7), (5, 3, 16, 16), (2, 3, 5, 21)]:
        x = channels_last(torch.randn(shape, device=real_device))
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


@pytest.mark.parametrize("dtype", [torch.uint8, *slow(torch.float32)], ids=short)
def test_out(real_device, dtype):
    def step(frame, brightest, canvas):
        up = ti.pyr_up(frame, dim=(0, 1), rounding="half_even")
        ti.absdiff(up, 300, out=canvas[1:, :, 1:])
        return ti.maximum(brightest, up, out=brightest)

    shapes = [(4, 5, 3), (8, 10, 3), (9, 10, 4)]
    actual = [random(shape, dtype, real_device) for shape in shapes]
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


@pytest.mark.parametrize("numbers", [(3, 200, -7), (0.5, 2.25, -1.0)], ids=str)
def test_a_threshold_may_change_between_calls(numbers):
    compiled = torch.compile(ti.absdiff_count, fullgraph=True, backend="aot_eager")
    x = random((9, 4), torch.uint8)
    for number in numbers:
        assert_same(compiled(x, 9, number, 1), ti.absdiff_count(x, 9, number, 1))


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True)
def test_a_batch_whose_length_depends_on_data():
    def keep_bright(x):
        kept = x[x.mean((1, 2, 3)) > 0]
        change = ti.absdiff(ti.pyr_up(kept), ti.pyr_up(ti.maximum(kept, x[0])))
        return change + ti.absdiff_mean(kept, x[0]) + ti.amax(kept, (2, 3), keepdim=True)

    x = torch.randn(9, 2, 3, 4)
    assert_same(torch.compile(keep_bright, fullgraph=True, backend="aot_eager")(x), keep_bright(x))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [Bands, Restorer, Change, Collage])
def test_reduce_overhead_replays_on_new_data(kind):
    model = kind().cuda()
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    torch._dynamo.utils.counters.clear()
    for _ in range(4):
        x = torch.randn(2, 3, 17, 24, device="cuda")
        torch.compiler.cudagraph_mark_step_begin()
        actual = [t.clone() for t in value_and_gradients(model, x, compiled)]
        torch.testing.assert_close(actual, list(value_and_gradients(model, x)))
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def compile_and_count_our_ops(function, *inputs):
    """The result, and how many calls of our ops are left in the code that Inductor wrote."""
    result, code = run_and_get_code(torch.compile(function, fullgraph=True), *inputs)
    return result, len(re.findall(r"= torch.ops.torch_imgops\.", "".join(code)))


@pytest.mark.parametrize("dtype", [torch.uint8, *slow(*PYRAMID_INTEGERS[1:], *FLOATS)], ids=short)
def test_pointwise_ops_fuse_and_keep_their_bits(real_device, dtype):
    def every_op(a, b):
        results = [getattr(ti, name)(a, other) for name in POINTWISE for other in (b, 300, -5)]
        return [*results, ti.absdiff(a, b, out_dtype=torch.float32), ti.maximum(a, 0.1)]

    a, b = (random((67, 3), dtype, real_device).T for _ in range(2))
    if dtype.is_floating_point:
        info = torch.finfo(dtype)
        edges = [math.nan, math.inf, info.max, -info.max, info.tiny / 4, 0]
    else:
        edges = [*limits(dtype), 0, 1, 2, 3]
    edges = torch.tensor(edges, dtype=dtype)
    a[0, :36], b[0, :36] = (x.flatten() for x in torch.broadcast_tensors(edges, edges[:, None]))
    results, left = compile_and_count_our_ops(every_op, a, b)
    assert left == 0
    for result, expected in zip(results, every_op(a, b), strict=True):
        assert_same(result, expected)
        assert result.stride() == expected.stride()


@pytest.mark.slow
def test_fused_gradients_keep_their_ties_and_nan(real_device):
    def gradients(call):
        inputs = [leaf(x.contiguous()) for x in torch.broadcast_tensors(values, values[:, None])]
        results = call(*inputs)
        return [torch.autograd.grad(y.sum(), inputs, retain_graph=True) for y in results]

    def every_op(a, b):
        return [getattr(ti, name)(a, b) + getattr(ti, name)(b, 1) for name in POINTWISE]

    values = torch.tensor([0, 1, -2, math.inf, math.nan], device=real_device)
    with torch._functorch.config.patch(donated_buffer=False):
        actual, code = run_and_get_code(gradients, torch.compile(every_op, fullgraph=True))
    assert len(code) == 2
    assert "= torch.ops.torch_imgops" not in "".join(code)
    assert_all_same(actual, gradients(every_op))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=short)
@pytest.mark.slow
def test_operands_are_still_rounded_to_16_bits(real_device, dtype):
    def function(a, b):
        return ti.absdiff(a, b), ti.maximum(a, 0.1), ti.minimum(a, 2049), ti.absdiff(a, 0.1)

    def with_gradients(call):
        results = call(a, b)
        return [*results, *(torch.autograd.grad(y.sum(), a, retain_graph=True)[0] for y in results)]

    a = leaf(torch.tensor([0.1, 2048, 1]).to(real_device, dtype))
    b = torch.tensor([3, 2049, 2051], dtype=torch.int16, device=real_device)
    with torch._functorch.config.patch(donated_buffer=False):
        actual = with_gradients(torch.compile(function, fullgraph=True))
    assert_all_same(actual, with_gradients(function))


def test_wide_integers_still_reach_bfloat16_through_float32(real_device):
    compiled = torch.compile(ti.absdiff, fullgraph=True)
    a = torch.tensor([1858076646, 0], dtype=torch.int32, device=real_device)
    assert compiled(a, a.flip(0), out_dtype=torch.bfloat16).tolist() == [1862270976] * 2


@pytest.mark.parametrize(
    ("kind", "compiler"),
    [(Bands, "inductor"), (Restorer, "inductor"), (Change, "aot_eager"), (Collage, "aot_eager")],
)
@pytest.mark.slow
def test_compiled_autograd_of_an_eager_forward_pass(real_device, kind, compiler):
    model, counter = kind().to(real_device), CompileCounterWithBackend(compiler)
    x = leaf(torch.randn(2, 3, 9, 12, device=real_device))
    loss = model(x).square().sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend=counter, fullgraph=True)):
        loss.backward()
    assert counter.frame_count == 1
    expected = value_and_gradients(kind(TWINS).to(real_device), x)[1:]
    torch.testing.assert_close([x.grad, *(p.grad for p in model.parameters())], list(expected))


@pytest.mark.slow
def test_the_disk_cache_serves_the_same_code_but_not_an_upgrade(tmp_path):
    program = """
import torch, torch_imgops
compiled = torch.compile(lambda x: torch.ops.torch_imgops.absdiff(x, x + 3), fullgraph=True)
print(compiled(torch.ones(1)).item(), torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"])
"""
    shutil.copytree(ROOT / "torch_imgops", tmp_path / "torch_imgops")
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    printed = [run_python("-c", program, cwd=tmp_path, **cache).split() for _ in range(2)]
    formulas = tmp_path / "torch_imgops" / "_core" / "pointwise_table.py"
    formulas.write_text(formulas.read_text().replace(").abs(), result)", ").square(), result)"))
    printed.append(run_python("-c", program, cwd=tmp_path, **cache).split())
    assert printed == [["3.0", "0"], ["3.0", "1"], ["9.0", "0"]]


def test_the_number_of_levels_may_change_between_calls():
    compiled = torch.compile(ti.laplacian_pyramid, fullgraph=True, backend="aot_eager")
    x = torch.randn(9, 7)
    for levels in (2, 3, 1):
        assert_all_same(compiled(x, levels), ti.laplacian_pyramid(x, levels))


def test_what_cannot_be_fused_stays_an_op(real_device):
    def function(a, b, c):
        return ti.absdiff(a, b, out_dtype=torch.uint64), ti.maximum(c, 2**40)

    inputs = [random((9,), dtype, real_device) for dtype in (torch.int64, torch.int64, torch.uint8)]
    results, left = compile_and_count_our_ops(function, *inputs)
    assert left == 2
    for result, expected in zip(results, function(*inputs), strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize(
    ("memory_format", "compiler", "kind"),
    [
        (torch.channels_last, "inductor", Restorer),
        (torch.contiguous_format, "inductor", Change),
        (torch.channels_last, "aot_eager", Change),
        (torch.contiguous_format, "aot_eager", Collage),
        (torch.channels_last, "inductor", Collage),
    ],
    ids=short,
)
@pytest.mark.slow
def test_pyramids_and_reductions_of_any_size_share_one_graph(
    real_device, memory_format, compiler, kind
):
    model, counter = kind().to(real_device), CompileCounterWithBackend(compiler)
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for shape in [(2, 3, 9, 12), (4, 3, 10, 7), (5, 3, 16, 16)]:
        x = torch.randn(shape, device=real_device).contiguous(memory_format=memory_format)
        expected = value_and_gradients(kind(TWINS).to(real_device), x)
        torch.testing.assert_close(value_and_gradients(model, x, compiled), expected)
    assert counter.frame_count == 1


@pytest.mark.parametrize("kind", [torch.as_tensor, torch.nn.Parameter])
def test_an_import_causes_no_new_graph(monkeypatch, kind):
    monkeypatch.delitem(sys.modules, "torchvision.tv_tensors", raising=False)
    x, counter = kind(torch.rand(4, 6)), CompileCounterWithBackend("eager")
    compiled = torch.compile(lambda x: ti.pyr_up(x), fullgraph=True, backend=counter)
    compiled(x)
    monkeypatch.setitem(sys.modules, "imported_later", types.ModuleType("imported_later"))
    torch.testing.assert_close(compiled(x), ti.pyr_up(x))
    assert counter.frame_count == 1


def test_each_pyramid_stays_one_op(real_device):
    def pyramids(x):
        gaussian, bands = ti.gaussian_pyramid(x, 3), ti.laplacian_pyramid(x, 3)
        blends = ti.blend(x[0], x[1], x[0] > 99, 3), ti.blend_stack(x, x > 99, 3)
        images = ti.collapse_pyramid(bands, out_dtype=torch.uint8), ti.scale_bands(x, (2, 1))
        return *gaussian, *images, *blends, ti.fill_holes(x, x > 99)

    x = torch.randint(256, (2, 9, 12), dtype=torch.uint8, device=real_device)
    actual, code = run_and_get_code(torch.compile(pyramids, fullgraph=True), x)
    called = re.findall(r"= torch.ops.torch_imgops\.(\w+)", "".join(code))
    jobs = [
        "blend",
        "blend_stack",
        "collapse",
        "fill_holes",
        "gaussian",
        "laplacian",
        "scale_bands",
    ]
    assert sorted(called) == [f"_{job}_levels" for job in jobs]
    assert actual[0] is x
    assert_all_same(actual, pyramids(x))


@pytest.mark.parametrize(
    "form",
    [{}, *slow({"reduction": "none"}, {"penalty": "l2"}, {"mask_mode": "sampled"})],
    ids=str,
)
def test_the_loss_stays_fused(real_device, form):
    def gradient(loss):
        return torch.autograd.grad(loss(prediction, target, mask).sum(), prediction)

    mask = torch.rand(5, 8, device=real_device) if form else None
    prediction, target = torch.randn(2, 3, 5, 8, device=real_device)
    prediction = leaf(prediction.half())
    loss = ti.nn.LaplacianLoss(4, weights=(1, 2, 4, 0), **form)
    actual, code = run_and_get_code(gradient, torch.compile(loss, fullgraph=True))
    called = re.findall(r"= torch.ops.torch_imgops\.(\w+)", "".join(code))
    assert called == ["_laplacian_loss_bands", "_laplacian_loss_gradient"]
    assert_all_same(actual, gradient(loss))


def test_integer_pyramids(real_device):
    def round_trip(x):
        band, *rest = ti.laplacian_pyramid(x, 5)
        narrow = ti.collapse_pyramid([band.float(), *rest], out_dtype=torch.uint8)
        return ti.collapse_pyramid([band, *rest]), ti.gaussian_pyramid(x, 2)[1], narrow

    image = random((3, 5, 8), torch.uint8, real_device)
    results = torch.compile(round_trip, fullgraph=True)(image)
    assert_all_same(results, (image.short(), ti.pyr_down(image), round_trip(image)[2]))


@pytest.mark.slow
def test_a_target_made_in_inference_mode(real_device):
    x = leaf(torch.rand(3, 8, device=real_device))
    with torch.inference_mode():
        target = torch.rand(3, 8, device=real_device)
    losses = torch.compile(ti.absdiff_mean, fullgraph=True)(x, target), (x - target).abs().mean()
    torch.testing.assert_close(*[torch.autograd.grad(loss, x) for loss in losses])
