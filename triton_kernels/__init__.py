"""Triton kernels and their launchers. Private: import as ``torch_imgops.triton_kernels``.

Launchers take checked, non-empty tensors and fill a given ``out``.
"""

from .pointwise import pointwise
from .pyr_up import pyr_up

__all__ = ["NAME", "pointwise", "pyr_up"]

NAME = "Triton kernels"
