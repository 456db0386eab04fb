import pytest
import torch

import torch_imgops as ti
from tests.support import leaf

X, AT = torch.zeros(3, 4, 5), [(0, 0), (0, 3)]


@pytest.mark.parametrize(
    ("tiles", "offsets", "options", "error", "message"),
    [
        ([], [], {}, ValueError, "tiles must have at least one"),
        (X[:0], [], {}, ValueError, "tiles must have at least one"),
        (X[0], AT, {}, ValueError, "tiles must have at least 3 axes, as one Tensor"),
        (X, AT, {}, ValueError, "offsets must have an entry for each of the 3 tiles, got 2"),
        (X, range(10**12), {}, TypeError, r"offsets\[0\] must be a tuple of two ints"),
        (X[:2], AT, {"dim": (0, 1)}, ValueError, "dim counts the first axis"),
        (X[:2], AT, {"dim": (0, 1), "valid": [None] * 2}, ValueError, "dim counts the first axis"),
        (X.numpy(), AT, {}, TypeError, "tiles must be a list .* got a NumPy array"),
        ([X, X.numpy()], AT, {}, TypeError, r"tiles\[1\] must be a Tensor, got a NumPy array"),
        ([X, X.half()], AT, {}, TypeError, r"tiles\[1\] must have the dtype of tiles\[0\]"),
        ([X.long()] * 2, AT, {}, TypeError, r"the dtype of tiles\[0\] must be one of"),
        ([X, X.to("meta")], AT, {}, RuntimeError, r"got tiles\[1\] on meta beside cpu"),
        ([X, X[:1]], AT, {}, ValueError, r"differ from tiles\[0\] only in height and width"),
        ([X, X[None]], AT, {}, ValueError, r"differ from tiles\[0\] only in height and width"),
        ([X, X[:, :0]], AT, {}, ValueError, "at least one row and one column"),
        ([X, X], AT[:1], {}, ValueError, "offsets must have an entry for each of the 2 tiles"),
        ([X, X], range(10**12), {}, ValueError, "offsets must have an entry for each"),
        (range(10**12), AT, {}, TypeError, r"tiles\[0\] must be a Tensor"),
        ([X, X], torch.tensor(AT).float(), {}, TypeError, "offsets must hold integers"),
        ([X, X], torch.tensor(AT).bool().numpy(), {}, TypeError, "offsets must hold integers"),
        ([X, X], torch.tensor(AT).flatten(), {}, ValueError, r"offsets must have shape \(N, 2\)"),
        ([X, X], torch.tensor(AT).to("meta"), {}, ValueError, "offsets must be on the CPU"),
        ([X], [(2**62, 0)], {}, ValueError, r"offsets must lie within 2\*\*29 of 0"),
        ([X], [(0, -(2**70))], {"size": (4, 4)}, ValueError, "offsets must lie within"),
        ([X], [(0, 0)], {"size": (4, 2**70)}, ValueError, "size must lie within"),
        ([X], [(0.5, 0)], {}, TypeError, r"offsets\[0\] must be a tuple of two ints"),
        ([X], [(0, 0, 0)], {}, ValueError, r"offsets\[0\] must be \(row, column\)"),
        ([X, X], [(0, 0), (0, -1)], {}, ValueError, "a negative offset would lose pixels"),
        ([X, X], AT, {"valid": [None]}, ValueError, "valid must have an entry for each"),
        ([X] * 3, [(0, 0)] * 3, {"valid": X}, ValueError, "may hold a mask for each tile"),
        (X.expand(3, -1, -1, -1), [(0, 0)] * 3, {"valid": X}, ValueError, "could line up with"),
        ([X, X], AT, {"valid": 1}, TypeError, "valid must be a list of masks"),
        ([X, X], AT, {"out_dtype": torch.bool}, TypeError, "out_dtype must be one of"),
        ([X, X], AT, {"valid": [None, X.mT]}, ValueError, r"valid\[1\] must broadcast"),
        ([X, X], AT, {"size": (0, 4)}, ValueError, "size must be a positive"),
        ([X, X], AT, {"levels": 0}, ValueError, "levels must be from 1 to 32"),
        ([X, X], AT, {"dim": (1, -2)}, ValueError, "dim must name two different axes"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_bad_input_is_refused(tiles, offsets, options, error, message):
    with pytest.raises(error, match=f"stitch: .*{message}"):
        ti.stitch(tiles, offsets, **{"levels": 3} | options)


def test_the_ops_check_what_the_function_would():
    ops = torch.ops.torch_imgops
    with pytest.raises(ValueError, match="each tile's row and column in turn"):
        ops.stitch([X], [0, 0, 0], 2)
    with pytest.raises(ValueError, match="valid must have an entry for each of the 1 tiles"):
        ops.stitch([X], [0, 0], 2, valid=[None, X])
    with pytest.raises(ValueError, match="levels must be from 1 to 32"):
        ops.stitch(X, [0] * 6, 0)
    with pytest.raises(ValueError, match=r"grad must have shape \(4, 5\)"):
        ops._stitch_backward(X, [0] * 6, 2, None, None, (1, 2), None, X[0].T, X[0].byte())


def test_backward_refuses_a_tile_that_was_changed():
    result = ti.stitch([tile := leaf(X) * 1, X], AT, 2)
    tile += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()
