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
    filter_planners._plan.cache_clear()
    yield seen
    filter_planners._plan.cache_clear()  # a test may have changed what the plans follow from
