"""The benchmark's peers and bookkeeping. Nothing here depends on a time."""

import json

import pytest
import torch

from benchmarks import cases, cpu, measure, opencv, peers

from .oracles import assert_is_pyr_down, assert_is_pyr_up, dense_laplacian_loss
from .support import random, run_python, short


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_peers_compute_the_filters(dtype, memory_format):
    x = random((2, 3, 5, 7), dtype).contiguous(memory_format=memory_format)
    for peer in [
        peers.conv_pyr_up(x),
        peers.sliced_pyr_up,
        peers.gather_pyr_up,
        opencv.pyramid("pyr_up"),
    ]:
        assert_is_pyr_up(peer(x), x)
    for peer in [peers.conv_pyr_down(x), peers.sliced_pyr_down, opencv.pyramid("pyr_down")]:
        assert_is_pyr_down(peer(x), x)


def test_peers_compute_the_five_band_loss():
    a, b = torch.rand(2, 1, 3, 64, 96, dtype=torch.float32)
    expected = dense_laplacian_loss(a, b, 6, (1, 1, 1, 1, 1, 0))
    for peer in [peers.conv_loss(a), peers.sliced_loss]:
        torch.testing.assert_close(peer(a, b), expected)


@pytest.mark.parametrize("relative_error", [None, 0.01])
def test_a_wrong_result_is_not_timed(monkeypatch, relative_error):
    def workload(random):
        contenders = {"eager": torch.clone, cases.OURS: lambda x: x + 1}
        return cases.Workload((random((1, 4)),), contenders, {}, relative_error=relative_error)

    monkeypatch.setitem(cases.CASES, "wrong", workload)
    with pytest.raises(AssertionError, match="torch_imgops is wrong"):
        measure.measure("wrong", torch.float32, torch.device("cpu"), 1.0)


def test_command_saves_data_and_chart(tmp_path):
    only = "absdiff, dense, uint8"
    printed = run_python("-m", "benchmarks", "--device=cpu", "--only", only, "--output", tmp_path)
    data = json.loads((tmp_path / "cpu-one-thread.json").read_text())
    (row,) = data["rows"]
    assert set(row["times_us"]) == {"torch_imgops", "eager", "compiled", "cv2"}
    assert data["versions"]["torch"] == torch.__version__
    assert "| absdiff, dense | uint8" in printed
    assert (tmp_path / "cpu-one-thread.png").exists()


def test_cpu_command_saves_times_and_memory(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cpu, "_FRAME", (1, 3, 20, 30))
    monkeypatch.setattr(cpu, "_TEN_TIMES", {"10 frames": (10, 3, 20, 30)})
    monkeypatch.setattr("sys.argv", ["cpu", "--seconds=0", f"--output={tmp_path}"])
    cpu.main()
    data = json.loads((tmp_path / "cpu.json").read_text())
    assert {tuple(row["times_ms"]) for row in data["rows"]} == {("torch_imgops", "cv2", "torch")}
    assert all(0 <= size < 1 for row in data["growth"] for size in row["beyond_mb"].values())
    assert "| pyr_up, HWC, 512x512" in capsys.readouterr().out
