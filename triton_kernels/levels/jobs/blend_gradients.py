"""The gradients of `blend`. With g the gradient of each weighted band, and m the mask's pyramid:

    of other = the Laplacian pyramid's adjoint of g * m        of input = g[0] - of other
    of mask = the Gaussian pyramid's adjoint of g * (the bands of other - input)

The pyramids are made again from the arguments.
"""

from collections.abc import Iterator
from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import BlendGradientCall
from ...._core.images import unbroadcast
from ...script import Script
from ..planning import (
    Coarse,
    Fine,
    Job,
    Levels,
    Limits,
    Pyramid,
    Sweep,
    add_sweeps,
    finest,
    in_scratch,
)
from .blend import usable_difference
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
def _of_weight(fine: tl.tensor, up: tl.tensor, grad: tl.tensor) -> tl.tensor:
    return (fine - up) * grad


_OF_IMAGES = Job(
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
_OF_WEIGHTS = Job(
    "blend_weight_gradients",
    # A shared grad keeps interleaved channels strided. Triton 3.6 aborts on float16 RGB vectors.
    inputs={"image": Fine(), "other": Fine(finest_only=True), "grad": Fine(shared=True)},
    outputs={"terms": Fine(), "coarse": Coarse()},
    load=usable_difference,
    emit=_of_weight,
)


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
    script = Script(call.grad, len(_Slots._fields))
    add_sweeps(script, *_sweeps(limits, script, outs, call))

    def run(outs: list[Tensor], call: BlendGradientCall) -> None:
        # Any tensor stands in for one that the call lacks.
        given = call.grad, call.input, call.other, call.mask, call.usable
        script.run([*[call.grad if x is None else x for x in given], *outs])

    return run


def _sweeps(
    limits: Limits, script: Script, outs: list[Tensor], call: BlendGradientCall
) -> Iterator[Sweep]:
    slots, dtype = _Slots(*script.tensors), call.compute
    pyramid = Pyramid(call.grad, call, call.levels, *call.tensors()[1:])
    grads = in_scratch(script, pyramid, dtype, call.grad, slots.grad)
    spare = script.scratch(dtype, [*pyramid.counts[1:], 1])  # each sweep writes over the last one's
    yield descent(limits, pyramid, grads, COLLAPSE_GRADIENT)

    if call.mask is not None:
        of_mask = Pyramid(mask := unbroadcast(call.mask, call.grad.dim()), call, call.levels)
        masks = in_scratch(script, of_mask, dtype, mask, slots.mask)
        yield descent(limits, of_mask, masks)
        totals = Levels((slots.of_other, *spare), dtype, (outs[1] if call.other_grad else None,))
        operands = {"grad": grads, "mask": masks.shared_by(pyramid), "above": totals}
        operands |= {"usable": finest(slots.usable, call.usable), "of_other": totals}
        operands["of_input"] = finest(slots.of_input, outs[0] if call.input_grad else None)
        yield Sweep(limits, _OF_IMAGES, pyramid, operands, has_coarsest=True)

    if call.other is not None:
        differences = Levels((slots.other, *spare), dtype, (call.other,))
        terms = Levels((slots.of_mask, *script.scratch(dtype, pyramid.counts[1:])), dtype)
        operands = {"image": differences, "other": finest(slots.input, call.input)}
        operands |= {"grad": grads.shared_by(pyramid), "terms": terms, "coarse": differences}
        yield Sweep(limits, _OF_WEIGHTS, pyramid, operands, has_coarsest=True)
        # The finest level is made in place, since no two threads share a pixel of it.
        totals = Levels((slots.of_mask, *spare[: call.levels - 2], terms.slots[-1]), dtype)
        operands = {"image": terms, "above": totals, "out": totals}
        yield Sweep(limits, GAUSSIAN_GRADIENT, pyramid, operands)
