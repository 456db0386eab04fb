"""The benchmark's peers and bookkeeping. Nothing here depends on a time."""

import json
import math
from dataclasses import replace
from functools import partial

import pytest
import torch

import torch_imgops as ti
from benchmarks import (
    bands,
    blends,
    borders,
    gathers,
    holes,
    jobs,
    measure,
    opencv,
    peers,
    photos,
    reductions,
    report,
    steps,
    whole,
)
from benchmarks.sweep import cases, inputs
from benchmarks.sweep import command as sweep
from benchmarks.workload import OURS, Workload
from tests.oracles import assert_is_pyr_down, assert_is_pyr_up
from tests.support import random, run_python, short

GATHER_FORMS = [gathers.rows_first, gathers.columns_first, gathers.one_pass]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_peers_compute_the_filters(dtype, memory_format):
    x = random((2, 3, 5, 7), dtype).contiguous(memory_format=memory_format)
    for peer in [*peers.eager_filters("pyr_up", x).values(), gathers.pyr_up]:
        assert_is_pyr_up(peer(x), x)
    gathered = [partial(gathers.apply, form, gathers.DOWN) for form in GATHER_FORMS]
    for peer in [*peers.eager_filters("pyr_down", x).values(), *gathered]:
        assert_is_pyr_down(peer(x), x)
    assert_is_pyr_up(opencv.pyramid("pyr_up")(x), x)
    assert_is_pyr_down(opencv.pyramid("pyr_down")(x), x)


@pytest.mark.parametrize("case", [x for x in jobs.CASES if x.startswith("loss, 1024x1024")])
def test_peers_compute_the_five_band_loss_and_its_gradient(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    workload = jobs.CASES[case](lambda shape: torch.rand(2, shape[1], 96, 128).double())
    ours = workload.contenders[OURS](*workload.inputs)
    # The gathers upsample in float32, and Charbonnier's derivative magnifies that rounding.
    measure.check(workload.contenders, workload.inputs, ours, relative_error=1e-5)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [(case, jobs.dtypes_of(case)[-1]) for case in jobs.CASES if "frame" in case or "375" in case],
    ids=short,
)
def test_peers_compute_the_jobs_at_odd_sizes(monkeypatch, case, dtype):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    workload = jobs.CASES[case](lambda _: measure.random(dtype, "cpu", (1, 3, 75, 90)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


@pytest.mark.parametrize("case", [case for case in blends.CASES if "4K" in case])
def test_peers_compute_the_blends(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    (dtype,) = blends.dtypes_of(case)
    workload = blends.CASES[case](lambda _: measure.random(dtype, "cpu", (1, 3, 139, 150)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


@pytest.mark.parametrize("case", bands.CASES)
def test_peers_compute_the_gradients_and_the_scaled_bands(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    (dtype,) = bands.dtypes_of(case)
    workload = bands.CASES[case](lambda shape: measure.random(dtype, "cpu", (2, shape[1], 64, 96)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, relative_error=1e-3)


@pytest.mark.parametrize("case", [x for x in steps.CASES if "256" not in x])
def test_peers_compute_the_steps(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    (dtype,) = steps.dtypes_of(case)
    workload = steps.CASES[case](lambda shape: measure.random(dtype, "cpu", (4, shape[1], 64, 64)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, 1e-4 + torch.finfo(dtype).eps)


@pytest.mark.parametrize("case", [x for x in holes.CASES if "fill" in x or "16 small" in x])
def test_peers_fill_the_holes_and_join_the_tiles(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    (dtype,), shape = holes.dtypes_of(case), (2, 3, 37, 90) if "fill" in case else None
    workload = holes.CASES[case](lambda own: measure.random(dtype, "cpu", shape or own))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


@pytest.mark.parametrize("case", [x for x in borders.CASES if "channels_last" not in x])
@pytest.mark.usefixtures("_on_the_reference")
def test_peers_take_the_same_border_and_centre(case):
    dtype = borders.dtypes_of(case)[0]
    workload = borders.CASES[case](lambda _: measure.random(dtype, "cpu", (1, 3, 75, 90)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


@pytest.mark.parametrize("case", photos.CASES)
def test_peers_compute_the_photos(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    monkeypatch.setattr(photos, "_PHOTOS", 2)
    (dtype,) = photos.dtypes_of(case)
    workload = photos.CASES[case](lambda _: measure.random(dtype, "cpu", (1, 3, 75, 90)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


@pytest.mark.parametrize("case", reductions.CASES)
def test_peers_compute_the_reductions(monkeypatch, case):
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    for dtype in reductions.dtypes_of(case):
        workload = reductions.CASES[case](
            lambda _, d=dtype: measure.random(d, "cpu", (3, 3, 20, 30))
        )
        ours = workload.contenders[OURS](*workload.inputs)
        measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


@pytest.mark.slow
@pytest.mark.parametrize("case", [x for x in whole.CASES if "compiled" in x])
def test_peers_do_the_same_whole_work(monkeypatch, case):
    pytest.importorskip("timm")
    monkeypatch.setattr(peers, "compiled", lambda function, **_: function)
    (dtype,) = whole.dtypes_of(case)
    workload = whole.CASES[case](lambda shape: measure.random(dtype, "cpu", (2, shape[1], 96, 96)))
    ours = workload.contenders[OURS](*workload.inputs)
    measure.check(workload.contenders, workload.inputs, ours, workload.relative_error)


def test_the_sweep_has_every_public_function():
    assert {name.partition(",")[0] for name in cases.BUILDERS} == {*ti.__all__} - {
        "decompositions",
        "nn",
        "reference",
    }


def test_a_seed_gives_the_sweep_its_shapes():
    first, second = inputs.draw(1), inputs.draw(2)
    assert first == inputs.draw(1)
    assert all(first[kind].shape != second[kind].shape for kind in first)
    assert all(8e7 < math.prod(x.shape) * x.dtype.itemsize < 2e8 for x in first.values())


@pytest.mark.parametrize("kind", ["plane", "video", "crop"])
@pytest.mark.usefixtures("_on_the_reference")
def test_a_step_of_the_sweep_gives_each_float_argument_a_gradient(kind):
    input = replace(inputs.draw(0)[kind], shape=(1 if kind == "plane" else 4, 3, 20, 18))
    for name in filter(partial(cases.takes, input=input), cases.NAMES):
        function, arguments = cases.build(name, input, torch.device("cpu"))
        results = measure.tensors_of(function(*arguments))
        leaves = [x.shape for x in arguments if x.requires_grad]
        assert bool(leaves) == name.endswith(" step")
        assert [x.shape for x in results[len(results) - len(leaves) :]] == leaves


def test_the_sweep_shows_the_geometric_mean_and_the_worst_input():
    cells = sweep.table({"blend": {"a": 40, "b": 10}}).splitlines()[-1].split("|")[1:-1]
    assert [*map(str.strip, cells)] == ["blend", "20", "10", "b"]


def test_a_report_shows_the_fastest_form_of_each_kind():
    times = {OURS: 10, "eager: a": 50, "eager: b": 30, "compiled: a": 8, "compiled: b": 9}
    row = {"case": "c", "timing": "", "dtype": "uint8", "floor_us": 5, "times_us": times}
    header, _, cells = (line.split("|")[1:-1] for line in report.table([row]).splitlines())
    shown = {name.strip(): cell.strip() for name, cell in zip(header, cells, strict=True)}
    assert (shown["% of copy"], shown["eager"], shown["compiled"]) == ("50", "3.00x", "0.80x")


@pytest.mark.parametrize("relative_error", [None, 0.01])
def test_a_wrong_result_is_not_timed(monkeypatch, relative_error):
    def workload(random):
        contenders = {"eager": torch.clone, OURS: lambda x: x + 1}
        return Workload((random((1, 4)),), contenders, {}, relative_error=relative_error)

    monkeypatch.setitem(measure.CASES, "wrong", workload)
    with pytest.raises(AssertionError, match="torch_imgops is wrong"):
        measure.measure("wrong", torch.float32, torch.device("cpu"), 1.0)


@pytest.mark.slow
def test_command_saves_data_and_chart(tmp_path):
    only = "absdiff, dense, uint8"
    printed = run_python(
        "-m", "benchmarks", "ops", "--device=cpu", "--only", only, "--output", tmp_path
    )
    data = json.loads((tmp_path / "cpu-one-thread-ops.json").read_text())
    (row,) = data["rows"]
    assert set(report.fastest_of_each_kind(row["times_us"])) == {
        "torch_imgops",
        "eager",
        "compiled",
        "cv2",
    }
    assert data["versions"]["torch"] == torch.__version__
    assert "| absdiff, dense | uint8" in printed
    assert (tmp_path / "cpu-one-thread-ops.png").exists()


@pytest.mark.slow
def test_cpu_command_checks_its_peers_and_saves_every_table(tmp_path, monkeypatch, capsys):
    for name in ("numba", "onnxruntime", "pyvips"):
        pytest.importorskip(name)
    from benchmarks.__main__ import main
    from benchmarks.cpu import command, costs, exported, jobs, loader, timing
    from benchmarks.cpu import holes as cpu_holes

    for module, name, value in [
        (timing, "FRAME", (40, 60)),
        (timing, "_TURN_SECONDS", 1e-3),
        *((blends, name, 3) for name in ("BLEND_LEVELS", "STACK_LEVELS")),  # for sides of 3 or more
        (jobs, "LOSS_BATCHES", [(2, 9, 9)]),
        (jobs, "AUGMENTED_SIZES", []),
        (cpu_holes, "PATCH_SIDES", [4]),
        (cpu_holes, "GRIDS", [(1, 2, 130, 64)]),
        (loader, "IMAGES", 8),
        (exported, "SIZE", (10, 14)),
        (costs, "FIRST_CALLS", {"pyr_down": costs.FIRST_CALLS["pyr_down"]}),
        (costs, "TEN_TIMES", {"10 frames": (10, 3, 40, 60)}),
    ]:
        monkeypatch.setattr(module, name, value)
    main(["cpu", "--seconds=0", f"--output={tmp_path}"])
    tables = json.loads((tmp_path / "cpu.json").read_text())["tables"]
    assert [*tables] == [*command.PARTS]
    kinds = {kind for x in tables["filters"] for kind in report.fastest_of_each_kind(x["times_ms"])}
    assert kinds == {"torch_imgops", "cv2", "eager", "no extra"}
    assert all(0 <= row["beyond_mb"][OURS]["1 frame"] < 1 for row in tables["growth"])
    assert "| pyr_up, HWC" in capsys.readouterr().out
