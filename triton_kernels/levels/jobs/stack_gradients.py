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
    ABSENT,
    Coarse,
    Fine,
    Job,
    KeptLevels,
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
def _of_weight(
    dots: tl.tensor, weight: tl.tensor, mean: tl.tensor, total: tl.tensor, above: tl.tensor
) -> tl.tuple:
    """Return the share too, which saves the images' gradient a pass."""
    return _share(weight, total), tl.where(total == 0, 0.0, (dots - mean) / total) + above


_GRAD = {"grad": Fine(shared_by_layers=True)}
_OF_IMAGES = replace(OF_IMAGES, inputs={**OF_IMAGES.inputs, **_GRAD})
_DOTS = replace(DOTS, inputs={**DOTS.inputs, **_GRAD}, layer_sums={"dots": _dot})
_SHARES = Job(
    "blend_stack_shares",
    inputs={"weight": Fine()},
    outputs={"share": Fine()},
    emit=_share,
    strip=merge,
    merges_layers=True,
    layer_sums={"total": _weight},
    longest_strip=1,
)
_OF_WEIGHTS = replace(
    _SHARES,
    name="blend_stack_weight_gradients",
    inputs={"dots": Fine(), "weight": Fine(shared=True), "above": Coarse()},
    outputs={"share": Fine(), "out": Fine()},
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
    grad, dtype, count = call.grad, call.compute, len(call.weights)
    script = Script(grad, len(_Slots._fields) + len(call.kept))
    slots, kept = _Slots(*script.tensors[: len(_Slots._fields)]), KeptLevels(script, call.kept)
    weights = unbroadcast(call.weights, grad.dim())
    for_all, weights = (x.expand(count, *x.shape[1:]) for x in (grad, weights))
    pyramid = Pyramid(for_all, call, call.levels, *call.tensors(), is_stack=True)
    grads = in_scratch(script, of_layer := pyramid.like(grad.shape), dtype, for_all, slots.grad)
    made = () if call.images is None else kept.take(pyramid, dtype)
    mask = place_mask(limits, script, pyramid, (weights, slots.weights), dtype, kept)
    spare = script.scratch(dtype, [*pyramid.counts[1:], 1])  # each sweep writes over the last one's
    dots = None if call.images is None else BandDots(script, pyramid, outs[1], slots.of_weights)
    own = dots.pyramid if dots else mask.pyramid
    shares = Levels(script.scratch(dtype, own.counts), dtype) if call.images_grad else ABSENT
    unmade = {}

    if dots:
        images = Levels((slots.images, *made, *spare[len(made) :]), dtype, (call.images,))
        unmade = {} if made else {"image": images}
        operands = {"image": images, "grad": grads, "coarse": images, "dots": dots.levels}
        sweeps = [Sweep(limits, _DOTS, pyramid, operands, layers=dots.layers, has_coarsest=True)]
        totals = Levels((slots.of_weights, *spare), dtype)  # the finest level is made in place
        operands = {"dots": dots.levels, "above": totals, "out": totals, "share": shares}
        operands["weight"] = mask.levels.shared_by(own, mask.pyramid)
        sweeps += [_over_layers(limits, _OF_WEIGHTS, own, **operands)]
    else:
        sweeps = [_over_layers(limits, _SHARES, own, weight=mask.levels, share=shares)]

    if call.images_grad:
        totals = Levels((slots.of_images, *spare), dtype, (outs[0],))
        operands = {"grad": grads, "above": totals, "of_other": totals}
        # Every group of dots has made the same shares, so this layout reads only the first's.
        layout = weights.shape, dense_strides(own.shape, own.order)
        finest = grad.new_empty_strided(*layout, dtype=dtype)
        operands["mask"] = shares._replace(given=(finest,)).shared_by(pyramid, own)
        sweeps += [Sweep(limits, _OF_IMAGES, pyramid, operands, has_coarsest=True)]

    of_grad = descent(limits, of_layer, grads._replace(given=(grad,)), COLLAPSE_GRADIENT)
    before = descents(limits, pyramid, unmade, None if mask.is_kept else mask)
    add_sweeps(script, of_grad, *before, *sweeps)
    sums = dots and dots.sums

    def run(outs: list[Tensor], call: StackGradientCall) -> None:
        images = call.grad if call.images is None else call.images  # any tensor stands in
        target = sums.target(outs[1]) if sums else outs[1]
        script.run((call.grad, images, call.weights, outs[0], target, *call.kept))
        if sums:
            sums.finish(outs[1], target)

    return run
