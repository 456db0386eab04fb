import numpy as np
import pytest
import torch

import torch_imgops as ti

from .support import POINTWISE, assert_same

OPS = torch.ops.torch_imgops
every_entry = pytest.mark.parametrize(
    "namespace", [ti, ti.reference, OPS], ids=["function", "reference", "torch.ops"]
)
functions = pytest.mark.parametrize("namespace", [ti, ti.reference], ids=["function", "reference"])
IMAGE = torch.zeros(3, 5)


@every_entry
@pytest.mark.parametrize("where", ["cpu", "meta"])
@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        (IMAGE.long(), {}, TypeError, "dtype of input must be one of uint8, .*; got torch.int64"),
        (IMAGE.bool(), {}, TypeError, "got torch.bool"),
        (IMAGE[0], {}, ValueError, r"at least 2 axes, got shape \(5,\)"),
        (IMAGE[:0], {}, ValueError, "at least one row and one column"),
        (torch.zeros(0, 3, 0), {}, ValueError, "at least one row and one column"),
        (IMAGE, {"dim": (0, -2)}, ValueError, r"dim must name two different axes .* \(0, -2\)"),
        (IMAGE, {"dim": (0, 2)}, ValueError, "from -2 to 1"),
        (IMAGE, {"dim": (0,)}, ValueError, "dim must"),
        (IMAGE, {"size": (6, 12)}, ValueError, r"size must be \(6, 10\), .* got \(6, 12\)$"),
        (IMAGE, {"size": (4, 10)}, ValueError, "size must"),
        (IMAGE, {"size": (6, 10, 1)}, ValueError, "size must"),
        (IMAGE, {"size": ()}, ValueError, "size must"),
        (IMAGE, {"size": (10, 5)}, ValueError, "sides swapped"),
        (IMAGE, {"rounding": "up"}, ValueError, "'half_up' or 'half_even', got 'up'"),
    ],
)
def test_pyr_up_refuses(namespace, where, image, options, error, message):
    with pytest.raises(error, match=f"pyr_up: .*{message}"):
        namespace.pyr_up(image.to(where), **options)


@functions
@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (IMAGE.numpy(), {}, "input .*torch.from_numpy"),
        ([[1]], {}, "input must be a Tensor, got list"),
        (IMAGE, {"size": 6}, "size must be a tuple of two ints, got 6"),
        (IMAGE, {"size": (6.0, 10.0)}, "size must be a tuple"),
        (IMAGE, {"dim": None}, "dim must be a tuple"),
        (IMAGE, {"dim": (False, True)}, "dim must be a tuple"),
        (IMAGE, {"rounding": None}, "rounding must"),
    ],
)
def test_pyr_up_refuses_other_python_types(namespace, image, options, message):
    with pytest.raises(TypeError, match=f"pyr_up: {message}"):
        namespace.pyr_up(image, **options)


@every_entry
@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (
            IMAGE,
            IMAGE.T,
            ValueError,
            r"shape \(3, 5\) and other of shape \(5, 3\) do not broadcast",
        ),
        (IMAGE.cfloat(), IMAGE, TypeError, "dtype of input .* got torch.complex64"),
        (IMAGE, IMAGE.to(torch.float8_e5m2), TypeError, "dtype of other"),
        (IMAGE, 1j, TypeError, "real number, got complex"),
        (IMAGE.to_sparse(), 1, TypeError, "strided tensor"),
        (IMAGE, IMAGE.to("meta"), RuntimeError, "Expected all tensors to be on the same device"),
    ],
)
def test_pointwise_refuses(namespace, name, a, b, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(namespace, name)(a, b)


@functions
@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        (IMAGE.numpy(), IMAGE, {}, TypeError, "input .*torch.from_numpy"),
        (IMAGE, IMAGE.numpy(), {}, TypeError, "other .*torch.from_numpy"),
        (IMAGE, IMAGE, {"out": IMAGE.numpy()}, TypeError, "out .*torch.from_numpy"),
        (1, IMAGE, {}, TypeError, "input must be a Tensor, got int"),
        (IMAGE, (1, 2, 3), {}, TypeError, "other must be a Tensor or a real number, got tuple"),
        (IMAGE, 2**64, {}, ValueError, "other must be from"),
        (IMAGE, 1, {"out_dtype": "uint8"}, TypeError, "out_dtype must be a torch.dtype"),
    ],
)
def test_absdiff_refuses_other_python_types(namespace, a, b, options, error, message):
    with pytest.raises(error, match=f"absdiff: {message}"):
        namespace.absdiff(a, b, **options)


@every_entry
@pytest.mark.parametrize(
    ("a", "b", "out_dtype"),
    [
        (IMAGE, IMAGE, torch.uint8),
        (IMAGE.byte(), 0.5, torch.int32),
        (IMAGE.byte(), 1, torch.bool),
        (IMAGE, 1, torch.complex64),
    ],
)
def test_absdiff_refuses_out_dtype(namespace, a, b, out_dtype):
    with pytest.raises(TypeError, match=f"absdiff: .*out_dtype must be one of .*got {out_dtype}"):
        namespace.absdiff(a, b, out_dtype=out_dtype)


def test_numpy_scalars_count_as_numbers():
    image = torch.tensor([[10]], dtype=torch.uint8)
    assert_same(ti.absdiff(image, np.uint8(250)), torch.tensor([[240]], dtype=torch.uint8))
    assert_same(ti.absdiff(image, np.float32(0.5)), torch.tensor([[9.5]]))
    assert ti.pyr_up(image, (np.int64(1), np.int32(3))).shape == (1, 3)
