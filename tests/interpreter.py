"""Sends CPU tensors to the kernels, which Triton's interpreter then runs."""

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

from torch_imgops import triton_kernels


def _convert_float(data, source, target, rounding):
    """Between float32 and bfloat16 as a GPU does. The interpreter's own version truncates."""
    if target == tl.bfloat16:
        return torch.tensor(np.array(data)).bfloat16().view(torch.uint16).numpy()
    return torch.tensor(np.array(data)).view(torch.bfloat16).float().numpy()


_call_after_patching = interpreter.InterpretedFunction.__call__


def _call(function, *args, **options):
    """The interpreter patches ``tl`` anew for each device function: most of its time."""
    if function.fn.__module__.startswith(triton_kernels.__name__):
        return function.rewrite()(*args, **options)
    return _call_after_patching(function, *args, **options)


def use_interpreter(monkeypatch, backend_module):
    monkeypatch.setattr(backend_module, "for_device", lambda device: triton_kernels)
    monkeypatch.setattr(interpreter, "_convert_float", _convert_float)
    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", _call)
