"""Tables, test data and comparisons that several test files use."""

import importlib.util
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

ROOT = Path(__file__).parent.parent
ON_A_CPU = "Numba loops" if importlib.util.find_spec("numba") else "plain-torch reference"

UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
INTEGERS = [*UNSIGNED, *SIGNED]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
PYRAMID_INTEGERS = [torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32]
FILTERS = ["pyr_up", "pyr_down"]
POINTWISE = ["absdiff", "maximum", "minimum", "fmax", "fmin"]
COMPARISONS = ["absdiff_sum", "absdiff_mean", "absdiff_max", "absdiff_count"]
REDUCTIONS = [*COMPARISONS, "amax", "amin"]
EVERY_MODE = {
    "check_forward_ad": True,
    "check_batched_grad": True,
    "check_batched_forward_grad": True,
}


def short(value):
    return str(value).removeprefix("torch.")


def slow(*values):
    """These parameters run only under `make test-all`."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


class OurCalls(TorchDispatchMode):
    """Notes the name and the result of each of our ops that the dispatcher runs."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), options=None):
        result = op(*args, **(options or {}))
        if op.namespace == "torch_imgops":
            self.calls.append((op.__name__, result))
        return result


def operands_of(name, a, b, threshold=1):
    """Those of them that the reduction takes."""
    return (a, b, threshold)[: 3 if name == "absdiff_count" else 2 if name in COMPARISONS else 1]


def limits(dtype):
    return (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)


def random(shape, dtype, device="cpu"):
    """Normal floats, or integers over the dtype's whole range."""
    if dtype.is_floating_point:
        return torch.randn(shape, device=device).to(dtype)
    if dtype == torch.bool:
        return torch.rand(shape, device=device) < 0.5
    count = math.prod(shape) * dtype.itemsize
    return torch.randint(256, (count,), dtype=torch.uint8, device=device).view(dtype).view(shape)


def leaf(value):
    """The same values, with gradients wanted if they are floats in a tensor."""
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.detach().requires_grad_()
    return value


def assert_same(actual, expected):
    """The same dtype, shape and values, NaN included."""
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


def assert_all_same(actual, expected):
    """Of tensors, or lists of them, on one device."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def assert_is_dense_in_the_order_of(result, image):
    assert result.untyped_storage().nbytes() == result.nbytes
    sizes = zip(image.shape, result.shape, image.stride(), strict=True)
    telling = [axis for axis, (n, m, stride) in enumerate(sizes) if min(n, m) > 1 and stride]
    assert sorted(telling, key=result.stride) == sorted(telling, key=image.stride)


def whole_storage(x):
    return x.as_strided((x.untyped_storage().nbytes() // x.itemsize,), (1,), 0)


def small_integers(x):
    """With these, every sum is exact in float32, so results can be compared to the bit."""
    whole_storage(x).mul_(20).round_()
    return x


def significant_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@st.composite
def layouts(draw, shape, expand=True):
    """A function that makes a random tensor of ``shape``: permuted, stepped, cropped, offset."""
    rank = len(shape)
    order = draw(st.permutations(range(rank)))
    strides, extent = [0] * rank, 1
    for axis in reversed(order):
        step = draw(st.sampled_from([1, 1, 1, 2, 0] if expand else [1, 1, 2]))
        strides[axis] = extent * step
        extent *= max(1, shape[axis] * step + draw(st.sampled_from([0, 0, 0, 3, 16])))
    start = draw(st.sampled_from([0, 0, 1, 4, 16]))
    return lambda dtype, device: random((start + extent,), dtype, device).as_strided(
        shape, strides, start
    )


@st.composite
def pyr_up_calls(draw):
    """An input's shape, a size and a dim."""
    rank = draw(st.integers(2, 5))
    dim = tuple(draw(st.permutations(range(rank)))[:2])
    shape = [
        draw(st.sampled_from([1, 2, 3] if rank > 3 else [1, 2, 3, 4, 5, 8])) for _ in range(rank)
    ]
    for axis in dim:
        shape[axis] = draw(st.sampled_from([1, 2, 3, 5, 8, 9] if rank < 5 else [1, 2, 3]))
    size = tuple(2 * shape[axis] + draw(st.sampled_from([0, 0, -1, 1])) for axis in dim)
    return shape, size, dim


def without_first_axes(mask, image, draw):
    """A mask's shape, with fewer axes unless it could then be read as the image's first."""
    shorter = mask[draw(st.integers(0, len(mask))) :]
    first = next((axis for axis, size in enumerate(shorter) if size > 1), None)
    return mask if first is not None and shorter[first] == image[first] else shorter


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


# Views of two (2, 3, H, 144) tensors that reach each path of the pointwise kernels.
LAYOUTS = {
    "dense": lambda x, y: (x, y),
    "dense with a tail": lambda x, y: (x.flatten()[:-3], y.flatten()[:-3]),
    "dense and unaligned": lambda x, y: (x.flatten()[1:], y.flatten()[:-1]),
    "aligned crops": lambda x, y: (x[..., 1:, 16:48], y[..., :-1, 32:64]),
    "unaligned crops": lambda x, y: (x[..., 1:, 7:-9], y[..., 1:, 3:-13]),
    "ragged crops": lambda x, y: (x[..., 7:-8], y[..., :-15]),
    "narrow crops": lambda x, y: (x[..., -5:], y[..., :5]),
    "long ragged rows": lambda x, y: (x.view(2, -1)[:, 5:], y.view(2, -1)[:, 2:-3]),
    "steps": lambda x, y: (x[..., ::2], y[..., 1::2]),
    "per channel": lambda x, y: (x, y[0, :, :1, :1]),
    "per channel, channels_last": lambda x, y: (channels_last(x), y[0, :, :1, :1]),
    "per column": lambda x, y: (x, y[0, 0, 0]),
    "outer": lambda x, y: (x[0, 0, :, :1], y[0, 0, 0]),
    "0-d": lambda x, y: (x, y[0, 0, 0, 0]),
    "0-d first": lambda x, y: (y[0, 0, 0, 0], channels_last(x)),
    "channels_last": lambda x, y: (channels_last(x), channels_last(y)),
    "contiguous against channels_last": lambda x, y: (x, channels_last(y)),
    "channels_last against contiguous": lambda x, y: (channels_last(x), y),
    "transposed": lambda x, y: (x, y.mT.contiguous().mT),
}


def run_python(*arguments, python=sys.executable, cwd=ROOT, **environment):
    """Run a fresh interpreter, with Triton's own switched off, and return what it printed."""
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [str(python), *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, env=env | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
