"""The arithmetic of the pointwise ops, one element at a time.

A formula takes its operands as `promote` leaves them and returns a value of dtype OUT.
"""

import triton
import triton.language as tl


@triton.jit
def _to_float32(value: tl.tensor) -> tl.tensor:
    # Shown a conversion, LLVM moves bfloat16 arithmetic with a float16 result into float16,
    # where it overflows.
    if value.dtype.is_bf16():
        value = (value.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif value.dtype.is_int():
        # torch rounds an integer to float32 and then to 16 bits. The addition keeps MLIR from
        # merging those two roundings into one, and LLVM drops it afterwards.
        value = value.to(tl.float32) + 0.0
    return value.to(tl.float32)


@triton.jit
def promote(value: tl.tensor, COMPUTE: tl.constexpr, IS_NUMBER: tl.constexpr) -> tl.tensor:
    """Convert an operand to COMPUTE, held in at least 32 bits.

    uint64 stands for "64 bits, each operand with its own signedness".
    """
    if COMPUTE.is_fp64():
        value = value.to(tl.float64)
    elif COMPUTE.is_floating():
        value = _to_float32(value)
        # torch's GPU kernels round a tensor to the 16-bit type first, but not a number.
        if not IS_NUMBER:
            value = _to_float32(value.to(COMPUTE))
    elif COMPUTE.primitive_bitwidth <= 32:
        value = value.to(tl.int32)
    elif not value.dtype.is_uint64():
        value = value.to(tl.int64)
    return value


@triton.jit
def saturate(value: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    """Clamp to an integer OUT's range, or round to a float OUT as torch does: through float32."""
    if OUT.is_floating():
        value = value.to(tl.float64) if OUT.is_fp64() else _to_float32(value)
    else:
        if value.dtype.get_int_max_value() > OUT.get_int_max_value():
            value = tl.minimum(value, tl.full((1,), OUT.get_int_max_value(), value.dtype))
        if value.dtype.get_int_min_value() < OUT.get_int_min_value():
            value = tl.maximum(value, tl.full((1,), OUT.get_int_min_value(), value.dtype))
    return value.to(OUT)


@triton.jit
def _absdiff_64(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    a_bits, b_bits = a.to(tl.uint64), b.to(tl.uint64)
    opposite_signs = (a < 0) != (b < 0)
    a_larger = tl.where(opposite_signs, b < 0, a_bits > b_bits)
    high, low = tl.where(a_larger, a_bits, b_bits), tl.where(a_larger, b_bits, a_bits)
    distance = high - low
    result = saturate(distance, OUT)
    if a.dtype != b.dtype:
        # From a negative number to a uint64 it can be 65 bits. Halve it, keeping the sticky bit.
        half = (distance >> 1) | (distance & 1) | tl.full((1,), 1 << 63, tl.uint64)
        if OUT.is_floating():
            beyond = saturate(half.to(tl.float64 if OUT.is_fp64() else tl.float32) * 2, OUT)
        else:
            beyond = tl.full((1,), OUT.get_int_max_value(), OUT)
        result = tl.where(opposite_signs & (distance < high), beyond, result)
    return result


@triton.jit
def absdiff(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    if a.dtype.is_int() and a.dtype.primitive_bitwidth == 64:
        result = _absdiff_64(a, b, OUT)
    else:
        result = saturate(tl.abs(a - b), OUT)
    return result


@triton.jit
def _extreme(
    a: tl.tensor, b: tl.tensor, OUT: tl.constexpr, LARGER: tl.constexpr, KEEP_NAN: tl.constexpr
) -> tl.tensor:
    if not OUT.is_floating():
        # Saturation keeps order, and gives the operands one type to be compared in.
        a, b = saturate(a, OUT), saturate(b, OUT)
    a_wins = a > b if LARGER else a < b
    a_wins |= a != a if KEEP_NAN else b != b
    return tl.where(a_wins, a, b).to(OUT)


@triton.jit
def maximum(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=True, KEEP_NAN=True)


@triton.jit
def minimum(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=False, KEEP_NAN=True)


@triton.jit
def fmax(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=True, KEEP_NAN=False)


@triton.jit
def fmin(a: tl.tensor, b: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    return _extreme(a, b, OUT, LARGER=False, KEEP_NAN=False)
