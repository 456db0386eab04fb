"""What the definition of `blend` and the back ends share.

With ``D`` the Gaussian pyramid of ``input - other`` and ``m`` that of the mask, from the top down:

    C[i] = pyr_up(R[i+1]) - m[i] * pyr_up(D[i+1])       0 at the coarsest level
    R[i] = m[i] * D[i] + C[i]
    result = lerp(input, other, m[0]) - C[0]

This is the collapse of the mixed bands, in an order that makes ``C`` exactly 0 where the mask is
flat at 0 or 1. The lerp selects there, so an image with no weight leaves no rounding error behind.
"""

import torch
from torch import Tensor

# A difference is usable below this, and counts as 0 otherwise. The margin keeps a filter's rounding
# from turning the largest float, a common no-data value, into an infinity.
USABLE_BELOW = {x: torch.finfo(x).max * (1 - 2**-10) for x in (torch.float32, torch.float64)}


def is_usable(difference: Tensor) -> Tensor:
    """Return where the difference of two images may enter its pyramid."""
    return difference.abs() < USABLE_BELOW[difference.dtype]
