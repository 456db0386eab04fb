"""A job: named operands, and the formulas that make one level from them.

    fine    = load(fine inputs)                   by default the first input
    down    = downsample(weigh(fine, shared inputs))
    up      = upsample(coarse(down, coarse inputs))
    outputs = emit(fine, up, fine inputs)

A formula is a Triton function of single pixels, and gets what its parameters name: those values, an
input, or a value of `per_plane`. One that a launch lacks is None. A last parameter DTYPES gets each
operand's dtype by its name, and that of the coarse level as ``level``.

With the strip `merge`, each of `layer_sums` is summed over the layers, and later formulas take that
sum by its name. There and in `gather`, a coarse input comes upsampled.

A job of one filter takes levels 0 and 1 in one launch where it can, with the same formulas. For
that, an ascent's coarse inputs must say what they are the next level ``of``.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import torch
import triton

from ..device.formulas import as_level
from ..device.walk import walk

Formula: TypeAlias = triton.JITFunction


@dataclass(frozen=True)
class Fine:
    """An operand of the level's own size. An output is dense."""

    shared: bool = False  # whether it broadcasts, so that a thread's channels share one plane
    shared_by_layers: bool = False  # whether a stack's layers all have the same input
    finest_only: bool = False  # whether only level 0 has the input, which saves registers
    read: Formula = as_level  # converts an input's ``pixels`` as they are loaded
    is_coarse: ClassVar[bool] = False


@dataclass(frozen=True)
class Coarse(Fine):
    """An operand of the next level's size. As an output, it gets the result of `coarse`."""

    of: str | None = None  # in an ascent: the first input or the output whose next level this is
    is_coarse = True


class PerLevel(NamedTuple):
    """The type of a parameter that has a value for each level."""

    type: Any


class Sums(NamedTuple):
    """The sums of terms that `emit` returns after its outputs."""

    names: tuple[str, ...]
    per: Literal["launch", "level", "thread"]  # how many a program stores
    weight: Formula | None = None  # of each level, from the parameters, in a sum per launch


@dataclass(frozen=True, eq=False)
class Job:
    """One pass through a pyramid: a descent if it has a coarse output, and else an ascent."""

    name: str  # of its kernels in a profile
    inputs: Mapping[str, Fine]
    outputs: Mapping[str, Fine]  # `emit` returns the fine ones, in this order
    load: Formula | None = None
    weigh: Formula | None = None  # by default ``fine`` itself is downsampled
    coarse: Formula | None = None  # by default ``down`` in a descent, or else the coarse input
    emit: Formula | None = None
    adjoint: bool = False  # whether each filter is the adjoint of the opposite one
    parameters: Mapping[str, Any] = field(default_factory=dict)  # types as for a `Kernel`, or None
    # Formulas of the parameters, and of a thread's ``plane``, the ``batch`` and ``is_given``.
    per_plane: Mapping[str, Formula | None] = field(default_factory=dict)
    sums: Sums | None = None
    once: Formula | None = None  # of the parameters; one program of an ascent runs it first
    strip: triton.JITFunction = walk
    merges_layers: bool = False  # whether its strip loops over the sweep's layers
    layer_sums: Mapping[str, Formula] = field(default_factory=dict)  # their terms, for `merge`
    longest_strip: int = 32  # a long one spends less on its halo

    @functools.cached_property
    def operands(self) -> dict[str, Fine]:
        return {**self.inputs, **self.outputs}

    @functools.cached_property
    def fine_operands(self) -> list[tuple[int, str, bool]]:
        """Return each fine operand's index and name, and whether it is an unshared input."""
        every = enumerate(self.operands.items())
        return [(i, k, k in self.inputs and not x.shared) for i, (k, x) in every if not x.is_coarse]

    @functools.cached_property
    def shared(self) -> list[tuple[str, bool]]:
        """Return the name of each shared input, and whether it is coarse."""
        return [(name, x.is_coarse) for name, x in self.inputs.items() if x.shared]

    @functools.cached_property
    def shares_output(self) -> bool:
        return any(x.shared for x in self.outputs.values())

    @functools.cached_property
    def shares_across_layers(self) -> bool:
        return any(x.shared_by_layers for x in self.inputs.values())

    @functools.cached_property
    def ascends(self) -> bool:
        return not any(x.is_coarse for x in self.outputs.values())

    @functools.cached_property
    def downsamples(self) -> bool:
        return not self.ascends or (self.coarse is not None and "down" in self.coarse.arg_names)

    @functools.cached_property
    def upsamples(self) -> bool:
        return not all(x.is_coarse for x in self.outputs.values())

    @functools.cached_property
    def filters_twice(self) -> bool:
        return self.downsamples and self.upsamples

    @functools.cached_property
    def takes_two_levels(self) -> bool:
        """Return whether one launch can take levels 0 and 1, and keep level 1 in registers."""
        if self.sums or self.merges_layers or self.filters_twice:
            return False
        named = [x.of for x in self.inputs.values() if isinstance(x, Coarse)]
        return not self.ascends or (all(named) and not (self.load or self.coarse))


class Dtypes:
    """The dtypes of the operands that one launch of a job has."""

    def __init__(self, job: Job, *dtypes: torch.dtype | None) -> None:
        self.by_name = {name: x for name, x in zip(job.operands, dtypes, strict=True) if x}

        def select(operands: Mapping[str, Fine], kind: type, *, shared: bool = False) -> list[Any]:
            names = [k for k, x in operands.items() if type(x) is kind and x.shared == shared]
            return [self.by_name[name] for name in names if name in self.by_name]

        self.inputs: list[torch.dtype] = select(job.inputs, Fine)
        self.outputs: list[torch.dtype] = select(job.outputs, Fine)
        self.shared: list[torch.dtype] = select(job.operands, Fine, shared=True)
        self.level: torch.dtype = (select(job.operands, Coarse) or self.outputs)[0]


dtypes_of = functools.cache(Dtypes)  # equal ones are then one object, which is quick to hash
