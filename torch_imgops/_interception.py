"""Routes a call: to the dispatcher, past it, or to what the ONNX exporter can translate."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._torch_private import Operator, first_kernel

kernels: dict[str, dict[Operator, Callable[..., Any]]] = {"autograd": {}, "device": {}}
onnx_forms: dict[Operator, Callable[..., Any]] = {}

_DTENSOR = "torch.distributed.tensor"


def register_sharding_if_needed() -> None:
    """DTensor takes a second to import, so the rules wait until the program has done that."""
    if _DTENSOR in sys.modules:
        # This also waits for a thread that has begun the import but not yet registered the rules.
        importlib.import_module("._sharding", __package__)


def is_dtensor(x: Tensor) -> bool:
    return _DTENSOR in sys.modules and isinstance(x, importlib.import_module(_DTENSOR).DTensor)


def is_exporting_to_onnx() -> bool:
    # The first test spares eager calls the import of torch.onnx.
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


def intercept(op: Operator, proceed: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Meet the ONNX exporter and DTensor, whose tensors are of classes of their own."""
    if type(args[0]) is not Tensor and not is_dynamo_compiling():
        if op in onnx_forms and is_exporting_to_onnx():
            return onnx_forms[op](*args, **options)
        register_sharding_if_needed()
    return proceed(*args, **options)


def call(op: Operator, *args: Any, **options: Any) -> Any:
    """How this package calls its own ops.

    The dispatcher takes a quarter of a small call's time, so it is skipped when it has no work.
    Otherwise it must `intercept` here, since inference mode skips the Autograd kernel.
    """
    if not is_dynamo_compiling() and (first := first_kernel(args)):
        return kernels[first][op](*args, **options)
    return intercept(op, op, *args, **options)
