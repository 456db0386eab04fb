import pytest

from .support import run_python


@pytest.mark.parametrize("check", ["sharding", "data_parallel"])
def test_two_processes(check, tmp_path):
    printed = run_python("-m", "tests.two_processes", check, tmp_path / "store")
    assert printed.count("passed") == 2
