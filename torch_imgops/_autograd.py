"""The ops' Autograd kernels, which do what a native op's does.

``torch.library.register_autograd`` will not do: with it, ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._torch_private import Operator, call_below_autograd, unpack_dual

_LEVEL = 0  # torch has one level of forward mode; torch.func nests by wrapping tensors


def differentiate(derivative: Any, op: Operator, *args: Any, **options: Any) -> Any:
    """Call ``op``, and give its result a graph node and a tangent as ``derivative`` says."""
    if not any(map(_has_tangent, args)):
        return _with_graph(derivative, op, *args, **options)
    duals = [unpack_dual(a, _LEVEL) if _has_tangent(a) else (a, None) for a in args]
    primals, tangents = zip(*duals, strict=True)
    result = _with_graph(derivative, op, *primals, **options)
    tangent = derivative.tangent(tangents, *primals, **options)
    if tangent is None:
        return result
    if isinstance(result, Tensor):
        return forward_ad.make_dual(result, tangent, level=_LEVEL)
    return tuple(
        forward_ad.make_dual(*pair, level=_LEVEL) for pair in zip(result, tangent, strict=True)
    )


def _with_graph(derivative: Any, op: Operator, *args: Any, **options: Any) -> Any:
    call = derivative.record if _needs_graph(args) else call_below_autograd
    return call(op, *args, **options)


def write_out(name: str, op: Operator, *args: Any) -> None:
    check_out_needs_no_derivative(name, *args)
    call_below_autograd(op, *args)


def check_out_needs_no_derivative(name: str, *args: Any) -> None:
    if _needs_graph(args) or any(map(_has_tangent, args)):
        raise RuntimeError(
            f"{name}: out= does not support automatic differentiation, but an argument requires "
            "grad or has a tangent; drop out=, or detach the arguments"
        )


def _needs_graph(args: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(isinstance(a, Tensor) and a.requires_grad for a in args)


def _has_tangent(value: Any) -> bool:
    # Always asked: a compiled graph enters forward mode without telling `forward_ad`.
    return (
        isinstance(value, Tensor)
        and value.is_floating_point()
        and value.layout == torch.strided
        and unpack_dual(value, _LEVEL)[1] is not None
    )
