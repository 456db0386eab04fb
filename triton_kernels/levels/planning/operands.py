"""Says where each level of an operand lies: in a tensor of the call, or in scratch memory."""

from collections.abc import Callable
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


def as_dense(level: Tensor, pyramid: Pyramid, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """Return what makes a tensor like this one a dense, aligned level in that dtype."""
    if level.dtype is dtype and not level.data_ptr() % VECTOR_BYTES and pyramid.is_dense(level):
        return lambda level: level
    strides = dense_strides(level.shape, pyramid.order)
    return lambda x: x.new_empty_strided(x.shape, strides, dtype=dtype).copy_(x.detach())
