"""The pyramid of the valid pixels' means: normalized convolution. With m the mask's pyramid:

    M[i+1] = pyr_down(M[i] * m[i]) / m[i+1]        0 where m[i+1] is 0

Each level is weighed by the mask again, so all levels are alike, and the image is read once.
"""

import triton
import triton.language as tl

from ...stencil.registers import quotient
from ..planning import Coarse, Fine, Job


@triton.jit
def weighted(fine: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return ``fine * mask``, for a level that is zero wherever the mask is."""
    return fine if DTYPES.mask == tl.int1 else fine * mask


@triton.jit
def valid_only(fine: tl.tensor, mask: tl.tensor, DTYPES: tl.constexpr) -> tl.tensor:
    """Return ``fine * mask``, which is 0 in a hole even if that holds a NaN."""
    return weighted(tl.where(mask != 0, fine, 0.0), mask, DTYPES)


@triton.jit
def mean(down: tl.tensor, coarse_mask: tl.tensor) -> tl.tensor:
    return quotient(down, coarse_mask)


MEANS = Job(
    "mean_levels",
    inputs={"image": Fine(), "mask": Fine(shared=True), "coarse_mask": Coarse(shared=True)},
    outputs={"coarse": Coarse()},
    weigh=valid_only,
    coarse=mean,
)
