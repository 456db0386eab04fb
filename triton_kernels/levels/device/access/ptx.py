"""Single memory accesses, as inline PTX if the argument PTX is set.

Triton's own compile to the same instructions, but its pass that coalesces them takes seconds for as
many as a run of words has.
"""

import triton
import triton.language as tl


@triton.constexpr_function
def bits_of(dtype: tl.dtype) -> int:
    """Return the bits that an element has in memory, where a bool takes a byte."""
    return max(int(dtype.primitive_bitwidth), 8)


@triton.jit
def load_word(
    address: tl.tensor, exists: tl.tensor, other: tl.tensor, PTX: tl.constexpr
) -> tl.tensor:
    """Return the word, or ``other``. The load is pure: no one-level launch reads its own stores."""
    if PTX:
        CODE: tl.constexpr = "mov.b32 $0, $3; @$2 ld.global.b32 $0, [$1];"
        arguments = [address.to(tl.int64), exists, other]
        word = tl.inline_asm_elementwise(CODE, "=r,l,b,r", arguments, tl.uint32, True, 1)
    else:
        word = tl.load(address, exists, other)
    return word


@triton.jit
def load_element(address: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    ELEMENT: tl.constexpr = address.dtype.element_ty
    BITS: tl.constexpr = bits_of(ELEMENT)
    if PTX and BITS <= 32:
        CODE: tl.constexpr = f"ld.global.u{BITS} $0, [$1];"
        bits = tl.inline_asm_elementwise(CODE, "=r,l", [address.to(tl.int64)], tl.uint32, True, 1)
        element = from_bits(bits, address)
    else:
        element = tl.load(address)
    return element


@triton.jit
def store(address: tl.tensor, bits: tl.tensor, exists: tl.tensor, PTX: tl.constexpr) -> None:
    """Store as many of the low ``bits`` as the address's type has."""
    WIDTH: tl.constexpr = address.dtype.element_ty.primitive_bitwidth
    if PTX:
        CODE: tl.constexpr = f"@$2 st.global.b{WIDTH} [$1], $3;"
        KINDS: tl.constexpr = "=r,l,b,l" if WIDTH == 64 else "=r,l,b,r"
        arguments = [address.to(tl.int64), exists, bits]
        tl.inline_asm_elementwise(CODE, KINDS, arguments, tl.uint32, is_pure=False, pack=1)
    else:
        tl.store(address, bits.to(address.dtype.element_ty), exists)


@triton.jit
def from_bits(bits: tl.tensor, address: tl.tensor) -> tl.tensor:
    """Return the low bits as an element of the address's type."""
    ELEMENT: tl.constexpr = address.dtype.element_ty
    bits = bits.to(as_unsigned(address).dtype.element_ty)
    return bits != 0 if ELEMENT.is_bool() else bits.to(ELEMENT, bitcast=True)


@triton.jit
def as_unsigned(address: tl.tensor) -> tl.tensor:
    BITS: tl.constexpr = bits_of(address.dtype.element_ty)
    return address.to(
        tl.pointer_type(tl.uint8 if BITS == 8 else tl.uint16 if BITS == 16 else tl.uint32)
    )


@triton.jit
def prefetch(address: tl.tensor) -> None:
    CODE: tl.constexpr = "prefetch.global.L2 [$1];"
    tl.inline_asm_elementwise(CODE, "=r,l", [address.to(tl.int64)], tl.int32, False, 1)
