"""Plans a real call: apply the rules, then ask a back end how to fill the result."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from . import _backend
from ._jobs import Fill, Job
from ._rules import dtypes, loss, pyramid
from ._rules.overlap import check_overlap
from ._rules.pointwise import prepare, prepare_backward


def pointwise(
    name: str,
    input: Tensor,
    other: Tensor | float,
    *,
    out_dtype: torch.dtype | None = None,
    backend: ModuleType | None = None,
) -> Job:
    out, operands = prepare(name, input, other, out_dtype)
    return Job((out,), _pointwise_fill(name, operands, backend, out, input, other))


def pointwise_out(
    name: str,
    input: Tensor,
    other: Tensor | float,
    out: Tensor,
    *,
    backend: ModuleType | None = None,
) -> Job:
    operands = prepare(name, input, other, out=out).operands
    fill = _pointwise_fill(name, operands, backend, out, input, other)

    def claim_and_fill(_: Sequence[Tensor], args: Sequence[Any]) -> None:
        _claim(name, *args)
        fill(args[2:], [_or_out(x, args[2]) for x in args[:2]])

    return Job((), claim_and_fill)


def _or_out(operand: Any, out: Tensor) -> Any:
    """``out``, if the operand is ``out`` under another shape, which torch takes for an overlap."""
    is_alike = isinstance(operand, Tensor) and operand is not out and operand.dtype == out.dtype
    return out if is_alike and operand.data_ptr() == out.data_ptr() else operand


def _claim(name: str, input: Tensor, other: Tensor | float, out: Tensor) -> None:
    """The checks that only real memory allows, then the bookkeeping of an in-place op."""
    if out.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError(
            f"{name}: out is an inference tensor, which only inference mode may write; clone it"
        )
    if out.numel():
        check_overlap(name, out, input=input, other=other)
    torch.autograd.graph.increment_version(out)


def _pointwise_fill(
    name: str,
    operands: torch.dtype,
    backend: ModuleType | None,
    out: Tensor,
    a: Tensor,
    b: Tensor | float,
) -> Fill:
    if not out.numel():
        return _fill_nothing
    if _is_host_scalar(a, out) or _is_host_scalar(b, out):
        return partial(_fill_with_host_scalar, name, operands, backend)
    compute = dtypes.compute_dtype(a, b, operands, out.dtype)
    fill: Fill = _chosen(backend, out).plan_pointwise(name, out, (a, b), compute)
    return fill


def _fill_with_host_scalar(
    name: str,
    operands: torch.dtype,
    backend: ModuleType | None,
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
) -> None:
    """It becomes a number, on whose value the plan depends."""
    # The ops are symmetric, so the number can always go second.
    a, b = reversed(inputs) if _is_host_scalar(inputs[0], outputs[0]) else inputs
    number = b.item()
    _pointwise_fill(name, operands, backend, outputs[0], a, number)(outputs, (a, number))


def _is_host_scalar(operand: Tensor | float, out: Tensor) -> bool:
    """A 0-d CPU tensor is all that the rules let stand beside another device's."""
    return isinstance(operand, Tensor) and operand.device != out.device


def pointwise_backward(*args: Any) -> Job:
    """Takes the arguments of `prepare_backward`."""
    results = prepare_backward(*args)
    wrt = tuple(i for i, result in enumerate(results) if result.numel())
    if not wrt:
        return Job(results, _fill_nothing)
    formula, compute = args[3:5]
    plan = partial(_chosen(None, results[0]).plan_pointwise_gradients, formula, wrt)

    def plan_and_fill(outputs: Sequence[Tensor], inputs: Sequence[Any]) -> None:
        inputs = [x.item() if _is_host_scalar(x, outputs[0]) else x for x in inputs]
        plan(outputs, inputs, compute)(outputs, inputs)

    if any(_is_host_scalar(x, results[0]) for x in args[:3]):
        fill = plan_and_fill
    else:
        fill = plan([results[i] for i in wrt], args[:3], compute)
    return Job(results, lambda results, args: fill([results[i] for i in wrt], args[:3]))


def _job(planner: str, out: Tensor, *args: Any, backend: ModuleType | None = None) -> Job:
    if not out.numel():
        return Job((out,), _fill_nothing)
    return Job((out,), getattr(_chosen(backend, out), planner)(out, *args))


def pyr_up(input: Tensor, *args: Any, backend: ModuleType | None = None, **options: Any) -> Job:
    out, axes, half_even = pyramid.prepare_pyr_up(input, *args, **options)
    return _job("plan_pyr_up", out, input, axes, half_even, backend=backend)


def pyr_down(input: Tensor, *, backend: ModuleType | None = None, **options: Any) -> Job:
    out, axes, half_even = pyramid.prepare_pyr_down(input, **options)
    return _job("plan_pyr_down", out, input, axes, half_even, backend=backend)


def pyr_up_backward(grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> Job:
    out, axes, _ = pyramid.prepare_pyr_up_backward(grad, input_size, dim)
    return _job("plan_pyr_up_adjoint", out, grad, axes)


def pyr_down_backward(grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> Job:
    out, axes, _ = pyramid.prepare_pyr_down_backward(grad, input_size, dim)
    return _job("plan_pyr_down_adjoint", out, grad, axes)


def pyr_up_add(input: Tensor, base: Tensor, dim: Sequence[int], subtract: bool) -> Job:
    out, axes, _ = pyramid.prepare_pyr_up_add(input, base, dim, subtract)
    return _job("plan_pyr_up_add", out, input, base, axes, subtract)


def laplacian_loss(
    input: Tensor,
    target: Tensor,
    strides: Sequence[int],
    weights: Sequence[float],
    dim: Sequence[int],
) -> Job:
    total, signs = results = loss.prepare(input, target, strides, weights, dim)
    if not input.numel():
        return Job(results, _fill_mean_of_nothing)
    axes, _ = loss.check(input, target, dim)
    levels = loss.split_signs(signs, input.shape, strides, len(weights), axes)
    plan = _chosen(None, input).plan_laplacian_loss
    return Job(results, plan(total, levels, input, target, weights, axes))


def laplacian_loss_backward(
    grad: Tensor,
    signs: Tensor,
    shape: Sequence[int],
    strides: Sequence[int],
    weights: Sequence[float],
    *rest: Any,
) -> Job:
    out, axes, _ = loss.prepare_backward(grad, signs, shape, strides, weights, *rest)
    levels = loss.split_signs(signs, shape, strides, len(weights), axes)
    return _job("plan_laplacian_loss_gradient", out, grad, levels, weights, axes)


def _chosen(backend: ModuleType | None, out: Tensor) -> ModuleType:
    return backend or _backend.for_device(out.device)


def _fill_nothing(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
    """For an empty result."""


def _fill_mean_of_nothing(outputs: Sequence[Tensor], args: Sequence[Any]) -> None:
    outputs[0].fill_(torch.nan)
