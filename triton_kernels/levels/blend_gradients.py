"""The gradients of `blend`, which makes again all that it needs from the arguments.

A descent gives the gradient of each weighted band. For the images, an ascent weighs those by the
mask's pyramid. For the mask, a descent weighs them by the bands, and an ascent adds those up.
"""

from dataclasses import replace

import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import BlendGradientCall
from ..._core.images import unbroadcast
from ..script import Script
from .geometry import Operands
from .job import Dtypes, Job
from .pyramids import COLLAPSE_GRADIENT, GAUSSIAN, GAUSSIAN_GRADIENT, descent
from .schedule import Limits
from .shapes import Pyramid
from .sweep import Sweep, add_sweeps


@triton.jit
def _total(
    weighted: tl.tensor, up: tl.tensor, mask: None, options: None, CONFIG: tl.constexpr
) -> tl.tuple:
    return weighted + up, 0


@triton.jit
def _product(
    fine: tl.tensor, up: tl.tensor, grad: tl.tensor, options: None, CONFIG: tl.constexpr
) -> tl.tuple:
    return (fine - up) * grad, 0


# This job's mask is the gradient.
_OF_WEIGHTS = Job("blend_weight_gradients", _product, shrinks=True, mask_pyramid=True)
_OF_IMAGES = replace(
    _OF_WEIGHTS,
    name="blend_image_gradients",
    epilogue=_total,
    ascends=True,
    adjoint=True,
    scales_by_mask=True,
)


def plan_gradients(limits: Limits, outs: list[Tensor], call: BlendGradientCall) -> Plan:
    grad, levels, dtype = call.grad, call.levels, call.compute
    usual, every = Dtypes(dtype, dtype, dtype, None, dtype), range(levels)
    pyramid, script = Pyramid(grad, call, levels), Script(grad, 7)
    own_grad, input, other, own_mask, of_input, of_other, of_mask = script.tensors
    # Each sweep after the first writes its coarse levels over those of the one before.
    grads, coarses = (script.scratch(dtype, pyramid.scratch_counts(1, levels)) for _ in range(2))
    grads = own_grad, *grads
    sweeps = [
        (descent(limits, COLLAPSE_GRADIENT, pyramid, grad, dtype), Operands(grads, grads[1:]))
    ]
    if call.mask is not None:
        mask = unbroadcast(call.mask, grad.dim())
        weights = Pyramid(mask, call, levels)
        masks = own_mask, *script.scratch(dtype, weights.scratch_counts(1, levels))
        sweeps += [(descent(limits, GAUSSIAN, weights, mask, dtype), Operands(masks, masks[1:]))]
        pyramid.use_mask(mask, has_pyramid=True)
        given = (
            Dtypes(grad.dtype, dtype, call.other_grad, None, mask.dtype, call.input_grad),
            (grad,),
        )
        ascent = Sweep(limits, _OF_IMAGES, pyramid, every, usual, [given], has_coarsest=True)
        operands = Operands(grads, coarses, (of_other, *coarses), rest=of_input, masks=masks)
        sweeps += [(ascent, operands)]
    if call.input is not None and call.other is not None:
        a, b = call.input, call.other
        pyramid = Pyramid(grad, call, levels, a, b)
        pyramid.use_mask(grad, has_pyramid=True)
        images = [(Dtypes(b.dtype, dtype, dtype, a.dtype, grad.dtype), (b, a))]
        weighing = Sweep(limits, _OF_WEIGHTS, pyramid, every, usual, images, has_coarsest=True)
        terms = of_mask, *script.scratch(dtype, pyramid.counts[1:])
        sweeps += [(weighing, Operands((other, *coarses), coarses, terms, input, masks=grads))]
        # The finest level is made in place, since no two threads share a pixel of it.
        adding = Sweep(limits, GAUSSIAN_GRADIENT, pyramid, every[:-1], Dtypes(dtype, dtype, dtype))
        totals = *coarses[: levels - 2], terms[-1]
        sweeps += [(adding, Operands(terms, totals, (of_mask, *totals)))]
    add_sweeps(script, *sweeps)

    def run(outs: list[Tensor], call: BlendGradientCall) -> None:
        # Any tensor stands in for one that the call lacks.
        given = [call.grad if x is None else x for x in (call.input, call.other, call.mask)]
        script.run((call.grad, *given, *outs))

    return run
