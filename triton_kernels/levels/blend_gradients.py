"""The gradients of `blend`, which makes the pyramids again from the arguments.

A descent gives the gradient of each weighted band. For the images, an ascent weighs those by the
mask's pyramid. For the mask, a descent weighs them by the bands, and an ascent adds those up.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import BlendGradientCall
from ..._core.images import unbroadcast
from ..script import Script, Slots
from .geometry import Operands
from .job import Dtypes, Job
from .pyramids import COLLAPSE_GRADIENT, GAUSSIAN_GRADIENT, as_dense, descent, mask_descent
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
_OF_WEIGHTS = Job(
    "blend_weight_gradients", _product, shrinks=True, mask_pyramid=True, checks_difference=True
)
_OF_IMAGES = Job(
    "blend_image_gradients",
    _total,
    shrinks=True,
    ascends=True,
    adjoint=True,
    scales_by_mask=True,
    mask_pyramid=True,
)


class _Slots(NamedTuple):
    """A call's tensors, and then two scratch pyramids from level 1 on."""

    grad: int
    input: int
    other: int
    mask: int
    usable: int
    of_input: int
    of_other: int
    of_mask: int
    grads: Slots  # of the weighted bands
    coarses: Slots  # each sweep writes these over those of the one before


def plan_gradients(limits: Limits, outs: list[Tensor], call: BlendGradientCall) -> Plan:
    grad, dtype, script = call.grad, call.compute, Script(call.grad, 8)
    pyramid = Pyramid(grad, call, call.levels, *call.tensors()[1:])
    counts = pyramid.scratch_counts(1, call.levels)
    slots = _Slots._make([*script.tensors, *(script.scratch(dtype, counts) for _ in range(2))])
    spreading = descent(limits, COLLAPSE_GRADIENT, pyramid, grad, dtype)
    sweeps = [(spreading, Operands((slots.grad, *slots.grads), slots.grads))]
    if call.mask is not None:
        sweeps += _of_images(limits, call, pyramid, script, slots)
    if call.input is not None:
        sweeps += _of_mask(limits, call, copy(pyramid), script, slots)
    add_sweeps(script, *sweeps)
    dense = None if call.usable is None else as_dense(call.usable, pyramid, torch.uint8)

    def run(outs: list[Tensor], call: BlendGradientCall) -> None:
        # Any tensor stands in for one that the call lacks.
        usable = dense(call.usable) if dense and call.usable is not None else None
        given = [call.grad if x is None else x for x in (call.input, call.other, call.mask, usable)]
        script.run((call.grad, *given, *outs))

    return run


def _of_images(
    limits: Limits, call: Any, pyramid: Pyramid, script: Script, slots: _Slots
) -> Iterator[tuple[Sweep, Operands]]:
    mask, dtype, levels = unbroadcast(call.mask, call.grad.dim()), call.compute, call.levels
    of_mask = mask_descent(limits, script, mask, Pyramid(mask, call, levels), dtype, slots.mask)
    yield of_mask

    masks = of_mask[1].fines
    pyramid.use_mask(mask, has_pyramid=True)
    first = Dtypes(call.grad.dtype, dtype, call.other_grad, mask=mask.dtype, rest=call.input_grad)
    first = first._replace(usable=None if call.usable is None else torch.uint8)
    usual, given = Dtypes(dtype, dtype, dtype, mask=dtype), [(first, (call.grad,))]
    ascent = Sweep(limits, _OF_IMAGES, pyramid, range(levels), usual, given, has_coarsest=True)
    grads, outs = (slots.grad, *slots.grads), (slots.of_other, *slots.coarses)
    finest = {"rest": slots.of_input, "usable": slots.usable}
    yield ascent, Operands(grads, slots.coarses, outs, masks=masks, **finest)


def _of_mask(
    limits: Limits, call: Any, pyramid: Pyramid, script: Script, slots: _Slots
) -> Iterator[tuple[Sweep, Operands]]:
    dtype, levels = call.compute, call.levels
    pyramid.use_mask(call.grad, has_pyramid=True)
    first = Dtypes(call.other.dtype, dtype, dtype, call.input.dtype, call.grad.dtype)
    usual, given = Dtypes(dtype, dtype, dtype, mask=dtype), [(first, (call.other, call.input))]
    weighing = Sweep(limits, _OF_WEIGHTS, pyramid, range(levels), usual, given, has_coarsest=True)
    fines, grads = (slots.other, *slots.coarses), (slots.grad, *slots.grads)
    terms = slots.of_mask, *script.scratch(dtype, pyramid.counts[1:])
    yield weighing, Operands(fines, slots.coarses, terms, slots.input, masks=grads)

    # The finest level is made in place, since no two threads share a pixel of it.
    adding = Sweep(limits, GAUSSIAN_GRADIENT, pyramid, range(levels - 1), usual._replace(mask=None))
    totals = *slots.coarses[: levels - 2], terms[-1]
    yield adding, Operands(terms, totals, (slots.of_mask, *totals))
