"""Tables, test data and comparisons that several test files use."""

import math
import os
import subprocess
import sys
from pathlib import Path

import torch
from hypothesis import strategies as st

ROOT = Path(__file__).parent.parent

UNSIGNED = [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
SIGNED = [torch.int8, torch.int16, torch.int32, torch.int64]
INTEGERS = [*UNSIGNED, *SIGNED]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
PYRAMID_INTEGERS = [torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32]
POINTWISE = ["absdiff", "maximum", "minimum", "fmax", "fmin"]


def short(value):
    return str(value).removeprefix("torch.")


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


def assert_same(actual, expected):
    """The same dtype, shape and values, NaN included."""
    torch.testing.assert_close(actual.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)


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


def run_python(*arguments, python=sys.executable, cwd=ROOT, **environment):
    """Run a fresh interpreter, with Triton's own switched off, and return what it printed."""
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [str(python), *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, env=env | environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
