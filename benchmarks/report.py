"""Shows measured rows as tables."""

import platform
import re
import sys

from .measure import Row
from .workload import OURS

_PACKAGES = "torch", "triton", "numba", "kornia", "cv2", "onnxruntime", "timm"


def fastest_of_each_kind(times: dict[str, float]) -> dict[str, float]:
    best: dict[str, float] = {}
    for name, time in times.items():
        kind = name.partition(":")[0]
        best[kind] = min(time, best.get(kind, time))
    return best


def percent_of_copy(row: Row, kind: str) -> float:
    return 100 * row["floor_us"] / fastest_of_each_kind(row["times_us"])[kind]


def table(rows: list[Row]) -> str:
    """Markdown. A peer's cell is its time over ours, so below 1 we lose."""
    best = [fastest_of_each_kind(row["times_us"]) for row in rows]
    peers = list(dict.fromkeys(kind for times in best for kind in times if kind != OURS))
    lines = [["case", "dtype", "µs", "% of copy", *peers]]
    for row, times in zip(rows, best, strict=True):
        ratios = [f"{times[name] / times[OURS]:.2f}x" if name in times else "-" for name in peers]
        ours = [
            f"{times[OURS]:.0f}",
            f"{percent_of_copy(row, OURS):.0f}" if row["floor_us"] else "-",
        ]
        title = ", ".join(filter(None, [row["case"], row["timing"]]))
        lines.append([title, row["dtype"], *ours, *ratios])
    return markdown(lines)


def memory_table(rows: list[Row]) -> str:
    """Of whole jobs: the peak beyond the inputs, in multiples of the first input."""
    peaks = {
        row["case"]: fastest_of_each_kind(row["peak_memory"])
        for row in rows
        if (
            re.search("^(loss|blend|scale|fill)|pyramid backward", row["case"])
            and "compiled" in fastest_of_each_kind(row["peak_memory"])
        )
        or (
            re.search("^(stitch|ResNet|matting|augment)|default mask", row["case"])
            and row["peak_memory"]
        )
    }
    kinds = list(dict.fromkeys(kind for cells in peaks.values() for kind in cells))
    lines = [
        [case, *(f"{cells[x]:.2f}x" if x in cells else "-" for x in kinds)]
        for case, cells in peaks.items()
    ]
    return markdown([["peak memory", *kinds], *lines]) if lines else ""


def versions() -> dict[str, str]:
    loaded = [name for name in _PACKAGES if name in sys.modules]
    packages: dict[str, str] = {name: str(sys.modules[name].__version__) for name in loaded}
    return {"python": platform.python_version(), **packages}


def file_stem(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower())


def markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
