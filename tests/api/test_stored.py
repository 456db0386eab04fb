"""What earlier releases wrote still opens, and gives the results that it gave then."""

import pickle

import pytest
import torch

from tests.support import ROOT

RELEASES = sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/calls.pt"))
CALLS = {release: torch.load(release / "calls.pt") for release in RELEASES}


def load(release, name):
    if name.endswith(".pt2"):
        return torch.export.load(release / name).module()
    return pickle.loads(pickle.loads((release / "pickles.pkl").read_bytes())[name])


@pytest.mark.parametrize(
    ("release", "name"),
    [pytest.param(r, name, id=f"{r.name}, {name}") for r in RELEASES for name in CALLS[r]],
)
def test_opens_and_gives_the_same_results(release, name):
    arguments, expected = CALLS[release][name]
    torch.testing.assert_close(load(release, name)(*arguments), expected)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("name", ["plain.pt2", "decomposed.pt2", "fx"])
def test_programs_take_other_sizes(release, name):
    from tests.stored.write import every_function, with_out

    x, y = torch.randn(2, 2, 2, 14, 11)
    expected = every_function(x, y) if name == "fx" else with_out(x, y)
    torch.testing.assert_close(load(release, name)(x, y), expected)


def test_an_old_loss_module_takes_a_mask():
    old = load(ROOT / "tests" / "stored" / "769ec5d", "nn.LaplacianLoss")
    new = type(old)(3, weights=(1, 2, 0), dim=(3, 2))
    arguments = *torch.randn(2, 2, 2, 9, 12), torch.rand(2, 1, 9, 12)
    assert (repr(old), old(*arguments)) == (repr(new), new(*arguments))


def test_the_first_release_is_among_them():
    assert len(CALLS[ROOT / "tests" / "stored" / "769ec5d"]) == 27
