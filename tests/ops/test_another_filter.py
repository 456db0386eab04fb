"""Every back end takes its taps and borders from the call's `Filter`, and derives its adjoints."""

import numpy as np
import pytest
import torch

import torch_imgops as ti
from tests.support import leaf
from torch_imgops._core.calls import ImageCall
from torch_imgops._core.filter import Border, Filter

TAPS, REPEAT = (2, 4, 4, 4, 2), Border(mirrors_start=False, mirrors_end=False)


@pytest.fixture(autouse=True)
def _flatter_taps_and_repeated_edges(monkeypatch):
    monkeypatch.setattr(ImageCall, "filter", Filter(TAPS, REPEAT, REPEAT))


def halving(n):
    padded = np.pad(np.eye(n), ((2, 2), (0, 0)), mode="edge")
    return torch.tensor(sum(tap * padded[k : k + n : 2] for k, tap in enumerate(TAPS)) / 16)


def doubling(size):
    eye = np.eye((size + 1) // 2)
    stuffed = np.zeros((2 * len(eye) + 4, len(eye)))
    stuffed[::2] = np.pad(eye, ((1, 1), (0, 0)), mode="edge")
    return torch.tensor(sum(tap * stuffed[k : k + size] for k, tap in enumerate(TAPS)) / 8)


def down(x):
    return halving(x.shape[0]) @ x @ halving(x.shape[1]).T


def up(x, size):
    return doubling(size[0]) @ x @ doubling(size[1]).T


CALLS = {
    "pyr_down": (ti.pyr_down, down),
    "pyr_up": (ti.pyr_up, lambda x: up(x, [2 * n for n in x.shape])),
    "band": (lambda x: ti.laplacian_pyramid(x, 2)[0], lambda x: x - up(down(x), x.shape)),
    "loss": (
        lambda x: ti.laplacian_loss(x, 0 * x.detach(), 2, penalty="l2"),
        lambda x: (x - up(down(x), x.shape)).square().mean() + down(x).square().mean(),
    ),
}


@pytest.mark.parametrize("shape", [(9, 16), (1, 2), (4, 3), (6, 5)], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_values_and_gradients_equal_its_matrices(device, name, shape):
    def with_gradient(function, x):
        result = function(x := leaf(x))
        return result.cpu(), torch.autograd.grad(result.sin().sum(), x)[0].cpu()

    (ours, dense), x = CALLS[name], torch.randn(shape, dtype=torch.float64)
    torch.testing.assert_close(with_gradient(ours, x.to(device)), with_gradient(dense, x))


@pytest.mark.parametrize("shape", [(9, 16), (6, 5)], ids=str)
def test_bytes_are_its_matrices_rounded(device, shape):
    x = torch.randint(256, shape, dtype=torch.uint8)
    for ours, dense in (CALLS["pyr_down"], CALLS["pyr_up"]):
        assert ours(x.to(device)).tolist() == (dense(x.double()) + 0.5).floor().tolist()
