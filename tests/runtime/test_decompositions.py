"""Programs that are lowered to core ATen, and so run without the package."""

import pytest
import torch
from torch.export import Dim

import torch_imgops as ti
from tests.runtime.test_export import Call
from tests.support import POINTWISE, REDUCTIONS, operands_of, random, run_python, short, slow

ANY_IMAGES = ({0: Dim("batch"), 2: Dim("height", min=3, max=16), 3: Dim("width", min=3, max=16)},)
OTHER_SHAPES = (2, 3, 3, 16), (4, 3, 13, 4)


def filters(x, ops=ti):
    low = ops.pyr_down(x, rounding="half_even")
    return low, ops.pyr_up(low, x.shape[-2:]), ops.pyr_up(x, border=("zeros", "circular"))


def pointwise(x, ops=ti):
    others = x[:, 1:], 300, 0.5
    return [getattr(ops, name)(x[:, :1], other) for name in POINTWISE for other in others]


def pyramids(x):
    bands = ti.laplacian_pyramid(x, 2)
    return *ti.gaussian_pyramid(x, 2)[1:], *bands, ti.collapse_pyramid(bands)


def losses(x):
    x = x / 255
    return ti.laplacian_loss(x, x.flip(3), 2), ti.laplacian_loss(x, -x, 2, mask=x[:, :1].abs())


CALLS = {
    "filters": filters,
    "pointwise": pointwise,
    "out": lambda x: ti.absdiff(x, 3, out=x.flip(2)),
    "reductions": lambda x: [getattr(ti, n)(*operands_of(n, x, x[:1], 2.5), 1) for n in REDUCTIONS],
    "pyramids": pyramids,
    "scale_bands": lambda x: ti.scale_bands(x, (2, 1)),
    "blends": lambda x: [ti.blend(x, x.flip(3), x[:, :1] > 1, 2), ti.blend_stack(x, x > 1, 2)],
    "fill_holes": lambda x: ti.fill_holes(x, x % 7 < 1),
    "losses": losses,
}
QUICK = ["filters", "pointwise", "out", "reductions", "scale_bands"]


def lowered(function, x, sizes=ANY_IMAGES):
    program = torch.export.export(Call(function), (x,), dynamic_shapes=sizes)
    return assert_is_core(program.run_decompositions(ti.decompositions()))


def assert_is_core(program):
    assert "torch_imgops" not in str(program.graph)
    ops = {x.target for x in program.graph.nodes if hasattr(x.target, "tags")}
    assert not {x for x in ops if torch.Tag.core not in x.tags and "assert" not in x.name()}
    return program


@pytest.mark.parametrize("dtype", [torch.uint8, *slow(torch.float32)], ids=short)
@pytest.mark.parametrize("name", [*QUICK, *slow(*[x for x in CALLS if x not in QUICK])])
def test_a_lowered_program_serves_other_sizes(name, dtype):
    """The example is small, so that most of its levels have one pixel."""
    module = lowered(call := CALLS[name], random((2, 3, 4, 5), dtype)).module()
    # Where integers are worked on as floats, a result near a half may round either way.
    rounds = dtype == torch.uint8 and name in ("blends", "fill_holes")
    for x in (random(shape, dtype) for shape in OTHER_SHAPES):
        torch.testing.assert_close(module(x), call(x), **{"atol": 1, "rtol": 0} if rounds else {})


@pytest.mark.slow
@pytest.mark.parametrize(
    "dtype", [torch.int8, torch.uint16, torch.int32, torch.int64, torch.float16], ids=short
)
def test_other_dtypes_keep_every_bit(dtype):
    def call(x):
        wide = ti.absdiff(x, x[:1], out_dtype=torch.float32)
        return wide, *pointwise(x), *(() if dtype == torch.int64 else filters(x))

    x = random((2, 3, 4, 5), dtype)
    torch.testing.assert_close(lowered(call, x, None).module()(x), call(x), rtol=0, atol=0)


@pytest.mark.slow
def test_stitch_and_a_program_that_was_decomposed_before():
    def call(x):
        return ti.stitch([x, -x], [(0, 0), (1, 3)], 2, valid=[x > -1, None]), *losses(x)

    program = torch.export.export(Call(call), (x := torch.randn(1, 2, 4, 5),)).run_decompositions()
    module = assert_is_core(program.run_decompositions(ti.decompositions())).module()
    torch.testing.assert_close(module(x), call(x))


@pytest.mark.slow
def test_a_lowered_program_runs_where_the_package_is_not_imported(tmp_path):
    def call(x):
        return *filters(x), *pyramids(x), ti.maximum(x, 9)

    torch.export.save(lowered(call, random((2, 3, 9, 12), torch.uint8)), tmp_path / "model.pt2")
    torch.save(inputs := [random(x, torch.uint8) for x in OTHER_SHAPES], tmp_path / "data.pt")
    code = """
import sys, torch
model = torch.export.load(sys.argv[1]).module()
torch.save([model(x) for x in torch.load(sys.argv[2])], sys.argv[2])
assert "torch_imgops" not in sys.modules
"""
    run_python("-c", code, tmp_path / "model.pt2", tmp_path / "data.pt")
    torch.testing.assert_close(torch.load(tmp_path / "data.pt"), [*map(call, inputs)])


def test_fill_holes_asks_for_a_bound():
    with pytest.raises(ValueError, match="give it a small bound"):
        lowered(CALLS["fill_holes"], torch.randn(2, 3, 4, 5), ({3: Dim("width")},))


def test_a_backward_op_is_refused():
    adjoint = torch.ops.torch_imgops._pyr_up_backward
    with pytest.raises(NotImplementedError, match="export the forward alone"):
        lowered(lambda x: adjoint(x, (2, 2), (0, 1)), torch.randn(4, 4), None)


@pytest.mark.parametrize("call", [filters, pointwise])
def test_the_reference_exports_with_dynamic_sizes(call):
    model, x = Call(lambda x: call(x, ti.reference)), random((2, 3, 9, 12), torch.uint8)
    program = torch.export.export(model, (x,), dynamic_shapes=ANY_IMAGES)
    assert "torch_imgops" not in str(program.graph)
    other = random(OTHER_SHAPES[1], torch.uint8)
    torch.testing.assert_close(program.module()(other), call(other))
