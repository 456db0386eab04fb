"""Shows the rows as Markdown. A cell such as 2.00x is a time over ours, so below 1 we lose."""

import itertools
from collections.abc import Callable, Iterator
from operator import itemgetter

from ..report import fastest_of_each_kind, markdown
from ..workload import OURS
from .jobs import SUMMED
from .timing import NO_EXTRA, Row

Cells = dict[str, str]


def _ratios(row: Row) -> Cells:
    (_, ours), *others = fastest_of_each_kind(row["times_ms"]).items()
    cells = {"case": row["case"], "dtype": row["dtype"], "ms": f"{ours:.2f}"}
    return cells | {name: f"{time / ours:.2f}x" for name, time in others}


def _filters(rows: list[Row]) -> Iterator[Cells]:
    for _, group in itertools.groupby(rows, itemgetter("case", "dtype")):
        by_size = {"{}x{}".format(*row["size"]): _ratios(row) for row in group}
        *smaller, frame = by_size
        yield by_size[frame] | {f"cv2, {size}": by_size[size]["cv2"] for size in smaller}


def _losses(rows: list[Row]) -> Iterator[Cells]:
    for case, group in itertools.groupby(rows, itemgetter("case")):
        cells = {"case": case}
        for row in group:
            times, layout = row["times_ms"], row["layout"]
            cells[f"{layout}, ms"] = f"{times[OURS]:.2f}"
            cells[layout] = f"{times[SUMMED] / times[OURS]:.2f}x"
            cells[f"{layout}, {NO_EXTRA}"] = (
                f"{times[f'{SUMMED}, {NO_EXTRA}'] / times[NO_EXTRA]:.2f}x"
            )
        yield cells


def _rates(row: Row) -> Cells:
    rates = {name: f"{1e3 * row['images'] / time:.0f}" for name, time in row["times_ms"].items()}
    return {"images a second": row["case"], **rates}


def _first_call(row: Row) -> Cells:
    return {"seconds": row["case"], **{name: f"{x:.1f}" for name, x in row["seconds"].items()}}


def _growth(row: Row) -> Cells:
    ours, plain = (
        ", ".join(f"{x:.0f}" for x in each.values()) for each in row["beyond_mb"].values()
    )
    return _ratios(row) | {"MB": ours, f"MB, {NO_EXTRA}": plain}


def _with_errors(row: Row) -> Cells:
    errors = ", ".join(f"{x:.3g}" for x in row["errors"].values())
    return _ratios(row) | {"errors": errors}


_BY_ROW = {"loader": _rates, "first calls": _first_call, "growth": _growth}
_BY_ROW |= dict.fromkeys(["holes", "tiles"], _with_errors)
_BY_GROUP: dict[str, Callable[[list[Row]], Iterator[Cells]]] = {
    "filters": _filters,
    "loss": _losses,
}


def table(name: str, rows: list[Row]) -> str:
    lines = [
        *(_BY_GROUP[name](rows) if name in _BY_GROUP else map(_BY_ROW.get(name, _ratios), rows))
    ]
    columns = [*dict.fromkeys(column for line in lines for column in line)]
    return markdown([columns, *([line.get(x, "-") for x in columns] for line in lines)])
