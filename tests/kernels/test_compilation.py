import json
import random

import pytest
import torch

import torch_imgops as ti
from tests.support import run_python, short
from torch_imgops._runtime import selection

pytest.importorskip("triton")


def test_each_kernel_compiles_under_the_name_of_its_op():
    report = json.loads(run_python("-m", "tests.kernels.ahead_of_time", "sm_90", "--few"))
    assert {kernel["name"] for kernel in report.values()} == {
        *(f"pointwise_{name}" for name in ("absdiff_flat", "fmin_rows", "maximum_grad_flat")),
        *(f"pyr_up{suffix}" for suffix in ("", "_adjoint", "_add", "_subtract")),
        *("pyr_down", "pyr_down_adjoint"),
        *(f"laplacian_loss_{step}" for step in ("down", "band", "total", "gradient")),
    }


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_80", "sm_90", "sm_100", "gfx942"])
def test_compiles_ahead_of_time(target):
    report = json.loads(run_python("-m", "tests.kernels.ahead_of_time", target))
    assert all(kernel["binary bytes"] for kernel in report.values())
    if target.startswith("sm_"):
        assert not [name for name, kernel in report.items() if kernel["flushes subnormals"]]
        assert not [name for name, kernel in report.items() if kernel["atomics"]]
        assert not [name for name, kernel in report.items() if kernel["skips float32"]]
        dense = {name: kernel for name, kernel in report.items() if name.startswith("dense")}
        assert dense
        for name, kernel in dense.items():
            widest = (max(kernel["loads"]), max(kernel["stores"]))
            if "planar" in name or "interleaved" in name:
                # 16 bytes of the larger image are 8 of the smaller.
                assert widest == ((16, 8) if "adjoint" in name or "down" in name else (8, 16)), name
            else:
                assert widest == (16, 16), name


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
@pytest.mark.parametrize(
    "op", [ti.pyr_up, ti.pyr_down, lambda x: ti.absdiff(x, x)], ids=["up", "down", "absdiff"]
)
def test_random_crops_share_a_few_compiled_kernels(monkeypatch, dtype, memory_format, op):
    from torch_imgops import triton_kernels

    variants = set()
    monkeypatch.setattr(selection, "for_device", lambda device: triton_kernels)
    monkeypatch.setattr(
        triton_kernels.launch.Launch,
        "__call__",
        lambda launch, *data: variants.add(launch.kernel.variant),
    )
    images = torch.empty(2, 3, 512, 512, dtype=dtype, memory_format=memory_format)
    draw = random.Random(0).randrange
    for _ in range(200):
        top, left = draw(64), draw(64)
        op(images[..., top : top + draw(8, 448), left : left + draw(8, 448)])
    assert 1 <= len(variants) <= 8


def test_lanes_run_along_memory_at_size_2n_plus_1_too():
    """Lanes that ran across it made the same pixels, dozens of times more slowly."""
    pytest.importorskip("triton")
    from torch_imgops.triton_kernels.layout import Layout
    from torch_imgops.triton_kernels.pyramid.strips import Images

    out, input = (Layout.of(torch.empty(n, n).T) for n in (9, 4))
    assert Images.of((0, 1), out=out, input=input).out.pixel_stride == 1
