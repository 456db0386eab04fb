"""The pyramid filters along one axis, at sample ``i`` of the smaller image.

``n`` is the output's length. Floats are scaled before they are added, so that large values stay
finite. Integers are not divided until `rounded`. Each output of an adjoint gathers its own taps, so
no atomics are needed. A sample that the filter read again across a border gets a larger weight.
"""

import triton
import triton.language as tl


@triton.jit
def border(index: tl.tensor, size: tl.tensor, MIRROR: tl.constexpr) -> tl.tuple:
    """The index to read in place of ``index``, and whether there is a pixel to read."""
    if MIRROR:
        index = tl.maximum(size - 1 - tl.abs(size - 1 - tl.abs(index)), 0)
    return index, tl.full(index.shape, 1, tl.int1) if MIRROR else (index >= 0) & (index < size)


@triton.jit
def _plus(total: tl.tensor, x: tl.tensor, weight: tl.tensor) -> tl.tensor:
    """A multiply-add. The weight is a power of two, so fusing it changes only subnormals."""
    return tl.fma(x, tl.full(x.shape, 1, x.dtype) * weight, total)


@triton.jit
def _pair(a: tl.tensor, a_weight: tl.tensor, b: tl.tensor, b_weight: tl.tensor) -> tl.tensor:
    return _plus(b * b_weight, a, a_weight)


@triton.jit
def up(
    before: tl.tensor, centre: tl.tensor, after: tl.tensor, i: tl.tensor, n: tl.tensor
) -> tl.tuple:
    """Outputs 2i and 2i+1. Integers come back times 8."""
    if centre.dtype.is_floating():
        even = _plus(_plus(centre * 0.75, before, 0.125), after, 0.125)
        odd = _plus(centre * 0.5, after, 0.5)
    else:
        even, odd = before + after + centre * 6, (centre + after) * 4
    return even, odd


@triton.jit
def down_adjoint(
    before: tl.tensor, centre: tl.tensor, after: tl.tensor, i: tl.tensor, n: tl.tensor
) -> tl.tuple:
    beyond = n - 1 - 2 * i  # how many outputs lie past output 2i
    before = tl.where(i == 0, 0.0, before)
    after, after_weight = tl.where(beyond < 2, 0.0, after), tl.where(beyond == 2, 0.125, 0.0625)
    even_centre = tl.where(n == 1, 1.0, tl.where(n == 2, 0.5, tl.where(beyond == 1, 0.4375, 0.375)))
    even = (
        _pair(before, tl.where(i == 1, 0.125, 0.0625), after, after_weight) + centre * even_centre
    )
    odd = _pair(centre, tl.where(i == 0, 0.5, 0.25), after, 4 * after_weight)
    return even, odd


@triton.jit
def down(taps: tl.tuple, i: tl.tensor, n: tl.tensor) -> tl.tensor:
    """From inputs 2i-2 to 2i+2, mirrored at the borders. Integers come back times 16."""
    if taps[2].dtype.is_floating():
        total = _plus(_plus(taps[2] * 0.375, taps[0], 0.0625), taps[4], 0.0625)
        total = _plus(_plus(total, taps[1], 0.25), taps[3], 0.25)
    else:
        total = (taps[0] + taps[4]) + (taps[1] + taps[3]) * 4 + taps[2] * 6
    return total


@triton.jit
def up_adjoint(taps: tl.tuple, i: tl.tensor, n: tl.tensor) -> tl.tensor:
    """From gradients 2i-2 to 2i+2, with zeros outside."""
    last = i == n - 1
    mirrored = tl.where(i == 1, 0.25, 0.125)
    centre = tl.where(n == 1, 1.0, tl.where(last, 0.875, 0.75))
    # For the last sample, gradient 2i+2 is that of the extra column, which repeats 2i+1.
    odd, even = tl.where(last, 1.0, 0.5), tl.where(last, 1.0, 0.125)
    outer, inner = _pair(taps[0], mirrored, taps[4], even), _pair(taps[1], 0.5, taps[3], odd)
    return (outer + inner) + taps[2] * centre


@triton.jit
def mirrored_up_adjoint(taps: tl.tuple, i: tl.tensor, n: tl.tensor) -> tl.tensor:
    """As `up_adjoint`, from ``n`` gradients with no extra line, mirrored at the borders.

    A weight of zero drops the taps outside, so they need not be mirrored if they are finite.
    """
    beyond = n - 1 - 2 * i  # how many gradients lie past gradient 2i
    total = taps[2] * tl.where(n <= 2, 1.0, tl.where(beyond < 2, 0.875, 0.75))
    total = _plus(total, taps[0], tl.where(i == 0, 0.0, tl.where(i == 1, 0.25, 0.125)))
    total = _plus(total, taps[1], tl.where(i == 0, 0.0, 0.5))
    total = _plus(total, taps[3], tl.where(beyond == 0, 0.0, tl.where(beyond == 1, 1.0, 0.5)))
    return _plus(total, taps[4], tl.where(beyond < 2, 0.0, 0.125))


@triton.jit
def rounded(total: tl.tensor, SHIFT: tl.constexpr, HALF_EVEN: tl.constexpr) -> tl.tensor:
    """Divide an integer sum by ``2**SHIFT``."""
    if not total.dtype.is_floating():
        HALF: tl.constexpr = 1 << (SHIFT - 1)
        total = (total + (HALF - 1 + ((total >> SHIFT) & 1) if HALF_EVEN else HALF)) >> SHIFT
    return total
