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
def _place_in_word(pointer: tl.tensor) -> tl.tensor:
    address = pointer.to(tl.int64).to(tl.int32)
    return (address if pointer.dtype.element_ty.primitive_bitwidth == 8 else address >> 1) & 3


@triton.jit
def _load_in_words(
    tensor: tl.tensor, start: tl.tensor, count: tl.tensor, last: tl.tensor, LENGTH: tl.constexpr
) -> tl.tensor:
    """Return ``count`` narrow elements from each offset in ``start``, cut from aligned words of 4.

    That takes half the loads that single elements would. The word that holds the tensor's ``last``
    element may reach past its memory, so that one is put together from elements.
    """
    ELEMENT: tl.constexpr = tensor.dtype.element_ty
    BITS: tl.constexpr = ELEMENT.primitive_bitwidth
    UNSIGNED: tl.constexpr = tl.uint8 if BITS == 8 else tl.uint16
    WORD: tl.constexpr = tl.uint32 if BITS == 8 else tl.uint64
    spare = _place_in_word(tensor + last)
    last_word = tl.zeros((), WORD)
    for i in tl.static_range(3):
        element = tl.load(tensor + (last - spare + i), i <= spare, 0)
        last_word |= element.to(UNSIGNED, bitcast=True).to(WORD) << BITS * i

    misalignment = _place_in_word(tensor + start)[:, None]
    word = tl.arange(0, LENGTH // 4)[None, :]
    words = (tensor + (start[:, None] - misalignment)).to(tl.pointer_type(WORD)) + word
    limit = tl.minimum(count, last - start - 2)[:, None] + misalignment
    low = tl.load(words, 4 * word < limit, last_word).to(tl.uint64)
    high = tl.load(words + 1, 4 * word + 4 < limit, last_word).to(tl.uint64)
    shift = (BITS * misalignment).to(tl.uint64)
    if BITS == 8:
        quads = ((high << 32 | low) >> shift).to(WORD)
    else:  # a shift by all 64 bits is not defined
        quads = (high << 1 << (63 - shift)) | (low >> shift)
    even = tl.interleave(quads, quads >> 2 * BITS)
    odd = tl.interleave(quads >> BITS, quads >> 3 * BITS)
    return tl.interleave(even, odd).to(UNSIGNED).to(ELEMENT, bitcast=True)


@triton.jit
def read_segments(
    operand: tl.tensor,
    start: tl.tensor,
    step: tl.tensor,
    last_offset: tl.tensor,
    left: tl.tensor,
    in_range: tl.tensor,
    mask: tl.tensor,
    NUMBER: tl.constexpr,
    COMPUTE: tl.constexpr,
) -> tl.tensor:
    """Return the segments. ``left`` is the row's rest at each ``start``, or -4 out of range."""
    LENGTH: tl.constexpr = mask.shape[1]
    if NUMBER is not None:
        values = broadcast_number(operand, mask, NUMBER, COMPUTE)
    elif last_offset is not None:
        loaded = _load_in_words(operand, start, left, last_offset, LENGTH)
        values = promote(loaded, COMPUTE, IS_NUMBER=False)
    elif step is None:
        values = load((operand + start)[:, None], in_range[:, None], COMPUTE)
        values = tl.broadcast_to(values, mask.shape)
    else:
        pointers = (operand + start)[:, None] + tl.arange(0, LENGTH)[None, :] * step
        values = load(pointers, mask, COMPUTE)
    return values
