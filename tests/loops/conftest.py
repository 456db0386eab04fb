import pytest

from torch_imgops._numba import filter_planners, threads

pytest.importorskip("numba")


@pytest.fixture
def loops(monkeypatch):
    """The name and the range of work of each loop that has run."""
    seen, run = [], threads.ParallelLoop._run

    def noted(job, start, stop, operands):
        seen.append((job.loop.__name__, start, stop))
        run(job, start, stop, operands)

    monkeypatch.setattr(threads.ParallelLoop, "_run", noted)
    forget_plans()
    yield seen
    forget_plans()  # a test may have changed what they follow from


def forget_plans():
    filter_planners._plan.cache_clear()
    filter_planners._plan_join.cache_clear()
