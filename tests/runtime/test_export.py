import contextlib
import itertools
import warnings
from functools import partial

import onnxruntime
import pytest
import torch
from torch.export import Dim

import torch_imgops as ti
from tests.models import AllModels, Bands, Change, Collage, Restorer
from tests.support import (
    POINTWISE,
    REDUCTIONS,
    assert_same,
    operands_of,
    random,
    run_python,
    short,
)

ANY_IMAGES = ({0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
OTHER_SHAPES = [(4, 3, 10, 7), (3, 3, 15, 20)]


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def run_in_new_process(load, tmp_path, model, device):
    inputs = [torch.randn(shape, device=device) for shape in OTHER_SHAPES]
    torch.save(inputs, tmp_path / "inputs.pt")
    code = f"""
import sys, torch, torch_imgops
model = {load}
torch.save([model(x) for x in torch.load(sys.argv[2])], sys.argv[2])
"""
    run_python("-c", code, tmp_path / "model.pt2", tmp_path / "inputs.pt")
    torch.testing.assert_close(torch.load(tmp_path / "inputs.pt"), [model(x) for x in inputs])


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.slow
def test_exported_program_runs_in_a_new_process(real_device, tmp_path, strict):
    model, x = AllModels().to(real_device), torch.randn(2, 3, 9, 12, device=real_device)
    program = torch.export.export(model, (x,), dynamic_shapes=ANY_IMAGES, strict=strict)
    for op in ("pyr_up", "laplacian_loss", "amax", "blend_stack"):
        assert f"torch_imgops.{op}.default" in str(program.graph)
    torch.export.save(program, tmp_path / "model.pt2")
    run_in_new_process("torch.export.load(sys.argv[1]).module()", tmp_path, model, real_device)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_the_ops_put_no_constraint_on_named_sizes(memory_format):
    model = Call(lambda x: ti.absdiff(ti.pyr_up(x), ti.maximum(ti.pyr_up(x), x[:, :, :1, :1])))
    x = torch.randn(2, 3, 9, 12).contiguous(memory_format=memory_format)
    sizes = ({0: Dim("batch"), 2: Dim("height"), 3: Dim("width")},)
    program = torch.export.export(model, (x,), dynamic_shapes=sizes).run_decompositions()
    assert "torch_imgops.absdiff" in str(program.graph)
    other = torch.randn(5, 3, 4, 3)
    assert_same(program.module()(other), model(other))


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_the_reductions_put_no_constraint_on_named_sizes(memory_format, dtype):
    model = Call(lambda x: (ti.absdiff_mean(x, 3, (1, 2, 3)), ti.absdiff_max(x, x[:1], 1)))
    x = random((2, 3, 9, 12), dtype).contiguous(memory_format=memory_format)
    sizes = ({0: Dim("batch"), 2: Dim("height"), 3: Dim("width")},)
    program = torch.export.export(model, (x,), dynamic_shapes=sizes).run_decompositions()
    other = random((5, 3, 4, 3), dtype)
    torch.testing.assert_close(program.module()(other), model(other), rtol=0, atol=0)


@pytest.mark.parametrize("decomposed", [False, True])
def test_exported_pyramids_take_transforms(decomposed):
    def edit(x):
        band, low = ti.laplacian_pyramid(x.sin(), 2)
        return ti.collapse_pyramid([band.sin(), low * ti.gaussian_pyramid(x, 2)[1]]).square().sum()

    x = torch.randn(5, 6)
    program = torch.export.export(Call(edit), (x,))
    module = (program.run_decompositions() if decomposed else program).module()
    assert ("_laplacian_levels" in module.code) == decomposed
    for transform in (torch.func.grad, torch.func.jacfwd):
        torch.testing.assert_close(transform(module)(x), transform(edit)(x))
    torch.testing.assert_close(torch.vmap(module)(x.expand(2, 5, 6)), edit(x).expand(2))


def test_an_exported_loss_has_gradients():
    model, x = Restorer(), torch.randn(2, 3, 9, 12)
    (expected,) = torch.autograd.grad(model(x.requires_grad_()), x)
    program = torch.export.export(model, (x.detach(),))
    torch.testing.assert_close(torch.func.grad(program.module())(x.detach()), expected)
    decomposed = program.run_decompositions().module()
    assert_same(torch.autograd.grad(decomposed(x), x)[0], expected)
    with pytest.raises(RuntimeError, match="before run_decompositions"):
        torch.func.grad(decomposed)(x.detach())


@pytest.mark.slow
def test_aot_inductor_package_runs_in_a_new_process(real_device, tmp_path):
    model, x = AllModels().to(real_device), torch.randn(2, 3, 9, 12, device=real_device)
    program = torch.export.export(model, (x,), dynamic_shapes=ANY_IMAGES)
    torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "model.pt2"))
    load = "torch._inductor.aoti_load_package(sys.argv[1])"
    run_in_new_process(load, tmp_path, model, real_device)


def twin_for(function, x):
    """Symbolic sizes take most of an export's time, so only bytes have them."""
    if x.dtype != torch.uint8:
        return onnx_twin(Call(function).eval(), x, None)
    return onnx_twin(Call(function).eval(), random((2, 3, 9, 12), x.dtype))


def onnx_twin(model, x, dynamic_shapes=ANY_IMAGES):
    program = torch.onnx.export(model, (x,), dynamic_shapes=dynamic_shapes, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (input,) = session.get_inputs()

    def run(x):
        results = session.run(None, {input.name: x.numpy()})
        # uint64 comes back under a second NumPy name, which torch refuses.
        return [torch.from_numpy(y.view(y.dtype.name)) for y in results]

    return run


@pytest.mark.parametrize(
    ("ops", "mode"),
    [
        (ti, contextlib.nullcontext),
        pytest.param(torch.ops.torch_imgops, torch.no_grad, marks=pytest.mark.slow),
        pytest.param(torch.ops.torch_imgops, torch.inference_mode, marks=pytest.mark.slow),
    ],
)
def test_onnx_needs_no_set_up(ops, mode):
    model = Bands(ops).eval()
    x = torch.randn(2, 3, 9, 12)
    with mode():
        run = onnx_twin(model, x)
    for shape in [*OTHER_SHAPES, (1, 3, 1, 2)]:
        x = torch.randn(shape)
        assert_same(run(x)[0], model(x))


@pytest.mark.slow
@pytest.mark.skipif(torch.__version__ < "2.11", reason="its exporter refuses sides that may be 1")
def test_onnx_fills_holes_up_to_the_bound_of_a_size_and_asks_for_one():
    model, x = Call(lambda x: ti.fill_holes(x, x > 1)).eval(), torch.randn(1, 2, 2, 3)
    with pytest.raises(torch.onnx.OnnxExporterError, match="give it a small bound"):
        onnx_twin(model, x, ({3: Dim("width")},))
    run = onnx_twin(model, x, ({3: Dim("width", max=8)},))
    (x := torch.zeros(1, 2, 2, 8))[..., 0] = 2 + torch.rand(2, 2)
    torch.testing.assert_close(run(x)[0], model(x))


@pytest.mark.slow
def test_onnx_filters_serve_every_small_size():
    def filters(x):
        low = ti.pyr_down(x)
        return low, ti.pyr_up(x), ti.pyr_up(low, x.shape[-2:]), *ti.laplacian_pyramid(x, 2)

    sizes = ({0: Dim("batch"), 2: Dim("height"), 3: Dim("width")},)
    run = onnx_twin(Call(filters).eval(), torch.randn(2, 3, 9, 12), sizes)
    for size in itertools.product(range(1, 7), repeat=2):
        x = torch.randn(1, 3, *size)
        x[0, 0, -1, 0] = torch.inf
        torch.testing.assert_close(run(x), list(filters(x)), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "dtype",
    [torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32, torch.float16, torch.float64],
    ids=short,
)
@pytest.mark.slow
def test_onnx_gives_the_same_bits_for_every_op(dtype):
    def every_op(x):
        a, b, (height, width) = x[:, :1], x[:, 1:], x.shape[-2:]
        return (
            *(getattr(ti, name)(a, other) for name in POINTWISE for other in (b, 300, -5)),
            ti.absdiff(a, b, out_dtype=torch.float32),
            ti.maximum(a, b, out=torch.empty_like(b)),
            ti.pyr_up(x),
            ti.pyr_down(x),
            ti.pyr_down(x.permute(0, 2, 3, 1), dim=(1, 2), rounding="half_even"),
            ti.collapse_pyramid([x, ti.pyr_down(x)]),
            ti.collapse_pyramid([x.float() * 99, ti.pyr_down(x)], out_dtype=torch.uint8),
            *(() if dtype == torch.int32 else ti.laplacian_pyramid(x, 2)),
            ti.pyr_up(x, (2 * height + 1, 2 * width + 1), rounding="half_even"),
            ti.pyr_up(x.permute(0, 2, 3, 1), (2 * height - 1, 2 * width), dim=(1, 2)),
        )

    x = random((3, 3, 4, 7), dtype)
    run = twin_for(every_op, x)
    if dtype.is_floating_point:
        x[0, :2, 0, 0] = x[1, 0, 1, 1] = x[2, 1, 2, 2] = torch.nan
    torch.testing.assert_close(run(x), list(every_op(x)), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.int32, torch.uint32, torch.int64, torch.uint64], ids=short
)
@pytest.mark.slow
def test_onnx_saturates_wide_integers(dtype):
    def every_op(x):
        a, b = x[:, :1], x[:, 1:]
        return (
            *(getattr(ti, name)(a, other) for name in POINTWISE for other in (b, 300)),
            *(ti.absdiff(a, b, out_dtype=d) for d in (torch.uint8, torch.int32, torch.float64)),
        )

    x = random((3, 3, 4, 7), dtype)
    run = twin_for(every_op, x)
    for result, expected in zip(run(x), every_op(x), strict=True):
        assert_same(result, expected)


@pytest.mark.parametrize(
    "dtype",
    [
        *(torch.bool, torch.uint8, torch.uint16, torch.int16, torch.int32, torch.uint32),
        *(torch.int64, torch.uint64, torch.float16, torch.float64),
    ],
    ids=short,
)
@pytest.mark.slow
def test_onnx_takes_the_reductions(dtype):
    names = REDUCTIONS[2:] if dtype in (torch.int64, torch.uint64) else REDUCTIONS
    threshold = 0.1 if dtype.is_floating_point else 2 ** (8 * dtype.itemsize - 2) - 0.5

    def every_op(x):
        calls = [(x[:, 1:], None, False), (x[:, 1:], (2, 3), True), (3, 1, False)]
        return [
            getattr(ti, name)(*operands_of(name, x[:, :2], other, threshold), *options)
            for name in names
            for other, *options in calls
        ]

    x = random((3, 3, 40, 7), dtype)
    run = twin_for(every_op, x)
    if dtype.is_floating_point:
        x[0, 1, 0, 0] = x[1, 0, 20, 3] = torch.nan
    elif dtype.itemsize == 8:  # values that differ in their low half only
        x[2] = (x[2].long() & (2**32 - 1)).to(dtype)
    for result, expected in zip(run(x), every_op(x), strict=True):
        if dtype.is_floating_point:
            torch.testing.assert_close(result, expected, equal_nan=True)
        else:
            assert_same(result, expected)


@pytest.mark.parametrize(
    ("dtype", "threshold", "above"),
    [
        (torch.float64, 0.1, 0.1 + 2**-56),
        (torch.float32, 0.1, 0.1),
        (torch.uint32, 2**31, 2**31 + 1),
    ],
    ids=short,
)
@pytest.mark.slow
def test_onnx_compares_a_threshold_exactly(dtype, threshold, above):
    x = torch.tensor([above, 0], dtype=dtype)
    run = onnx_twin(Call(lambda x: ti.absdiff_count(x, 0, threshold)).eval(), x, None)
    assert run(x)[0].item() == 1


@pytest.mark.parametrize(
    ("mode", "kind"), [(torch.inference_mode, Restorer), (contextlib.nullcontext, Collage)]
)
@pytest.mark.slow
def test_onnx_takes_the_loss_and_the_blends(mode, kind):
    model, x = kind().eval(), torch.randn(2, 3, 9, 12)
    with mode():
        run = onnx_twin(model, x)
    for shape in [*OTHER_SHAPES, (1, 3, 1, 2)]:
        x = torch.randn(shape)
        torch.testing.assert_close(run(x)[0], model(x))


@pytest.mark.parametrize(
    ("kind", "bound", "mode"),
    [
        (Bands, 0, torch.inference_mode),
        (Restorer, 1e-5, contextlib.nullcontext),
        (Change, 1e-5, torch.inference_mode),
    ],
)
@pytest.mark.slow
def test_onnx_takes_an_exported_program(kind, bound, mode):
    model = kind().eval()
    x, other = torch.randn(2, 3, 9, 12), torch.randn(OTHER_SHAPES[0])
    program = torch.export.export(model, (x,), dynamic_shapes=ANY_IMAGES)
    with mode():
        run = onnx_twin(program, x, None)
    torch.testing.assert_close(run(other)[0], model(other), rtol=bound, atol=0)


@pytest.mark.slow
def test_onnx_sums_a_4k_frame():
    def means(x):
        zeros, mask = torch.zeros_like(x), x[:, :1] - 0.4
        return (
            ti.absdiff_mean(x, 0),
            ti.absdiff_sum(x, zeros, (2, 3)) / (2160 * 3840),
            ti.laplacian_loss(x, zeros, 1),
            ti.laplacian_loss(x, zeros, 1, mask=mask, reduction="none"),
        )

    run = onnx_twin(Call(means).eval(), torch.randn(2, 3, 9, 12))
    for mean in run(torch.full((1, 3, 2160, 3840), 0.7)):
        torch.testing.assert_close(mean, torch.full_like(mean, 0.7), rtol=1e-6, atol=0)


def test_a_mask_that_could_be_misread_puts_no_constraint_on_named_sizes():
    model = Call(
        lambda x: ti.blend(x, -x, x[0, 0] > 0, 1) + ti.laplacian_loss(x, -x, 1, mask=x[0] > 0)
    )
    sizes = ({0: Dim("batch"), 2: Dim("height"), 3: Dim("width")},)
    program = torch.export.export(model, (torch.randn(2, 3, 9, 12),), dynamic_shapes=sizes)
    module, other = program.run_decompositions().module(), torch.randn(5, 3, 5, 4)
    assert_same(module(other), model(other))
    with pytest.raises(ValueError, match="add an axis"):
        module(other[:3])


@pytest.mark.parametrize("kind", [Bands, Restorer, Change, Collage])
def test_fx_symbolic_trace(kind):
    model, x = kind(), torch.randn(2, 3, 9, 12)
    assert_same(torch.fx.symbolic_trace(model)(x), model(x))


def test_fx_traces_collapse_with_promotion_and_out_dtype():
    def edit(x):
        band, low = ti.laplacian_pyramid(x, 2)
        return ti.collapse_pyramid([1.5 * band, low], out_dtype=torch.uint8)

    x = random((5, 8), torch.uint8)
    assert_same(torch.fx.symbolic_trace(edit)(x), edit(x))


JIT_CALLS = {
    "pyr_up": lambda ops, x: ops.pyr_up(x[::2, ::2], x.shape[-2:]),
    "pyr_up with one traced side": lambda ops, x: ops.pyr_up(x[::2, :2], (x.shape[0], 5)),
    "pyr_down": lambda ops, x: ops.pyr_down(x, dim=(1, 0), rounding="half_even"),
    "pointwise": lambda ops, x: [getattr(ops, n)(x, y) for n in POINTWISE for y in (x[0], 0.5)],
    "out": lambda ops, x: ops.absdiff(x, 1, out=torch.empty_like(x, dtype=torch.float64)),
    "gaussian": lambda _, x: ti.gaussian_pyramid(x, 3),
    "blends": lambda _, x: ti.blend_stack(ti.blend(x, x.flip(0), x[0] > 0, 2)[None], x.abs(), 2),
    "scale_bands": lambda _, x: [ti.scale_bands(x, (2, 1)), ti.scale_bands(x, x[0, :2])],
    "fill_holes": lambda _, x: ti.fill_holes(x, x > 1),
    "collapse": lambda _, x: ti.collapse_pyramid(ti.laplacian_pyramid(x, 3), out_dtype=torch.int8),
    "reductions": lambda _, x: [ti.amax(x, 0), ti.absdiff_mean(x, x[0]), ti.absdiff_count(x, 1, 2)],
    "loss": lambda _, x: ti.laplacian_loss(x, x.flip(0)),
}


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ops", [ti, ti.reference], ids=["function", "reference"])
@pytest.mark.parametrize("call", JIT_CALLS)
def test_a_jit_trace_serves_other_sizes(real_device, ops, call):
    function = partial(JIT_CALLS[call], ops)
    with warnings.catch_warnings():
        if ops is ti:
            warnings.simplefilter("error", torch.jit.TracerWarning)
        example = torch.randn(5, 7, device=real_device)
        trace = torch.jit.trace(lambda x: function(x), example, strict=False)
    x = 50 * torch.randn(10, 12, device=real_device)
    torch.testing.assert_close(trace(x), function(x))
