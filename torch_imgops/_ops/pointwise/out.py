"""The pointwise ops that write into ``out``."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._checks.dtypes import check_out_dtype, check_tensor, promoted_dtype
from ..._checks.images import mixed_devices
from ..._checks.overlap import check_overlap
from ..._core import dtypes
from ..._core.backend import Backend, Plan
from ..._core.calls import OutCall
from ..._core.pointwise_table import ROWS, PointwiseOp
from ..._core.symbolic import is_exporting
from ..._runtime.derivative import Derivative, has_tangent, needs_graph
from ..._runtime.op import Implementation, Op
from ..._runtime.torch_private import call_below_version_counting, is_in_forward_mode
from . import forward, rules


def _define(op: PointwiseOp, call: OutCall) -> None:
    _check(op, call)
    call.out.copy_(forward.define(op, call))


def _check(op: PointwiseOp, call: OutCall) -> None:
    name, input, other, out = op.name, call.input, call.other, call.out
    rules.check_operands(name, input, other)
    shape, _, device = rules.result_geometry(name, input, other)
    promoted = promoted_dtype(name, input, other)
    check_tensor(name, "out", out, dtypes.POINTWISE)
    if not op.chooses:
        check_out_dtype(name, "the dtype of out", out.dtype, promoted)
    elif out.dtype != promoted:
        raise TypeError(f"{name}: out must have the result's dtype {promoted}, got {out.dtype}")
    if out.device != device:
        raise mixed_devices(name, device, "out", out.device)
    if tuple(out.shape) != shape:
        got = tuple(out.shape)
        raise ValueError(f"{name}: out must have the result's shape {shape}, got {got}")


def _plan(op: PointwiseOp, backend: Backend, _: None, call: OutCall) -> Plan:
    name, out = op.name, call.out
    plan = forward.plan(op, backend, out, call) if out.numel() else None
    strides_differ = any(x.stride() != out.stride() for x in call.tensors())

    def check_and_write(_: None, call: OutCall) -> None:
        """Write the result, after checks that depend on addresses and modes, and so always run."""
        out = call.out
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise RuntimeError(
                f"{name}: out is an inference tensor, which only inference mode may write; clone it"
            )
        if plan:
            check_overlap(name, out, input=call.input, other=call.other)
            if strides_differ:
                call = OutCall(_or_out(call.input, out), _or_out(call.other, out), out)
            plan(out, call)
        torch.autograd.graph.increment_version(out)

    return check_and_write


def _or_out(operand: Any, out: Tensor) -> Any:
    """Return ``out`` for an operand that is ``out`` reshaped, which would count as an overlap."""
    is_alike = isinstance(operand, Tensor) and operand.dtype == out.dtype
    return out if is_alike and operand.data_ptr() == out.data_ptr() else operand


def refuse_derivatives(name: str, compute: Implementation, call: OutCall) -> None:
    """Call ``compute``, unless autograd would need to know of it."""
    tensors = call.tensors()
    # Asking for a tangent leaves an alias in a trace, which Inductor refuses beside a mutation.
    if needs_graph(tensors) or (is_in_forward_mode() and any(map(has_tangent, tensors))):
        raise RuntimeError(
            f"{name}: out= does not support automatic differentiation, but an argument requires "
            "grad or has a tangent; drop out=, or detach the arguments"
        )
    compute(call)


def _count_version(op: Op[OutCall], call: OutCall) -> None:
    """Run the op, and count a wrapper subclass's version, which the device's kernel never sees."""
    op.signature.unbind(partial(call_below_version_counting, op.overload), call)
    torch.autograd.graph.increment_version(call.out)


def _resolve_negation(op: Op[OutCall], call: OutCall) -> None:
    """Run the op on lazily negated tensors. torch's fallback needs one that returns ``out``."""
    other = call.other.resolve_neg() if isinstance(call.other, Tensor) else call.other
    out = torch.empty_like(call.out) if call.out.is_neg() else call.out
    op.dispatch(OutCall(call.input.resolve_neg(), other, out))
    if out is not call.out:
        call.out.copy_(out)


def _register(op: PointwiseOp, overload: str, other: str) -> Op[OutCall]:
    refuse = staticmethod(partial(refuse_derivatives, op.name))
    # It returns nothing because torch.compile cannot trace a custom op that returns its `out`.
    writing = Op(
        f"_{op.name}_out{overload}(Tensor input, {other}, Tensor(a!) out) -> ()",
        OutCall,
        partial(_check, op),
        partial(_plan, op),
        type("Refusal", (Derivative,), {"differentiate": refuse, "record": refuse}),
        definition=partial(_define, op),
    )
    writing.implement(partial(_count_version, writing), "ADInplaceOrView")
    writing.implement(partial(_resolve_negation, writing), "Negative")
    return writing


OPS = {name: rules.Overloads.of(partial(_register, op)) for name, op in ROWS.items()}


def write(op: PointwiseOp, call: OutCall) -> None:
    """Run the op. An export gets a copy of a new result, since no table can lower a mutating op."""
    if is_exporting():
        refuse_derivatives(op.name, partial(_write_by_copy, op), call)
    else:
        OPS[op.name](call)


def _write_by_copy(op: PointwiseOp, call: OutCall) -> None:
    _check(op, call)
    plain = op.call(call.input, call.other, None if op.chooses else call.out.dtype)
    call.out.copy_(forward.OPS[op.name](plain))
