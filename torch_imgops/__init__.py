"""OpenCV's image pyramids, a saturating absdiff, and maximum and its kin, as PyTorch operators.

Importing the package registers each op as ``torch.ops.torch_imgops.NAME``.
"""

from . import nn, reference
from ._pointwise import absdiff, fmax, fmin, maximum, minimum
from ._pyramid import (
    collapse_pyramid,
    gaussian_pyramid,
    laplacian_loss,
    laplacian_pyramid,
    pyr_down,
    pyr_up,
)

__all__ = [
    "absdiff",
    "collapse_pyramid",
    "fmax",
    "fmin",
    "gaussian_pyramid",
    "laplacian_loss",
    "laplacian_pyramid",
    "maximum",
    "minimum",
    "nn",
    "pyr_down",
    "pyr_up",
    "reference",
]
