"""What earlier releases wrote still opens, and gives the results that it gave then.

A masked loss of format 2 is the exception: it takes today's default.
"""

import functools
import pickle

import pytest
import torch

from tests.oracles import dense_laplacian_loss
from tests.stored import write
from tests.support import ROOT, leaf

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/calls.pt"))
CALLS = {release: torch.load(release / "calls.pt") for release in RELEASES}
FIRST, SECOND, THIRD = (ROOT / "tests" / "stored" / x for x in ("769ec5d", "c61498a", "48552a7"))
CORRECTED = ["masked-plain.pt2", "masked-decomposed.pt2", "masked-fx", "masked-module"]


@functools.cache
def program(path):
    return torch.export.load(path).module()


def load(release, name):
    if name.endswith(".pt2"):
        return program(release / name)
    return pickle.loads(pickle.loads((release / "pickles.pkl").read_bytes())[name])


@pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(release, name, id=f"{release.name}, {name}")
        for release in RELEASES
        for name in CALLS[release]
        if release != SECOND or name not in CORRECTED
    ],
)
def test_opens_and_gives_the_same_results(release, name):
    arguments, expected = CALLS[release][name]
    torch.testing.assert_close(load(release, name)(*arguments), expected)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("name", ["plain.pt2", "decomposed.pt2", "fx"])
def test_programs_take_other_sizes(release, name):
    x, y = torch.randn(2, 2, 2, 14, 11)
    expected = write.every_function(x, y) if name == "fx" else write.with_out(x, y)
    torch.testing.assert_close(load(release, name)(x, y), expected)
    if release != FIRST:
        torch.testing.assert_close(load(release, f"jobs-{name}")(x, y), write.whole_jobs(x, y))


@pytest.mark.parametrize("name", CORRECTED[:3])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_a_stored_masked_loss_takes_the_corrected_default(name, mode):
    stored, (x, y) = load(SECOND, name), torch.randn(2, 2, 2, 14, 11)
    x[(y[:, :1] <= 0).expand_as(x)] = torch.nan
    expected = write.masked_losses(x := leaf(x), y, dense_laplacian_loss)
    with mode():
        actual = stored(x, y)
    torch.testing.assert_close(actual, expected)
    if mode is torch.enable_grad:
        gradients = [torch.autograd.grad(a + b.sum(), x) for a, b in (actual, expected)]
        torch.testing.assert_close(*gradients)


def test_a_stored_module_takes_the_corrected_default_until_it_is_told_otherwise():
    stored, ((x, y, mask), old) = load(SECOND, "masked-module"), CALLS[SECOND]["masked-module"]
    expected = dense_laplacian_loss(x, y, 3, mask=mask, penalty="l2")
    torch.testing.assert_close(stored(x, y, mask), expected)
    stored.mask_mode = "sampled"
    torch.testing.assert_close(stored(x, y, mask), old)


@pytest.mark.parametrize("name", ["filters-plain.pt2", "filters-decomposed.pt2", "filters-fx"])
def test_stored_programs_take_faint_masks_and_have_todays_gradients(name):
    x, y = torch.randn(2, 2, 2, 14, 11)
    functions, y = (load(THIRD, name), write.other_filters), y * 2.0**-135
    torch.testing.assert_close(*[function(x, y) for function in functions])
    ours, stored = [write.gradient(function, x, y) for function in functions]
    torch.testing.assert_close(ours, stored)
    assert ours[0].isfinite().all()


def test_an_old_loss_module_takes_a_mask():
    old = load(FIRST, "nn.LaplacianLoss")
    new = type(old)(3, weights=(1, 2, 0), dim=(3, 2))
    arguments = *torch.randn(2, 2, 2, 9, 12), torch.rand(2, 1, 9, 12)
    assert (repr(old), old(*arguments)) == (repr(new), new(*arguments))


def test_every_release_is_among_them():
    assert [len(CALLS[release]) for release in (FIRST, SECOND, THIRD)] == [27, 45, 57]
