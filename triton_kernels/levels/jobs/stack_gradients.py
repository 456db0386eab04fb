"""The gradients of `blend_stack`. With g the gradient of each merged band, w the weights' pyramid
and s = w / sum(w) the layers' shares:

    of images = the Laplacian pyramid's adjoint of g * s
    d = g * (the images' bands), summed over the channels that share a weight
    of weights = the Gaussian pyramid's adjoint of (d - sum(s * d)) / sum(w)

The other sums are over the layers. Where sum(w) is 0, each quotient is 0.
"""

from dataclasses import replace
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import StackGradientCall
from ...._core.images import unbroadcast
from ...._core.memory_order import dense_strides
from ...script import Script
from ...stencil.registers import quotient
from ..device.layers import merge
from ..planning import (
    Coarse,
    Fine,
    Job,
    Levels,
    Limits,
    Pyramid,
    Sweep,
    add_sweeps,
    in_scratch,
    layers_of_stack,
)
from .blend import descents
from .blend_gradients import DOTS, OF_IMAGES, BandDots
from .blend_stack import with_a_batch
from .masks import place_mask
from .pyramids import COLLAPSE_GRADIENT, descent


@triton.jit
def _weight(weight: tl.tensor) -> tl.tensor:
    return weight


@triton.jit
def _share(weight: tl.tensor, total: tl.tensor) -> tl.tensor:
    return quotient(weight, total)


@triton.jit
def _dot(grad: tl.tensor, image: tl.tensor, coarse: tl.tensor) -> tl.tensor:
    """Return the product. A band that is not finite counts as 0, since it may have no weight."""
    band = image - coarse
    return tl.where(tl.abs(band) < float("inf"), band, 0.0) * grad


@triton.jit
def _shared_dot(dots: tl.tensor, weight: tl.tensor, total: tl.tensor) -> tl.tensor:
    return quotient(weight, total) * dots


@triton.jit
def _of_weight(dots: tl.tensor, mean: tl.tensor, total: tl.tensor, above: tl.tensor) -> tl.tensor:
    return quotient(dots - mean, total) + above


_GRAD = {"grad": Fine(shared_by_layers=True)}
_OF_IMAGES = replace(OF_IMAGES, inputs={**OF_IMAGES.inputs, **_GRAD})
_DOTS = replace(DOTS, inputs={**DOTS.inputs, **_GRAD}, layer_sums={"dots": _dot})
_SHARES = Job(
    "blend_stack_shares",
    inputs={"weight": Fine()},
    outputs={"out": Fine()},
    emit=_share,
    strip=merge,
    merges_layers=True,
    layer_sums={"total": _weight},
    longest_strip=2,
)
_OF_WEIGHTS = replace(
    _SHARES,
    name="blend_stack_weight_gradients",
    inputs={"dots": Fine(), "weight": Fine(shared=True), "above": Coarse()},
    emit=_of_weight,
    adjoint=True,
    layer_sums={"total": _weight, "mean": _shared_dot},
)


class _Slots(NamedTuple):
    grad: int
    images: int
    weights: int
    of_images: int
    of_weights: int


def _over_layers(limits: Limits, job: Job, pyramid: Pyramid, **operands: Levels) -> Sweep:
    return Sweep(limits, job, pyramid, operands, layers=layers_of_stack(pyramid), has_coarsest=True)


def plan_gradients(limits: Limits, outs: list[Tensor], call: StackGradientCall) -> Plan:
    script, dtype, count = Script(call.grad, len(_Slots._fields)), call.compute, len(call.weights)
    slots, grad = _Slots(*script.tensors), with_a_batch(call.grad)
    weights = with_a_batch(unbroadcast(call.weights, call.grad.dim()))
    for_all, weights = (x.expand(count, *x.shape[1:]) for x in (grad, weights))
    pyramid = Pyramid(for_all, call, call.levels, *call.tensors(), is_stack=True)
    grads = in_scratch(script, of_layer := pyramid.like(grad), dtype, for_all, slots.grad)
    mask = place_mask(limits, script, pyramid, weights, slots.weights, dtype)
    spare = script.scratch(dtype, [*pyramid.counts[1:], 1])  # each sweep writes over the last one's
    images, dots, sweeps = {}, None, []

    if call.images is not None:
        dots = BandDots(script, pyramid, with_a_batch(outs[1]), slots.of_weights)
        images = {"image": Levels((slots.images, *spare), dtype, (with_a_batch(call.images),))}
        operands = images | {"grad": grads, "coarse": images["image"], "dots": dots.levels}
        sweeps += [Sweep(limits, _DOTS, pyramid, operands, layers=dots.layers, has_coarsest=True)]
        totals = Levels((slots.of_weights, *spare), dtype)  # the finest level is made in place
        operands = {"dots": dots.levels, "above": totals, "out": totals}
        operands["weight"] = mask.levels.shared_by(dots.pyramid, mask.pyramid)
        sweeps += [_over_layers(limits, _OF_WEIGHTS, dots.pyramid, **operands)]

    if call.images_grad:
        layout = mask.pyramid.shape, dense_strides(weights.shape, mask.pyramid.order)
        finest = weights.new_empty_strided(*layout, dtype=dtype)  # only its layout is used
        shares = in_scratch(script, mask.pyramid, dtype, finest)
        sweeps += [_over_layers(limits, _SHARES, mask.pyramid, weight=mask.levels, out=shares)]
        totals = Levels((slots.of_images, *spare), dtype, (outs[0],))
        operands = {"grad": grads, "above": totals, "of_other": totals}
        operands["mask"] = shares.shared_by(pyramid, mask.pyramid)
        sweeps += [Sweep(limits, _OF_IMAGES, pyramid, operands, has_coarsest=True)]

    of_grad = descent(limits, of_layer, grads._replace(given=(grad,)), COLLAPSE_GRADIENT)
    add_sweeps(script, of_grad, *descents(limits, pyramid, images, mask), *sweeps)
    sums = dots and dots.sums

    def run(outs: list[Tensor], call: StackGradientCall) -> None:
        images = call.grad if call.images is None else call.images  # any tensor stands in
        result = with_a_batch(outs[1])
        target = sums.target(result) if sums else result
        script.run((call.grad, images, call.weights, outs[0], target))
        if sums:
            sums.finish(result, target)

    return run
