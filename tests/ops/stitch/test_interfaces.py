"""The forms of its arguments, its derivatives, and what traces or compiles it."""

import io
import math
from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.export import Dim
from torchvision.tv_tensors import Image, Mask

import torch_imgops as ti
from tests.ops.stitch.test_values import side_by_side
from tests.support import (
    EVERY_MODE,
    assert_is_dense_in_the_order_of,
    assert_same,
    leaf,
    random,
    slow,
)

OPS = torch.ops.torch_imgops
OFFSETS = [(2, 5), (0, 0), (1, 4)]


@pytest.mark.parametrize("masks", [None, (6, 8), (3, 1, 6, 8)], ids=str)
def test_every_form_of_the_arguments_gives_the_same_bits(real_device, masks):
    tiles = torch.randn(3, 2, 6, 8, device=real_device)
    valid = masks and torch.rand(masks, device=real_device) < 0.7
    each = masks and [*valid.expand(3, 1, 6, 8)]
    expected, flat = ti.stitch([*tiles], OFFSETS, 3, valid=each), [*sum(OFFSETS, ())]
    for offsets in OFFSETS, torch.tensor(OFFSETS), np.array(OFFSETS, np.uint8):
        assert_same(ti.stitch(tiles, offsets, 3, valid=valid), expected)
    assert_same(ti.stitch(tiles, OFFSETS, 3, valid=each, dim=(2, -1)), expected)
    assert_same(OPS.stitch(tiles, flat, 3, valid=valid), expected)
    assert_same(OPS.stitch([*tiles], flat, 3, valid=each), expected)
    if masks == (6, 8):
        assert_same(ti.stitch([*tiles], OFFSETS, 3, valid=valid), expected)


def test_the_axes_may_be_any_and_the_batch_empty(real_device):
    tiles, offsets = torch.randn(2, 3, 6, 8, device=real_device), [(1, 0), (0, 5)]
    result = ti.stitch([x.permute(2, 0, 1) for x in tiles], offsets, 3, dim=(2, 0))
    assert_same(result.permute(1, 2, 0), ti.stitch([*tiles], offsets, 3))
    assert ti.stitch([*tiles[:, :0]], offsets, 3).shape == (0, 7, 13)


def test_images_give_an_image():
    tiles, valid = torch.rand(2, 3, 4, 6), torch.rand(4, 6) < 0.8
    result = ti.stitch([*map(Image, tiles)], [(0, 0), (0, 3)], 2, valid=[Mask(valid), None])
    assert type(result) is type(ti.stitch(Image(tiles), [(0, 0), (0, 3)], 2)) is Image
    assert_same(result, ti.stitch([*tiles], [(0, 0), (0, 3)], 2, valid=[valid, None]))


@pytest.fixture
def three_tiles(real_device):
    """The last is off the canvas."""
    valid = [torch.rand(5, 6, device=real_device) < 0.7, None, None]
    tiles = [*map(leaf, torch.randn(3, 2, 5, 6, dtype=torch.float64, device=real_device))]
    offsets = [(0, 0), (1, 3), (40, -9)]
    tiles[2].data[:, 0, :2] = torch.tensor([-99, 99])  # the bounds get no gradient
    return lambda *tiles: ti.stitch(tiles, offsets, 3, valid=valid, size=(6, 8)), tiles


def test_gradcheck(three_tiles):
    assert gradcheck(*three_tiles, fast_mode=True, **EVERY_MODE)
    assert gradgradcheck(*three_tiles, fast_mode=True)


def test_holes_get_no_gradient_and_the_given_one_is_not_changed(real_device):
    tiles = torch.randn(2, 5, 6, device=real_device).where(
        random((2, 5, 6), torch.bool).to(real_device), math.nan
    )
    result = ti.stitch([*(tiles := leaf(tiles))], [(0, 0), (1, 3)], 3, valid=[*tiles.isfinite()])
    before = (grad := torch.randn_like(result)).clone()
    (gradient,) = torch.autograd.grad(result, tiles, grad)
    assert gradient.isfinite().all()
    assert not gradient[tiles.isnan()].any()
    assert_same(grad, before)


@pytest.mark.parametrize("compiler", ["aot_eager", *slow("inductor")])
def test_it_compiles_whole(three_tiles, compiler):
    function, tiles = three_tiles
    compiled = torch.compile(function, backend=compiler, fullgraph=True)
    actual, expected = (
        (result := f(*tiles), *torch.autograd.grad(result.square().sum(), tiles))
        for f in (compiled, function)
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.slow
def test_it_compiles_with_dynamic_sizes(real_device):
    function = partial(side_by_side, overlap=3, levels=2)
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(5, 7, 3), (9, 12, 3)]:
        tiles = [random(shape, torch.uint8, real_device).movedim(2, 0) for _ in range(2)]
        assert_same(result := compiled(*tiles), function(*tiles))
        assert_is_dense_in_the_order_of(result, tiles[0])


@pytest.mark.parametrize("form", ["batch", "default", "masks"])
def test_opcheck(real_device, form):
    tiles, mask = (
        leaf(torch.randn(2, 2, 4, 5, device=real_device)),
        torch.ones(4, 5).to(real_device),
    )
    tiles = tiles if form == "batch" else [*map(leaf, tiles)]
    options = {"valid": [None, mask] if form == "masks" else mask}
    torch.library.opcheck(getattr(OPS.stitch, form), (tiles, [0, 0, 1, 3], 2), options)


def test_vmap_maps_any_tile_or_mask(real_device):
    def join(first, second, mask):
        return ti.stitch([first, second], [(0, 0), (1, 3)], 3, valid=[mask, None])

    tiles = torch.randn(2, 2, 5, 6, device=real_device)
    masks = torch.rand(2, 5, 6, device=real_device) < 0.7
    for in_dims in (None, 0, None), (None, None, 0):
        pairs = [*zip((*tiles, masks), in_dims, strict=True)]
        each = [join(*[x[0 if axis is None else i] for x, axis in pairs]) for i in (0, 1)]
        mapped = torch.vmap(join, in_dims)(*[x[0] if axis is None else x for x, axis in pairs])
        torch.testing.assert_close(mapped, torch.stack(each))


def test_only_a_tile_gets_a_gradient():
    mask, tiles = leaf(torch.ones(4, 5)), random((2, 4, 5), torch.uint8)
    ti.stitch(tiles, [(0, 0), (0, 3)], 2, valid=mask, out_dtype=torch.float32).sum().backward()
    assert mask.grad is None


class Tiled(torch.nn.Module):
    """Its offsets follow the tiles' size."""

    def forward(self, tiles):
        return ti.stitch(tiles, [(0, 0), (1, tiles.shape[-1] - 3)], 3, valid=tiles[:, :1] > -1)


@pytest.mark.parametrize("decomposed", [False, True])
def test_it_exports_as_one_node_with_dynamic_sizes_and_gradients(decomposed):
    sizes = ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    program = torch.export.export(Tiled(), (torch.randn(2, 3, 6, 8),), dynamic_shapes=sizes)
    torch.export.save(program.run_decompositions() if decomposed else program, file := io.BytesIO())
    program, tiles = torch.export.load(file), leaf(torch.randn(2, 3, 9, 13))
    names = [str(x.target) for x in program.graph.nodes if "torch_imgops" in str(x.target)]
    assert names == ["torch_imgops.stitch.batch"]
    results = [f(tiles) for f in (program.module(), Tiled())]
    assert_same(*results)
    assert_same(*[torch.autograd.grad(x.square().sum(), tiles)[0] for x in results])


def test_torch_fx_traces_it():
    def join(tiles, tile):
        return ti.stitch(tiles, OFFSETS, 3), ti.stitch([tile] * 3, OFFSETS, 3, valid=tile > 0)

    arguments = torch.randn(3, 6, 8), torch.randn(6, 8)
    torch.testing.assert_close(torch.fx.symbolic_trace(join)(*arguments), join(*arguments))


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("masked", [False, True])
def test_a_torchscript_trace_serves_the_traced_sizes(masked):
    def join(a, b):
        valid = [a > -1, None] if masked else None
        return ti.stitch([a, b], [(0, 0), (1, a.shape[-1] - 3)], 3, valid=valid)

    traced, tiles = torch.jit.trace(join, (*torch.randn(2, 2, 5, 7),)), torch.randn(2, 2, 5, 7)
    torch.testing.assert_close(traced(*tiles), join(*tiles))


@pytest.mark.slow
def test_a_compiled_call_takes_a_tensor_of_offsets():
    compiled = torch.compile(ti.stitch, backend="aot_eager", fullgraph=True)
    tiles, offsets = torch.randn(3, 2, 6, 8), torch.tensor(OFFSETS)
    with torch._dynamo.config.patch(
        {"capture_scalar_outputs": True} if torch.__version__ < "2.11" else {}
    ):
        assert_same(compiled(tiles, offsets, 3), ti.stitch(tiles, offsets, 3))
        with torch.compiler.set_stance("fail_on_recompile"):
            assert_same(compiled(tiles, offsets + 1, 3), ti.stitch(tiles, offsets + 1, 3))


@pytest.mark.slow
def test_onnx():
    onnxruntime = pytest.importorskip("onnxruntime")

    class Pair(torch.nn.Module):
        def forward(self, tiles):
            return ti.stitch(tiles, [(0, 0), (1, 4)], 3, valid=tiles[:, :1] > -1)

    tiles = torch.randn(2, 2, 5, 7)
    model = torch.onnx.export(Pair().eval(), (tiles,)).model_proto.SerializeToString()
    (result,) = onnxruntime.InferenceSession(model).run(None, {"tiles": tiles.numpy()})
    torch.testing.assert_close(torch.from_numpy(result), Pair()(tiles))
