"""`nn.BlurPool2d` against timm's, alone and in timm's networks."""

import pickle
from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.borders import with_gradient
from tests.support import assert_same, channels_last, slow

timm = pytest.importorskip("timm")
THEIRS = timm.layers.BlurPool2d

# Each builds the layer in its own way: by keywords, by position, or as a partial.
NETWORKS = {
    "resnet18": {},
    "resnet50": {"layers": (1, 1, 1, 1)},
    "densenet121": {"block_config": (1, 1), "aa_stem_only": False},
    "efficientnet_b0": {"pad_mode": "constant"},
}


def twins(name, device, dtype=torch.float32):
    """Ours and timm's, with the same weights."""
    options, models = dict(NETWORKS[name]), []
    pad_mode = options.pop("pad_mode", None)
    for layer in (ti.nn.BlurPool2d, THEIRS):
        layer = partial(layer, pad_mode=pad_mode) if pad_mode else layer
        models.append(timm.create_model(name, aa_layer=layer, num_classes=5, **options))
    ours, theirs = models
    for parameter in theirs.parameters():  # timm starts each residual branch at 0
        if not parameter.any():
            torch.nn.init.constant_(parameter, 0.5)
    ours.load_state_dict(theirs.state_dict())
    assert count_of(ti.nn.BlurPool2d, ours) == count_of(THEIRS, theirs) > 1
    assert not count_of(THEIRS, ours)
    return [model.to(device, dtype) for model in models]


def count_of(kind, model):
    return sum(isinstance(module, kind) for module in model.modules())


def step(model, x):
    """The logits, and the gradients of all weights as one vector."""
    logits = model(x)
    loss = torch.nn.functional.cross_entropy(logits, torch.arange(len(x), device=x.device))
    gradients = torch.autograd.grad(loss, [*model.parameters()])
    return logits.detach(), torch.cat([x.flatten() for x in gradients])


@pytest.mark.parametrize("filt_size", [3, 5])
@pytest.mark.parametrize("pad_mode", ["reflect", "replicate", "circular", "constant"])
@pytest.mark.parametrize("size", [(3, 4), (7, 10), (8, 9)], ids=str)
def test_values_and_gradients_equal_timms(device, filt_size, pad_mode, size):
    ours, theirs = (kind(8, filt_size, 2, pad_mode) for kind in (ti.nn.BlurPool2d, THEIRS))
    x = channels_last(torch.randn(2, 8, *size, device=device))
    torch.testing.assert_close(
        with_gradient(lambda layer, x: [layer(x)], ours, x),
        with_gradient(lambda layer, x: [layer(x)], theirs.double(), x.cpu().double()),
        rtol=0,
        atol=16 * torch.finfo(x.dtype).eps,
    )
    assert ours(x).is_contiguous(memory_format=torch.channels_last)


def test_an_overflow_reaches_the_same_pixels(device):
    x = torch.ones(1, 2, 9, 9)
    x[0, 0, 4, 4], x[0, 1, 3, 6] = torch.inf, torch.nan
    assert_same(ti.nn.BlurPool2d()(x.to(device, torch.float16)), THEIRS()(x).half())


@pytest.mark.parametrize("name", ["resnet18", *slow(*list(NETWORKS)[1:])])
def test_a_network_trains_as_with_timms(real_device, name):
    x = torch.randn(4, 3, 67, 72, dtype=torch.float64, device=real_device)
    ours, theirs = twins(name, real_device, x.dtype)
    torch.testing.assert_close(step(ours, x), step(theirs, x))


@pytest.mark.slow
def test_under_autocast_it_is_as_close_to_float64_as_timms(real_device):
    x = channels_last(torch.randn(4, 3, 67, 72, device=real_device))
    ours, theirs = (model.eval() for model in twins("resnet18", real_device))
    with torch.autocast(real_device.type, torch.bfloat16):
        actual, timms = step(ours, x), step(theirs, x)
    assert actual[0].dtype == timms[0].dtype == torch.bfloat16
    for own, other, exact in zip(actual, timms, step(theirs.double(), x.double()), strict=True):
        assert (own - exact).norm() <= 1.5 * (other - exact).norm()


@pytest.mark.slow
def test_a_network_compiles_whole(real_device):
    torch.compiler.reset()
    x = torch.randn(4, 3, 35, 40, dtype=torch.float64, device=real_device)
    ours, theirs = (model.eval() for model in twins("densenet121", real_device, x.dtype))
    torch.testing.assert_close(step(torch.compile(ours, fullgraph=True), x), step(theirs, x))


def test_it_pickles_and_traces():
    layer, x = ti.nn.BlurPool2d(4, 5, pad_mode="constant"), torch.randn(1, 4, 6, 7)
    restored = pickle.loads(pickle.dumps(layer))
    assert repr(restored) == "BlurPool2d(filt_size=5, stride=2, pad_mode='constant')"
    for each in (restored, torch.fx.symbolic_trace(restored)):
        torch.testing.assert_close(each(x), THEIRS(4, 5, pad_mode="constant")(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filt_size": 4}, "filt_size must be 3 or 5, got 4"),
        ({"filt_size": [3]}, r"filt_size must be 3 or 5, got \[3\]"),
        ({"stride": 1}, "stride must be 2, got 1"),
        ({"pad_mode": "zeros"}, "pad_mode must be .* or 'constant', got 'zeros'"),
    ],
)
def test_other_filters_are_refused(options, message):
    with pytest.raises(ValueError, match=f"BlurPool2d: {message}"):
        ti.nn.BlurPool2d(**options)


def test_timm_passes_a_refusal_on():
    """After a TypeError it would build the layer again, with a stride of 2."""
    with pytest.raises(ValueError, match="stride must be 2, got 1"):
        timm.layers.create_aa(ti.nn.BlurPool2d, channels=8, stride=1)
