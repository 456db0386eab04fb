"""`border` and `center` in torch's tracers, in the modules, and when they are wrong."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch

import torch_imgops as ti
from tests.borders import CALLS, OTHER_FILTERS, with_filter, with_gradient
from tests.runtime.test_export import Call, onnx_twin
from tests.support import assert_all_same, assert_same, random, slow

PANORAMA = {"border": ("symmetric", "circular"), "center": 0.4}
PANORAMIC = with_filter(ti, **PANORAMA)
OPS, X = torch.ops.torch_imgops, torch.zeros(2, 1, 5, 6)
FILTERED_AS_GIVEN = [name for name in CALLS if name.startswith("pyr_") or "pyramid" in name]


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def every_call(ops, x):
    return [y for call in CALLS.values() for y in call(ops, x)]


@pytest.mark.slow
def test_compiled_values_and_gradients(real_device):
    x = torch.randn(2, 1, 5, 7, dtype=torch.float64, device=real_device)
    compiled = torch.compile(every_call, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        with_gradient(compiled, PANORAMIC, x), with_gradient(every_call, PANORAMIC, x)
    )


@pytest.mark.parametrize("dynamic", [None, True])
@pytest.mark.parametrize("compiler", ["aot_eager", *slow("inductor")])
def test_two_filters_share_no_graph(dynamic, compiler):
    def bands(x, border="reflect", center=0.375):
        smaller = ti.pyr_down(x, border=border, center=center)
        return ti.laplacian_pyramid(smaller, 2, border=border, center=center)

    x = torch.randn(9, 12)
    compiled = torch.compile(bands, fullgraph=True, dynamic=dynamic, backend=compiler)
    filters = [{}, {"center": 0.4}, {"center": 0.45}, {"border": "circular"}, PANORAMA]
    for options in filters * 2:
        assert_all_same(compiled(x, **options), bands(x, **options))


@pytest.mark.slow
def test_an_exported_program_keeps_its_filter(tmp_path):
    model, x = Call(partial(every_call, PANORAMIC)), torch.randn(2, 1, 5, 7)
    program = torch.export.export(model, (x,))
    for each in (program, program.run_decompositions()):
        torch.export.save(each, tmp_path / "model.pt2")
        assert_all_same(torch.export.load(tmp_path / "model.pt2").module()(x), model(x))


@pytest.mark.slow
def test_onnx_takes_the_jobs():
    def jobs(x):
        return [*CALLS["laplacian_loss"](PANORAMIC, x), *CALLS["scale_bands"](PANORAMIC, x)]

    model, x = Call(jobs).eval(), torch.randn(2, 1, 3, 4)
    torch.testing.assert_close(onnx_twin(model, x, None)(x), model(x))


@pytest.mark.slow
def test_onnx_filters_serve_every_size_with_every_border():
    def filtered(x):
        borders = "symmetric", "replicate", "circular", "zeros"
        return [f(x, border=border) for f in (ti.pyr_down, ti.pyr_up) for border in borders]

    run = onnx_twin(Call(filtered).eval(), random((2, 3, 9, 12), torch.uint8))
    for size in [(1, 1), (1, 2), (2, 3), (3, 1), (5, 8), (8, 7)]:
        x = random((2, 3, *size), torch.uint8)
        assert_all_same(run(x), filtered(x))


@pytest.mark.parametrize("name", CALLS)
def test_the_definitions_hand_the_filter_on(name):
    """torch.func takes them in place of the fused ops."""

    def total(x):
        return sum(y.sin().sum() for y in CALLS[name](PANORAMIC, x))

    x = torch.randn(2, 1, 5, 7, requires_grad=True)
    expected = torch.autograd.grad(total(x), x)[0]
    torch.testing.assert_close(torch.vmap(torch.func.grad(total))(x[None])[0], expected)


@pytest.mark.parametrize("name", CALLS)
def test_the_ops_take_a_pair_as_one_string(name):
    x, ops = torch.randn(2, 1, 5, 7), with_filter(OPS, border="symmetric,circular", center=0.4)
    assert_all_same(CALLS[name](ops, x), CALLS[name](PANORAMIC, x))


@pytest.mark.parametrize("options", OTHER_FILTERS.values(), ids=OTHER_FILTERS)
def test_modules_keep_their_filter(options):
    x, y = torch.randn(2, 1, 5, 7)
    for kind, function, inputs in [
        (ti.nn.PyrUp, ti.pyr_up, (x,)),
        (ti.nn.PyrDown, ti.pyr_down, (x,)),
        (ti.nn.LaplacianLoss, ti.laplacian_loss, (x, y)),
    ]:
        assert b"DefaultCenter" not in pickle.dumps(kind())
        module = pickle.loads(pickle.dumps(kind(**options)))
        assert f"border={options['border']!r}" in repr(module)
        for each in (module, torch.fx.symbolic_trace(module)):
            assert_same(
                each(*inputs, *[None] * (kind is not ti.nn.PyrDown)), function(*inputs, **options)
            )


KNOWN = r"'reflect', 'symmetric', 'replicate', 'circular' or a \(rows, columns\) pair"
BAD_OPTIONS = [
    ({"border": "constant"}, ValueError, f"{KNOWN}.*got 'constant'"),
    ({"border": ("reflect", "wrap")}, ValueError, rf"{KNOWN}.*got \('reflect', 'wrap'\)"),
    ({"border": ("reflect",) * 3}, TypeError, KNOWN),
    ({"border": 4}, TypeError, f"{KNOWN}.*got 4"),
    ({"center": 0.6}, ValueError, "center must be from 0.25 to 0.5, got 0.6"),
    ({"center": torch.nan}, ValueError, "center must be from"),
    ({"center": "0.4"}, TypeError, "center must be a real number"),
]


@pytest.mark.parametrize(("options", "error", "message"), BAD_OPTIONS)
def test_bad_options_are_refused(options, error, message):
    for name, call in CALLS.items():
        for x in (X, X.to("meta")):
            with pytest.raises(error, match=f"{name.partition(',')[0]}: .*{message}"):
                call(with_filter(ti, **options), x)
    for kind in (ti.nn.PyrUp, ti.nn.PyrDown, ti.nn.LaplacianLoss):
        with pytest.raises(error, match=message):
            kind(**options)


@pytest.mark.parametrize("border", ["zeros", ("reflect", "zeros")], ids=str)
def test_only_the_single_filters_take_zeros(border):
    message = "only pyr_down and pyr_up also take 'zeros'"
    for name in [name for name in CALLS if not name.startswith("pyr_")]:
        for ops, given in (ti, border), (OPS, border if border == "zeros" else ",".join(border)):
            with pytest.raises(ValueError, match=f"{name.partition(',')[0]}: .*{message}"):
                CALLS[name](with_filter(ops, border=given), X)
    with pytest.raises(ValueError, match=f"LaplacianLoss: .*{message}"):
        ti.nn.LaplacianLoss(border=border)
    x = torch.randn(1, 5, 6)
    assert_same(ti.nn.PyrUp(border=border)(x), ti.pyr_up(x, border=border))
    assert_same(ti.nn.PyrDown(border=border)(x), ti.pyr_down(x, border=border))


@pytest.mark.parametrize("name", FILTERED_AS_GIVEN)
@pytest.mark.parametrize("ops", [ti, OPS], ids=["function", "torch.ops"])
def test_integers_refuse_another_centre(ops, name):
    with pytest.raises(TypeError, match=f"{name}: center=0.4 needs floats"):
        CALLS[name](with_filter(ops, center=0.4), X.byte())


@pytest.mark.parametrize(
    "options", [{"border": "replicate"}, {"border": "zeros"}, {"center": 0.4}], ids=str
)
@pytest.mark.parametrize("size", [(11, 12), (10, 13)], ids=str)
def test_a_side_of_2n_plus_1_needs_the_default_filter(options, size):
    with pytest.raises(ValueError, match="needs the default border and center"):
        ti.pyr_up(X, size, **options)
    assert ti.pyr_up(X, size, border=["reflect"] * 2, center=np.float32(0.375)).shape[2:] == size
