import pytest

from tests.support import run_python


@pytest.mark.parametrize(
    "checks", ["sharding", "partial_results,what_collectives_get_wrong,data_parallel"]
)
@pytest.mark.slow
def test_two_processes(checks, tmp_path):
    printed = run_python("-m", "tests.runtime.two_processes", checks, tmp_path / "store")
    assert printed.count("passed") == 2
