"""Other borders and taps as matrices, and a call of each function that takes them."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import torch.nn.functional as F

import torch_imgops as ti
from tests import oracles
from tests.support import leaf

# NumPy's names for what pyr_down reads past both ends, and pyr_up past the start and the end.
PADDING = {
    "reflect": ("reflect", "reflect", "edge"),
    "symmetric": ("symmetric", "edge", "edge"),
    "replicate": ("edge", "edge", "edge"),
    "circular": ("wrap", "wrap", "wrap"),
    "zeros": ("constant", "constant", "constant"),
}
FLAT_BORDERS = [border for border in PADDING if border != "zeros"]
OTHER_FILTERS = {
    "symmetric, 0.4": {"border": "symmetric", "center": 0.4},
    "circular": {"border": "circular"},
    "circular columns, tent": {"border": ("replicate", "circular"), "center": 0.5},
    "circular rows, 0.25": {"border": ("circular", "reflect"), "center": 0.25},
}


def _weights(name, n, size, border, center):
    """In sixteenths for pyr_down, and in eighths for pyr_up."""
    taps = np.array([4 - 8 * center, 4, 16 * center, 4, 4 - 8 * center])
    both, start, end = (np.pad(np.eye(n), ((2, 2), (0, 0)), mode) for mode in PADDING[border])
    if name == "pyr_down":
        return sum(tap * both[k : k + n : 2] for k, tap in enumerate(taps))
    stuffed = np.zeros((2 * n + 4, n))
    stuffed[::2] = [start[1], *np.eye(n), end[-2]]
    return sum(tap * stuffed[k : k + (size or 2 * n)] for k, tap in enumerate(taps))


def binomial(x, size, pad_mode):
    """Blur each channel of (N, C, H, W) by a convolution."""
    taps = x.new_tensor([math.comb(size - 1, k) for k in range(size)]) / 2 ** (size - 1)
    weight = taps.outer(taps).expand(x.shape[1], 1, size, size)
    return F.conv2d(F.pad(x, [size // 2] * 4, pad_mode), weight, groups=x.shape[1])


def use_filter(monkeypatch, border="reflect", center=0.375):
    """Give the oracles this filter, and return our functions with it."""

    def matrices(name, height, width, size):
        borders = (border, border) if isinstance(border, str) else border
        axes = zip((height, width), size or (None, None), borders, strict=True)
        return [_weights(name, *axis, center) for axis in axes]

    monkeypatch.setattr(oracles, "_matrices", matrices)
    return with_filter(ti, border=border, center=center)


def with_filter(ops, **options):
    names = {name.partition(",")[0] for name in CALLS}
    return SimpleNamespace(**{x: partial(getattr(ops, x), **options) for x in names})


def _known(x):
    """One mask for all channels."""
    return x.detach()[..., :1, :, :] > 0


def _odd_size(x):
    return [2 * x.shape[-2] - 1, 2 * x.shape[-1] - 1]


# Each takes the ops, and a stack of two images.
CALLS = {
    "pyr_down": lambda ops, x: [ops.pyr_down(x)],
    "pyr_up": lambda ops, x: [ops.pyr_up(x), ops.pyr_up(x, _odd_size(x))],
    "gaussian_pyramid": lambda ops, x: ops.gaussian_pyramid(x, 3),
    "laplacian_pyramid": lambda ops, x: ops.laplacian_pyramid(x, 3),
    "collapse_pyramid": lambda ops, x: [
        ops.collapse_pyramid([x, x[..., ::2, ::2], x[..., ::4, ::4]])
    ],
    "laplacian_loss": lambda ops, x: [ops.laplacian_loss(x[0], x[1], 3)],
    "laplacian_loss, masked": lambda ops, x: [
        ops.laplacian_loss(x[0], x[1], 3, mask=_known(x[0]), penalty="l2")
    ],
    "blend": lambda ops, x: [ops.blend(x[0], x[1], x[0, :1].sigmoid(), 3)],
    "blend_stack": lambda ops, x: [ops.blend_stack(x, x[:, :1].sigmoid(), 3)],
    "scale_bands": lambda ops, x: [ops.scale_bands(x, [2.0, 0.5, 1.0])],
    "fill_holes": lambda ops, x: [ops.fill_holes(x, _known(x))],
}


def with_gradient(call, ops, x):
    """The results, and the gradient of a sum that weighs each of their pixels differently."""
    results = call(ops, x := leaf(x))
    ramps = [torch.arange(y.numel()).view(y.shape).cos().to(y) for y in results]
    return [y.detach().cpu().double() for y in (*results, *torch.autograd.grad(results, x, ramps))]


def assert_equals_the_matrices(call, ops, x):
    actual = with_gradient(call, ops, x)
    expected = with_gradient(call, oracles.TWINS, x.cpu().double())
    for ours, exact in zip(actual, expected, strict=True):
        bound = 16 * torch.finfo(x.dtype).eps * max(exact.abs().max().item(), 1 / x.numel())
        torch.testing.assert_close(ours, exact, rtol=0, atol=bound)
