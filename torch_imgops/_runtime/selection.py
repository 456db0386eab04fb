"""Chooses between the Triton kernels and the reference."""

import functools
import importlib
import os
import re
import threading
import warnings
from typing import NamedTuple

import torch

from .. import _eager
from .backend import Backend

VARIABLE = "TORCH_IMGOPS_BACKEND"
_OLDEST_TRITON = (3, 5)
_HOW_TO_INSTALL = (
    "Reinstall torch, whose GPU builds bring their own Triton, or install torch_imgops[triton]"
)
_HOW_TO_START = (
    "Triton needs the GPU driver's library, a C compiler (gcc or clang on the PATH, or CC), "
    "Python.h (as from python3-dev) and a writable TRITON_CACHE_DIR"
)


class Choice(NamedTuple):
    backend: Backend
    reason: str


_for_gpus: Choice | None = None
_choosing = threading.RLock()  # so that threads which start together give one warning


def for_device(device: torch.device) -> Backend:
    return choose(device).backend


def choose(device: torch.device) -> Choice:
    if _is_reference_forced():
        return Choice(_eager, f"{VARIABLE}=reference is set")
    if device.type != "cuda":  # torch calls ROCm devices "cuda" too
        return Choice(_eager, "the kernels run on CUDA and ROCm only")
    with _choosing:
        return _for_gpus or _import_kernels()


def give_up_on_triton(error: Exception) -> None:
    """Switch GPUs to the reference, because Triton cannot load even an empty kernel."""
    with _choosing:
        if not _for_gpus or _for_gpus.backend is not _eager:
            _fall_back(f"cannot start Triton ({error!r})", _HOW_TO_START)


@functools.cache
def _is_reference_forced() -> bool:
    """The variable is read once, since cached plans would not follow a change."""
    value = os.environ.get(VARIABLE, "")
    if value not in ("", "reference"):
        raise ValueError(f"torch_imgops: {VARIABLE} must be 'reference' or unset, got {value!r}")
    return bool(value)


def _import_kernels() -> Choice:
    global _for_gpus
    try:
        version = importlib.import_module("triton").__version__
    except Exception as error:  # a broken install raises more than ImportError
        return _fall_back(f"cannot import Triton ({error!r})", _HOW_TO_INSTALL)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TRITON:
        oldest = ".".join(map(str, _OLDEST_TRITON))
        return _fall_back(f"needs Triton {oldest} or later, not {version}", _HOW_TO_INSTALL)
    from .. import triton_kernels

    _for_gpus = Choice(triton_kernels, f"Triton {version} imports and has not failed to start")
    return _for_gpus


def _fall_back(cause: str, cure: str) -> Choice:
    global _for_gpus
    _for_gpus = Choice(_eager, f"torch_imgops {cause}. {cure}")
    warnings.warn(
        f"torch_imgops {cause}, so GPU tensors take the slower plain-torch reference. {cure}. "
        f"To choose the reference without this warning, set {VARIABLE}=reference",
        stacklevel=1,
    )
    return _for_gpus
