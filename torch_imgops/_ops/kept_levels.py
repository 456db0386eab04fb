"""Lets a job's forward hand its Gaussian levels to backward, which would else make them again."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from .._core.allocation import allocate_beside
from .._core.backend import Backend, Plan
from .._core.images import ordered_levels, with_rank
from .._core.symbolic import is_known
from .._runtime import selection
from .._runtime.derivative import MaybeTensors
from .._runtime.op import Implementation, Op
from .._runtime.signature import CallT
from .fused import FusedDerivative, fused_op, or_by_definition


def may_keep(image: Tensor, *masks: Tensor) -> bool:
    """Return whether to keep levels. Those of an expanded mask would repeat as it does."""
    repeats = any(is_known(step == 0) for mask in masks for step in mask.stride())
    return selection.for_device(image.device).takes_kept_levels and not repeats


def new_levels(call: Any, count: int, order: Sequence[int], *tensors: Tensor) -> list[Tensor]:
    """Return new tensors for the levels of each, from 1 on, with the first one's rank."""
    shapes = [with_rank(x, tensors[0].dim()).shape for x in tensors]
    each = [ordered_levels(x, order, call.axes, range(1, count), call.compute) for x in shapes]
    return allocate_beside(tensors[0], [layout for layouts in each for layout in layouts])


class ForBackward(NamedTuple):
    """A fused op's twin, which returns a list: the result, and then what backward takes."""

    schema: str
    prepare: Callable[[Any], list[Tensor]]
    plan: Callable[[Backend, list[Tensor], Any], Plan | None]
    definition: Implementation

    def register(self, call: type[CallT], of_result: type[FusedDerivative]) -> Op[CallT]:
        """Return the op. ``of_result.save`` gets all but the first of its results too."""

        # A decomposed program holds the op, if it was traced with gradients.
        class WithKept(of_result):  # type: ignore[valid-type, misc]
            definition = staticmethod(self.definition)

            @classmethod
            def forward(cls, ctx: Any, *inputs: Any) -> Any:
                compute, call = inputs[-1]
                out, *kept = compute(call)
                cls.save(ctx, call, *kept)
                ctx.mark_non_differentiable(*kept)
                ctx.set_materialize_grads(value=False)
                return out, *kept

            @staticmethod
            def gradients(ctx: Any, grad: Tensor | None, *_: Any) -> MaybeTensors:
                return () if grad is None else of_result.gradients(ctx, grad)

        plan = or_by_definition(self.plan, self.definition)
        return fused_op(self.schema, call, self.prepare, plan, WithKept)


class Keeping(FusedDerivative):
    """A derivative whose ``twin(ctx, call)`` gives the `ForBackward` op to run, or None."""

    twin: Callable[[Any, Any], Op[Any] | None]

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        compute, call = inputs[-1]
        out, *kept = twin(call) if (twin := cls.twin(ctx, call)) else [compute(call)]
        cls.save(ctx, call, *kept)
        return out
