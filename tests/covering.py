"""Thins out the cases that cost a hundred times the reference's: interpreted or compiled ones.

Of a test's cases on such a back end, the quick run has each value of each parameter once. The slow
run adds cases until it has met each pair of values, except in the interpreter, whose kernels meet
those on a GPU. The reference runs the whole product, as every back end does under ``--every-case``.
"""

from collections import defaultdict
from itertools import combinations

import pytest

COSTLY = ("interpreter", "numba", "cuda")


def _values(item):
    return sorted((name, repr(value)) for name, value in item.callspec.params.items())


def _cover(items, size, chosen):
    """Add the case that meets most new sets of ``size`` values, until none meets any."""
    sets = {item: {*combinations(_values(item), size)} for item in items}
    met, chosen = set().union(*(sets[item] for item in chosen)), list(chosen)
    while items and sets[best := max(items, key=lambda item: len(sets[item] - met))] - met:
        chosen.append(best)
        met |= sets[best]
    return chosen


def thin_out(items):
    """Mark the cases that only the slow run needs, and return those that nothing needs."""
    tests, spare = defaultdict(list), []
    for item in items:
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        if backend in COSTLY:
            tests[item.function, backend].append(item)
    for (_, backend), cases in tests.items():
        quick = _cover([x for x in cases if not x.get_closest_marker("slow")], 1, [])
        each_value = _cover(cases, 1, quick)
        kept = each_value if backend == "interpreter" else _cover(cases, 2, each_value)
        for item in kept[len(each_value) :]:
            item.add_marker(pytest.mark.pairwise)
        for item in kept[len(quick) :]:
            item.add_marker(pytest.mark.slow)
        spare += [item for item in cases if item not in kept]
    return spare
