"""The CPU back end of the `numba` extra. The reference does whatever has no loop."""

import torch
from torch import Tensor

from .._core.backend import Extent, Plan
from .._core.calls import PointwiseCall, PyrDownCall, PyrUpCall, ReductionCall, ScaleCall
from .._core.pointwise_table import PointwiseOp
from .._core.reduction_table import Reduction
from .._eager import REFERENCE, Reference
from . import band_gains, filter_planners, run_planners
from .steps import LoopSteps


class NumbaBackend(Reference):
    name = "Numba loops"
    steps = LoopSteps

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

    def plan_scale_bands(self, out: Tensor, call: ScaleCall) -> Plan:
        return band_gains.plan_at_once(out, call) or super().plan_scale_bands(out, call)
