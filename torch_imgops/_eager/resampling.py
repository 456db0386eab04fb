"""Runs the filters of pyr_up and pyr_down over an image, chunk by chunk.

torch vectorises only along dense memory. So the filters add up shifted rows, and the slow step,
which interleaves or drops columns, comes while the rows are fewest. Making a view takes as long as
adding thousands of pixels, so all chunks have one shape, and share their buffers and views.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from .._core.dtypes import accumulator
from .._core.filter import (
    DOWN_SHIFT,
    SCALE,
    UP_DIVISORS,
    UP_SHIFT,
    Filters,
    Phases,
    Stencil,
    repeat_extra_lines,
    rounded,
    source_index,
)
from .._core.images import Dim, with_size
from . import chunks

_Kind = TypeVar("_Kind", bound="_Workspace")


def upsample(out: Tensor, input: Tensor, dim: Dim, filters: Filters, rounding: str) -> None:
    for workspace, region, _ in _loaded(_Doubler, out, input, dim, [x.up for x in filters]):
        workspace.store(out, region, rounding)
    repeat_extra_lines(out, input, dim)


def add_upsampled(level: Tensor, input: Tensor, dim: Dim, filters: Filters, sign: int) -> None:
    """Add ``sign * pyr_up(input)`` to a float32 or float64 level, in place."""
    for workspace, region, fresh in _loaded(_Doubler, level, input, dim, [x.up for x in filters]):
        workspace.add(level, region, fresh, sign)


def downsample(out: Tensor, input: Tensor, dim: Dim, filters: Filters, rounding: str) -> None:
    for workspace, region, _ in _loaded(_Halver, out, input, dim, [[x.down] for x in filters]):
        workspace.store(out, region, rounding)


def _loaded(
    kind: type[_Kind], out: Tensor, input: Tensor, dim: Dim, phases: Phases
) -> Iterator[tuple[_Kind, chunks.Region, chunks.Region]]:
    """Yield the loaded workspace, its region, and the part of that which no earlier one had."""
    order = chunks.slowest_first(out)
    dtype = accumulator(out.dtype if out.is_floating_point() else input.dtype)
    regions = list(chunks.tiles(input if kind is _Doubler else out, dim, order, dtype, phases))
    shape, stencil = [cut.stop for cut in regions[0]], phases[0][0]
    sides = [(shape[axis] - 1) * stencil.step + 1 + 2 * stencil.reach for axis in dim]
    padded = torch.empty_permuted(
        with_size(shape, dim, sides), order, dtype=dtype, device=out.device
    )
    workspace = kind(padded, shape, dim, order, phases)
    for region in regions:
        # The last chunk on an axis overlaps the one before, so that it has the same shape.
        whole = tuple(slice(cut.stop - n, cut.stop) for cut, n in zip(region, shape, strict=True))
        workspace.load(input, whole)
        yield workspace, whole, region


class _Pass:
    """A filter along one axis of a padded buffer: ``start``, plus its sum over ``divisor``."""

    def __init__(
        self, padded: Tensor, axis: int, stencil: Stencil, divisor: int, start: int = 0
    ) -> None:
        margin = stencil.reach
        stop = padded.shape[axis] - margin
        self.terms: list[tuple[Tensor, float]] = [
            (
                _sliced(padded, axis, margin + offset, stop + offset, stencil.step),
                weight / divisor if padded.is_floating_point() else weight // divisor,
            )
            for offset, weight in stencil.weights.items()
        ]
        if not padded.is_floating_point():
            self.terms.sort(key=lambda term: term[1])
        if start or self.terms[0][1] != 1:
            self.terms.insert(0, (padded.new_full((), start or -0.0), 1))

    def into(self, total: Tensor) -> None:
        """Write the weighted sum. The first weight is 1, so that term needs no pass of its own."""
        (partial, _), *rest = self.terms
        for term, weight in rest:
            partial = torch.add(partial, term, alpha=weight, out=total)


@dataclass
class _Workspace(ABC):
    """The buffers for chunks whose part of the smaller image has one shape."""

    padded: Tensor  # the input's part, with its halo
    shape: list[int]
    dim: Dim
    order: list[int]
    phases: Phases

    def __post_init__(self) -> None:
        self.prepare(self.shape[self.dim[0]], self.shape[self.dim[1]])

    @abstractmethod
    def prepare(self, height: int, width: int) -> None:
        """Make the other buffers, and the views."""

    @abstractmethod
    def store(self, out: Tensor, region: chunks.Region, rounding: str) -> None:
        """Filter what was loaded."""

    def load(self, input: Tensor, region: chunks.Region) -> None:
        """Copy the region and its halo into `padded`, and fill in what lies across a border."""
        source, target, borders = list(region), [slice(None)] * len(region), []
        for axis, (stencil, *_) in zip(self.dim, self.phases, strict=True):
            first, n = region[axis].start * stencil.step - stencil.reach, input.shape[axis]
            stop = first + self.padded.shape[axis]
            source[axis] = slice(max(first, 0), stop)
            target[axis] = slice(max(-first, 0), n - first)
            for i in (*range(first, 0), *range(n, stop)):
                inside = source_index(i, n, stencil.border) - first
                borders.append((axis, i - first, None if stencil.border.zeros else inside))
        self.padded[tuple(target)].copy_(input[tuple(source)])
        for axis, outside, inside in borders:
            line = self.padded.select(axis, outside)
            if inside is None:
                line.zero_()
            else:
                line.copy_(self.padded.select(axis, inside))

    def buffer(self, *sides: int) -> Tensor:
        shape, like = with_size(self.shape, self.dim, sides), self.padded
        return torch.empty_permuted(shape, self.order, dtype=like.dtype, device=like.device)

    def channels(self, x: Tensor) -> Sequence[Tensor]:
        """Return the parts to copy: a few channels one by one, so each loop is as long as a row."""
        fastest = self.order[-1]
        few = fastest not in self.dim and x.shape[fastest] <= chunks.FEW_CHANNELS
        return x.unbind(fastest) if few else [x]


class _Doubler(_Workspace):
    def prepare(self, height: int, width: int) -> None:
        (rows, columns), (down, across) = self.dim, self.phases
        self.half, wide = self.buffer(height + 2, width), self.buffer(height + 2, 2 * width)
        self.total = self.buffer(height, 2 * width)
        if self.padded.is_floating_point():
            self.across = [_Pass(self.padded, columns, x, UP_DIVISORS[1]) for x in across]
            self.down = [_Pass(wide, rows, x, UP_DIVISORS[0]) for x in down]
        else:  # the second pass multiplies the start to what rounds the result
            self.across = [_Pass(self.padded, columns, x, 1, SCALE // 4) for x in across]
            self.down = [_Pass(wide, rows, x, 4**parity) for parity, x in enumerate(down)]
        self.sources = self.channels(self.half)
        self.targets = [self.channels(_sliced(wide, columns, i, None, 2)) for i in (0, 1)]

    def _lines(self, out: Tensor, region: chunks.Region) -> Iterator[tuple[_Pass, Tensor]]:
        """Yield the even rows of the result and then the odd, each with the pass that is left."""
        for across, targets in zip(self.across, self.targets, strict=True):
            across.into(self.half)
            for target, source in zip(targets, self.sources, strict=True):
                target.copy_(source)
        cuts, (rows, columns) = list(region), self.dim
        cuts[columns] = slice(2 * region[columns].start, 2 * region[columns].stop)
        for parity, down in enumerate(self.down):
            cuts[rows] = slice(2 * region[rows].start + parity, 2 * region[rows].stop, 2)
            yield down, out[tuple(cuts)]

    def add(self, out: Tensor, region: chunks.Region, fresh: chunks.Region, sign: int) -> None:
        starts = [own.start - whole.start for own, whole in zip(fresh, region, strict=True)]
        starts[self.dim[1]] *= 2
        for down, lines in self._lines(out, fresh):
            down.into(total := self.total)
            if lines.shape != total.shape:
                total = total[tuple(map(slice, starts, map(operator.add, starts, lines.shape)))]
            lines.add_(total, alpha=sign)

    def store(self, out: Tensor, region: chunks.Region, rounding: str) -> None:
        total = self.total
        for parity, (down, lines) in enumerate(self._lines(out, region)):
            fits = lines.shape == total.shape  # or else size 2n-1 drops a row or a column
            if fits and lines.dtype == total.dtype and total.is_floating_point():
                down.into(lines)
                continue
            down.into(total)
            if not total.is_floating_point():
                rounded(total, UP_SHIFT - 2 * parity, rounding)
            lines.copy_(total if fits else total[tuple(map(slice, lines.shape))])


class _Halver(_Workspace):
    def prepare(self, height: int, width: int) -> None:
        (rows, columns), ((down,), (across,)) = self.dim, self.phases
        # For integers, the second pass multiplies the start to what rounds the result.
        divisor, start = (SCALE, 0) if self.padded.is_floating_point() else (1, SCALE // 2)
        self.down = _Pass(self.padded, rows, down, divisor, start)
        self.half = self.buffer(height, 2 * width + 3)
        # With few channels, filtering the odd columns too is quicker than stepping over them.
        dense = self.half.stride(columns) <= chunks.FEW_CHANNELS
        self.across = _Pass(self.half, columns, across._replace(step=1 if dense else 2), divisor)
        self.total = self.buffer(height, 2 * width - 1 if dense else width)
        self.sources = self.channels(_sliced(self.total, columns, 0, None, 2 if dense else 1))

    def store(self, out: Tensor, region: chunks.Region, rounding: str) -> None:
        self.down.into(self.half)
        self.across.into(self.total)
        if not out.is_floating_point():
            rounded(self.total, DOWN_SHIFT, rounding)
        for target, source in zip(self.channels(out[region]), self.sources, strict=True):
            target.copy_(source)


def _sliced(x: Tensor, axis: int, start: int, stop: int | None, step: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(start, stop, step))]
