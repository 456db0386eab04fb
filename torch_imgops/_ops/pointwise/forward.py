"""The pointwise ops that return a new tensor."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..._checks import dtypes
from ..._eager.conversions import promote, saturate
from ..._runtime.backend import Backend, Fill, Operand
from ..._runtime.op import Op, Shardings
from ..._runtime.torch_private import Operator
from . import rules
from .backward import derivative_of
from .table import ROWS, PointwiseOp, widened_for_onnx


def define(
    op: PointwiseOp, input: Tensor, other: Operand, out_dtype: torch.dtype | None = None
) -> Tensor:
    _prepare(op, input, other, out_dtype)
    compute, result = rules.dtypes_of(op.name, input, other, out_dtype)
    if compute in (torch.int8, torch.int16):
        compute = torch.int32
    elif compute in (torch.float16, torch.bfloat16):
        # The exporter widens a 16-bit `abs` for good. Working in float32 gives the same bits.
        input, other, compute = input.to(compute), promote(other, compute), torch.float32
    other = widened_for_onnx(other) if isinstance(other, Tensor) else other
    return op.onnx_formula(widened_for_onnx(input), other, compute, result)


def _for_inductor(
    op: PointwiseOp, input: Tensor, other: Operand, out_dtype: torch.dtype | None = None
) -> Tensor | None:
    """This is traced below autograd, so the gradients are still ours. Export keeps the op."""
    out = _prepare(op, input, other, out_dtype)
    if isinstance(other, torch.SymInt):  # reading it would recompile for each new value
        return None
    compute, _ = rules.dtypes_of(op.name, input, other, out_dtype)
    if not rules.is_fusible(out, compute, input, other):
        return None
    if compute == torch.int16:
        compute = torch.int32  # Inductor's C++ does not compile a clamp of an int16 difference
    other = rules.rounded_for_inductor(other, out, compute)
    return out.copy_(op.formula(input, other, compute, out.dtype))


def _prepare(
    op: PointwiseOp, input: Tensor, other: Operand, out_dtype: torch.dtype | None = None
) -> Tensor:
    rules.check_operands(op.name, input, other)
    shape, strides, device = rules.result_geometry(op.name, input, other)
    promoted = dtypes.promoted(op.name, input, other)
    if out_dtype is not None:
        dtypes.check_out_dtype(op.name, "out_dtype", out_dtype, promoted)
    return torch.empty_strided(shape, strides, dtype=out_dtype or promoted, device=device)


def plan(op: PointwiseOp, backend: Backend, out: Tensor, a: Tensor, b: Any, **_: Any) -> Fill:
    promoted = dtypes.promoted(op.name, a, b)

    def plan_for(out: Tensor, a: Tensor, b: Operand) -> Fill:
        compute = dtypes.compute_dtype(a, b, promoted, out.dtype)
        return backend.plan_pointwise(op, out, a, b, compute)

    return rules.plan_pair(plan_for, out, a, b)


def _vmap(
    op: PointwiseOp, call: Operator, info: Any, in_dims: Any, *operands: Any, **options: Any
) -> tuple[Tensor, int]:
    """The mapped axis goes in front as one more batch axis, and the op is called once."""
    a, b = samples = list(map(rules.sample, operands, in_dims))
    batched = rules.mapped_in_front(operands, in_dims)
    if all(isinstance(x, Tensor) for x in samples) and any(x.dim() == 0 for x in samples):
        # A 0-d sample yields to the other operand's dtype, but a batch of them would not.
        dtype = dtypes.promoted(op.name, a, b)
        if op.chooses:
            batched = [saturate(x, dtype) for x in batched]
        else:
            options = {"out_dtype": options.get("out_dtype") or dtype}
            if dtype.is_floating_point:
                compute = dtypes.compute_dtype(a, b, dtype, options["out_dtype"])
                batched = [x.to(compute) for x in batched]
    return call(*batched, **options), 0


def _sharding(*operands: Any, **options: Any) -> Shardings:
    return [([axis], inputs) for axis, inputs in rules.shardings(operands)]


def _register(op: PointwiseOp, overload: str, other: str) -> Op:
    options = "" if op.chooses else ", *, ScalarType? out_dtype=None"
    return Op(
        f"{op.name}{overload}(Tensor input, {other}{options}) -> Tensor",
        operands=2,
        definition=partial(define, op),
        prepare=partial(_prepare, op),
        plan=partial(plan, op),
        derivative=derivative_of(op),
        vmap=partial(_vmap, op),
        sharding=_sharding,
        inductor=partial(_for_inductor, op),
    )


OPS = {name: rules.Overloads.of(partial(_register, op)) for name, op in ROWS.items()}
