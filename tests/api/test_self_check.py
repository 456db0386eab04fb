"""``python -m torch_imgops``."""

import pytest
import torch

import torch_imgops as ti
from tests.conftest import HAS_GPU
from tests.support import ON_A_CPU, run_python
from torch_imgops import __main__ as report
from torch_imgops import _self_check


@pytest.mark.slow
@pytest.mark.parametrize(
    "has_gpu", [pytest.param(True, marks=pytest.mark.gpu) if HAS_GPU else False]
)
def test_the_report_names_versions_and_back_ends(has_gpu):
    printed = run_python("-m", "torch_imgops", OMP_NUM_THREADS="1")  # other workers fill the cores
    assert f"torch {torch.__version__}" in printed
    assert f"Back end: {ON_A_CPU}, because Numba is" in printed
    assert ("Back end: Triton kernels" in printed) == has_gpu
    assert printed.endswith("All checks passed\n")


@pytest.mark.usefixtures("_on_the_reference")
@pytest.mark.parametrize("name", sorted({*ti.__all__} - {"decompositions", "nn", "reference"}))
def test_the_report_fails_for_any_wrong_function(monkeypatch, capsys, name):
    def off_by_one(*args, **options):
        result = function(*args, **options)
        return [x + 1 for x in result] if isinstance(result, list) else result + 1

    function = getattr(ti, name)
    checks = {title: x for title, x in _self_check.checks().items() if name in title}
    monkeypatch.setattr(_self_check, "checks", lambda: checks)
    monkeypatch.setattr(report, "_installed", str)  # it goes through all packages
    monkeypatch.setattr(_self_check, "_LARGE", (1, 33, 40, 3))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)
    monkeypatch.setattr("sys.argv", ["torch_imgops"])
    assert report.main() == 0
    monkeypatch.setattr(ti, name, off_by_one)
    assert report.main() == 1
    assert any(name in x for x in capsys.readouterr().out.splitlines() if "FAILED" in x)
