"""The pointwise ops that return a new tensor."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._checks.dtypes import check_out_dtype, promoted_dtype
from ..._core import dtypes
from ..._core.backend import Backend, Plan
from ..._core.calls import ConvertingCall, PointwiseCall
from ..._core.conversions import promote, saturate
from ..._core.pointwise_table import ROWS, PointwiseOp, widened_for_onnx
from ..._runtime.op import Op
from . import rules
from .backward import derivative_of


def define(op: PointwiseOp, call: PointwiseCall) -> Tensor:
    _prepare(op, call)
    (compute, result), input, other = rules.dtypes_of(op.name, call), call.input, call.other
    if compute in (torch.int8, torch.int16):
        compute = torch.int32
    elif compute in (torch.float16, torch.bfloat16):
        # The exporter widens a 16-bit `abs` for good. Working in float32 gives the same bits.
        input, other, compute = input.to(compute), promote(other, compute), torch.float32
    other = widened_for_onnx(other) if isinstance(other, Tensor) else other
    return op.onnx_formula(widened_for_onnx(input), other, compute, result)


def _for_inductor(op: PointwiseOp, call: PointwiseCall) -> Tensor | None:
    """Return the formula for Inductor to fuse, or None. Below autograd, gradients stay ours."""
    out = _prepare(op, call)
    if isinstance(call.other, torch.SymInt):  # reading it would recompile for each new value
        return None
    compute, _ = rules.dtypes_of(op.name, call)
    if not rules.is_fusible(out, compute, call.input, call.other):
        return None
    if compute == torch.int16:
        compute = torch.int32  # Inductor's C++ does not compile a clamp of an int16 difference
    other = rules.rounded_for_inductor(call.other, out, compute)
    return out.copy_(op.formula(call.input, other, compute, out.dtype))


def _prepare(op: PointwiseOp, call: PointwiseCall) -> Tensor:
    rules.check_operands(op.name, call.input, call.other)
    shape, strides, device = rules.result_geometry(op.name, call.input, call.other)
    promoted = promoted_dtype(op.name, call.input, call.other)
    if dtype := call.result_dtype:
        check_out_dtype(op.name, "out_dtype", dtype, promoted)
    return torch.empty_strided(shape, strides, dtype=dtype or promoted, device=device)


def plan(op: PointwiseOp, backend: Backend, out: Tensor, call: PointwiseCall) -> Plan:
    promoted = promoted_dtype(op.name, call.input, call.other)

    def planner(out: Tensor, call: PointwiseCall) -> Plan:
        compute = dtypes.compute_dtype(call.input, call.other, promoted, out.dtype)
        return backend.plan_pointwise(op, out, call, compute)

    return rules.plan_pair(planner, out, call)


def _vmap(
    op: PointwiseOp, registered: Op[Any], call: PointwiseCall, mapped: dict[str, int], length: int
) -> tuple[Tensor, int]:
    """Return the result of one call with the mapped axis in front of the batch, and that axis."""
    sample, batched = rules.one_sample(call, mapped), rules.mapped_in_front(call, mapped)
    if len(batched) == 2 and any(x.dim() == 0 for x in sample.tensors()):
        # A 0-d sample yields to the other operand's dtype, but a batch of them would not.
        compute, dtype = rules.dtypes_of(op.name, sample)
        if op.chooses:
            batched = {name: saturate(x, dtype) for name, x in batched.items()}
        else:
            call = call.replace(out_dtype=dtype)
            if compute.is_floating_point:
                batched = {name: x.to(compute) for name, x in batched.items()}
    return registered.dispatch(call.replace(**batched)), 0


def _register(op: PointwiseOp, overload: str, other: str) -> Op[Any]:
    options = "" if op.chooses else ", *, ScalarType? out_dtype=None"
    return Op(
        f"{op.name}{overload}(Tensor input, {other}{options}) -> Tensor",
        PointwiseCall if op.chooses else ConvertingCall,
        partial(_prepare, op),
        partial(plan, op),
        derivative_of(op),
        definition=partial(define, op),
        vmap=partial(_vmap, op),
        sharding=lambda call: [([axis], inputs) for axis, inputs in rules.shardings(call)],
        inductor=partial(_for_inductor, op),
    )


OPS = {name: rules.Overloads.of(partial(_register, op)) for name, op in ROWS.items()}
