"""Runs the filters of pyr_up and pyr_down over an image, piece by piece.

torch vectorises only along dense memory. So the filters add up shifted rows, and the slow step,
which interleaves or drops columns, comes while the rows are fewest. Making a view takes as long as
adding thousands of pixels, so all pieces have one shape, and share their buffers and views.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from .._checks.images import with_size
from .._runtime.backend import Dim
from . import pieces, weights

_Kind = TypeVar("_Kind", bound="_Workspace")


def upsample(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> None:
    for workspace, region, _ in _loaded(_Doubler, out, input, dim):
        workspace.store(out, region, half_even=half_even)
    weights.repeat_extra_lines(out, input, dim)


def add_upsampled(level: Tensor, input: Tensor, dim: Dim, *, sign: int) -> None:
    """In place, to a float32 or float64 level of a pyramid."""
    for workspace, region, fresh in _loaded(_Doubler, level, input, dim):
        workspace.add(level, region, fresh, sign)


def downsample(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> None:
    for workspace, region, _ in _loaded(_Halver, out, input, dim):
        workspace.store(out, region, half_even=half_even)


def _loaded(
    kind: type[_Kind], out: Tensor, input: Tensor, dim: Dim
) -> Iterator[tuple[_Kind, pieces.Region, pieces.Region]]:
    """The workspace with each region in turn, and the part of that which no earlier one had."""
    order = pieces.slowest_first(out)
    dtype = weights.accumulator(out.dtype if out.is_floating_point() else input.dtype)
    regions = list(pieces.tiles(input if kind is _Doubler else out, dim, order, dtype))
    shape = [cut.stop for cut in regions[0]]
    workspace = kind(shape, dim, order, dtype, out.device)
    for region in regions:
        # The last piece on an axis overlaps the one before, so that it has the same shape.
        whole = tuple(slice(cut.stop - n, cut.stop) for cut, n in zip(region, shape, strict=True))
        workspace.load(input, whole)
        yield workspace, whole, region


class _Pass:
    """A filter along one axis of a padded buffer: ``start``, plus its sum over ``divisor``."""

    def __init__(
        self, padded: Tensor, axis: int, filter: weights.Filter, divisor: int, start: int = 0
    ) -> None:
        margin = filter.reach
        stop = padded.shape[axis] - margin
        self.terms: list[tuple[Tensor, float]] = [
            (
                _sliced(padded, axis, margin + offset, stop + offset, filter.step),
                weight / divisor if padded.is_floating_point() else weight // divisor,
            )
            for offset, weight in filter.weights.items()
        ]
        if start:
            self.terms.insert(0, (padded.new_full((), start), 1))
        elif not padded.is_floating_point():
            self.terms.sort(key=lambda term: term[1])
        elif self.terms[0][1] != 1:
            self.terms.insert(0, (padded.new_full((), -0.0), 1))

    def into(self, total: Tensor) -> None:
        """The first term has weight 1, so the sum can start from it without a pass of its own."""
        (partial, _), *rest = self.terms
        for term, weight in rest:
            partial = torch.add(partial, term, alpha=weight, out=total)


class _Workspace(ABC):
    """The buffers for pieces whose part of the smaller image has one shape."""

    widest: weights.Filter

    def __init__(
        self, shape: list[int], dim: Dim, order: list[int], dtype: torch.dtype, device: torch.device
    ) -> None:
        self.shape, self.dim, self.order = shape, dim, order
        self.margin = self.widest.reach
        sides = [(shape[axis] - 1) * self.widest.step + 1 + 2 * self.margin for axis in dim]
        padded = with_size(shape, dim, sides)
        self.padded = torch.empty_permuted(padded, order, dtype=dtype, device=device)
        self.prepare(shape[dim[0]], shape[dim[1]])

    @abstractmethod
    def prepare(self, height: int, width: int) -> None:
        """Make the other buffers, and the views."""

    @abstractmethod
    def store(self, out: Tensor, region: pieces.Region, *, half_even: bool) -> None:
        """Filter what was loaded."""

    def load(self, input: Tensor, region: pieces.Region) -> None:
        """Copy the region and its halo into `padded`, and fill in what lies across a border."""
        source, target, borders = list(region), [slice(None)] * len(region), []
        for axis in self.dim:
            first, n = region[axis].start * self.widest.step - self.margin, input.shape[axis]
            stop = first + self.padded.shape[axis]
            source[axis], target[axis] = (
                slice(max(first, 0), stop),
                slice(max(-first, 0), n - first),
            )
            for i in (*range(first, 0), *range(n, stop)):
                borders.append((axis, i - first, self.widest.border(i, n) - first))
        self.padded[tuple(target)].copy_(input[tuple(source)])
        for axis, outside, inside in borders:
            self.padded.select(axis, outside).copy_(self.padded.select(axis, inside))

    def buffer(self, *sides: int) -> Tensor:
        shape, like = with_size(self.shape, self.dim, sides), self.padded
        return torch.empty_permuted(shape, self.order, dtype=like.dtype, device=like.device)

    def channels(self, x: Tensor) -> Sequence[Tensor]:
        """A few channels are copied one by one, so that each loop is as long as a row."""
        fastest = self.order[-1]
        few = fastest not in self.dim and x.shape[fastest] <= pieces.FEW_CHANNELS
        return x.unbind(fastest) if few else [x]


class _Doubler(_Workspace):
    widest = weights.UP_EVEN

    def prepare(self, height: int, width: int) -> None:
        rows, columns = self.dim
        self.half, wide = self.buffer(height + 2, width), self.buffer(height + 2, 2 * width)
        self.total = self.buffer(height, 2 * width)
        filters = weights.UP_EVEN, weights.UP_ODD
        if self.padded.is_floating_point():
            self.across = [_Pass(self.padded, columns, f, 16) for f in filters]
            self.down = [_Pass(wide, rows, f, 4) for f in filters]
        else:  # the second pass multiplies the start of 4 to 32, which rounds the result
            self.across = [_Pass(self.padded, columns, f, 1, start=4) for f in filters]
            self.down = [
                _Pass(wide, rows, weights.UP_EVEN, 1),
                _Pass(wide, rows, weights.UP_ODD, 4),
            ]
        self.sources = self.channels(self.half)
        self.targets = [self.channels(_sliced(wide, columns, i, None, 2)) for i in (0, 1)]

    def _lines(self, out: Tensor, region: pieces.Region) -> Iterator[tuple[_Pass, Tensor]]:
        """The even rows of the result and then the odd ones, each with the pass that is left."""
        for across, targets in zip(self.across, self.targets, strict=True):
            across.into(self.half)
            for target, source in zip(targets, self.sources, strict=True):
                target.copy_(source)
        cuts, (rows, columns) = list(region), self.dim
        cuts[columns] = slice(2 * region[columns].start, 2 * region[columns].stop)
        for parity, down in enumerate(self.down):
            cuts[rows] = slice(2 * region[rows].start + parity, 2 * region[rows].stop, 2)
            yield down, out[tuple(cuts)]

    def add(self, out: Tensor, region: pieces.Region, fresh: pieces.Region, sign: int) -> None:
        starts = [own.start - whole.start for own, whole in zip(fresh, region, strict=True)]
        starts[self.dim[1]] *= 2
        for down, lines in self._lines(out, fresh):
            down.into(total := self.total)
            if lines.shape != total.shape:
                total = total[tuple(map(slice, starts, map(operator.add, starts, lines.shape)))]
            lines.add_(total, alpha=sign)

    def store(self, out: Tensor, region: pieces.Region, *, half_even: bool) -> None:
        total = self.total
        for parity, (down, lines) in enumerate(self._lines(out, region)):
            fits = lines.shape == total.shape  # or else size 2n-1 drops a row or a column
            if fits and lines.dtype == total.dtype and total.is_floating_point():
                down.into(lines)
                continue
            down.into(total)
            if not total.is_floating_point():
                weights.rounded(total, 4 if parity else 6, half_even=half_even)
            lines.copy_(total if fits else total[tuple(map(slice, lines.shape))])


class _Halver(_Workspace):
    widest = weights.DOWN

    def prepare(self, height: int, width: int) -> None:
        rows, columns = self.dim
        # For integers, the second pass multiplies the start of 8 to 128, which rounds the result.
        divisor, start = (16, 0) if self.padded.is_floating_point() else (1, 8)
        self.down = _Pass(self.padded, rows, weights.DOWN, divisor, start)
        self.half = self.buffer(height, 2 * width + 3)
        # With few channels, filtering the odd columns too is quicker than stepping over them.
        dense = self.half.stride(columns) <= pieces.FEW_CHANNELS
        self.across = _Pass(
            self.half, columns, weights.DOWN._replace(step=1 if dense else 2), divisor
        )
        self.total = self.buffer(height, 2 * width - 1 if dense else width)
        self.sources = self.channels(_sliced(self.total, columns, 0, None, 2 if dense else 1))

    def store(self, out: Tensor, region: pieces.Region, *, half_even: bool) -> None:
        self.down.into(self.half)
        self.across.into(self.total)
        if not out.is_floating_point():
            weights.rounded(self.total, 8, half_even=half_even)
        for target, source in zip(self.channels(out[region]), self.sources, strict=True):
            target.copy_(source)


def _sliced(x: Tensor, axis: int, start: int, stop: int | None, step: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop, step))]
