"""The derivative formulas. They call the ops, so they can be differentiated and batched in turn.

Each class gives ``save`` and ``backward`` for reverse mode, and ``tangent`` for forward mode.
"""

from .loss import LaplacianLoss, LaplacianLossGradient
from .pointwise import Pointwise, PointwiseGradient
from .pyramid import PyrDown, PyrDownAdjoint, PyrUp, PyrUpAdd, PyrUpAdjoint

__all__ = [
    "LaplacianLoss",
    "LaplacianLossGradient",
    "Pointwise",
    "PointwiseGradient",
    "PyrDown",
    "PyrDownAdjoint",
    "PyrUp",
    "PyrUpAdd",
    "PyrUpAdjoint",
]
