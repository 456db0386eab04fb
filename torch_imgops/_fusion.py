"""Shows torch.compile the pointwise ops as torch arithmetic, which it can fuse with its neighbours.

This happens below autograd, so the gradients are still ours. torch.export keeps the ops.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._reference import formulas, gradients
from ._rules import dtypes
from ._rules.pointwise import prepare, prepare_backward

# The dtypes that are tested to stay exact under Inductor.
_FUSIBLE = (torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32, *dtypes.FLOATS)


def _is_fusible(result: Tensor, compute: torch.dtype, *operands: Any) -> bool:
    if result.dtype == torch.bfloat16 and compute in (torch.int32, torch.int64):
        return False  # Triton would round the integer once, where torch goes through float32
    on_device = all(x.device == result.device for x in operands if isinstance(x, Tensor))
    return on_device and result.dtype in _FUSIBLE and all(_suits(x, compute) for x in operands)


def _suits(operand: Any, compute: torch.dtype) -> bool:
    if not isinstance(operand, Tensor):
        # A symbolic number would have to be fixed, and each new value compiled.
        return type(operand) is float or (type(operand) is int and abs(operand) < 2**31)
    if compute in (torch.float16, torch.bfloat16):
        return operand.dtype == compute  # Inductor would skip the rounding to 16 bits
    return operand.dtype in _FUSIBLE


def _rounded(other: Any, result: Tensor, compute: torch.dtype) -> Any:
    """Eager torch on a CPU rounds a number to 16 bits first, but Inductor in 2.9 does not."""
    if result.is_cpu and compute in (torch.float16, torch.bfloat16):
        return formulas.as_tensor(other).to(compute)
    return other


def pointwise(
    name: str, input: Tensor, other: Tensor | float, out_dtype: torch.dtype | None = None
) -> Tensor | None:
    """None leaves the op as it is."""
    out, operands = prepare(name, input, other, out_dtype)
    if isinstance(other, torch.SymInt):  # before `compute_dtype` reads its value
        return None
    compute = dtypes.compute_dtype(input, other, operands, out.dtype)
    if not _is_fusible(out, compute, input, other):
        return None
    if compute == torch.int16:
        compute = torch.int32  # Inductor's C++ does not compile a clamp of an int16 difference
    formula: Callable[..., Tensor] = getattr(formulas, name)
    return out.copy_(formula(input, _rounded(other, out, compute), compute, out.dtype))


def pointwise_backward(*args: Any) -> tuple[Tensor, ...] | None:
    """Takes the arguments of `prepare_backward`."""
    results = prepare_backward(*args)
    grad, input, other, formula, compute, *wanted = args
    if not _is_fusible(results[0], compute, grad, input, other):
        return None
    other = _rounded(other, results[0], compute)
    for wrt, dtype in enumerate(wanted):
        if dtype:
            results[wrt].copy_(gradients.evaluate(wrt, grad, input, other, formula, compute))
    return results
