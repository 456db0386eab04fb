"""torchvision's tensors and our transforms under torch.compile, from the first call."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.utils._pytree import tree_leaves
from torchvision.transforms import v2
from torchvision.tv_tensors import BoundingBoxes, Image, KeyPoints, Mask, Video

import torch_imgops as ti
from tests.api.test_tv_tensors import GIVE_IMAGES
from tests.support import assert_same, leaf, random, short, slow
from torch_imgops.transforms import PyrDown, PyrUp, RandomBandGain

SIZE = 6, 7


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def assert_compiles(function, *arguments):
    actual = torch.compile(function, fullgraph=True)(*arguments)
    for ours, eager in zip(*map(tree_leaves, (actual, function(*arguments))), strict=True):
        assert (type(ours), vars(ours)) == (type(eager), vars(eager))
        assert_same(ours, eager)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(Image, torch.enable_grad), pytest.param(Video, torch.inference_mode, marks=pytest.mark.slow)],
    ids=["Image", "Video in inference mode"],
)
def test_every_function(real_device, kind, mode):
    def every_function(x, mask):
        results = [call(ti, x, mask) for call in GIVE_IMAGES.values()]
        return results, torch.ops.torch_imgops.pyr_down(x), ti.maximum(x, 0.5, out=x.clone())

    pixels = torch.rand(2, 3, *SIZE, device=real_device)
    with mode():
        assert_compiles(every_function, kind(pixels), Mask(pixels[0, 0] < 0.5))


@pytest.mark.slow
def test_stitch(real_device):
    tile = Image(random((3, *SIZE), torch.uint8, real_device))
    valid = Mask(random(SIZE, torch.bool, real_device))
    assert_compiles(lambda x, m: ti.stitch([x, x], [(0, 0), (0, 4)], 1, valid=[m, m]), tile, valid)


@pytest.mark.slow
def test_out_is_written_beside_other_kinds(real_device):
    a, b, out = random((3, 1, 1, *SIZE), torch.uint8, real_device)
    torch.compile(ti.maximum, fullgraph=True)(Image(a), Video(b), out=Mask(out))
    assert_same(out, torch.maximum(a, b))


@pytest.mark.slow
def test_backward_through_images(real_device):
    def loss(x, target, mask):
        return ti.laplacian_loss(ti.blend(x, target, mask, 2), target, 2, penalty="l2")

    pixels = torch.rand(2, 3, *SIZE, device=real_device)
    arguments = Image(leaf(pixels[0])), Image(pixels[1]), Mask(pixels[0, 0].clone())
    values = torch.compile(loss, fullgraph=True)(*arguments), loss(*arguments)
    torch.testing.assert_close(*[torch.autograd.grad(x, arguments[0]) for x in values])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_a_pipeline_of_all_three_transforms_with_its_labels(real_device, dtype):
    pixels = random((2, 3, *SIZE), dtype, real_device)
    corners = torch.tensor([[1, 1, 4, 5]], device=real_device).to(torch.result_type(pixels, 1.0))
    sample = {
        "image": Image(pixels[0].clone()),
        "video": Video(pixels),
        "mask": Mask(random(SIZE, torch.uint8, real_device)),
        "boxes": BoundingBoxes(corners, format="XYXY", canvas_size=SIZE),
        "whole boxes": BoundingBoxes(corners.long(), format="XYWH", canvas_size=SIZE),
        "points": KeyPoints(corners[:, :2].clone(), canvas_size=SIZE),
    }
    assert_compiles(v2.Compose([RandomBandGain((2, 2), 2), PyrDown(), PyrUp()]), sample)


@pytest.mark.parametrize("per_sample", [False, *slow(True)])
def test_one_graph_serves_every_draw(real_device, per_sample):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(RandomBandGain((0, 2), 2, per_sample), backend=counter, fullgraph=True)
    pixels = 100 + torch.randint(50, (16, 16), dtype=torch.uint8, device=real_device)
    blurred = ti.scale_bands(pixels, (0, 1), out_dtype=torch.float32)
    band, batch = pixels - blurred, Image(pixels.repeat(2, 1, 1, 1))
    changes = torch.stack([compiled(batch) for _ in range(10)]).as_subclass(torch.Tensor) - blurred
    gains = (changes * band).sum((-2, -1), keepdim=True) / band.square().sum()
    assert counter.frame_count == 1
    assert (changes - gains * band).abs().max() < 1
    assert -0.01 < gains.min() < gains.max() < 2.01
    assert gains.unique().numel() == (20 if per_sample else 10)
