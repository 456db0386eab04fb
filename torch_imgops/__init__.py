"""OpenCV's pyrUp, a saturating absdiff, and maximum and its kin, as PyTorch operators.

Importing the package registers each op as ``torch.ops.torch_imgops.NAME``.
"""

from . import nn, reference
from ._pointwise import absdiff, fmax, fmin, maximum, minimum
from ._pyramid import pyr_up

__all__ = ["absdiff", "fmax", "fmin", "maximum", "minimum", "nn", "pyr_up", "reference"]
