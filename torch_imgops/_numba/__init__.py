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


def _joined_in_a_loop(step: filter_planners.Join) -> Callable[..., None]:
    def run(
        steps: Steps, out: Tensor, input: Tensor, fine: Tensor, factor: Any, *base: Any
    ) -> None:
        if not (loop := filter_planners.plan_join(step, steps, out, input, fine, factor, *base)):
            getattr(Steps, step)(steps, out, input, fine, factor, *base)
        elif isinstance(factor, Tensor):
            loop(out, input, fine, factor, *base or [0], 0.0)
        else:
            loop(out, input, fine, 0, 0, factor)

    return run


class _Loops(Steps):
    chunks_at_once = 4
    down, add, subtract = _in_a_loop("down"), _in_a_loop("add"), _in_a_loop("subtract")
    down_adjoint, up_adjoint = _in_a_loop("down_adjoint"), _in_a_loop("up_adjoint")
    scale, divide = _joined_in_a_loop("scale"), _joined_in_a_loop("divide")
    weigh, mix = _joined_in_a_loop("weigh"), _joined_in_a_loop("mix")

    def down_difference(self, out: Tensor, input: Tensor, other: Tensor) -> None:
        """Two loops are quicker than making the difference."""
        self.down(out, input)
        self.down(second := torch.empty_like(out), other)
        out -= second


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
