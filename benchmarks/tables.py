"""Writes the page of all tables, beside the records that they come from."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import first_call, report
from .cpu import tables as cpu
from .sweep import command as sweep

_HEAD = """# All benchmark tables

`make bench NAME=tables ARGS="--output benchmarks/results"` writes this page from the records beside
it, which also have each input's shape, and the time of every form of each peer. The
[manual](../../docs/benchmarks.md) explains the columns, and [the page above](../README.md) the
peers. A cell such as 2.00x is a time over ours, so below 1x we lose.

- "Peak memory" is that beyond the inputs, in multiples of the first input.
- The sweep's inputs are [drawn from a seed](../sweep/inputs.py). "Mean" is the geometric one.
- "Random crops" are loss steps on one thread, with new sides from 128 to 512 each time.
- On a CPU, "cv2's own" is `MultiBandBlender`, whose pixels differ, or `createMergeMertens`. The
  loss's ratios are the time of the same sum over `laplacian_pyramid`, over that of the loss. "MB"
  is the peak beyond the inputs and results, for each of the three sizes. "Errors" are ours
  and then each peer's: for holes the mean in pixels of disparity, and for tiles the largest."""


def _tables_of(record: dict[str, Any]) -> Iterator[str]:
    if "rows" in record:
        yield from (report.table(record["rows"]), report.memory_table(record["rows"]))
    elif "percents" in record:
        yield from (sweep.table(record["percents"]), sweep.full_table(record["percents"]))
    else:
        for name, rows in record["tables"].items():
            is_cpu = isinstance(rows, list)
            yield (
                f"### {name}\n\n{cpu.table(name, rows)}" if is_cpu else first_call.table(name, rows)
            )


def page(folder: Path) -> str:
    parts = [_HEAD]
    for path in sorted(folder.glob("*.json")):
        record, chart = json.loads(path.read_text("utf-8")), path.with_suffix(".png")
        facts = [record["machine"], *map(" ".join, record.get("versions", {}).items())]
        parts += [f"## {path.stem}", f"{', '.join(facts)}.", *filter(None, _tables_of(record))]
        parts += [f"![A chart of {path.stem}]({chart.name})"] * chart.exists()
    return "\n\n".join(parts) + "\n"


def add_options(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not any(options.output.glob("*.json")):
        parser.error(f"{options.output} has no records; run a benchmark, or name another --output")
    (path := options.output / "README.md").write_text(page(options.output), "utf-8")
    print(f"Saved {path}")
