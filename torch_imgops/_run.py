"""Carries out a call: apply the rules, then have a back end fill the result."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor

from . import _backend
from ._rules import dtypes, pyramid
from ._rules.overlap import check_overlap
from ._rules.pointwise import prepare, prepare_backward


def pointwise(
    name: str,
    input: Tensor,
    other: Tensor | float,
    out: Tensor | None = None,
    *,
    out_dtype: torch.dtype | None = None,
    backend: ModuleType | None = None,
) -> Tensor:
    result, operands = prepare(name, input, other, out_dtype, out)
    if out is not None:
        _claim(name, out, input, other)
    if result.numel():
        # The ops are symmetric, so a number can always go second.
        a, b = (input, other) if input.device == result.device else (other, input)
        assert isinstance(a, Tensor)
        b = _beside(result, b)
        compute = dtypes.compute_dtype(a, b, operands, result.dtype)
        (backend or _backend.for_device(result.device)).pointwise(name, result, a, b, compute)
    return result


def _claim(name: str, out: Tensor, input: Tensor, other: Tensor | float) -> None:
    """The checks that only real memory allows, then the bookkeeping of an in-place op."""
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError(
            f"{name}: out is an inference tensor, which only inference mode may write; clone it"
        )
    if out.numel():
        check_overlap(name, out, input=input, other=other)
    torch.autograd.graph.increment_version(out)


def _beside(result: Tensor, operand: Tensor | float) -> Tensor | float:
    """A 0-d CPU tensor beside a GPU tensor becomes a number."""
    if isinstance(operand, Tensor) and operand.device != result.device:
        return operand.item()
    return operand


def pointwise_backward(
    grad: Tensor,
    input: Tensor,
    other: Tensor | float,
    formula: str,
    compute: torch.dtype,
    *dtypes_wanted: torch.dtype | None,
) -> tuple[Tensor, ...]:
    results = prepare_backward(grad, input, other, formula, compute, *dtypes_wanted)
    if outputs := {wrt: result for wrt, result in enumerate(results) if result.numel()}:
        inputs = [_beside(results[0], operand) for operand in (grad, input, other)]
        backend = _backend.for_device(results[0].device)
        backend.pointwise_gradients(formula, outputs, inputs, compute)
    return results


def pyr_up(
    input: Tensor,
    size: Sequence[int] | None = None,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
    backend: ModuleType | None = None,
) -> Tensor:
    out, axes, half_even = pyramid.prepare_pyr_up(input, size, dim=dim, rounding=rounding)
    if out.numel():
        (backend or _backend.for_device(out.device)).pyr_up(out, input, axes, half_even)
    return out


def pyr_up_backward(grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> Tensor:
    out, axes, _ = pyramid.prepare_pyr_up_backward(grad, input_size, dim)
    if out.numel():
        _backend.for_device(out.device).pyr_up_adjoint(out, grad, axes)
    return out
