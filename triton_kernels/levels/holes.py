"""The job of `fill_holes`: a descent of the valid pixels' means, and an ascent that fills in."""

import triton
import triton.language as tl
from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import FillCall
from ..._core.holes import ENOUGH, levels_to_one_pixel
from ..._core.images import image_size, unbroadcast
from ..casts import convert
from ..script import Script
from .geometry import Operands
from .job import Dtypes, Job
from .pyramids import ascent, mask_descent
from .schedule import Limits
from .shapes import Pyramid
from .sweep import Sweep, add_sweeps

_ENOUGH = tl.constexpr(ENOUGH)


@triton.jit
def _filled(
    mean: tl.tensor, up: tl.tensor, mask: tl.tensor, options: None, CONFIG: tl.constexpr
) -> tl.tuple:
    partly = tl.where(mask > 0, up + mask * (1 / _ENOUGH) * (mean - up), up)
    return convert(tl.where(mask >= _ENOUGH, mean, partly), CONFIG.out), 0


_MEANS = Job("mean_levels", shrinks=True, expands=False, mask_pyramid=True, means=True)
_FILL = ascent("fill_holes_levels", _filled, mask_pyramid=True)


def plan_fill_holes(limits: Limits, out: Tensor, call: FillCall) -> Plan:
    input, valid, dtype = call.input, unbroadcast(call.valid, out.dim()), call.compute
    count = levels_to_one_pixel(image_size(input, call.dim))
    pyramid, script = Pyramid(input, call, count), Script(out, 3)
    pyramid.use_mask(valid, has_pyramid=True)
    result, image, own_mask = script.tensors
    of_mask = mask_descent(limits, script, valid, Pyramid(valid, call, count), dtype, own_mask)
    masks, means = of_mask[1].fines, (image, *script.scratch(dtype, pyramid.counts[1:]))
    outs = result, *script.scratch(dtype, pyramid.counts[1:-1]), means[-1]

    def sweep(job: Job, finest: Dtypes, usual: Dtypes) -> Sweep:
        given = [(finest._replace(mask=valid.dtype), (input,))]
        return Sweep(limits, job, pyramid, range(count - 1), usual._replace(mask=dtype), given)

    averaging = sweep(_MEANS, Dtypes(input.dtype, dtype), Dtypes(dtype, dtype))
    filling = sweep(_FILL, Dtypes(input.dtype, dtype, out.dtype), Dtypes(dtype, dtype, dtype))
    add_sweeps(
        script,
        of_mask,
        (averaging, Operands(means, means[1:], masks=masks, coarse_masks=masks[1:])),
        (filling, Operands(means, outs[1:], outs, masks=masks)),
    )
    return lambda out, call: script.run((out, call.input, call.valid))
