"""The gradients of `blend`. With g the gradient of each weighted band, and m the mask's pyramid:

    of other = the Laplacian pyramid's adjoint of g * m        of input = g[0] - of other
    of mask = the Gaussian pyramid's adjoint of sum(g * (the bands of other - input))

That sum is over the channels that share the mask.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import BlendGradientCall
from ...._core.images import unbroadcast
from ...script import Script
from ..device.layers import merge
from ..planning import (
    Coarse,
    Fine,
    Job,
    KeptLevels,
    Levels,
    Limits,
    PartialSums,
    Pyramid,
    Sweep,
    add_sweeps,
    finest,
    in_scratch,
    layers_sharing,
)
from .blend import descents, usable_difference
from .masks import place_mask
from .pyramids import COLLAPSE_GRADIENT, GAUSSIAN_GRADIENT, descent, residual


@triton.jit
def _weighted(grad: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return grad * mask


@triton.jit
def _of_images(fine: tl.tensor, up: tl.tensor, grad: tl.tensor, usable: tl.tensor) -> tl.tuple:
    """Return the gradients of other and input. Where they counted as equal, only the lerp acted."""
    total = fine + (up if usable is None else tl.where(usable != 0, up, 0.0))
    return total, grad - total


@triton.jit
def _dot(
    grad: tl.tensor, image: tl.tensor, other: tl.tensor, coarse: tl.tensor, DTYPES: tl.constexpr
) -> tl.tensor:
    return (coarse - usable_difference(image, other, DTYPES)) * grad


OF_IMAGES = Job(
    "blend_image_gradients",
    inputs={
        "grad": Fine(),
        "mask": Fine(shared=True),
        "usable": Fine(finest_only=True),
        "above": Coarse(),
    },
    outputs={"of_other": Fine(), "of_input": Fine()},
    load=_weighted,
    coarse=residual,
    emit=_of_images,
    adjoint=True,
)
DOTS = Job(
    "blend_band_dots",
    inputs={"image": Fine(), "other": Fine(finest_only=True), "grad": Fine(), "coarse": Coarse()},
    outputs={"dots": Fine(shared=True)},
    strip=merge,
    merges_layers=True,
    layer_sums={"dots": _dot},
    longest_strip=1,
)


class BandDots:
    """The sums of each band times its gradient, over planes that share a mask."""

    def __init__(self, script: Script, pyramid: Pyramid, result: Tensor, slot: int) -> None:
        """``slot`` is for the target of `sums`, from which ``result`` is finished."""
        self.layers = layers = layers_sharing(pyramid, result.shape)
        shape = [*pyramid.shape]
        if layers.count > 1:
            shape[pyramid.axes[2 + layers.axis]] //= layers.count
        self.sums = PartialSums(result, shape, pyramid.order)
        self.pyramid = pyramid.like(shape)
        upper = script.scratch(result.dtype, self.pyramid.counts[1:])
        self.levels = Levels((slot, *upper), result.dtype)


class _Slots(NamedTuple):
    grad: int
    input: int
    other: int
    mask: int
    usable: int
    of_input: int
    of_other: int
    of_mask: int


def plan_gradients(limits: Limits, outs: list[Tensor], call: BlendGradientCall) -> Plan:
    script, dtype = Script(call.grad, len(_Slots._fields) + len(call.kept)), call.compute
    slots, kept = _Slots(*script.tensors[: len(_Slots._fields)]), KeptLevels(script, call.kept)
    pyramid = Pyramid(call.grad, call, call.levels, *call.tensors())
    grads = in_scratch(script, pyramid, dtype, call.grad, slots.grad)
    spare = script.scratch(dtype, [*pyramid.counts[1:], 1])  # each sweep writes over the last one's
    unmade_mask, unmade, dots, sweeps = None, {}, None, []

    if call.input is not None:
        dots = BandDots(script, pyramid, outs[2], slots.of_mask)
        made = kept.take(pyramid, dtype)
        differences = Levels((slots.input, *made, *spare[len(made) :]), dtype, (call.input,))
        pair = {"image": differences, "other": finest(slots.other, call.other)}
        operands = pair | {"grad": grads, "coarse": differences, "dots": dots.levels}
        unmade = {} if made else pair
        sweeps += [Sweep(limits, DOTS, pyramid, operands, layers=dots.layers, has_coarsest=True)]
        # The finest level is made in place, since no two threads share a pixel of it.
        totals = Levels((slots.of_mask, *spare[: call.levels - 2], dots.levels.slots[-1]), dtype)
        operands = {"image": dots.levels, "above": totals, "out": totals}
        sweeps += [Sweep(limits, GAUSSIAN_GRADIENT, dots.pyramid, operands)]

    if call.mask is not None:
        own = unbroadcast(call.mask, call.grad.dim())
        mask = place_mask(limits, script, pyramid, (own, slots.mask), dtype, kept)
        unmade_mask = None if mask.is_kept else mask
        totals = Levels((slots.of_other, *spare), dtype, (outs[1] if call.other_grad else None,))
        operands = {"grad": grads, "mask": mask.levels, "above": totals, "of_other": totals}
        operands["usable"] = finest(slots.usable, call.usable)
        operands["of_input"] = finest(slots.of_input, outs[0] if call.input_grad else None)
        sweeps += [Sweep(limits, OF_IMAGES, pyramid, operands, has_coarsest=True)]

    of_grad = descent(limits, pyramid, grads, COLLAPSE_GRADIENT)
    add_sweeps(script, of_grad, *descents(limits, pyramid, unmade, unmade_mask), *sweeps)
    sums = dots and dots.sums

    def run(outs: list[Tensor], call: BlendGradientCall) -> None:
        # Any tensor stands in for one that the call lacks.
        given = call.grad, call.input, call.other, call.mask, call.usable
        target = sums.target(outs[2]) if sums else outs[2]
        script.run([*[call.grad if x is None else x for x in given], *outs[:2], target, *call.kept])
        if sums:
            sums.finish(outs[2], target)

    return run
