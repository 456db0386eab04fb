"""Every table of figures in the docs comes from the saved results."""

import pytest

pytest.importorskip("pyvips")  # the CPU's benchmarks run an example

from benchmarks import tables
from tests.support import ROOT

RESULTS = ROOT / "benchmarks" / "results"


def rows_of(markdown):
    """Each row as its cells by column name, without those that have no value."""
    for block in markdown.split("\n\n"):
        lines = [line.split("|")[1:-1] for line in block.splitlines() if line.startswith("|")]
        for line in lines[2:]:
            cells = zip(lines[0], line, strict=True)
            yield {name.strip(): cell.strip() for name, cell in cells if cell.strip() != "-"}


def test_the_page_of_all_tables_is_that_of_the_records():
    assert (RESULTS / "README.md").read_text("utf-8") == tables.page(RESULTS)


def test_the_manual_shows_only_cells_of_those_tables():
    manual = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    saved, shown = [*rows_of(tables.page(RESULTS))], [*rows_of(manual)]
    assert shown
    assert [row for row in shown if not any(row.items() <= x.items() for x in saved)] == []
