"""`scale_bands` of a small image, whose steps would take as long to set up as to run."""

from itertools import pairwise
from typing import Any

from torch import Tensor

from .._core.allocation import allocator
from .._core.backend import Plan
from .._core.calls import ScaleCall
from .._core.images import level_layouts
from .._eager.steps import Steps
from . import filter_planners
from .steps import factor_operands

_MOST_ELEMENTS = 2**20  # more go by steps, in parts that fit the cache


def plan_at_once(out: Tensor, call: ScaleCall) -> Plan | None:
    """Return a plan of the steps of `mixing.scale_bands`, or None unless each has a loop."""
    steps, factors, allocate = Steps(call.axes, call.filters), call.factors(), allocator(out.device)
    if len(factors) == 1 or out.numel() > _MOST_ELEMENTS:
        return None
    layouts = level_layouts(call.input, steps.dim, range(1, len(factors)), call.compute)
    pairs = [*pairwise([call.input, *allocate(layouts)])]
    downs: list[Any] = [filter_planners.plan("down", steps, coarse, fine) for fine, coarse in pairs]
    joins: list[Any] = [
        filter_planners.plan_join("scale", steps, fine if i else out, coarse, fine, factors[i])
        for i, (fine, coarse) in enumerate(pairs)
    ]
    if not all(downs + joins):
        return None

    def run(out: Tensor, call: ScaleCall) -> None:
        levels, factors = [call.input, *allocate(layouts)], call.factors()
        for i, down in enumerate(downs):
            down(levels[i + 1], levels[i])
        levels[-1].mul_(factors[-1])
        for i in reversed(range(len(joins))):
            fine = levels[i]
            joins[i](fine if i else out, levels[i + 1], fine, *factor_operands(factors[i]))

    return run
