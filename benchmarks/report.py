"""Shows measured rows as a table and as a chart."""

import platform
import re
import sys
from pathlib import Path

from matplotlib.figure import Figure

from .cases import LOSS_CASES, OURS, SMALL_CASES
from .measure import Row


def fastest_of_each_kind(times: dict[str, float]) -> dict[str, float]:
    best: dict[str, float] = {}
    for name, time in times.items():
        kind = name.partition(":")[0]
        best[kind] = min(time, best.get(kind, time))
    return best


def _percent_of_copy(row: Row, kind: str) -> float:
    return 100 * row["floor_us"] / fastest_of_each_kind(row["times_us"])[kind]


def table(rows: list[Row]) -> str:
    """Markdown. A peer's cell is its time over ours, so below 1 we lose."""
    best = [fastest_of_each_kind(row["times_us"]) for row in rows]
    peers = list(dict.fromkeys(kind for times in best for kind in times if kind != OURS))
    lines = [["case", "dtype", "µs", "% of copy", *peers]]
    for row, times in zip(rows, best, strict=True):
        ratios = [f"{times[name] / times[OURS]:.2f}x" if name in times else "-" for name in peers]
        ours = [f"{times[OURS]:.0f}", f"{_percent_of_copy(row, OURS):.0f}"]
        title = ", ".join(filter(None, [row["case"], row["timing"]]))
        lines.append([title, row["dtype"], *ours, *ratios])
    return markdown(lines)


def memory_table(rows: list[Row]) -> str:
    """Of the loss: the peak beyond the inputs, gradient included, in multiples of one input."""
    peaks = {row["case"]: row["peak_memory"] for row in rows if row["case"] in LOSS_CASES}
    lines = [[case, *(f"{x:.2f}x" for x in cells.values())] for case, cells in peaks.items()]
    return markdown([["peak memory", *next(iter(peaks.values()))], *lines]) if lines else ""


def versions() -> dict[str, str]:
    loaded = [name for name in ("torch", "triton", "kornia", "cv2") if name in sys.modules]
    packages: dict[str, str] = {name: str(sys.modules[name].__version__) for name in loaded}
    return {"python": platform.python_version(), **packages}


def file_stem(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower())


def markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def chart(rows: list[Row], title: str, path: Path) -> None:
    # A copy is no yardstick for what the host or several passes bound.
    left_out = {*SMALL_CASES, *LOSS_CASES}
    rows = [row for row in rows if row["case"] not in left_out and not row["timing"]] or rows
    cases = list(dict.fromkeys(row["case"] for row in rows))
    dtypes = list(dict.fromkeys(row["dtype"] for row in rows))
    figure = Figure(figsize=(11, 1.4 + 0.5 * len(cases)), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharey=True, squeeze=False)[0]
    series = [
        (OURS, OURS, "#1b6ca8"),
        ("compiled", "the fastest torch.compile form", "#e8a33d"),
        ("eager", "the fastest eager form", "#9a9a9a"),
    ]
    for panel, dtype in zip(panels, dtypes, strict=True):
        shown = [row for row in rows if row["dtype"] == dtype]
        for slot, (kind, label, colour) in enumerate(series):
            best = [_percent_of_copy(row, kind) for row in shown]
            heights = [cases.index(row["case"]) + 0.28 * (slot - 1) for row in shown]
            bars = panel.barh(heights, best, 0.28, color=colour, label=label)
            panel.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
        panel.axvline(100, color="black", linewidth=0.6, linestyle=":")
        panel.set(title=dtype, xlim=(0, 115), xlabel="% of copy speed")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(cases)), cases)
    panels[0].invert_yaxis()
    figure.suptitle(title)
    figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)
