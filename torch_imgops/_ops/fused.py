"""What the fused ops of the pyramids and blends share: each can give way to its definition."""

from collections.abc import Callable
from typing import Any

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


def fused_op(
    schema: str,
    call: type[CallT],
    prepare: Callable[[CallT], Any],
    plan: Callable[[Backend, Any, CallT], Plan],
    derivative: type[FusedDerivative],
) -> Op[CallT]:
    op = Op(schema, call, prepare, plan, derivative, definition=derivative.definition)
    op.implement(derivative.definition, "FuncTorchBatched")
    return op
