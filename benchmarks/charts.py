"""Draws measured rows."""

from pathlib import Path

from matplotlib.figure import Figure

from .measure import Row
from .ops import SMALL_CASES
from .report import fastest_of_each_kind, percent_of_copy
from .workload import CROPS, ONE_THREAD, OURS

_SERIES = [
    (OURS, OURS, "#1b6ca8"),
    ("compiled", "the fastest torch.compile form", "#e8a33d"),
    ("eager", "the fastest eager form", "#9a9a9a"),
]


def jobs(rows: list[Row], title: str, path: Path) -> None:
    """A loss step is shown with autograd on one thread, where it does not depend on the machine."""
    steps = [row for row in rows if row["timing"] in (ONE_THREAD, CROPS)]
    stepped = {row["case"] for row in steps}
    rows = [row for row in rows if row["case"] not in stepped] + steps
    figure = Figure(figsize=(10, 1.4 + 0.42 * len(rows)), layout="constrained")
    panel, best = figure.subplots(), [fastest_of_each_kind(row["times_us"]) for row in rows]
    for slot, (kind, label, colour) in enumerate(_SERIES):
        shown = {i + 0.28 * (slot - 1): x[kind] / 1e3 for i, x in enumerate(best) if kind in x}
        bars = panel.barh(list(shown), list(shown.values()), 0.28, color=colour, label=label)
        panel.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    plain = {i - 0.28: x["F.l1_loss"] / 1e3 for i, x in enumerate(best) if "F.l1_loss" in x}
    if plain:
        panel.plot([*plain.values()], [*plain], "k|", markersize=9, label="a step of F.l1_loss")
    names = [f"{x['case']}, {CROPS if x['timing'] == CROPS else x['dtype']}" for x in rows]
    panel.set_yticks(range(len(rows)), names)
    panel.set(xscale="log", xlabel="milliseconds by the clock", ylim=(len(rows) - 0.4, -0.6))
    panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=100)


def ops(rows: list[Row], title: str, path: Path) -> None:
    # A copy is no yardstick for what the host bounds.
    rows = [row for row in rows if row["case"] not in SMALL_CASES and not row["timing"]] or rows
    cases = list(dict.fromkeys(row["case"] for row in rows))
    dtypes = list(dict.fromkeys(row["dtype"] for row in rows))
    figure = Figure(figsize=(11, 1.4 + 0.5 * len(cases)), layout="constrained")
    panels = figure.subplots(1, len(dtypes), sharey=True, squeeze=False)[0]
    for panel, dtype in zip(panels, dtypes, strict=True):
        shown = [row for row in rows if row["dtype"] == dtype]
        for slot, (kind, label, colour) in enumerate(_SERIES):
            best = [percent_of_copy(row, kind) for row in shown]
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
