"""The GPU back end. It is private, and is imported as ``torch_imgops.triton_kernels``."""

from functools import partial

from .._core.backend import of_one_result
from .filters import filter_planners
from .levels.jobs import (
    band_gain_gradients,
    band_gains,
    band_ranges,
    blend,
    blend_gradients,
    blend_stack,
    hole_gradients,
    holes,
    pyramids,
    stack_gradients,
)
from .levels.jobs.loss import backward, forward
from .levels.planning import LIMITS, Limits
from .pointwise import pointwise_planners
from .reductions import reduction_planners
from .stitching import stitch_planners


class TritonBackend:
    name = "Triton kernels"
    takes_kept_levels = True

    def __init__(self, limits: Limits = LIMITS) -> None:
        self.plan_pointwise = pointwise_planners.plan_pointwise
        self.plan_pointwise_gradients = pointwise_planners.plan_pointwise_gradients
        self.plan_reduction = reduction_planners.plan_reduction
        self.plan_pyr_up = filter_planners.plan_pyr_up
        self.plan_pyr_down = partial(pyramids.plan_down, limits)
        self.plan_pyr_up_adjoint = filter_planners.plan_pyr_up_adjoint
        self.plan_pyr_down_adjoint = filter_planners.plan_pyr_down_adjoint
        self.plan_pyr_up_subtract = partial(pyramids.plan_subtract, limits)
        self.plan_gaussian_pyramid = partial(pyramids.plan_gaussian, limits)
        self.plan_laplacian_pyramid = partial(pyramids.plan_laplacian, limits)
        self.plan_collapse_pyramid = partial(pyramids.plan_collapse, limits)
        self.plan_pyramid_gradient = partial(pyramids.plan_pyramid_gradient, limits)
        self.plan_collapse_gradient = partial(pyramids.plan_collapse_gradient, limits)
        self.plan_scale_bands_keeping = partial(band_gains.plan_scale_bands, limits)
        self.plan_scale_bands = of_one_result(self.plan_scale_bands_keeping)
        self.plan_scale_bands_in_range = partial(band_ranges.plan_in_range, limits)
        self.plan_scale_bands_gradients = partial(band_gain_gradients.plan_gradients, limits)
        self.plan_fill_holes = partial(holes.plan_fill_holes, limits)
        self.plan_fill_holes_gradient = partial(hole_gradients.plan_gradient, limits)
        self.plan_laplacian_loss = partial(forward.plan_loss, limits)
        self.plan_laplacian_loss_gradient = partial(backward.plan_gradient, limits)
        self.plan_blend = self.plan_blend_keeping = partial(blend.plan_blend, limits)
        self.plan_blend_gradients = partial(blend_gradients.plan_gradients, limits)
        self.plan_blend_stack_keeping = partial(blend_stack.plan_blend_stack, limits)
        self.plan_blend_stack = of_one_result(self.plan_blend_stack_keeping)
        self.plan_blend_stack_gradients = partial(stack_gradients.plan_gradients, limits)
        self.plan_stitch = stitch_planners.plan_stitch
        self.plan_stitch_gradients = stitch_planners.plan_gradients
