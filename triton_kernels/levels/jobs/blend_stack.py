"""`blend_stack`. With G the layers' Gaussian pyramids and w their weights', from the top down:

    R[i] = sum(w[i] * (G[i] - pyr_up(G[i+1]))) / sum(w[i]) + pyr_up(R[i+1])

The count of layers is known only at run time, so this job has its own loop in place of formulas.
"""

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import StackCall
from ...._core.images import unbroadcast
from ...casts import convert
from ...script import Script
from ...stencil.registers import quotient, sums
from ..device import rows
from ..device.gather import load_at_fine_level
from ..device.planes import prepared, strides_at
from ..device.records import Plane, Sizes, Work
from ..planning import Coarse, Fine, Job, Levels, Limits, Pyramid
from .blend import add_blend


@triton.jit
def _layer_strides(work: Work, sizes: Sizes, CONFIG: tl.constexpr) -> tl.tuple:
    """Return the step between layers, the batch's last axis, in each input."""
    LAST: tl.constexpr = len(sizes.batch) + 1
    level, planes = work.level, sizes.images * sizes.interleave * CONFIG.access.channels
    fine = tl.where(level.is_given, sizes.strides[0][LAST], planes * level.height * level.width)
    coarse = planes * level.coarse_height * level.coarse_width
    if CONFIG.has_coarsest:
        coarse = tl.where(level.is_coarsest, 0, coarse)
    return fine, strides_at(sizes.shared_strides[0], level.number)[LAST], coarse, 0


@triton.jit
def _in_layer(plane: Plane, offset: tl.tensor, INPUT: tl.constexpr) -> Plane:
    return prepared(Plane(plane.origin + offset, *plane[1:6]), INPUT)  # type: ignore[no-any-return]


@triton.jit
def _merge(work: Work, sizes: Sizes, CONFIG: tl.constexpr) -> None:
    C: tl.constexpr = CONFIG.access.channels
    PIECE: tl.constexpr = CONFIG.access.piece
    COUNT: tl.constexpr = 4 * CONFIG.pixels * C // PIECE
    strides = _layer_strides(work, sizes, CONFIG)
    for step in range(work.place.rows):
        row = work.place.row + step
        # A thread's channels share their weights, so these are summed as one channel.
        terms, totals = rows.zeros(COUNT, PIECE, CONFIG), rows.zeros(4 * CONFIG.pixels, 1, CONFIG)
        for layer in range(sizes.batch[len(sizes.batch) - 1]):
            planes = [
                _in_layer(work.inputs[x.index], layer * strides[x.index], x) for x in CONFIG.inputs
            ]
            of_layer = Work(planes, work.outputs, (), (), work.place, work.level)
            fine, weights, up = [
                load_at_fine_level(of_layer, row, x, CONFIG) for x in CONFIG.inputs[0:3]
            ]
            weighted: tl.tuple = ()
            for i in tl.static_range(COUNT):
                band = fine[i] - up[i]
                if planes[0].origin.dtype.element_ty.is_floating():  # a NaN needs a weight to count
                    band = tl.where(weights[i] != 0, band, 0.0)
                weighted = weighted + (band * weights[i],)
            columns = rows.as_columns(weights)
            terms, totals = sums(terms, weighted), sums(totals, columns[0 : COUNT * PIECE : C])
        divisors = rows.as_pieces(rows.repeated(totals, C), PIECE)
        up = load_at_fine_level(work, row, CONFIG.inputs[3], CONFIG)
        results: tl.tuple = ()
        for i in tl.static_range(COUNT):
            total = quotient(terms[i], divisors[i]) + up[i]
            results = results + (convert(total, work.outputs[0].origin.dtype.element_ty),)
        rows.store_results(work, row, results, CONFIG)


_STACK = Job(
    "blend_stack_levels",
    inputs={"image": Fine(), "mask": Fine(shared=True), "coarse": Coarse(), "above": Coarse()},
    outputs={"out": Fine()},
    strip=_merge,
    merges_layers=True,
    longest_strip=2,
)


def plan_blend_stack(limits: Limits, out: Tensor, call: StackCall) -> Plan:
    images, weights = call.images, unbroadcast(call.weights, call.images.dim())
    if images.dim() == 3:  # a batch is padded to two axes, and the layers must be its last
        images, weights = images[..., None], weights[..., None]
    pyramid, script = Pyramid(images, call, call.levels, weights, is_stack=True), Script(out, 3)
    upper = script.scratch(call.compute, [*[x // len(images) for x in pyramid.counts[1:]], 1])
    totals = Levels((script.tensors[2], *upper), call.compute, (out,))
    operands = {"above": totals, "out": totals}
    add_blend(limits, script, _STACK, pyramid, call, (images, weights), operands)
    return lambda out, call: script.run((call.images, call.weights, out))
