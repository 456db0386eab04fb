"""Lets the rules ask about sizes that torch.compile, torch.export or a tracer keep symbolic."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.compiler import is_dynamo_compiling

# Under torch.jit.trace, sizes are 0-d tensors. Later releases of torch have no TorchScript.
is_jit_tracing = getattr(torch.jit, "is_tracing", lambda: False)


def is_exporting() -> bool:
    """Return whether a non-strict export is tracing. Up to torch 2.11, Dynamo always says so."""
    return not is_dynamo_compiling() and torch.compiler.is_exporting()


def is_exporting_to_onnx() -> bool:
    # The first test spares eager calls the import of torch.onnx.
    return "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export()


_thread = threading.local()


@contextmanager
def lowering() -> Iterator[None]:
    """Within this, `is_lowering` holds."""
    before, _thread.is_lowering = is_lowering(), True
    try:
        yield
    finally:
        _thread.is_lowering = before


def is_lowering() -> bool:
    """Return whether a definition is being traced into core ATen operators."""
    return not is_dynamo_compiling() and getattr(_thread, "is_lowering", False)


def is_for_another_runtime() -> bool:
    """Return whether a definition is traced to run elsewhere, where no guard is checked."""
    return is_lowering() or is_exporting_to_onnx()


def is_certainly(condition: bool | torch.SymBool) -> bool:
    """Return its truth, with a guard if it is symbolic. One that depends on data is False."""
    if condition is False or condition is True:
        return condition
    if isinstance(condition, torch.Tensor):  # as under torch.jit.trace
        return bool(condition)
    # Imports sympy, which eager calls should not pay for.
    from torch.fx.experimental.symbolic_shapes import guard_or_false

    return guard_or_false(condition)


def is_known(condition: bool | torch.SymBool) -> bool:
    """Return whether it holds for every size that a graph may get. This adds no guard."""
    if not isinstance(condition, torch.SymBool):
        return bool(condition)
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return statically_known_true(condition)


def are_plain(*sizes: int) -> bool:
    """Return whether these are all Python ints, which can be compared and hashed freely."""
    # Dynamo passes a symbolic size off as an int.
    return {int}.issuperset(map(type, sizes)) and not is_dynamo_compiling()
