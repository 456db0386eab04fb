"""The benchmark's peers and bookkeeping. Nothing here depends on a time."""

import json

import pytest
import torch

from benchmarks import cases, measure, opencv, peers

from .oracles import assert_is_pyr_up
from .support import random, run_python, short


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=short)
def test_peers_compute_pyr_up(dtype, memory_format):
    x = random((2, 3, 5, 7), dtype).contiguous(memory_format=memory_format)
    for peer in [peers.conv_pyr_up(x), peers.sliced_pyr_up, peers.gather_pyr_up, opencv.pyr_up]:
        assert_is_pyr_up(peer(x), x)


def test_a_wrong_result_is_not_timed(monkeypatch):
    def workload(random):
        contenders = {"eager": torch.clone, cases.OURS: lambda x: x + 1}
        return cases.Workload((random((1, 4)),), contenders, {})

    monkeypatch.setitem(cases.CASES, "wrong", workload)
    with pytest.raises(AssertionError, match="torch_imgops is wrong"):
        measure.measure("wrong", torch.uint8, torch.device("cpu"), 1.0)


def test_command_saves_data_and_chart(tmp_path):
    only = "absdiff, dense, uint8"
    printed = run_python("-m", "benchmarks", "--device=cpu", "--only", only, "--output", tmp_path)
    data = json.loads((tmp_path / "cpu-one-thread.json").read_text())
    (row,) = data["rows"]
    assert set(row["times_us"]) == {"torch_imgops", "eager", "compiled", "cv2"}
    assert data["versions"]["torch"] == torch.__version__
    assert "| absdiff, dense | uint8" in printed
    assert (tmp_path / "cpu-one-thread.png").exists()
