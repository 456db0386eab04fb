"""What the fused ops of the pyramids and blends share: each can give way to its definition."""

from typing import Any

from torch import Tensor

from .._runtime.derivative import Derivative, needs_definition, needs_graph
from .._runtime.op import Kernel, Op


class FusedDerivative(Derivative):
    """An exported program that was decomposed holds a fused op, so that too may need to choose."""

    definition: Kernel

    @classmethod
    def differentiate(cls, compute: Kernel, *args: Any, **options: Any) -> Any:
        if needs_definition(args):
            return cls.definition(*args)
        operands = args[0] if isinstance(args[0], list) else args
        tensors = [x for x in operands if isinstance(x, Tensor)]
        return cls.record(compute, *args) if needs_graph(tensors) else compute(*args)


def fused_op(
    schema: str, prepare: Kernel, plan: Kernel, derivative: type[FusedDerivative], operands: int = 1
) -> Op:
    op = Op(
        schema,
        operands=operands,
        definition=derivative.definition,
        prepare=prepare,
        plan=plan,
        derivative=derivative,
        vmap=None,
        sharding=None,
        inductor=None,
    )
    op.implement("FuncTorchBatched", derivative.definition)
    return op
