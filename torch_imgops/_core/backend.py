"""What a back end is: an object with a planner for each op."""

import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from .axes import Axis
from .calls import (
    AdjointCall,
    BlendCall,
    BlendGradientCall,
    CollapseCall,
    FillCall,
    FusedLossCall,
    LossGradientCall,
    PointwiseCall,
    PointwiseGradientCall,
    PyramidCall,
    PyramidGradientCall,
    PyrDownCall,
    PyrUpCall,
    ReductionCall,
    ScaleCall,
    ScaleGradientCall,
    ScaleInRangeCall,
    StackCall,
    StackGradientCall,
    StitchCall,
    StitchGradientCall,
    UpAddCall,
)
from .pointwise_table import PointwiseOp
from .reduction_table import Reduction

# Takes a call's results, and the call, and writes the results. The plan cache keeps it for later
# calls that look alike, so it must hold no tensor.
Plan = Callable[[Any, Any], object]
_OLDEST = {"Triton": (3, 5), "Numba": (0, 62)}


class Extent(NamedTuple):
    """What a reduction runs over, and in which dtype."""

    # From the fastest in memory to the slowest, and never none. Their strides are the result's,
    # which is 0 on an axis that is reduced, and then each operand's.
    axes: list[Axis]
    terms: int  # for each element of the result
    # Of an integer sum or count, the most that one element can add. Otherwise None.
    largest_term: int | None
    compute: torch.dtype
    # Gives a count's bound: its threshold, rounded down to a value that a distance has, or to -1.
    bound_of: Callable[[Any], float] | None

    def bound(self, call: ReductionCall) -> tuple[float, ...]:
        """Return what a term takes after the operands."""
        return (self.bound_of(call),) if self.bound_of else ()


class Backend(Protocol):
    """A planner takes a checked call and its results, which are not empty. It reads no data.

    One that gives None leaves the call to its op's definition.
    """

    @property
    def name(self) -> str: ...

    @property
    def takes_kept_levels(self) -> bool:
        """Return whether its gradients use the levels that a forward has kept."""

    def plan_pointwise(
        self, op: PointwiseOp, out: Tensor, call: PointwiseCall, compute: torch.dtype
    ) -> Plan:
        """Plan the op. The operands broadcast to ``out``, and either may be ``out`` itself."""

    def plan_pointwise_gradients(self, outs: Sequence[Tensor], call: PointwiseGradientCall) -> Plan:
        """Plan both operands' gradients. One that is not wanted is empty."""

    def plan_reduction(
        self, op: Reduction, out: Tensor, call: ReductionCall, extent: Extent
    ) -> Plan: ...

    def plan_pyr_up(self, out: Tensor, call: PyrUpCall) -> Plan: ...

    def plan_pyr_down(self, out: Tensor, call: PyrDownCall) -> Plan: ...

    def plan_pyr_up_adjoint(self, out: Tensor, call: AdjointCall) -> Plan: ...

    def plan_pyr_down_adjoint(self, out: Tensor, call: AdjointCall) -> Plan: ...

    def plan_pyr_up_subtract(self, out: Tensor, call: UpAddCall) -> Plan: ...

    def plan_gaussian_pyramid(self, levels: list[Tensor], call: PyramidCall) -> Plan:
        """Plan the Gaussian levels from 1 on."""

    def plan_laplacian_pyramid(self, levels: list[Tensor], call: PyramidCall) -> Plan: ...

    def plan_collapse_pyramid(self, out: Tensor, call: CollapseCall) -> Plan:
        """Plan the image of a Laplacian pyramid that has two levels or more."""

    def plan_pyramid_gradient(self, out: Tensor, call: PyramidGradientCall) -> Plan:
        """Plan the image's gradient, from those of two levels or more."""

    def plan_collapse_gradient(self, levels: list[Tensor], call: PyramidCall) -> Plan:
        """Plan the gradients of the levels from 1 on, from that of the collapsed image."""

    def plan_scale_bands(self, out: Tensor, call: ScaleCall) -> Plan: ...

    def plan_scale_bands_keeping(self, outs: list[Tensor], call: ScaleCall) -> Plan | None:
        """Plan the result, and then the levels to keep. So do the others that are "keeping"."""

    def plan_scale_bands_in_range(self, out: Tensor, call: ScaleInRangeCall) -> Plan | None: ...

    def plan_scale_bands_gradients(
        self, outs: list[Tensor], call: ScaleGradientCall
    ) -> Plan | None: ...

    def plan_fill_holes(self, out: Tensor, call: FillCall) -> Plan:
        """Plan the filled image, for a bool mask."""

    def plan_fill_holes_gradient(self, out: Tensor, call: FillCall) -> Plan | None:
        """Plan the image's gradient, for a bool mask."""

    def plan_laplacian_loss(self, results: list[Tensor], call: FusedLossCall) -> Plan:
        """Plan the ``results``, which are the fields of `LossResults`."""

    def plan_laplacian_loss_gradient(self, out: Tensor, call: LossGradientCall) -> Plan: ...

    def plan_blend(self, outs: list[Tensor], call: BlendCall) -> Plan:
        """Plan the blend and, for backward, the flags of where the difference is usable."""

    def plan_blend_keeping(self, outs: list[Tensor], call: BlendCall) -> Plan | None: ...

    def plan_blend_gradients(self, outs: list[Tensor], call: BlendGradientCall) -> Plan: ...

    def plan_blend_stack(self, out: Tensor, call: StackCall) -> Plan: ...

    def plan_blend_stack_keeping(self, outs: list[Tensor], call: StackCall) -> Plan | None: ...

    def plan_blend_stack_gradients(
        self, outs: list[Tensor], call: StackGradientCall
    ) -> Plan | None: ...

    def plan_stitch(self, outs: list[Tensor], call: StitchCall) -> Plan | None:
        """Plan the result and any flags of where it was clamped, for masks that are factors."""

    def plan_stitch_gradients(
        self, outs: list[Tensor], call: StitchGradientCall
    ) -> Plan | None: ...


def of_one_result(planner: Callable[..., Plan]) -> Callable[..., Plan]:
    """Return the planner for one result, from one whose last arguments are a list and the call."""

    def plan_one(*arguments: Any) -> Plan:
        *first, out, call = arguments
        plan = planner(*first, [out], call)
        return lambda out, call: plan([out], call)

    return plan_one


class UnusableError(Exception):
    """A back end cannot run at all, and has changed no operand. Its device takes the reference."""

    def __init__(self, device_type: str, cause: str, cure: str) -> None:
        super().__init__(device_type, cause, cure)
        self.device_type, self.cause, self.cure = device_type, cause, cure


def require(package: str, device_type: str, cure: str) -> Any:
    """Return the package that a back end runs on, or raise `UnusableError` with the cure."""
    try:
        module = importlib.import_module(package.lower())
        version = module.__version__
    except Exception as error:  # a broken install raises more than ImportError
        raise UnusableError(device_type, f"cannot import {package} ({error!r})", cure) from error
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST[package]:
        oldest = ".".join(map(str, _OLDEST[package]))
        raise UnusableError(device_type, f"needs {package} {oldest} or later, not {version}", cure)
    return module
