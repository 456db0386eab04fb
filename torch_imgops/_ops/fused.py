"""What the fused ops of the pyramids and blends share: each can give way to its definition."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .._core.allocation import allocate_beside
from .._core.backend import Backend, Plan
from .._core.images import Layout
from .._runtime.derivative import Derivative, MaybeTensors, needs_definition, needs_graph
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


def gradient_op(
    schema: str,
    call: type[CallT],
    check: Callable[[CallT], None],
    layouts: Callable[[CallT], Sequence[Layout | None]],
    plan: Callable[[Backend, list[Tensor], CallT], Plan | None],
    formulas: Callable[[CallT], MaybeTensors],
    numbers: Sequence[str] = (),
) -> Op[CallT]:
    """Return an op of several gradients, whose first argument is the result's gradient.

    ``layouts`` and ``formulas`` give None for one that is not wanted, and the op an empty tensor.
    """

    def prepare(call: Any) -> list[Tensor]:
        check(call)
        empty = (0,), (1,), call.compute
        return allocate_beside(call.grad, [x or empty for x in layouts(call)])

    def define(call: Any) -> list[Tensor]:
        empty = call.grad.new_empty(0, dtype=call.compute)
        pairs = zip(formulas(call), layouts(call), strict=True)
        return [x.to(to[2]) if x is not None and to else empty for x, to in pairs]

    planner = or_by_definition(plan, formulas)
    return fused_op(schema, call, prepare, planner, by_definition(define), numbers)


def or_by_definition(
    plan: Callable[[Backend, list[Tensor], CallT], Plan | None],
    definition: Callable[[CallT], MaybeTensors],
) -> Callable[[Backend, list[Tensor], CallT], Plan]:
    """Return the planner, which copies the definition's results where a back end has no plan."""

    def write(outs: list[Tensor], call: CallT) -> None:
        for out, result in zip(outs, definition(call), strict=True):
            if out.numel() and result is not None:
                out.copy_(result)

    def planner(backend: Backend, outs: list[Tensor], call: CallT) -> Plan:
        # A mask can have elements where its image has none, and a stack's result likewise.
        return (all(map(Tensor.numel, call.tensors())) and plan(backend, outs, call)) or write

    return planner


def in_order(x: Tensor, order: list[int]) -> Tensor:
    """Return ``x`` dense in that memory order, which torch's own arithmetic may have changed."""
    slowest_first = order[::-1]
    return x.permute(slowest_first).contiguous().movedim(list(range(x.dim())), slowest_first)
