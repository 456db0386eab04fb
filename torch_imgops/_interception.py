"""Routes a call: to the dispatcher, past it, or to what the ONNX exporter can translate."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ._torch_private import Operator, dispatcher_would_add_nothing

device_kernels: dict[Operator, Callable[..., Any]] = {}
onnx_forms: dict[Operator, Callable[..., Any]] = {}

_DTENSOR = "torch.distributed.tensor"


def register_sharding_if_needed() -> None:
    """DTensor takes a second to import, so the rules wait until the program has done that."""
    if _DTENSOR in sys.modules and f"{__package__}._sharding" not in sys.modules:
        importlib.import_module("._sharding", __package__)


def is_dtensor(x: Tensor) -> bool:
    return _DTENSOR in sys.modules and isinstance(x, sys.modules[_DTENSOR].DTensor)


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
    """How the public functions call an op.

    They skip the dispatcher when it has nothing to do, as it takes a third of a small call's time.
    Otherwise they `intercept`, which inference mode would keep the op itself from doing.
    """
    if not is_dynamo_compiling() and dispatcher_would_add_nothing(args):
        return device_kernels[op](*args, **options)
    return intercept(op, op, *args, **options)
