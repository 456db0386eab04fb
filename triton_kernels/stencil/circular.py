"""Device helpers for a line that wraps around. ``n`` is the length of the larger image's line.

If that is even, the ends are like the middle. If it is odd, they meet in a seam, where the pixels
that pyr_down keeps are neighbours:

    fine      n-3   n-2   n-1 | 0     1     2
    coarse    m-2         m-1 | 0           1
"""

import triton
import triton.language as tl


@triton.jit
def _modulo(index: tl.tensor, size: tl.tensor) -> tl.tensor:
    rest = index % size
    return tl.where(rest < 0, rest + size, rest)


@triton.jit
def exists(index: tl.tensor, n: tl.tensor) -> tl.tensor:
    """Return whether pyr_up keeps that pixel. It makes one more, in the seam, and drops it."""
    return _modulo(index, n + (n & 1)) < n


@triton.jit
def source_index(index: tl.tensor, n: tl.tensor, TAPS: tl.constexpr) -> tl.tensor:
    if TAPS.seam == "skips":
        index = tl.minimum(_modulo(index, n + (n & 1)), n - 1)
    else:
        if TAPS.seam == "turns":
            is_odd = n & 1 != 0
            index = tl.where(is_odd & (index == -4), 1, index)
            index = tl.where(is_odd & (index - 3 == n), -2, index)
        index = _modulo(index, n)
    return index


@triton.jit
def turned(five: tl.tuple, i: tl.tensor, n: tl.tensor) -> tl.tuple:
    """Return the five taps, one pixel closer if coarse pixel ``i`` lies across the seam.

    `source_index` has loaded the one that is missing in place of the one that is spare.
    """
    is_before, is_after = (i == -1) & (n & 1 != 0), 2 * i - 1 == n
    found: tl.tuple = ()
    for k in tl.static_range(5):
        later, earlier = five[k + 1 if k < 4 else 0], five[k - 1 if k > 0 else 4]
        found = found + (tl.where(is_before, later, tl.where(is_after, earlier, five[k])),)
    return found


@triton.jit
def spread(four: tl.tuple, i: tl.tensor, n: tl.tensor, w: tl.tuple, TAPS: tl.constexpr) -> tl.tuple:
    """Return pixels 2i and 2i+1 of pyr_down's adjoint, from coarse pixels i-1 to i+2."""
    before, centre, after, beyond = four
    follows_seam, ends_line = (i == 0) & (n & 1 != 0), 2 * i + 1 == n
    even = centre * tl.where(n == 1, w[2] + 2 * w[0], w[2])
    odd = tl.fma(after, w[3], centre * w[1])
    if TAPS.is_tent:
        even = tl.fma(tl.where(follows_seam, before, 0.0), w[1], even)
        even = tl.fma(tl.where(ends_line, after, 0.0), w[3], even)
    else:
        even = tl.fma(before, tl.where(follows_seam, w[1], w[0]), even)
        even = tl.fma(after, tl.where(ends_line, w[3], w[4]), even)
        far = tl.where(follows_seam, before, 0.0) + tl.where(2 * i + 3 == n, beyond, 0.0)
        odd = tl.fma(far, w[0], odd)
    return even, odd
