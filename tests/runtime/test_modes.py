"""Autocast, inference mode, meta tensors, determinism, threads, checkpoints and the module."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import torch_imgops as ti
from tests.models import Bands, Change, Collage, Restorer, value_and_gradients
from tests.support import assert_all_same, assert_same, random, short
from torch_imgops._runtime import plan_cache

FILTERING = "dim=(0, 1), border='reflect', center=0.375"


@pytest.fixture(params=[Bands, Restorer, Change, Collage])
def kind(request):
    return request.param


@pytest.fixture
def model(kind, real_device):
    return kind().to(real_device)


@pytest.fixture
def x(real_device):
    return torch.randn(2, 3, 9, 12, device=real_device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=short)
def test_autocast_changes_nothing(model, x, dtype):
    model, x = model.to(dtype), x.to(dtype)
    with torch.autocast(x.device.type, dtype=torch.bfloat16):
        result, (up,) = (
            model(x),
            torch.autograd.grad(ti.pyr_up(x.requires_grad_()), x, ti.pyr_up(x)),
        )
    assert_same(result, model(x))
    assert_same(up, torch.autograd.grad(ti.pyr_up(x), x, ti.pyr_up(x))[0])


def test_inference_mode(model, x):
    with torch.inference_mode():
        result = model(x)
    assert result.is_inference()
    assert_same(result, model(x))
    with torch.inference_mode():
        image = x.clone()
    assert_same(ti.pyr_up(image), ti.pyr_up(x))


def test_meta_tensors(kind):
    x = torch.randn(2, 3, 9, 12).contiguous(memory_format=torch.channels_last)
    real = value_and_gradients(kind(), x)
    for meta, expected in zip(
        value_and_gradients(kind().to("meta"), x.to("meta")), real, strict=True
    ):
        assert meta.is_meta
        assert (meta.shape, meta.dtype) == (expected.shape, expected.dtype)
    assert ti.pyr_up(x.to("meta")).stride() == ti.pyr_up(x).stride()


def test_another_default_device():
    x = random((3, 4), torch.uint8)
    expected = ti.maximum(ti.pyr_up(x), 300)
    with torch.device("meta"):
        assert_same(ti.maximum(ti.pyr_up(x), 300), expected)


def test_deterministic_algorithms(model, real_device, request):
    x = torch.randn(4, 3, 129, 200, device=real_device)
    expected = value_and_gradients(model, x)
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    # This mode also fills new tensors with NaN, so an unwritten element would show.
    torch.use_deterministic_algorithms(True)
    for _ in range(3):
        plan_cache.clear()  # cached plans allocate past that filling
        assert_all_same(value_and_gradients(model, x), expected)


def test_threads(model, real_device):
    inputs = [torch.randn(2, 3, 5 + i % 4, 8 + i % 3, device=real_device) for i in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: value_and_gradients(model, x), inputs))
    assert_all_same(results, [value_and_gradients(model, x) for x in inputs])


def test_activation_checkpointing(model, x):
    actual = value_and_gradients(model, x, lambda x: checkpoint(model, x, use_reentrant=False))
    assert_all_same(actual, value_and_gradients(model, x))


def test_module_equals_the_function():
    image = random((4, 5, 3), torch.uint8)
    options = {"dim": (0, 1), "rounding": "half_even"}
    module = ti.nn.PyrUp((7, 11), **options)
    assert_same(ti.nn.PyrUp()(image), ti.pyr_up(image))
    assert_same(module(image, (9, 9)), ti.pyr_up(image, (9, 9), **options))
    for same in (module, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_same(same(image), ti.pyr_up(image, (7, 11), **options))
    assert repr(module) == f"PyrUp(size=(7, 11), {FILTERING}, rounding='half_even')"
    assert not module.state_dict()


def test_down_and_loss_modules_equal_their_functions():
    image, other = torch.randn(2, 4, 5, 3)
    down = ti.nn.PyrDown(dim=(0, 1), rounding="half_even")
    loss = ti.nn.LaplacianLoss(2, weights=(1, 3), dim=(0, 1))
    assert repr(down) == f"PyrDown({FILTERING}, rounding='half_even')"
    assert repr(loss) == (
        f"LaplacianLoss(levels=2, weights=(1, 3), {FILTERING}, penalty='l1', eps=0.001, "
        "reduction='mean', mask_mode='valid')"
    )
    down, loss = pickle.loads(pickle.dumps((down, loss)))
    ties = torch.tensor([0, 1], dtype=torch.uint8).view(1, 2, 1)
    assert down(ties).tolist() == [[[0]]]
    assert_same(loss(image, other), ti.laplacian_loss(image, other, 2, weights=(1, 3), dim=(0, 1)))


# Each takes a tensor that needs a gradient, and one that does not.
AGAINST_A_TARGET = {
    "absdiff": ti.absdiff,
    "absdiff, swapped": lambda x, y: ti.absdiff(y, x),
    "maximum": ti.maximum,
    "absdiff_mean": ti.absdiff_mean,
    "absdiff_max": ti.absdiff_max,
    "absdiff_count": lambda x, y: x * ti.absdiff_count(x, y, 0.5),
    "loss": lambda x, y: ti.laplacian_loss(x, y, 2, mask=y, penalty="l2"),
    "blend's image": lambda x, y: ti.blend(x, y, y, 2),
    "blend's mask": lambda x, y: ti.blend(x, y, x, 2),
    "blend_stack": lambda x, y: ti.blend_stack(x, y, 2),
    "gains": lambda x, y: ti.scale_bands(y, x[0, 0, 0, :2]) + ti.scale_bands(x, y[0, 0, 0, :2]),
    "fill_holes": ti.fill_holes,
}


@pytest.mark.parametrize("name", AGAINST_A_TARGET)
def test_a_target_made_in_inference_mode(x, name):
    target, call = torch.rand_like(x), AGAINST_A_TARGET[name]
    with torch.inference_mode():
        frozen = target.clone()
    x.requires_grad_()
    assert_same(*(torch.autograd.grad(call(x, y).sum(), x)[0] for y in (frozen, target)))


@pytest.mark.usefixtures("_on_the_reference")
@pytest.mark.parametrize("name", ["absdiff", "absdiff_mean", "loss", "blend's image", "fill_holes"])
def test_ctrl_c_can_never_leave_gradients_switched_off(name):
    def watch(frame, event, _):
        """Python can be interrupted at any of these moments."""
        modes.add(torch.is_grad_enabled())

    (x, y), modes = torch.rand(2, 3, 4), set()
    sys.setprofile(watch)
    try:
        AGAINST_A_TARGET[name](x, y)
    finally:
        sys.setprofile(None)
    assert modes == {True}
