"""The ops' Autograd kernels, which do what a native op's does.

``torch.library.register_autograd`` will not do: with it, ``torch.func.grad`` raises and
``torch.func.jvp`` returns zeros.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._derivatives import LaplacianLoss
from ._interception import is_dtensor
from ._torch_private import is_below_autograd, is_in_forward_mode, is_in_torch_func, unpack_dual

_LEVEL = 0  # torch has one level of forward mode; torch.func nests by wrapping tensors


def differentiate(derivative: Any, compute: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Call ``compute``, and give its result a graph node and a tangent as ``derivative`` says."""
    tensors = [a for a in args if isinstance(a, Tensor)]
    if not any(map(_has_tangent, tensors)):
        return _with_graph(derivative, compute, tensors, args, options)
    duals = [
        unpack_dual(a, _LEVEL) if isinstance(a, Tensor) and _has_tangent(a) else (a, None)
        for a in args
    ]
    primals, tangents = zip(*duals, strict=True)
    result = _with_graph(derivative, compute, tensors, primals, options)
    tangent = derivative.tangent(tangents, *primals, **options)
    if tangent is None:
        return result
    if isinstance(result, Tensor):
        return forward_ad.make_dual(result, tangent, level=_LEVEL)
    return tuple(
        forward_ad.make_dual(*pair, level=_LEVEL) for pair in zip(result, tangent, strict=True)
    )


def _with_graph(
    derivative: Any,
    compute: Callable[..., Any],
    tensors: list[Tensor],
    args: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    if _needs_graph(tensors):
        return derivative.record(compute, *args, **options)
    return compute(*args, **options)


def laplacian_loss(compute: Callable[..., Any], input: Tensor, target: Tensor, *rest: Any) -> Any:
    """Only the first result, the loss, has a gradient."""
    if needs_more_than_backward(input, target):
        raise RuntimeError(
            "laplacian_loss: a decomposed graph supports neither forward mode nor torch.func; "
            "call the function, or the exported program before run_decompositions()"
        )
    if not _needs_graph([input, target]):
        return compute(input, target, *rest)
    return record_loss(compute, input, target, *rest)


def record_loss(compute: Callable[..., Any], *args: Any) -> tuple[Tensor, Tensor]:
    results = compute(*args)
    loss, _ = LaplacianLoss.record(lambda: results, *args)
    return loss, results[1]


def needs_more_than_backward(*tensors: Tensor) -> bool:
    return is_in_torch_func() or (not is_below_autograd() and any(map(_has_tangent, tensors)))


def write_out(name: str, compute: Callable[..., Any], *args: Any) -> None:
    check_out_needs_no_derivative(name, *args)
    compute(*args)


def check_out_needs_no_derivative(name: str, *args: Any) -> None:
    tensors = [a for a in args if isinstance(a, Tensor)]
    if _needs_graph(tensors) or any(map(_has_tangent, tensors)):
        raise RuntimeError(
            f"{name}: out= does not support automatic differentiation, but an argument requires "
            "grad or has a tangent; drop out=, or detach the arguments"
        )


def _needs_graph(tensors: list[Tensor]) -> bool:
    return torch.is_grad_enabled() and True in [x.requires_grad for x in tensors]


def _has_tangent(x: Tensor) -> bool:
    if type(x) is not Tensor and is_dtensor(x) and not is_in_forward_mode():
        return False  # asking makes an alias, which torch 2.9 cannot shard
    # Always asked: a compiled graph enters forward mode without telling `forward_ad`.
    return (
        x.is_floating_point()
        and x.layout == torch.strided
        and not x.is_nested
        and unpack_dual(x, _LEVEL)[1] is not None
    )
