"""Says where each level of an operand lies: in a tensor of the call, or in scratch memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...._core.memory_order import dense_strides
from ...launch import VECTOR_BYTES
from ...script import Script, Slots
from .shapes import Broadcast, Pyramid


class Levels(NamedTuple):
    """An operand's levels from 0. A job that takes it as `Coarse` gets each one's next level."""

    slots: Slots
    dtype: torch.dtype | None  # of the levels past the given ones, which are dense
    # The first few, whose dtypes and strides are the caller's. None is a level that is left out.
    given: tuple[Any, ...] = ()
    broadcast: Broadcast | None = None

    def shared_by(self, pyramid: Pyramid, own: Pyramid) -> "Levels":
        """Return these levels of their ``own`` pyramid, as a shared input of a job on another."""
        broadcast = Broadcast(pyramid, self.given[0], own)
        return Levels(self.slots, self.dtype, self.given, broadcast)


ABSENT = Levels((), None)


def finest(slot: int, tensor: Tensor | None) -> Levels:
    """Return an operand that only level 0 has, if the tensor is there at all."""
    return ABSENT if tensor is None else Levels((slot,), None, (tensor,))


def sampled(slot: int, tensor: Tensor, pyramid: Pyramid) -> Levels:
    """Return a shared input of which each level takes every other pixel of the one below."""
    broadcast = Broadcast(pyramid, tensor, None)
    return Levels((slot,) * len(pyramid.sizes), tensor.dtype, (tensor,), broadcast)


def in_scratch(
    script: Script, pyramid: Pyramid, dtype: torch.dtype, tensor: Tensor, *slots: int
) -> Levels:
    """Return levels that start with the tensor, and lie in scratch memory past the ``slots``.

    One more element stands in for the level above the coarsest.
    """
    rest = script.scratch(dtype, [*pyramid.counts[len(slots) :], 1])
    return Levels(slots + rest, dtype, (tensor,))


def _is_level(level: Tensor, pyramid: Pyramid, dtype: torch.dtype) -> bool:
    return level.dtype is dtype and not level.data_ptr() % VECTOR_BYTES and pyramid.is_dense(level)


def as_dense(level: Tensor, pyramid: Pyramid, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Return what makes a tensor like this one a dense, aligned level in that dtype."""
    if _is_level(level, pyramid, dtype):
        return lambda level: level
    strides = dense_strides(level.shape, pyramid.order)
    return lambda x: x.new_empty_strided(x.shape, strides, dtype=dtype).copy_(x.detach())


class KeptLevels:
    """Pyramids from level 1 on, which go from forward to backward. They end a script's tensors."""

    def __init__(self, script: Script, tensors: Sequence[Tensor]) -> None:
        self._tensors, self._slots = tensors, script.tensors[len(script.tensors) - len(tensors) :]

    def take(self, pyramid: Pyramid, dtype: torch.dtype) -> Slots:
        """Return the slots of the next pyramid, or none unless its levels lie as that one's do."""
        if not self._tensors:
            return ()
        count, shapes = len(pyramid.sizes) - 1, [x[0] for x in pyramid.layouts(dtype)]
        own, self._tensors = self._tensors[:count], self._tensors[count:]
        slots, self._slots = self._slots[:count], self._slots[count:]
        fits = [x.shape for x in own] == shapes and all(
            x.get_device() == pyramid.device and _is_level(x, pyramid, dtype) for x in own
        )
        return slots if fits else ()
