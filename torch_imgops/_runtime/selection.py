"""Chooses between the Triton kernels, the Numba loops and the reference."""

import functools
import importlib
import importlib.util
import os
import re
import threading
import warnings
from typing import NamedTuple

import torch

from .. import _eager
from .backend import Backend

VARIABLE = "TORCH_IMGOPS_BACKEND"
_OLDEST = {"Triton": (3, 5), "Numba": (0, 62)}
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


_for_cpus: Choice | None = None
_for_gpus: Choice | None = None
_choosing = threading.RLock()  # so that threads which start together give one warning


def for_device(device: torch.device) -> Backend:
    return choose(device).backend


def choose(device: torch.device) -> Choice:
    if _is_reference_forced():
        return Choice(_eager, f"{VARIABLE}=reference is set")
    if device.type == "cpu":
        return _for_cpus or _look_for_numba()
    if device.type != "cuda":  # torch calls ROCm devices "cuda" too
        return Choice(_eager, "the kernels run on CUDA and ROCm only")
    with _choosing:
        return _for_gpus or _import_kernels()


@functools.cache
def import_numba() -> bool:
    """If this fails, CPUs are switched to the reference. Call it in one thread at a time."""
    global _for_cpus
    if cause := _why_unusable("Numba"):
        _for_cpus = _fall_back("CPU", cause, "Reinstall torch_imgops[numba], or uninstall Numba")
    elif importlib.import_module("numba").config.DISABLE_JIT:
        _for_cpus = _fall_back("CPU", cause := "cannot compile loops", "Unset NUMBA_DISABLE_JIT")
    return not cause


def give_up_on_numba() -> None:
    """Switch CPUs to the reference, because the loading of a loop did not finish."""
    global _for_cpus
    if not _for_cpus or _for_cpus.backend is not _eager:
        cause = "was interrupted, or failed, while it loaded a Numba loop"
        _for_cpus = _fall_back("CPU", cause, "Restart Python to use Numba again")


def give_up_on_triton(error: Exception) -> None:
    """Switch GPUs to the reference, because Triton cannot load even an empty kernel."""
    global _for_gpus
    with _choosing:
        if not _for_gpus or _for_gpus.backend is not _eager:
            _for_gpus = _fall_back("GPU", f"cannot start Triton ({error!r})", _HOW_TO_START)


@functools.cache
def _is_reference_forced() -> bool:
    """The variable is read once, since cached plans would not follow a change."""
    value = os.environ.get(VARIABLE, "")
    if value not in ("", "reference"):
        raise ValueError(f"torch_imgops: {VARIABLE} must be 'reference' or unset, got {value!r}")
    return bool(value)


def _look_for_numba() -> Choice:
    """It is not imported yet, since many calls have no loop."""
    global _for_cpus
    if importlib.util.find_spec("numba"):
        from .. import _numba

        found = Choice(_numba, "Numba is installed and has not failed to import")
    else:
        found = Choice(_eager, "Numba is not installed. For a faster CPU, add torch_imgops[numba]")
    _for_cpus = _for_cpus or found  # another thread may have got further
    return _for_cpus


def _import_kernels() -> Choice:
    global _for_gpus
    if cause := _why_unusable("Triton"):
        _for_gpus = _fall_back("GPU", cause, _HOW_TO_INSTALL)
    else:
        from .. import triton_kernels

        version = importlib.import_module("triton").__version__
        _for_gpus = Choice(triton_kernels, f"Triton {version} imports and has not failed to start")
    return _for_gpus


def _why_unusable(package: str) -> str | None:
    try:
        version = importlib.import_module(package.lower()).__version__
    except Exception as error:  # a broken install raises more than ImportError
        return f"cannot import {package} ({error!r})"
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST[package]:
        return f"needs {package} {'.'.join(map(str, _OLDEST[package]))} or later, not {version}"
    return None


def _fall_back(device: str, cause: str, cure: str) -> Choice:
    warnings.warn(
        f"torch_imgops {cause}, so {device} tensors take the slower plain-torch reference. {cure}. "
        f"To choose the reference without this warning, set {VARIABLE}=reference",
        stacklevel=1,
    )
    return Choice(_eager, f"torch_imgops {cause}. {cure}")
