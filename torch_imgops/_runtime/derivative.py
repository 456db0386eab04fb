"""Gives an op the autograd behaviour of a native one.

``torch.library.register_autograd`` will not do: with it, ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._core.calls import Call
from . import fast_path
from .torch_private import (
    GraphNode,
    is_below_autograd,
    is_dtensor,
    is_in_forward_mode,
    is_in_torch_func,
)

MaybeTensors = Sequence[Tensor | None]
_LEVEL = 0  # torch has one level of forward mode; torch.func nests by wrapping tensors
_unpack = partial(fast_path.unpack_dual if fast_path else forward_ad.unpack_dual, level=_LEVEL)


class Derivative(GraphNode):
    """An op's formulas. They call ops, so they can be differentiated and batched in turn.

    A subclass's name shows in ``grad_fn`` and in profiles. It defines:

    - ``save(ctx, call)``, which keeps what ``gradients`` needs;
    - ``gradients(ctx, *grads)``, which returns those of the call's first inputs;
    - ``tangent(call, tangents)``, which returns the result's, from the inputs' by their names.
    """

    save: Callable[..., None]
    gradients: Callable[..., MaybeTensors]
    tangent: Callable[..., Any]

    @classmethod
    def differentiate(cls, compute: Callable[[Any], Any], call: Any) -> Any:
        """Call ``compute``, and give its result a graph node and a tangent where it needs them."""
        tensors = call.tensors()
        run = partial(cls.record, compute) if needs_graph(tensors) else compute
        if not any(map(has_tangent, tensors)):
            return run(call)
        fields = vars(call).items()
        duals = {name: _unpack(x) for name, x in fields if isinstance(x, Tensor) and has_tangent(x)}
        result = run(call := call.replace(**{name: dual[0] for name, dual in duals.items()}))
        tangent = cls.tangent(call, {name: dual[1] for name, dual in duals.items()})
        if tangent is None:
            return result
        if isinstance(result, Tensor):
            return forward_ad.make_dual(result, tangent, level=_LEVEL)
        pairs = zip(result, tangent, strict=True)
        return tuple(forward_ad.make_dual(*pair, level=_LEVEL) for pair in pairs)

    @classmethod
    def record(cls, compute: Callable[[Any], Any], call: Any) -> Any:
        """Call ``compute``, and give its result a graph node."""
        result = cls.add_node(compute, call)
        return list(result) if type(result) is tuple else result

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        compute, call = inputs[-1]
        result = compute(call)
        cls.save(ctx, call)
        return tuple(result) if type(result) is list else result  # a node does not look into lists

    def __init_subclass__(cls) -> None:
        """Give the class a plain function as ``backward``, as compiled autograd needs.

        Torch 2.11's cannot read ``vars``, so ``gradients`` may read a call only field by field.
        """
        gradients: Any = getattr(cls, "gradients", None)

        def backward(ctx: Any, *grads: Any) -> MaybeTensors:
            found = gradients(ctx, *grads)
            return *found, *[None] * (len(ctx.needs_input_grad) - len(found))

        cls.backward = staticmethod(backward)  # type: ignore[method-assign]


def saveable(argument: Tensor | None) -> Tensor | None:
    """Return it, or a copy if it was made in inference mode, which autograd refuses to save."""
    return argument.clone() if argument is not None and argument.is_inference() else argument


def needs_graph(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and True in [x.requires_grad for x in tensors]


def needs_more_than_backward(*tensors: Tensor) -> bool:
    return is_in_torch_func() or (not is_below_autograd() and any(map(has_tangent, tensors)))


def needs_definition(call: Call) -> bool:
    """Return whether a call asks more than a fused op does."""
    tensors = call.tensors()
    return needs_more_than_backward(*tensors) or any(map(is_dtensor, tensors))


def has_tangent(x: Tensor) -> bool:
    if type(x) is not Tensor and is_dtensor(x) and not is_in_forward_mode():
        return False  # asking makes an alias, which torch 2.9 cannot shard
    # The tensor itself is asked, since a compiled graph enters forward mode without telling Python.
    return (
        x.is_floating_point()
        and x.layout == torch.strided
        and not x.is_nested
        and not x.is_inference()  # it has none, and asking under a dispatch mode fails
        and _unpack(x)[1] is not None
    )
