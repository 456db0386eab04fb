"""Converts between dtypes exactly as torch does."""

import torch
import triton
import triton.language as tl


@triton.constexpr_function
def has_ptx() -> bool:
    """Return whether kernels are compiled for NVIDIA's GPUs, and so may hold its assembly."""
    return not torch.version.hip and not triton.knobs.runtime.interpret


def triton_dtype(dtype: torch.dtype) -> tl.dtype:
    return tl.int1 if dtype == torch.bool else getattr(tl, str(dtype).removeprefix("torch."))


@triton.jit
def _to_float32(value: tl.tensor) -> tl.tensor:
    if value.dtype.is_bf16():
        # A shift hides the conversion from LLVM, which would otherwise move bfloat16 arithmetic
        # with a float16 result into float16, where it overflows.
        value = (value.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    elif value.dtype.is_int():
        # torch rounds an integer to float32 and then to 16 bits. The addition keeps MLIR from
        # merging those two roundings into one, and LLVM drops it afterwards.
        value = value.to(tl.float32) + 0.0
    return value.to(tl.float32)


@triton.jit
def promote(value: tl.tensor, COMPUTE: tl.constexpr, IS_NUMBER: tl.constexpr) -> tl.tensor:
    """Return an operand converted to COMPUTE, held in at least 32 bits.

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
    """Return it clamped to an integer OUT, or rounded to a float one through float32, as torch."""
    if OUT.is_floating():
        value = value.to(tl.float64) if OUT.is_fp64() else _to_float32(value)
    else:
        if value.dtype.get_int_max_value() > OUT.get_int_max_value():
            value = tl.minimum(value, tl.full((1,), OUT.get_int_max_value(), value.dtype))
        if value.dtype.get_int_min_value() < OUT.get_int_min_value():
            value = tl.maximum(value, tl.full((1,), OUT.get_int_min_value(), value.dtype))
    return value.to(OUT)


@triton.jit
def _to_narrow_integer(value: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    if has_ptx():  # one instruction in place of five
        SIGN: tl.constexpr = "s" if OUT.is_int_signed() else "u"
        BITS: tl.constexpr = OUT.primitive_bitwidth
        CODE: tl.constexpr = f"cvt.rni.sat.{SIGN}{BITS}.f32 $0, $1;"
        bits = tl.inline_asm_elementwise(CODE, "=r,r", [value], tl.int32, is_pure=True, pack=1)
    else:
        value = tl.maximum(tl.where(value == value, value, 0.0), OUT.get_int_min_value() + 0.0)
        value = tl.minimum(value, OUT.get_int_max_value() + 0.0)
        # Floats of this size are whole, so the sum rounds, and its low bits are the integer.
        bits = (value + 1.5 * 2**23).to(tl.int32, bitcast=True)
    return bits.to(OUT)


@triton.jit
def _to_any_integer(value: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    # From this size on every float is whole, so adding it and taking it away again rounds.
    whole = tl.full((1,), 2**value.dtype.fp_mantissa_width, value.dtype)
    shift = tl.where(tl.abs(value) < whole, tl.where(value < 0, -whole, whole), 0.0)
    value = value + shift - shift
    # A float may not hold the dtype's largest value, but it holds the power of two above that.
    too_high = value >= OUT.get_int_max_value() + 1.0
    value = tl.maximum(tl.where(too_high, 0.0, value), OUT.get_int_min_value() + 0.0).to(OUT)
    return tl.where(too_high, tl.full((1,), OUT.get_int_max_value(), OUT), value)


@triton.jit
def convert(value: tl.tensor, OUT: tl.constexpr) -> tl.tensor:
    """Return it saturated to OUT. Floats round to nearest, ties to even, and NaN to 0."""
    if value.dtype.is_floating() and not OUT.is_floating():
        value = value if value.dtype.is_fp64() else _to_float32(value)
        if value.dtype.is_fp32() and OUT.primitive_bitwidth <= 16:
            value = _to_narrow_integer(value, OUT)
        else:
            value = _to_any_integer(tl.where(value == value, value, 0.0), OUT)
    return saturate(value, OUT)
