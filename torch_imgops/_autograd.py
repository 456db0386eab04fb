"""The ops' Autograd kernels, which do what a native op's does.

``torch.library.register_autograd`` will not do: with it, ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._torch_private import Operator, call_below_autograd

_LEVEL = 0  # torch has one level of forward mode; torch.func nests by wrapping tensors


def differentiate(derivative: Any, op: Operator, *args: Any, **options: Any) -> Any:
    """Call ``op``, and give its result a graph node and a tangent as ``derivative`` says."""
    args, tangents = _split_duals(args)
    if _needs_graph(args):
        result = derivative.record(op, *args, **options)
    else:
        result = call_below_autograd(op, *args, **options)
    tangent = derivative.tangent(tangents, *args, **options) if tangents else None
    if tangent is None:
        return result
    if isinstance(result, Tensor):
        return forward_ad.make_dual(result, tangent, level=_LEVEL)
    return tuple(
        forward_ad.make_dual(*pair, level=_LEVEL) for pair in zip(result, tangent, strict=True)
    )


def write_out(name: str, op: Operator, *args: Any) -> None:
    check_out_needs_no_derivative(name, *args)
    call_below_autograd(op, *args)


def check_out_needs_no_derivative(name: str, *args: Any) -> None:
    if _needs_graph(args) or _split_duals(args)[1]:
        raise RuntimeError(
            f"{name}: out= does not support automatic differentiation, but an argument requires "
            "grad or has a tangent; drop out=, or detach the arguments"
        )


def _needs_graph(args: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(isinstance(a, Tensor) and a.requires_grad for a in args)


def _split_duals(args: tuple[Any, ...]) -> tuple[tuple[Any, ...], list[Tensor | None]]:
    """The arguments without their tangents, and those tangents, or no list if none has one."""
    # Always asked: a compiled graph enters forward mode without telling `forward_ad`.
    duals = [
        forward_ad.unpack_dual(a, level=_LEVEL)
        if isinstance(a, Tensor) and a.is_floating_point() and a.layout == torch.strided
        else (a, None)
        for a in args
    ]
    if all(tangent is None for _, tangent in duals):
        return args, []
    return tuple(primal for primal, _ in duals), [tangent for _, tangent in duals]
