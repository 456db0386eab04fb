"""The ops' Autograd kernels. They have no derivatives, and say so in place of giving wrong ones."""

from typing import Any

import torch
from torch import Tensor

from ._rules.pointwise import check_out_needs_no_gradient
from ._torch_private import Operator, call_below_autograd, in_forward_mode


class _NotDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Operator, options: dict[str, Any], *args: Any) -> Any:
        ctx.op = op
        return call_below_autograd(op, *args, **options)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        raise NotImplementedError(f"{ctx.op} has no gradient; detach its inputs")


def functional(op: Operator, *args: Any, **options: Any) -> Any:
    needs_grad = torch.is_grad_enabled() and any(getattr(a, "requires_grad", False) for a in args)
    if needs_grad or in_forward_mode():
        return _NotDifferentiable.apply(op, options, *args)
    return call_below_autograd(op, *args, **options)


def writing_out(name: str, op: Operator, *args: Any) -> None:
    check_out_needs_no_gradient(name, *args)
    call_below_autograd(op, *args)
