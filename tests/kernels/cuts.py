"""Each way in which the level engine can cut up a pyramid, reached by lowering its limits."""

import pytest

from tests.conftest import KERNELS
from tests.support import slow

on_the_kernels = pytest.mark.parametrize("backend", [KERNELS], indirect=True)
APART = {"small_level": 0, "enough_threads": 40}  # that few threads make strips of several rows
# The limits to set, and the shape of an image.
CUTS = {
    "aligned": (APART | {"large_image": 0}, (11, 32, 1)),
    "aligned RGB": (APART | {"large_image": 0}, (10, 16, 3)),
    "aligned RGBA, one run wide": (APART | {"large_image": 0}, (5, 4, 4)),
    "unaligned": (APART | {"large_image": 0}, (7, 25, 1)),
    "unaligned RGB": (APART | {"large_image": 0}, (6, 18, 3)),
    "large and odd": (APART | {"large_image": 200}, (9, 13, 2)),
    "pairs of channels": (APART | {"large_image": 0}, (6, 9, 6)),
    "fours of channels": (APART | {"large_image": 0}, (5, 7, 16)),
    "strided": (APART, (13, 10, 5)),
    "apart and then multilevel": ({"small_level": 100}, (14, 19, 1)),
    "blocks": ({"programs": 4, "shortest_block": 1}, (43, 6, 1)),
    "more threads than a program has": ({}, (2, 1100, 1)),
}
QUICK = ["aligned", "aligned RGB", "unaligned", "unaligned RGB", "blocks"]
SOME_SLOW = [*QUICK, *slow(*[cut for cut in CUTS if cut not in QUICK])]
