"""Chooses between the Triton kernels and the reference."""

import functools
import importlib
import warnings
from types import ModuleType

import torch

from . import _reference


def for_device(device: torch.device) -> ModuleType:
    # torch calls ROCm devices "cuda" too.
    return _for_gpu() if device.type == "cuda" else _reference


@functools.cache
def _for_gpu() -> ModuleType:
    try:
        importlib.import_module("triton")
    except ImportError as error:
        warnings.warn(
            f"torch_imgops cannot import Triton ({error}), so GPU tensors take the slower "
            "plain-torch reference",
            stacklevel=1,
        )
        return _reference
    return importlib.import_module(".triton_kernels", __package__)
