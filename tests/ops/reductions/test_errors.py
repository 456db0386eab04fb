import numpy as np
import pytest
import torch

import torch_imgops as ti
from tests.support import REDUCTIONS, assert_same, operands_of

IMAGE = torch.zeros(3, 5, dtype=torch.uint8)
every_entry = pytest.mark.parametrize(
    "ops", [ti, torch.ops.torch_imgops], ids=["function", "torch.ops"]
)


@every_entry
@pytest.mark.parametrize("where", ["cpu", "meta"])
@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize(
    ("image", "dim", "error", "message"),
    [
        (IMAGE, 2, ValueError, r"dim must be from -2 to 1 for 2 axes, got \(2,\)"),
        (IMAGE, (0, -2), ValueError, r"dim must not name an axis twice, got \(0, -2\)"),
        (IMAGE.to(torch.complex64), None, TypeError, "the dtype of input must be one of bool"),
    ],
)
def test_every_reduction_refuses(ops, where, name, image, dim, error, message):
    with pytest.raises(error, match=f"{name}: {message}"):
        getattr(ops, name)(*operands_of(name, image.to(where), 1), dim)


@every_entry
@pytest.mark.parametrize("name", ["absdiff_max", "amax", "amin"])
@pytest.mark.parametrize("dim", [None, 0])
def test_there_is_no_extreme_of_nothing(ops, name, dim):
    with pytest.raises(ValueError, match=rf"{name}: dim must name no empty axis.* \(0, 5\)"):
        getattr(ops, name)(*operands_of(name, IMAGE[:0], 1), dim)


@every_entry
@pytest.mark.parametrize("name", ["absdiff_sum", "absdiff_mean"])
@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (IMAGE.long(), 1, "input must have at most 32 bits"),
        (IMAGE, IMAGE.to(torch.uint64), "other must have at most 32 bits"),
        (IMAGE, 2**60, "a sum of 15 elements could overflow int64; reduce at most 7"),
        (IMAGE.int()[0, 0].expand(2**31 + 1), IMAGE.int()[0, 0], "reduce at most 2147483648"),
    ],
    ids=["int64", "uint64", "a far number", "a long input"],
)
def test_a_sum_that_could_overflow_is_refused(ops, name, a, b, message):
    with pytest.raises(TypeError, match=f"{name}: .*{message}"):
        getattr(ops, name)(a, b)


def test_the_longest_sum_that_fits_is_taken():
    assert ti.absdiff_sum(IMAGE[0], (2**63 - 1) // 5).item() == (2**63 - 1) // 5 * 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ti.amax(IMAGE.numpy()), TypeError, "input must be a Tensor, .*torch.from_numpy"),
        (lambda: ti.amax(IMAGE, 1.0), TypeError, "dim must be an int, a tuple of ints or None"),
        (lambda: ti.amax(IMAGE, True), TypeError, "dim must be an int"),
        (lambda: ti.amax(IMAGE, IMAGE), TypeError, "dim must be an int.* got a Tensor"),
        (lambda: ti.amax(IMAGE, 0, 1), TypeError, "keepdim must be a bool, got 1"),
        (lambda: ti.amin(IMAGE.to_sparse()), TypeError, "must be a strided tensor"),
        (lambda: ti.absdiff_sum(IMAGE, IMAGE.T), ValueError, "do not broadcast"),
        (lambda: ti.absdiff_max(IMAGE, (1, 2, 3)), TypeError, "other must be .* for a colour"),
        (lambda: ti.absdiff_max(IMAGE, IMAGE.to("meta")), RuntimeError, "on the same device"),
        (lambda: ti.absdiff_count(IMAGE, 1, IMAGE[0, 0]), TypeError, r"threshold .* \.item\(\)"),
        (lambda: ti.absdiff_count(IMAGE, 1, (0, 1)), TypeError, "threshold must be a real number"),
        (lambda: ti.absdiff_count(IMAGE, 1, 2**64), ValueError, "threshold must be from"),
        (lambda: torch.ops.torch_imgops.absdiff_count(IMAGE, 1, 1j), TypeError, "got complex"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_numpy_scalars_are_taken():
    counts = ti.absdiff_count(IMAGE, np.uint8(9), np.float32(8.5), np.int64(1))
    assert_same(counts, torch.tensor([5, 5, 5]))
