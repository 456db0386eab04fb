"""The CPU back end of the `numba` extra. The reference does whatever has no loop."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core.backend import Extent, Plan
from .._core.calls import PointwiseCall, PyrDownCall, PyrUpCall, ReductionCall
from .._core.pointwise_table import PointwiseOp
from .._core.reduction_table import Reduction
from .._eager import REFERENCE, Reference
from .._eager.steps import Steps
from . import filter_planners, run_planners


def _in_a_loop(step: filter_planners.Step) -> Callable[..., None]:
    def run(steps: Steps, *tensors: Tensor) -> None:
        if loop := filter_planners.plan(step, steps, *tensors):
            loop(*tensors)
        else:
            getattr(Steps, step)(steps, *tensors)

    return run


def _join(step: filter_planners.Join, steps: Steps, *operands: Any) -> bool:
    """Whether it had a loop. ``operands`` are as for `plan_join`."""
    if loop := filter_planners.plan_join(step, steps, *operands):
        out, input, fine, factor, base, *_ = *operands, 0
        address, number = (0, factor) if type(factor) is float else (factor, 0.0)
        loop(out, input, fine, address, base, number)
    return bool(loop)


def _joined_in_a_loop(step: filter_planners.Join) -> Callable[..., None]:
    def run(steps: Steps, *operands: Any) -> None:
        if not _join(step, steps, *operands):
            getattr(Steps, step)(steps, *operands)

    return run


class _Loops(Steps):
    chunks_at_once = 4
    down, add, subtract = _in_a_loop("down"), _in_a_loop("add"), _in_a_loop("subtract")
    down_adjoint, up_adjoint = _in_a_loop("down_adjoint"), _in_a_loop("up_adjoint")
    scale, divide = _joined_in_a_loop("scale"), _joined_in_a_loop("divide")
    weigh = _joined_in_a_loop("weigh")

    def weigh_difference(
        self, out: Tensor, coarse: Tensor, a: Tensor, b: Tensor, factor: Tensor
    ) -> None:
        """Narrow integers are filtered exactly, so their difference need not be made."""
        if all(x.itemsize <= 2 and not x.is_floating_point() for x in (a, b)):
            self.down(coarse, a)
            self.down(second := torch.empty_like(coarse), b)
            if _join("weigh_difference", self, out, coarse.sub_(second), a, factor, b):
                return
        super().weigh_difference(out, coarse, a, b, factor)

    def take(self, out: Tensor, input: Tensor, fine: Tensor, base: Tensor) -> None:
        if not _join("take", self, out, input, fine, 1.0, base):
            super().take(out, input, fine, base)


class NumbaBackend(Reference):
    name = "Numba loops"
    steps = _Loops

    def plan_pointwise(
        self, op: PointwiseOp, out: Tensor, call: PointwiseCall, compute: torch.dtype
    ) -> Plan:
        plan = run_planners.plan_pointwise(op.name, out, call)
        return plan or REFERENCE.plan_pointwise(op, out, call, compute)

    def plan_reduction(
        self, op: Reduction, out: Tensor, call: ReductionCall, extent: Extent
    ) -> Plan:
        plan = run_planners.plan_reduction(op, out, call, extent)
        return plan or REFERENCE.plan_reduction(op, out, call, extent)

    def plan_pyr_up(self, out: Tensor, call: PyrUpCall) -> Plan:
        return filter_planners.plan_filter("up", out, call) or REFERENCE.plan_pyr_up(out, call)

    def plan_pyr_down(self, out: Tensor, call: PyrDownCall) -> Plan:
        return filter_planners.plan_filter("down", out, call) or REFERENCE.plan_pyr_down(out, call)
