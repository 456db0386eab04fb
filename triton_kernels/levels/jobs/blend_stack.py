"""`blend_stack`. With G the layers' Gaussian pyramids and w their weights', from the top down:

    R[i] = sum(w[i] * (G[i] - pyr_up(G[i+1]))) / sum(w[i]) + pyr_up(R[i+1])

The job has its own loop in place of formulas. It takes both sums in one pass over the layers, and
that of the weights once for all of a thread's channels.
"""

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import StackCall
from ...casts import convert
from ...script import Script
from ...stencil.registers import quotient, sums
from ..device import rows
from ..device.gather import load_at_fine_level
from ..device.layers import in_layer
from ..device.records import Sizes, Work
from ..planning import (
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
from .blend import descents, mask_of
from .masks import place_mask


@triton.jit
def _merge(work: Work, sizes: Sizes, CONFIG: tl.constexpr) -> None:
    C: tl.constexpr = CONFIG.access.channels
    PIECE: tl.constexpr = CONFIG.access.piece
    COUNT: tl.constexpr = 4 * CONFIG.pixels * C // PIECE
    IS_FLOAT: tl.constexpr = work.inputs[0].origin.dtype.element_ty.is_floating()
    for step in range(work.place.rows):
        row = work.place.row + step
        # A thread's channels share their weights, so these are summed as one channel.
        terms, totals = rows.zeros(COUNT, PIECE, CONFIG), rows.zeros(4 * CONFIG.pixels, 1, CONFIG)
        for layer in range(sizes.layers.count):
            of_layer = in_layer(work, sizes, layer, CONFIG)
            fine, weights, up = [
                load_at_fine_level(of_layer, row, x, CONFIG) for x in CONFIG.inputs[0:3]
            ]
            weighted: tl.tuple = ()
            for i in tl.static_range(COUNT):
                band = fine[i] - up[i]
                if IS_FLOAT:  # a NaN needs a weight to count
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


def plan_blend_stack(limits: Limits, outs: list[Tensor], call: StackCall) -> Plan:
    images, dtype, script = call.images, call.compute, Script(outs[0], 2 + len(outs))
    (first, own, out, *_), kept = script.tensors, KeptLevels(script, outs[1:])
    weights = mask_of(call.weights, images, is_kept=len(outs) > 1)
    pyramid = Pyramid(images, call, call.levels, weights, is_stack=True)
    upper = script.scratch(dtype, [*[x // len(images) for x in pyramid.counts[1:]], 1])
    totals, layers = Levels((out, *upper), dtype, (outs[0],)), layers_of_stack(pyramid)
    levels = in_scratch(script, pyramid, dtype, images, first, *kept.take(pyramid, dtype))
    mask = place_mask(limits, script, pyramid, (weights, own), dtype, kept)
    operands = {"image": levels, "mask": mask.levels, "coarse": levels}
    operands |= {"above": totals, "out": totals}
    up = Sweep(limits, _STACK, pyramid, operands, layers=layers, has_coarsest=True)
    add_sweeps(script, *descents(limits, pyramid, {"image": levels}, mask), up)
    return lambda outs, call: script.run((call.images, call.weights, *outs))
