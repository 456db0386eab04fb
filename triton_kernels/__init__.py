"""The GPU back end, whose planners are those of the `Backend` protocol.

It is private, and is imported as ``torch_imgops.triton_kernels``.
"""

from .levels.blend_planners import plan_blend as plan_blend
from .levels.blend_planners import plan_blend_stack as plan_blend_stack
from .levels.loss_planners import plan_laplacian_loss as plan_laplacian_loss
from .levels.loss_planners import plan_laplacian_loss_gradient as plan_laplacian_loss_gradient
from .levels.pyramid_planners import plan_collapse_pyramid as plan_collapse_pyramid
from .levels.pyramid_planners import plan_gaussian_pyramid as plan_gaussian_pyramid
from .levels.pyramid_planners import plan_laplacian_pyramid as plan_laplacian_pyramid
from .levels.pyramid_planners import plan_pyr_up_subtract as plan_pyr_up_subtract
from .pointwise.pointwise_planners import plan_pointwise as plan_pointwise
from .pointwise.pointwise_planners import plan_pointwise_gradients as plan_pointwise_gradients
from .pyramid.filter_planners import plan_pyr_down as plan_pyr_down
from .pyramid.filter_planners import plan_pyr_down_adjoint as plan_pyr_down_adjoint
from .pyramid.filter_planners import plan_pyr_up as plan_pyr_up
from .pyramid.filter_planners import plan_pyr_up_adjoint as plan_pyr_up_adjoint
from .reductions.reduction_planners import plan_reduction as plan_reduction

NAME = "Triton kernels"
