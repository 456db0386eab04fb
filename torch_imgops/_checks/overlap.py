"""Refuses an ``out`` whose result would depend on the order of the writes.

Address ranges are not enough: two channels of one interleaved image share a range and no byte.
Two elements meet when their index differences, times the strides, add up to the distance between
the tensors. That sum is searched for, largest stride first, which for views takes a few steps.
"""

import itertools
import math
from collections.abc import Iterator

from torch import Tensor

# A search that takes longer counts as an overlap.
_MAX_SEARCH_STEPS = 20_000

_Term = tuple[int, int]  # a stride, and the most times it can be taken


def check_overlap(op: str, out: Tensor, **inputs: Tensor | float) -> None:
    if _overlaps_itself(out):
        raise ValueError(
            f"{op}: out overlaps itself (shape {tuple(out.shape)}, strides {out.stride()}); "
            "pass a tensor with its own memory for each element"
        )
    for name, tensor in inputs.items():
        if isinstance(tensor, Tensor) and _overlap_partly(out, tensor):
            raise ValueError(
                f"{op}: out overlaps part of {name}; pass {name} itself, or clone one of them"
            )


def _terms(tensor: Tensor) -> list[_Term]:
    axes = zip(tensor.stride(), tensor.shape, strict=True)
    return [(stride * tensor.itemsize, size - 1) for stride, size in axes if size > 1]


def _reach(terms: list[_Term]) -> int:
    return sum(stride * count for stride, count in terms)


def _overlaps_itself(tensor: Tensor) -> bool:
    if tensor.is_contiguous():
        return False
    terms = sorted(_terms(tensor), reverse=True)
    for i, (stride, count) in enumerate(terms):
        # Try two indices that first differ on this axis. On later axes either may be the larger.
        later = terms[i + 1 :]
        target = _reach(later) - stride
        if _can_sum_to([(stride, count - 1), *((s, 2 * n) for s, n in later)], target, target):
            return True
    return False


def _overlap_partly(out: Tensor, tensor: Tensor) -> bool:
    if out.device != tensor.device:
        return False
    distance = tensor.data_ptr() - out.data_ptr()
    out_terms, terms = _terms(out), _terms(tensor)
    if distance == 0 and out_terms == terms and out.itemsize == tensor.itemsize:
        # These are the same elements, which is safe unless the input broadcasts onto other axes.
        return any(n != m for n, m in zip(out.shape[::-1], tensor.shape[::-1], strict=False))
    # Counting the input from its last element makes all terms positive.
    last = distance + _reach(terms)
    return _can_sum_to(out_terms + terms, last - out.itemsize + 1, last + tensor.itemsize - 1)


def _can_sum_to(terms: list[_Term], low: int, high: int) -> bool:
    """Return whether some choice of counts gives a sum from ``low`` to ``high``."""
    if high < 0 or low > _reach(terms):
        return False
    counts: dict[int, int] = {}
    for stride, count in terms:
        if stride and count:
            counts[stride] = counts.get(stride, 0) + count
    steps = _search(sorted(counts.items(), reverse=True), low, high)
    return any(itertools.islice(steps, _MAX_SEARCH_STEPS)) or next(steps, None) is not None


def _search(terms: list[_Term], low: int, high: int) -> Iterator[bool]:
    """Yield, for each partial sum tried, whether it is a solution."""
    yield low <= 0 <= high
    if not terms:
        return
    divisor = math.gcd(*(stride for stride, _ in terms))
    if high // divisor * divisor < low:
        return
    (stride, count), *rest = terms
    fewest = max(0, -((_reach(rest) - low) // stride))
    for taken in range(fewest, min(count, high // stride) + 1):
        yield from _search(rest, low - taken * stride, high - taken * stride)
