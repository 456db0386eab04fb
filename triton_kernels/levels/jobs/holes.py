"""`fill_holes`. With M the valid pixels' means and m the mask's pyramid, from the top down:

R[i] = lerp(pyr_up(R[i+1]), M[i], min(m[i] / ENOUGH, 1))        M itself at the coarsest level
"""

import triton
import triton.language as tl
from torch import Tensor

from ...._core.backend import Plan
from ...._core.calls import FillCall
from ...._core.holes import ENOUGH, levels_to_one_pixel
from ...._core.images import image_size, unbroadcast
from ...casts import convert
from ...script import Script
from ..planning import Coarse, Fine, Job, Levels, Limits, Pyramid, Sweep, add_sweeps, in_scratch
from .masks import place_mask
from .means import MEANS
from .pyramids import descent

_ENOUGH = tl.constexpr(ENOUGH)


@triton.jit
def _filled(fine: tl.tensor, up: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    partly = tl.where(mask > 0, up + mask * (1 / _ENOUGH) * (fine - up), up)
    return convert(tl.where(mask >= _ENOUGH, fine, partly), DTYPES.out)


_FILL = Job(
    "fill_holes_levels",
    inputs={"means": Fine(), "mask": Fine(shared=True), "above": Coarse(of="out")},
    outputs={"out": Fine()},
    emit=_filled,
    longest_strip=16,
)


def with_mask(limits: Limits, script: Script, call: FillCall) -> tuple[Pyramid, Levels, Sweep]:
    """Return the image's pyramid, the mask's levels and their sweep. The mask has the last slot."""
    input, valid = call.input, unbroadcast(call.valid, call.input.dim())
    count = levels_to_one_pixel(image_size(input, call.dim))
    pyramid = Pyramid(input, call, count, valid)
    mask = place_mask(limits, script, pyramid, (valid, script.tensors[-1]), call.compute)
    return pyramid, mask.levels, descent(limits, mask.pyramid, mask.levels)


def plan_fill_holes(limits: Limits, out: Tensor, call: FillCall) -> Plan:
    script, dtype = Script(out, 3), call.compute
    pyramid, masks, mask_descent = with_mask(limits, script, call)
    means = in_scratch(script, pyramid, dtype, call.input, script.tensors[1])
    upper = *script.scratch(dtype, pyramid.counts[1:-1]), means.slots[len(pyramid.sizes) - 1]
    filled = Levels((script.tensors[0], *upper), dtype, (out,))
    down = {"image": means, "mask": masks, "coarse_mask": masks, "coarse": means}
    up = {"means": means, "mask": masks, "above": filled, "out": filled}
    sweeps = Sweep(limits, MEANS, pyramid, down), Sweep(limits, _FILL, pyramid, up)
    sweeps[1].skip_level_1(script, sweeps[0])
    add_sweeps(script, mask_descent, *sweeps)
    return lambda out, call: script.run((out, call.input, call.valid))
