"""OpenCV's image pyramids, blends, and exact differences and maxima, as PyTorch operators.

Importing the package registers each op as ``torch.ops.torch_imgops.NAME``.
"""

from . import _pointwise, _reductions, nn, reference
from ._band_gains import scale_bands
from ._blends import blend, blend_stack
from ._decompositions import decompositions
from ._holes import fill_holes, stitch
from ._pointwise import *  # noqa: F403
from ._pyramid import (
    collapse_pyramid,
    gaussian_pyramid,
    laplacian_loss,
    laplacian_pyramid,
    pyr_down,
    pyr_up,
)
from ._reductions import *  # noqa: F403

__all__ = [
    "blend",
    "blend_stack",
    "collapse_pyramid",
    "decompositions",
    "fill_holes",
    "gaussian_pyramid",
    "laplacian_loss",
    "laplacian_pyramid",
    "nn",
    "pyr_down",
    "pyr_up",
    "reference",
    "scale_bands",
    "stitch",
]
__all__ += _pointwise.__all__
__all__ += _reductions.__all__
