"""Every table of figures in the docs comes from the saved results."""

import json

import pytest

pytest.importorskip("pyvips")  # the CPU's benchmarks run an example

from benchmarks import first_call, report, sweep
from benchmarks.cpu import tables as cpu
from tests.support import ROOT


def saved(name):
    return json.loads((ROOT / "benchmarks" / "results" / f"{name}.json").read_text("utf-8"))


def rows_of(markdown):
    """Each row as its cells by column name, without those that have no value."""
    for block in markdown.split("\n\n"):
        lines = [line.split("|")[1:-1] for line in block.splitlines() if line.startswith("|")]
        for line in lines[2:]:
            cells = zip(lines[0], line, strict=True)
            yield {name.strip(): cell.strip() for name, cell in cells if cell.strip() != "-"}


def test_tables_show_all_the_saved_rows_and_no_others():
    kinds = ("jobs", "blends", "ops", "reductions")
    jobs, blends, *others = (saved(f"nvidia-h100-80gb-hbm3-{kind}")["rows"] for kind in kinds)
    once = saved("nvidia-h100-80gb-hbm3-first-call")["tables"]
    tables = [
        *map(report.table, [jobs, blends, *others]),
        *map(report.memory_table, [jobs, blends]),
        sweep.table(saved("nvidia-h100-80gb-hbm3-sweep")["layouts"]),
        *(first_call.table(*each) for each in once.items()),
        *(cpu.table(*each) for each in saved("cpu")["tables"].items()),
    ]
    page = (ROOT / "docs" / "benchmarks.md").read_text("utf-8").partition("## The peers")[0]
    shown, expected = (
        sorted(sorted(row.items()) for row in rows_of(text)) for text in (page, "\n\n".join(tables))
    )
    assert shown == expected
