"""The two pointwise kernels. They move the data; FORMULA does the arithmetic.

WRT tells for each output which operand's gradient it is, or None for the op's own result.
An input is a pointer or, where NUMBERS names a dtype, the bits of a number of that dtype.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..casts import promote, saturate
from ..indexing import block_indices, offset, unravel


class PerOperand(NamedTuple):
    """A value for each output, and one for each input."""

    outputs: Any
    inputs: Any


def _name_with(strategy: str) -> Callable[[Any], str]:
    """The kernel's name in a profile, such as ``pointwise_absdiff_flat``."""
    return lambda kernel: f"pointwise_{kernel.constants['FORMULA'].__name__}_{strategy}"


@triton.jit
def _number(
    bits: tl.tensor, like: tl.tensor, NUMBER: tl.constexpr, COMPUTE: tl.constexpr
) -> tl.tensor:
    number = promote(bits.to(tl.int64).to(NUMBER, bitcast=True), COMPUTE, IS_NUMBER=True)
    return tl.broadcast_to(number, like.shape)


@triton.jit
def _load(pointers: tl.tensor, mask: tl.tensor, COMPUTE: tl.constexpr) -> tl.tensor:
    return promote(tl.load(pointers, mask), COMPUTE, IS_NUMBER=False)


@triton.jit
def _evaluate(
    values: tl.tuple,
    FORMULA: tl.constexpr,
    WRT: tl.constexpr,
    COMPUTE: tl.constexpr,
    OUT: tl.constexpr,
) -> tl.tensor:
    return FORMULA(*values, OUT) if WRT is None else saturate(FORMULA(*values, COMPUTE)[WRT], OUT)


@triton.jit
def _element_offsets(index: tl.tensor, sizes: tl.tuple, strides: tl.tuple) -> tl.tensor:
    return index if strides is None else offset(unravel(index, sizes), strides)


@triton.jit
def _apply_to_elements(
    outputs: tl.tuple,
    inputs: tl.tuple,
    index: tl.tensor,
    mask: tl.tensor,
    sizes: tl.tuple,
    strides: PerOperand,
    FORMULA: tl.constexpr,
    WRT: tl.constexpr,
    NUMBERS: tl.constexpr,
    COMPUTE: tl.constexpr,
) -> None:
    values: tl.tuple = ()
    for i in tl.static_range(len(inputs)):
        if NUMBERS[i] is None:
            source = inputs[i] + _element_offsets(index, sizes, strides.inputs[i])
            values = values + (_load(source, mask, COMPUTE),)
        else:
            values = values + (_number(inputs[i], index, NUMBERS[i], COMPUTE),)
    for i in tl.static_range(len(outputs)):
        result = _evaluate(values, FORMULA, WRT[i], COMPUTE, outputs[i].dtype.element_ty)
        tl.store(outputs[i] + _element_offsets(index, sizes, strides.outputs[i]), result, mask)


@triton.jit(repr=_name_with("flat"))
def pointwise_flat(
    outputs: tl.tuple,
    inputs: tl.tuple,
    count: tl.tensor,
    sizes: tl.tuple,
    strides: PerOperand,
    FORMULA: tl.constexpr,
    WRT: tl.constexpr,
    NUMBERS: tl.constexpr,
    COMPUTE: tl.constexpr,
    BLOCK: tl.constexpr,
    TAIL_BLOCK: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """A program takes BLOCK consecutive elements. A tensor whose strides are None is dense.

    A mask of unknown length splits 16-byte accesses into single elements, so only the tail has
    one. It goes in smaller blocks, or it would double the registers that every program is given.
    """
    full_blocks = count // BLOCK
    if tl.program_id(0) < full_blocks:
        index = block_indices(BLOCK, INDEX)
        _apply_to_elements(
            outputs, inputs, index, None, sizes, strides, FORMULA, WRT, NUMBERS, COMPUTE
        )
    else:
        rest = full_blocks.to(INDEX) * (BLOCK - TAIL_BLOCK) + block_indices(TAIL_BLOCK, INDEX)
        mask = rest < count
        _apply_to_elements(
            outputs, inputs, rest, mask, sizes, strides, FORMULA, WRT, NUMBERS, COMPUTE
        )


@triton.jit
def _load_segments(
    start: tl.tensor,
    step: tl.tensor,
    in_range: tl.tensor,
    mask: tl.tensor,
    COMPUTE: tl.constexpr,
) -> tl.tensor:
    if step is None:
        values = tl.broadcast_to(_load(start[:, None], in_range, COMPUTE), mask.shape)
    else:
        values = _load(start[:, None] + tl.arange(0, mask.shape[1])[None, :] * step, mask, COMPUTE)
    return values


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


@triton.jit(repr=_name_with("rows"))
def pointwise_rows(
    outputs: tl.tuple,
    inputs: tl.tuple,
    count: tl.tensor,
    sizes: tl.tuple,
    strides: PerOperand,
    row_length: tl.tensor,
    steps: PerOperand,
    last_bytes: PerOperand,
    FORMULA: tl.constexpr,
    WRT: tl.constexpr,
    NUMBERS: tl.constexpr,
    COMPUTE: tl.constexpr,
    ROW_AXIS: tl.constexpr,
    SEGMENTS: tl.constexpr,
    LENGTH: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """A program takes SEGMENTS pieces of rows, LENGTH elements each, and locates each piece once.

    ``sizes`` and ``strides`` count segments; ROW_AXIS is the axis that runs along a row. ``steps``
    are the strides within a segment, None for a tensor that is constant along the row. An input
    with an entry in ``last_bytes`` has unaligned rows of bytes, and that entry is the offset of
    its last byte.
    """
    segment = block_indices(SEGMENTS, INDEX)
    position = unravel(segment, sizes)
    element = tl.arange(0, LENGTH)[None, :]
    in_range = (segment < count)[:, None]
    mask = in_range & (position[ROW_AXIS][:, None] * LENGTH + element < row_length)

    values: tl.tuple = ()
    for i in tl.static_range(len(inputs)):
        if last_bytes.inputs[i] is not None:
            first = offset(position, strides.inputs[i])
            wanted = tl.where(segment < count, row_length - position[ROW_AXIS] * LENGTH, -4)
            loaded = _load_bytes(inputs[i], first, wanted, last_bytes.inputs[i], LENGTH)
            values = values + (promote(loaded, COMPUTE, IS_NUMBER=False),)
        elif NUMBERS[i] is None:
            start = inputs[i] + offset(position, strides.inputs[i])
            loaded = _load_segments(start, steps.inputs[i], in_range, mask, COMPUTE)
            values = values + (loaded,)
        else:
            values = values + (_number(inputs[i], mask, NUMBERS[i], COMPUTE),)
    for i in tl.static_range(len(outputs)):
        target = (outputs[i] + offset(position, strides.outputs[i]))[
            :, None
        ] + element * steps.outputs[i]
        tl.store(
            target, _evaluate(values, FORMULA, WRT[i], COMPUTE, outputs[i].dtype.element_ty), mask
        )
