"""Cuts a call into chunks, so that its temporaries stay in the cache and cost no page faults."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.filter import Phases
from .._core.memory_order import memory_order

# Smaller chunks spend their time in Python, and larger ones leave the core's own cache.
_CPU_BYTES = 2**19
_ACCELERATOR_BYTES = 2**26
_SHORTEST_SIDE = 16  # a narrower tile would be mostly halo
FEW_CHANNELS = 4  # a loop over so few takes torch longer to start than to run

Region = tuple[slice, ...]


def chunk_bytes(device: torch.device) -> int:
    return _CPU_BYTES if device.type == "cpu" else _ACCELERATOR_BYTES


def slowest_first(tensor: Tensor) -> list[int]:
    return memory_order(tensor.shape, tensor.stride())[::-1]


def box(
    shape: Sequence[int], order: Sequence[int], limit: int, shortest: Mapping[int, int]
) -> list[int]:
    """Return a shape of up to ``limit`` elements, cutting axes in ``order`` to ``shortest``."""
    steps = list(shape)
    for axis in order:
        room = limit * steps[axis] // math.prod(steps)
        count = math.ceil(shape[axis] / max(room, shortest.get(axis, 1)))
        steps[axis] = math.ceil(shape[axis] / count)
    return steps


def regions(
    shape: Sequence[int], order: Sequence[int], limit: int, shortest: Mapping[int, int]
) -> Iterator[Region]:
    """Return regions that cover ``shape``, each as large as its `box`."""
    cuts = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(shape, box(shape, order, limit, shortest), strict=True)
    )
    return itertools.product(*cuts)


def elementwise(dtype: torch.dtype, out: Tensor, *others: Any) -> Iterator[Sequence[Any]]:
    """Cut ``out`` and ``others``, which are numbers or broadcast to it, into matching chunks."""
    limit = chunk_bytes(out.device) // max(dtype.itemsize, out.itemsize)
    if out.numel() <= limit:
        yield out, *others
        return
    order = slowest_first(out)
    if out.permute(order).is_contiguous() and all(_is_laid_out_as(out, x) for x in others):
        # Splitting makes all the views in one call, which costs far less than indexing for each.
        runs = (x.permute(order).view(-1).split(limit) for x in (out, *others))
        yield from zip(*runs, strict=True)
        return
    for region in regions(out.shape, order, limit, {}):
        yield out[region], *(broadcasting_part(x, region) for x in others)


def _is_laid_out_as(out: Tensor, other: Any) -> bool:
    return isinstance(other, Tensor) and (other.shape, other.stride()) == (out.shape, out.stride())


def broadcasting_part(operand: Any, region: Region) -> Any:
    if not isinstance(operand, Tensor) or not operand.dim():
        return operand
    cuts = zip(operand.shape, region[-operand.dim() :], strict=True)
    return operand[tuple(slice(None) if size == 1 else cut for size, cut in cuts)]


def tiles(
    smaller: Tensor, dim: Sequence[int], order: Sequence[int], dtype: torch.dtype, phases: Phases
) -> Iterator[Region]:
    """Cut a filter's smaller image into tiles that fit the cache when filtered in ``dtype``.

    An axis that wraps stays whole, since each of its ends needs the other.
    """
    limit = chunk_bytes(smaller.device) // (2 * dtype.itemsize)  # the first pass doubles a tile
    shortest = {
        axis: smaller.shape[axis] if own[0].border.wraps else _SHORTEST_SIDE
        for axis, own in zip(dim, phases, strict=True)
    }
    return regions(smaller.shape, order, limit, shortest)


def whole_images(images: Tensor, dim: Sequence[int], cpu_chunks: int) -> Iterator[Region]:
    """Yield parts of the batch, each as large as ``cpu_chunks`` on a CPU, or else as one chunk.

    They leave rows and columns whole, so they fit every level. torch is slow to step over
    interleaved channels, so only a huge image is cut into planes, to save memory.
    """
    size = chunk_bytes(images.device) * (cpu_chunks if images.is_cpu else 1)
    limit = size // max(images.itemsize, 4)
    if images.numel() <= limit:
        yield (slice(None),) * images.dim()
        return
    *slower, fastest = slowest_first(images)
    channels, plane = images.shape[fastest], images.shape[dim[0]] * images.shape[dim[1]]
    keeps_pixels = channels <= FEW_CHANNELS and 4 * channels * plane <= 64 * _CPU_BYTES
    batch = [axis for axis in (slower if keeps_pixels else [*slower, fastest]) if axis not in dim]
    for region in regions(images.shape, batch, limit, {}):
        yield tuple(slice(None) if axis in dim else cut for axis, cut in enumerate(region))
