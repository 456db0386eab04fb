"""What the fused ops of the pyramids and blends share: each can give way to its definition."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .._core.backend import Backend, Plan
from .._runtime.derivative import Derivative, needs_definition, needs_graph
from .._runtime.op import Implementation, Op
from .._runtime.signature import CallT


class FusedDerivative(Derivative):
    """An exported program that was decomposed holds a fused op, so that too may need to choose."""

    definition: Implementation

    @classmethod
    def differentiate(cls, compute: Implementation, call: Any) -> Any:
        if needs_definition(call):
            return cls.definition(call)
        return cls.record(compute, call) if needs_graph(call.tensors()) else compute(call)


def by_definition(function: Implementation) -> type[FusedDerivative]:
    """Return a derivative that records the op's definition, for an op with no formulas."""

    class ByDefinition(FusedDerivative):
        definition = staticmethod(function)

        @classmethod
        def record(cls, compute: Implementation, call: Any) -> Any:
            return function(call)

    return ByDefinition


def fused_op(
    schema: str,
    call: type[CallT],
    prepare: Callable[[CallT], Any],
    plan: Callable[[Backend, Any, CallT], Plan],
    derivative: type[FusedDerivative],
    numbers: Sequence[str] = (),
) -> Op[CallT]:
    definition = derivative.definition
    op = Op(schema, call, prepare, plan, derivative, numbers=numbers, definition=definition)
    op.implement(definition, "FuncTorchBatched", "Batched")  # the second serves `is_grads_batched`
    return op


def in_order(x: Tensor, order: list[int]) -> Tensor:
    """Return ``x`` dense in that memory order, which torch's own arithmetic may have changed."""
    slowest_first = order[::-1]
    return x.permute(slowest_first).contiguous().movedim(list(range(x.dim())), slowest_first)
