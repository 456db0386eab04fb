"""The pointwise ops that write into ``out``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._checks import dtypes
from ..._checks.images import mixed_devices
from ..._checks.overlap import check_overlap
from ..._runtime.backend import Backend, Fill, Operand
from ..._runtime.derivative import Derivative, has_tangent, needs_graph
from ..._runtime.op import Op
from ..._runtime.torch_private import Operator, call_below_version_counting
from . import forward, rules
from .table import ROWS, PointwiseOp


def _define(op: PointwiseOp, input: Tensor, other: Operand, out: Tensor) -> None:
    _check(op, input, other, out)
    out.copy_(forward.define(op, input, other, out.dtype))


def _check(op: PointwiseOp, input: Tensor, other: Operand, out: Tensor) -> None:
    name = op.name
    rules.check_operands(name, input, other)
    shape, _, device = rules.result_geometry(name, input, other)
    promoted = dtypes.promoted(name, input, other)
    dtypes.check_tensor(name, "out", out, dtypes.POINTWISE)
    if not op.chooses:
        dtypes.check_out_dtype(name, "the dtype of out", out.dtype, promoted)
    elif out.dtype != promoted:
        raise TypeError(f"{name}: out must have the result's dtype {promoted}, got {out.dtype}")
    if out.device != device:
        raise mixed_devices(name, device, "out", out.device)
    if tuple(out.shape) != shape:
        got = tuple(out.shape)
        raise ValueError(f"{name}: out must have the result's shape {shape}, got {got}")


def _plan(op: PointwiseOp, backend: Backend, input: Tensor, other: Operand, out: Tensor) -> Fill:
    name, fill = op.name, forward.plan(op, backend, out, input, other) if out.numel() else None
    strides_differ = any(
        x.stride() != out.stride() for x in (input, other) if isinstance(x, Tensor)
    )

    def check_and_fill(input: Tensor, other: Operand, out: Tensor) -> None:
        """These checks depend on addresses and modes, so they run at every call."""
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError(
                f"{name}: out is an inference tensor, which only inference mode may write; clone it"
            )
        if fill:
            check_overlap(name, out, input=input, other=other)
            if strides_differ:
                input, other = _or_out(input, out), _or_out(other, out)
            fill(out, input, other)
        torch.autograd.graph.increment_version(out)

    return check_and_fill


def _or_out(operand: Any, out: Tensor) -> Any:
    """Replace an operand that is ``out`` reshaped, which torch would refuse as an overlap."""
    is_alike = isinstance(operand, Tensor) and operand.dtype == out.dtype
    return out if is_alike and operand.data_ptr() == out.data_ptr() else operand


def refuse_derivatives(name: str, compute: Callable[..., Any], *args: Any) -> None:
    """Call ``compute``, unless autograd would need to know of it."""
    tensors = [x for x in args if isinstance(x, Tensor)]
    if needs_graph(tensors) or any(map(has_tangent, tensors)):
        raise RuntimeError(
            f"{name}: out= does not support automatic differentiation, but an argument requires "
            "grad or has a tangent; drop out=, or detach the arguments"
        )
    compute(*args)


def _count_version(op: Operator, input: Tensor, other: Operand, out: Tensor) -> None:
    """A wrapper subclass has its own version counter, which the device's kernel never sees."""
    call_below_version_counting(op, input, other, out)
    torch.autograd.graph.increment_version(out)


def _resolve_negation(op: Callable[..., None], input: Tensor, other: Any, out: Tensor) -> None:
    """For lazily negated tensors. torch's own fallback needs an op that returns its ``out``."""
    operands = [x.resolve_neg() if isinstance(x, Tensor) else x for x in (input, other)]
    if out.is_neg():
        op(*operands, result := torch.empty_like(out))
        out.copy_(result)
    else:
        op(*operands, out)


def _register(op: PointwiseOp, overload: str, other: str) -> Op:
    refuse = staticmethod(partial(refuse_derivatives, op.name))
    # It returns nothing because torch.compile cannot trace a custom op that returns its `out`.
    writing = Op(
        f"_{op.name}_out{overload}(Tensor input, {other}, Tensor(a!) out) -> ()",
        operands=3,
        definition=partial(_define, op),
        prepare=partial(_check, op),
        plan=partial(_plan, op),
        derivative=type("Refusal", (Derivative,), {"differentiate": refuse, "record": refuse}),
        vmap=None,
        sharding=None,
        inductor=None,
    )
    writing.implement("ADInplaceOrView", partial(_count_version, writing.overload))
    writing.implement("Negative", partial(_resolve_negation, writing.overload))
    return writing


OPS = {name: rules.Overloads.of(partial(_register, op)) for name, op in ROWS.items()}
