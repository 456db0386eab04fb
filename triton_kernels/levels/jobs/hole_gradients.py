"""The gradient of `fill_holes`. With m the mask's pyramid, and g[0] the result's gradient:

    g[i+1] = pyr_up^T(g[i] * max(1 - m[i] / ENOUGH, 0))
    T[i]   = g[i] / max(m[i], ENOUGH) + pyr_down^T(T[i+1])        0 where m[i] is 0

T[0] is the image's gradient. The coarsest level keeps its whole mean, and so divides by m itself.
"""

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import FillCall
from ...._core.holes import ENOUGH
from ...casts import convert
from ...launch import Index
from ...script import Script
from ..planning import Coarse, Fine, Job, Limits, PerLevel, Sweep, add_sweeps, in_scratch
from .holes import with_mask

_ENOUGH = tl.constexpr(ENOUGH)


@triton.jit
def _passed_up(fine: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.where(mask < _ENOUGH, fine * (1 - mask * (1 / _ENOUGH)), 0.0)


@triton.jit
def _floor(is_coarsest: tl.tensor) -> tl.tensor:
    return tl.where(is_coarsest != 0, 0.0, _ENOUGH)


@triton.jit
def _total(
    fine: tl.tensor, up: tl.tensor, mask: tl.tensor, floor: tl.tensor, DTYPES: tl.constexpr
) -> tl.tensor:
    own = fine if DTYPES.mask == tl.int1 else fine / tl.maximum(mask, floor)
    return convert(tl.where(mask != 0, own + up, 0.0), DTYPES.out)


_INPUTS = {"grad": Fine(), "mask": Fine(shared=True)}
_DESCENT = Job("fill_holes_shares", _INPUTS, {"coarse": Coarse()}, weigh=_passed_up, adjoint=True)
_ASCENT = Job(
    "fill_holes_gradient",
    inputs=_INPUTS | {"above": Coarse(of="out")},
    outputs={"out": Fine()},
    emit=_total,
    adjoint=True,
    parameters={"is_coarsest": PerLevel(Index())},
    per_plane={"floor": _floor},
    longest_strip=16,
)


def plan_gradient(limits: Limits, out: Tensor, call: FillCall) -> Plan:
    script, dtype = Script(out, 3), call.compute
    pyramid, masks, mask_descent = with_mask(limits, script, call)
    totals = in_scratch(script, pyramid, dtype, out, script.tensors[0])
    grads = in_scratch(script, pyramid, dtype, call.input, script.tensors[1])
    down = Sweep(limits, _DESCENT, pyramid, {"grad": grads, "mask": masks, "coarse": grads})
    operands = {"grad": grads, "mask": masks, "above": totals, "out": totals}
    up = Sweep(limits, _ASCENT, pyramid, operands, has_coarsest=True)
    up.skip_level_1(script, down)
    is_coarsest = script.constants(*[0] * len(pyramid.sizes[1:]), 1)
    add_sweeps(script, mask_descent, down, up, is_coarsest=is_coarsest)
    return lambda out, call: script.run((out, call.input, call.valid))
