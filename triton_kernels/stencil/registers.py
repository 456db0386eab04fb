"""Device helpers for pixels in registers: widening, and tiles as tuples of columns.

Triton cannot index or shift a tile. A tuple of its columns can be indexed freely at compile time,
and while a thread holds a whole row, these conversions cost no instruction.
"""

import triton
import triton.language as tl


@triton.jit
def widen(pixels: tl.tensor) -> tl.tensor:
    """Return the pixels in the type that a filter accumulates in."""
    if pixels.dtype.is_floating():
        wide = pixels.to(tl.float64 if pixels.dtype == tl.float64 else tl.float32)
    else:
        wide = pixels.to(tl.int64 if pixels.dtype == tl.int32 else tl.int32)
    return wide


@triton.jit
def unstack(tile: tl.tensor) -> tl.tuple:
    """Return the columns of a ``[threads, n]`` tile."""
    THREADS: tl.constexpr = tile.shape[0]
    HALF: tl.constexpr = tile.shape[1] // 2
    if HALF == 0:
        columns: tl.tuple = (tl.reshape(tile, (THREADS,)),)
    else:
        even, odd = tl.split(tl.reshape(tile, (THREADS, HALF, 2)))
        even_columns, odd_columns = unstack(even), unstack(odd)
        columns = ()
        for i in tl.static_range(HALF):
            columns = columns + (even_columns[i], odd_columns[i])
    return columns


@triton.jit
def stack(columns: tl.tuple, WIDTH: tl.constexpr) -> tl.tensor:
    """Return the columns as one tile, padded with the last up to WIDTH, a power of two."""
    padded: tl.tuple = ()
    for i in tl.static_range(WIDTH):
        padded = padded + (columns[i if i < len(columns) else len(columns) - 1],)
    return tl.reshape(_join_halves(padded), (columns[0].shape[0], WIDTH))


@triton.jit
def _join_halves(parts: tl.tuple) -> tl.tensor:
    HALF: tl.constexpr = len(parts) // 2
    if HALF == 0:
        joined = parts[0]
    else:
        pairs: tl.tuple = ()
        for i in tl.static_range(HALF):
            pairs = pairs + (tl.join(parts[i], parts[HALF + i]),)
        joined = _join_halves(pairs)
    return joined


@triton.jit
def sums(a: tl.tuple, b: tl.tuple) -> tl.tuple:
    results: tl.tuple = ()
    for i in tl.static_range(len(a)):
        results = results + (a[i] + b[i],)
    return results


@triton.jit
def quotient(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Return ``a / b``, correctly rounded, or 0 where ``b`` is 0.

    A GPU's float32 division can be two units off in the last place. Its remainder corrects it.
    `tl.div_rn` would branch, and on Triton 3.5 take a subnormal divisor for zero.
    """
    rough = a / b
    exact = rough + tl.fma(-rough, b, a) / b
    exact = tl.where(exact == exact, exact, rough)  # an infinity has no remainder
    return tl.where(b == 0, 0, exact)


@triton.jit
def pick(items: tl.tuple, index: tl.tensor) -> tl.tensor:
    item = items[0]
    for i in tl.static_range(1, len(items)):
        item = tl.where(index == i, items[i], item)
    return item


@triton.jit
def or_else(condition: tl.tensor, values: tl.tuple, others: tl.tuple) -> tl.tuple:
    chosen: tl.tuple = ()
    for i in tl.static_range(len(values)):
        chosen = chosen + (tl.where(condition, values[i], others[i]),)
    return chosen
