"""Triton kernels and their launchers. Private: import as ``torch_imgops.triton_kernels``.

Launchers take checked, non-empty tensors and fill a given ``out``.
"""

from .pointwise import pointwise, pointwise_gradients
from .pyr_up import pyr_up, pyr_up_adjoint

__all__ = ["NAME", "pointwise", "pointwise_gradients", "pyr_up", "pyr_up_adjoint"]

NAME = "Triton kernels"
