"""The steps between two levels as loops. The reference's take whatever has none."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._eager.steps import Steps
from . import filter_planners


def _in_a_loop(step: filter_planners.Step) -> Callable[..., None]:
    def run(steps: Steps, *tensors: Tensor) -> None:
        if loop := filter_planners.plan(step, steps, *tensors):
            loop(*tensors)
        else:
            getattr(Steps, step)(steps, *tensors)

    return run


def factor_operands(
    factor: Tensor | float, base: Tensor | None = None, above: Tensor | int = 0
) -> tuple[Any, ...]:
    """Return a joining loop's last operands. It takes a factor by its address or as a number."""
    others = 0 if base is None else base, above
    return (0, *others, factor) if type(factor) is float else (factor, *others, 0.0)


def _joined_in_a_loop(step: filter_planners.Join) -> Callable[..., None]:
    def run(steps: Steps, *operands: Any) -> None:
        if loop := filter_planners.plan_join(step, steps, *operands):
            loop(*operands[:3], *factor_operands(*operands[3:]))
        else:
            getattr(Steps, step)(steps, *operands)

    return run


class LoopSteps(Steps):
    chunks_at_once = 4
    down, add, subtract = _in_a_loop("down"), _in_a_loop("add"), _in_a_loop("subtract")
    down_adjoint, up_adjoint = _in_a_loop("down_adjoint"), _in_a_loop("up_adjoint")
    scale, divide = _joined_in_a_loop("scale"), _joined_in_a_loop("divide")
    weigh, fill = _joined_in_a_loop("weigh"), _joined_in_a_loop("fill")

    mix = _joined_in_a_loop("mix")

    def down_difference(
        self, out: Tensor, spare: Tensor, a: Tensor, b: Tensor, *usable: Tensor
    ) -> None:
        """Write pyr_down of ``a - b``. Narrow integers are exact, so each is filtered apart."""
        are_narrow = all(x.itemsize <= 2 and not x.is_floating_point() for x in (a, b))
        if are_narrow and self.filters[0].suits_integers:
            self.down(out, a)
            self.down(second := torch.empty_like(out), b)
            out.sub_(second)
        else:
            super().down_difference(out, spare, a, b, *usable)
