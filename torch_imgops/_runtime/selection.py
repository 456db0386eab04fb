"""Chooses between the Triton kernels, the Numba loops and the reference."""

import functools
import importlib.util
import os
import threading
import warnings
from typing import NamedTuple

import torch

from .._core.backend import Backend, UnusableError, require
from .._eager import REFERENCE
from .._numba import NumbaBackend

VARIABLE = "TORCH_IMGOPS_BACKEND"
_HOW_TO_INSTALL = (
    "Reinstall torch, whose GPU builds bring their own Triton, or install torch_imgops[triton]"
)


class Choice(NamedTuple):
    backend: Backend
    reason: str


_choices: dict[str, Choice] = {}  # by the type of device
_choosing = threading.RLock()  # so that threads which start together give one warning


def for_device(device: torch.device) -> Backend:
    return (_choices.get(device.type) or choose(device)).backend


def choose(device: torch.device) -> Choice:
    if _is_reference_forced():
        return Choice(REFERENCE, f"{VARIABLE}=reference is set")
    if (kind := device.type) not in ("cpu", "cuda"):  # torch calls ROCm devices "cuda" too
        return Choice(REFERENCE, "the kernels run on CUDA and ROCm only")
    if kind not in _choices:
        try:
            _choices.setdefault(kind, _for_cpus() if kind == "cpu" else _for_gpus())
        except UnusableError as error:
            fall_back(error)
    return _choices[kind]


def fall_back(error: UnusableError) -> None:
    """Switch a type of device to the reference."""
    kind, cause, cure = error.device_type, error.cause, error.cure
    with _choosing:
        if kind not in _choices or _choices[kind].backend is not REFERENCE:
            warnings.warn(
                f"torch_imgops {cause}, so {'CPU' if kind == 'cpu' else 'GPU'} tensors take the "
                f"slower plain-torch reference. {cure}. To choose the reference without this "
                f"warning, set {VARIABLE}=reference",
                stacklevel=1,
            )
            _choices[kind] = Choice(REFERENCE, f"torch_imgops {cause}. {cure}")


@functools.cache
def _is_reference_forced() -> bool:
    """Return whether the variable asks for it. Cached plans would not follow a later change."""
    value = os.environ.get(VARIABLE, "")
    if value not in ("", "reference"):
        raise ValueError(f"torch_imgops: {VARIABLE} must be 'reference' or unset, got {value!r}")
    return bool(value)


def _for_cpus() -> Choice:
    """Return the CPU's back end. Numba is not imported yet, since many calls have no loop."""
    if importlib.util.find_spec("numba"):
        return Choice(NumbaBackend(), "Numba is installed and has not failed to import")
    return Choice(REFERENCE, "Numba is not installed. For a faster CPU, add torch_imgops[numba]")


def _for_gpus() -> Choice:
    with _choosing:
        version = require("Triton", "cuda", _HOW_TO_INSTALL).__version__
        from ..triton_kernels import TritonBackend

    return Choice(TritonBackend(), f"Triton {version} imports and has not failed to start")
