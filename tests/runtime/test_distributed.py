import pytest

from tests.support import run_python


@pytest.mark.parametrize(
    "check", ["sharding", "partial_results", "what_collectives_get_wrong", "data_parallel"]
)
@pytest.mark.slow
def test_two_processes(check, tmp_path):
    printed = run_python("-m", "tests.runtime.two_processes", check, tmp_path / "store")
    assert printed.count("passed") == 2
