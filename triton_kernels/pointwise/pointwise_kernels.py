"""The two pointwise kernels. They move the data; FORMULA does the arithmetic.

WRT tells for each output which operand's gradient it is, or None for the op's own result.
An input is a pointer or, where NUMBERS names a dtype, the bits of a number of that dtype.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import triton
import triton.language as tl

from ..casts import saturate
from ..indexing import block_indices, offset, unravel
from .loads import broadcast_number, load, read_segments


class PerOperand(NamedTuple):
    """A value for each output, and one for each input."""

    outputs: Any
    inputs: Any


def _name_with(strategy: str) -> Callable[[Any], str]:
    """Return the kernel's name in a profile, such as ``pointwise_absdiff_flat``."""
    return lambda kernel: f"pointwise_{kernel.constants['FORMULA'].__name__}_{strategy}"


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
            values = values + (load(source, mask, COMPUTE),)
        else:
            values = values + (broadcast_number(inputs[i], index, NUMBERS[i], COMPUTE),)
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
    """Store the results of BLOCK consecutive elements. A tensor whose strides are None is dense.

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


@triton.jit(repr=_name_with("rows"))
def pointwise_rows(
    outputs: tl.tuple,
    inputs: tl.tuple,
    count: tl.tensor,
    sizes: tl.tuple,
    strides: PerOperand,
    row_length: tl.tensor,
    steps: PerOperand,
    last_offsets: PerOperand,
    FORMULA: tl.constexpr,
    WRT: tl.constexpr,
    NUMBERS: tl.constexpr,
    COMPUTE: tl.constexpr,
    ROW_AXIS: tl.constexpr,
    SEGMENTS: tl.constexpr,
    LENGTH: tl.constexpr,
    INDEX: tl.constexpr,
) -> None:
    """Store the results of SEGMENTS segments of rows, LENGTH elements each, located once each.

    ``sizes`` and ``strides`` count segments; ROW_AXIS is the axis that runs along a row. ``steps``
    are the strides within a segment, None for a tensor that is constant along the row. An input
    with an entry in ``last_offsets`` has unaligned rows of bytes, and that entry is the offset of
    its last element.
    """
    segment = block_indices(SEGMENTS, INDEX)
    position = unravel(segment, sizes)
    element = tl.arange(0, LENGTH)[None, :]
    in_range = segment < count
    mask = in_range[:, None] & (position[ROW_AXIS][:, None] * LENGTH + element < row_length)
    left = tl.where(in_range, row_length - position[ROW_AXIS] * LENGTH, -4)

    values: tl.tuple = ()
    for i in tl.static_range(len(inputs)):
        start = offset(position, strides.inputs[i]) if NUMBERS[i] is None else None
        loaded = read_segments(
            inputs[i],
            start,
            steps.inputs[i],
            last_offsets.inputs[i],
            left,
            in_range,
            mask,
            NUMBERS[i],
            COMPUTE,
        )
        values = values + (loaded,)
    for i in tl.static_range(len(outputs)):
        start = outputs[i] + offset(position, strides.outputs[i])
        target = start[:, None] + element * steps.outputs[i]
        result = _evaluate(values, FORMULA, WRT[i], COMPUTE, outputs[i].dtype.element_ty)
        tl.store(target, result, mask)
