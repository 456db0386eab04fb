"""Every private torch name that the package relies on. tests/test_torch_private.py pins them."""

from collections.abc import Callable
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

Operator = torch._ops.OpOverload
unpack_dual = torch._unpack_dual  # as `forward_ad.unpack_dual`, in half the time


def call_below_autograd(op: Operator, *args: Any, **options: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **options)


class GraphNode(_SingleLevelFunction):
    """An ``autograd.Function`` for use inside an Autograd kernel.

    torch.func calls that kernel once for each of its levels, as it does a native op's, and a
    public Function refuses to run there. Subclasses define ``save`` and ``backward``. Their
    ``backward`` returns None for the first argument, which is this class's own.
    """

    save: Callable[..., None]

    @classmethod
    def record(cls, op: Operator, *args: Any, **options: Any) -> Any:
        forward_mode = forward_ad._is_fwd_grad_enabled()

        def call(ctx: Any) -> Any:
            # A Function switches both modes off, which would hide the call from outer levels.
            with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(forward_mode):
                result = call_below_autograd(op, *args, **options)
            cls.save(ctx, *args, **options)
            return result

        with enable_single_level_autograd_function():
            return cls.apply(call, *args)  # type: ignore[attr-defined]

    @staticmethod
    def forward(ctx: Any, call: Callable[[Any], Any], *args: Any) -> Any:
        return call(ctx)


def key_sharding_by_every_argument(op: Operator) -> None:
    """``register_sharding`` caches by int arguments alone, and would mix up sizes and dims."""
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    options = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
    propagator = DTensor._op_dispatcher.sharding_propagator
    propagator.op_to_schema_info[op] = RuntimeSchemaInfo(1, options or None, needs_pytree=True)
