"""Device helpers that read operands, for the pointwise kernels and the reductions."""

import triton
import triton.language as tl

from ..casts import promote


@triton.jit
def broadcast_number(
    bits: tl.tensor, like: tl.tensor, NUMBER: tl.constexpr, COMPUTE: tl.constexpr
) -> tl.tensor:
    number = promote(bits.to(tl.int64).to(NUMBER, bitcast=True), COMPUTE, IS_NUMBER=True)
    return tl.broadcast_to(number, like.shape)


@triton.jit
def load(pointers: tl.tensor, mask: tl.tensor, COMPUTE: tl.constexpr) -> tl.tensor:
    return promote(tl.load(pointers, mask), COMPUTE, IS_NUMBER=False)


@triton.jit
def _load_bytes(
    tensor: tl.tensor, start: tl.tensor, count: tl.tensor, last: tl.tensor, LENGTH: tl.constexpr
) -> tl.tensor:
    """``count`` bytes from each offset in ``start``, cut out of aligned 32-bit words.

    That takes half the loads that single bytes would. The word that holds the tensor's ``last``
    byte may reach past its memory, so that one is put together from bytes.
    """
    spare = (tensor + last).to(tl.int64).to(tl.int32) & 3
    last_word = tl.zeros((), tl.uint32)
    for i in tl.static_range(3):
        byte = tl.load(tensor + (last - spare + i), i <= spare, 0)
        last_word |= byte.to(tl.uint8).to(tl.uint32) << 8 * i

    skew = ((tensor + start).to(tl.int64).to(tl.int32) & 3)[:, None]
    word = tl.arange(0, LENGTH // 4)[None, :]
    words = (tensor + (start[:, None] - skew)).to(tl.pointer_type(tl.uint32)) + word
    limit = tl.minimum(count, last - start - 2)[:, None] + skew
    low = tl.load(words, 4 * word < limit, last_word).to(tl.uint64)
    high = tl.load(words + 1, 4 * word + 4 < limit, last_word).to(tl.uint64)
    quads = ((high << 32 | low) >> (8 * skew).to(tl.uint64)).to(tl.uint32)
    even, odd = tl.interleave(quads, quads >> 16), tl.interleave(quads >> 8, quads >> 24)
    return tl.interleave(even, odd).to(tensor.dtype.element_ty)


@triton.jit
def read_segments(
    operand: tl.tensor,
    start: tl.tensor,
    step: tl.tensor,
    last_byte: tl.tensor,
    left: tl.tensor,
    in_range: tl.tensor,
    mask: tl.tensor,
    NUMBER: tl.constexpr,
    COMPUTE: tl.constexpr,
) -> tl.tensor:
    """``left`` is how much of its row lies ahead of each ``start``, or -4 if not ``in_range``."""
    LENGTH: tl.constexpr = mask.shape[1]
    if NUMBER is not None:
        values = broadcast_number(operand, mask, NUMBER, COMPUTE)
    elif last_byte is not None:
        loaded = _load_bytes(operand, start, left, last_byte, LENGTH)
        values = promote(loaded, COMPUTE, IS_NUMBER=False)
    elif step is None:
        values = load((operand + start)[:, None], in_range[:, None], COMPUTE)
        values = tl.broadcast_to(values, mask.shape)
    else:
        pointers = (operand + start)[:, None] + tl.arange(0, LENGTH)[None, :] * step
        values = load(pointers, mask, COMPUTE)
    return values
