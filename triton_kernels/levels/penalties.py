"""How a descent of the loss finishes a piece: it gives the penalty's derivative, and its value.

A pixel whose mask is zero counts for nothing, even if its band is not finite.
"""

import triton
import triton.language as tl


@triton.jit
def _band(fine: tl.tensor, up: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return fine - up if mask is None else tl.where(mask != 0, fine - up, 0.0)


@triton.jit
def _masked(x: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return x if mask is None else x * mask


@triton.jit
def l1(
    fine: tl.tensor,
    up: tl.tensor,
    mask: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    """Signs fit a byte, so the ascent multiplies them by the mask, unless that is bool."""
    band = _band(fine, up, mask)
    return tl.where(band > 0, 1, tl.where(band < 0, -1, 0)).to(OUT), _masked(tl.abs(band), mask)


@triton.jit
def l2(
    fine: tl.tensor,
    up: tl.tensor,
    mask: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    band = _band(fine, up, mask)
    weighted = _masked(band, mask)
    return 2 * weighted, band * weighted


@triton.jit
def charbonnier(
    fine: tl.tensor,
    up: tl.tensor,
    mask: tl.tensor,
    options: tl.tuple,
    LEVEL: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tuple:
    """The one option is the square of eps."""
    band = _band(fine, up, mask)
    square = band * band + options[0]
    root = tl.sqrt(square) if LEVEL.is_fp64() else tl.sqrt_rn(square)  # both round as torch does
    return _masked(band / root, mask), _masked(root, mask)


PENALTIES = {"l1": l1, "l2": l2, "charbonnier": charbonnier}
