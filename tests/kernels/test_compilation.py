import json
import random
from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.support import leaf, run_python, short
from torch_imgops._runtime import selection

pytest.importorskip("triton")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_80", "sm_100", "gfx942"])
def test_each_kernel_compiles_under_the_name_of_its_op(target):
    report = json.loads(run_python("-m", "tests.kernels.ahead_of_time", target, "--few"))
    assert {kernel["name"] for kernel in report.values()} == {
        *(f"pointwise_{name}" for name in ("absdiff_flat", "fmin_rows", "maximum_grad_flat")),
        *("pyr_up", "pyr_up_adjoint", "pyr_down", "pyr_down_adjoint", "subtract_level"),
        *(f"{job}_levels" for job in ("gaussian", "laplacian", "collapse", "laplacian_loss")),
        *(f"laplacian_loss_{step}" for step in ("total", "means", "gradient")),
        *("blend_levels", "blend_stack_levels", "gaussian_level_pairs"),
        *(f"{job}_gradient" for job in ("laplacian", "collapse")),
        *("scale_bands_levels", "blend_image_gradients", "reduce_absdiff_sum"),
        *(f"{job}_levels_0_and_1" for job in ("gaussian", "blend", "scale_bands")),
        *("scale_bands_ranges", "reduce_rows_to_minima"),
        *("fill_holes_levels", "fill_holes_gradient", "blend_band_dots"),
        *("blend_stack_weight_gradients", "scale_bands_gradient", "scale_bands_gain_gradients"),
        *(f"stitch_{step}" for step in ("seams", "interiors", "descent", "ascent", "canvas")),
        *(f"stitch_{step}" for step in ("share_gradients", "diff_gradients", "gradient")),
    }


@pytest.mark.slow
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_compiles_ahead_of_time(request, target):
    if target == "gfx942" and not request.config.getoption("--every-case"):
        pytest.skip("needs --every-case")
    report = json.loads(run_python("-m", "tests.kernels.ahead_of_time", target))
    assert all(kernel["binary bytes"] for kernel in report.values())
    if target.startswith("sm_"):
        assert not [name for name, kernel in report.items() if not kernel["parameter bytes"]]
        assert not [name for name, kernel in report.items() if kernel["flushes subnormals"]]
        assert not [name for name, kernel in report.items() if kernel["atomics"]]
        assert not [name for name, kernel in report.items() if kernel["skips float32"]]
        shuffled = {name: x["warp operations"] for name, x in report.items() if "shuffled" in name}
        assert shuffled
        for name, operations in shuffled.items():
            # One `redux` does five shuffles, and Triton may choose it for all but a sum of floats.
            is_float_sum = "sum" in name and "float" in name
            assert "shfl" in operations or ("redux" in operations and not is_float_sum), name
        dense = {name: kernel for name, kernel in report.items() if name.startswith("dense")}
        assert dense
        for name, kernel in dense.items():
            widest = (max(kernel["loads"]), max(kernel["stores"]))
            if "reduction" in name:
                assert kernel["loads"] == [16], name
            elif "levels" in name or "loss" in name:
                assert max(widest) == 16, name
                assert min(kernel["loads"]) >= 2, name
            elif "planar" in name or "interleaved" in name:
                # 16 bytes of the larger image are 8 of the smaller.
                assert widest == ((16, 8) if "adjoint" in name or "down" in name else (8, 16)), name
            else:
                assert widest == (16, 16), name


@pytest.fixture
def launches(monkeypatch):
    """Those that calls would make, in place of making them."""
    from torch_imgops import triton_kernels

    made = []
    monkeypatch.setattr(selection, "for_device", lambda device: triton_kernels.TritonBackend())
    monkeypatch.setattr(
        triton_kernels.launch.Launch, "bind", lambda x, _: lambda *_: made.append(x)
    )
    return made


def loss_step(x, **form):
    x = leaf(x.float())
    return torch.autograd.grad(ti.laplacian_loss(x, x.detach(), 6, **form).sum(), x)


def fill_step(x):
    filled = ti.fill_holes(x := leaf(x.float()), x[:, :1] > 0)
    return torch.autograd.grad(filled, x, filled)


def job_step(function, *arguments):
    result = function(*(leaves := [leaf(x.float()) for x in arguments]))
    return torch.autograd.grad(result, leaves, result)


CALLS = {
    "up": (ti.pyr_up, 8),
    "down": (ti.pyr_down, 8),
    "absdiff": (lambda x: ti.absdiff(x, x), 8),
    "frame means": (lambda x: ti.absdiff_mean(x, x, (1, 2, 3)), 8),
    "channel sums": (lambda x: ti.absdiff_sum(x, x, (2, 3)), 8),
    "channel maxima": (lambda x: ti.absdiff_max(x, x, 1), 8),
    "gaussian": (lambda x: ti.gaussian_pyramid(x, 6), 2),
    "there and back": (lambda x: ti.collapse_pyramid(ti.laplacian_pyramid(x, 6)), 4),
    "blend": (lambda x: ti.blend(x, x, x[:, :1] > 0, 6), 8),
    "merge": (lambda x: ti.blend_stack(x, x[:, :1] > 0, 6), 8),
    "scaled bands": (lambda x: ti.scale_bands(x, (2, 1, 1, 1)), 6),
    "holes": (lambda x: ti.fill_holes(x, x[:, :1] > 0), 9),
    "holes' step": (fill_step, 15),
    "blend step": (lambda x: job_step(partial(ti.blend, levels=6), x, x, x[:, :1]), 13),
    "merge step": (lambda x: job_step(partial(ti.blend_stack, levels=6), x, x[:, :1]), 9),
    "scale step": (lambda x: job_step(ti.scale_bands, x, torch.ones(4)), 9),
    "loss step": (loss_step, 5),
    "masked step": (
        lambda x: loss_step(x, mask=x[:, :1], reduction="none", mask_mode="sampled"),
        8,
    ),
}


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
@pytest.mark.parametrize("name", CALLS)
def test_random_crops_share_a_few_compiled_kernels(launches, dtype, memory_format, name):
    (call, most), draw = CALLS[name], random.Random(0).randrange
    images = torch.empty(2, 3, 512, 512, dtype=dtype, memory_format=memory_format)
    for _ in range(200):
        top, left = draw(64), draw(64)
        call(images[..., top : top + draw(8, 448), left : left + draw(8, 448)])
    assert 1 <= len({launch.kernel.variant for launch in launches}) <= most


@pytest.mark.parametrize(
    ("name", "shape", "count"),
    [
        ("gaussian", (1, 3, 1080, 1920), 5),
        ("scaled bands", (8, 3, 1080, 1920), 5),
        ("there and back", (1, 3, 1080, 1920), 5 + 2),
        ("there and back", (4096, 3, 8, 8), 1 + 1),
        ("frame means", (48, 3, 1080, 1920), 2),
        ("frame means", (4096, 3, 32, 32), 1),
        ("frame means", (1, 3, 32, 32), 1),
        ("blend", (1, 3, 1080, 1920), 8),
        ("loss step", (16, 3, 224, 224), 4),
        ("masked step", (16, 3, 224, 224), 5),
    ],
    ids=str,
)
def test_counts_of_launches(launches, name, shape, count):
    CALLS[name][0](torch.empty(shape, dtype=torch.uint8))
    assert len(launches) == count


@pytest.mark.parametrize(("side", "count"), [(300, 2), (20, 200)])
def test_stitch_launches_the_same_few_kernels_for_any_tiles(launches, side, count):
    tiles = [leaf(torch.empty(3, side + i % 3, side)) for i in range(count)]
    result = ti.stitch(tiles, [(i % 7, 15 * i) for i in range(count)], 6)
    assert len(launches) == 12
    result.backward(result)
    assert len(launches) == 12 + 15
    assert len({launch.kernel.variant for launch in launches}) == 9


@pytest.mark.parametrize("call", [partial(loss_step, penalty="l2"), CALLS["scaled bands"][0]])
def test_a_walk_is_longer_than_the_steps_that_fill_its_registers(launches, call):
    """Strips of one row made the same pixels, with several times the work."""
    from torch_imgops.triton_kernels.levels.planning.sweep import split_of

    call(torch.empty(8, 3, 1024, 1024, memory_format=torch.channels_last))
    assert split_of(launches[-1])[2] >= 8


def test_threads_run_along_memory_at_size_2n_plus_1_too(launches):
    """Threads that ran across it made the same pixels, dozens of times more slowly."""
    ti.pyr_up(torch.empty(4, 4).T, (9, 9))
    assert launches[0].kernel.arguments[-1].runs
