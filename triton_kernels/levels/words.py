"""Device helpers that read and write 8- and 16-bit rows at any address, by aligned 32-bit words.

A row's skew is the place of its first element within a word. Two words joined and shifted by the
skew compile to one instruction. A 32-bit element is a word itself.

On NVIDIA the accesses are inline PTX. Triton's own compile to the same instructions, but its pass
that coalesces them takes seconds for as many as a run has.
"""

import triton
import triton.language as tl

from .geometry import Plane


@triton.jit
def _load(address: tl.tensor, exists: tl.tensor, other: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """It counts as pure, since no launch of one level reads what it has stored."""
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
    BITS: tl.constexpr = 8 if ELEMENT.is_bool() else ELEMENT.primitive_bitwidth
    if PTX and BITS <= 32:
        CODE: tl.constexpr = f"ld.global.u{BITS} $0, [$1];"
        bits = tl.inline_asm_elementwise(CODE, "=r,l", [address.to(tl.int64)], tl.uint32, True, 1)
        bits = bits.to(_unsigned(address).dtype.element_ty)
        element = bits != 0 if ELEMENT.is_bool() else bits.to(ELEMENT, bitcast=True)
    else:
        element = tl.load(address)
    return element


@triton.jit
def _store(address: tl.tensor, bits: tl.tensor, exists: tl.tensor, PTX: tl.constexpr) -> None:
    """As many of the low ``bits`` as the address's type has."""
    WIDTH: tl.constexpr = address.dtype.element_ty.primitive_bitwidth
    if PTX:
        CODE: tl.constexpr = f"@$2 st.global.b{WIDTH} [$1], $3;"
        KINDS: tl.constexpr = "=r,l,b,l" if WIDTH == 64 else "=r,l,b,r"
        arguments = [address.to(tl.int64), exists, bits]
        tl.inline_asm_elementwise(CODE, KINDS, arguments, tl.uint32, is_pure=False, pack=1)
    else:
        tl.store(address, bits.to(address.dtype.element_ty), exists)


@triton.jit
def _unsigned(address: tl.tensor) -> tl.tensor:
    BITS: tl.constexpr = address.dtype.element_ty.primitive_bitwidth
    return address.to(
        tl.pointer_type(tl.uint8 if BITS == 8 else tl.uint16 if BITS == 16 else tl.uint32)
    )


@triton.jit
def _skew(address: tl.tensor) -> tl.tensor:
    SIZE: tl.constexpr = address.dtype.element_ty.primitive_bitwidth // 8
    return (address.to(tl.int64).to(tl.int32) & 3) >> SIZE - 1


@triton.jit
def _bits(element: tl.tensor) -> tl.tensor:
    BITS: tl.constexpr = element.dtype.primitive_bitwidth
    UNSIGNED: tl.constexpr = tl.uint8 if BITS == 8 else tl.uint16 if BITS == 16 else tl.uint32
    return element.to(UNSIGNED, bitcast=True).to(tl.uint32)


@triton.jit
def _joined(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return high.to(tl.uint64) << 32 | low.to(tl.uint64)


@triton.jit
def _shifted(low: tl.tensor, high: tl.tensor, bits: tl.tensor) -> tl.tensor:
    return (_joined(low, high) >> bits.to(tl.uint64)).to(tl.uint32)


@triton.jit
def _span(plane: Plane, CHANNELS: tl.constexpr) -> tl.tensor:
    return (plane.height - 1) * plane.row_stride + plane.width * CHANNELS


@triton.jit
def with_tail(plane: Plane, CONFIG: tl.constexpr) -> Plane:
    """A plane's last word may reach past its memory, so that one is put together from elements."""
    BITS: tl.constexpr = plane.origin.dtype.element_ty.primitive_bitwidth
    if CONFIG.packed and not CONFIG.aligned and BITS < 32:
        end = plane.origin + _span(plane, CONFIG.channels)
        count, tail = _skew(end), tl.zeros(end.shape, tl.uint32)
        for i in tl.static_range(32 // BITS - 1):
            tail |= _bits(tl.load(end - count + i, i < count, 0)) << BITS * i
        plane = Plane(*plane[0:5], tail)
    return plane


@triton.jit
def load(
    plane: Plane, row: tl.tensor, first: tl.tensor, RUN: tl.constexpr, CONFIG: tl.constexpr
) -> tl.tuple:
    """The columns of a run and its halo. Those past the row's ends hold anything."""
    C: tl.constexpr = CONFIG.channels
    ELEMENT: tl.constexpr = plane.origin.dtype.element_ty
    UNSIGNED: tl.constexpr = _unsigned(plane.origin).dtype.element_ty
    BITS: tl.constexpr = ELEMENT.primitive_bitwidth
    COUNT: tl.constexpr = (RUN.before + RUN.length + RUN.after) * C
    SHIFT: tl.constexpr = 2 if BITS == 8 else 1 if BITS == 16 else 0
    EACH: tl.constexpr = 2**SHIFT  # the elements in a word
    skew = _skew(plane.origin) if EACH > 1 else 0
    element = row * plane.row_stride + (first - RUN.before) * C + skew
    index, bits = element >> SHIFT, (element & EACH - 1) * BITS
    start = (plane.origin - skew).to(tl.pointer_type(tl.uint32)) + index
    left, tail = (_span(plane, C) + skew >> SHIFT) - index, tl.zeros(index.shape, tl.uint32)
    if EACH > 1:
        tail = plane.tail
    words: tl.tuple = ()
    for i in tl.static_range((COUNT + 2 * EACH - 2) // EACH):
        exists = tl.full(index.shape, 1, tl.int1)
        if i * EACH < RUN.before * C:
            exists &= index >= -i
        if (i + 1) * EACH > (RUN.before + RUN.length - 1) * C:
            exists &= left > i
        words = words + (_load(start + i, exists, tail, CONFIG.in_ptx),)
    columns: tl.tuple = ()
    for i in tl.static_range((COUNT + EACH - 1) // EACH):
        word = _shifted(words[i], words[i + 1 if i + 1 < len(words) else i], bits)
        for j in tl.static_range(EACH):
            columns = columns + ((word >> j * BITS).to(UNSIGNED).to(ELEMENT, bitcast=True),)
    return columns[0:COUNT]


@triton.jit
def store(
    start: tl.tensor, columns: tl.tuple, exists: tl.tensor, count: tl.tensor, CONFIG: tl.constexpr
) -> None:
    """Store the first ``count`` columns, which are all of them, or all but the last pixel's.

    A store that writes part of a 32-byte sector costs as much as one that fills it. So the middle
    of a long run goes in pairs of words, and only its ends in words and elements.
    """
    C: tl.constexpr = CONFIG.channels
    PTX: tl.constexpr = CONFIG.in_ptx
    BITS: tl.constexpr = columns[0].dtype.primitive_bitwidth
    EACH: tl.constexpr = 32 // BITS
    COUNT: tl.constexpr = len(columns)
    start, parts = _unsigned(start), [_bits(x) for x in columns]
    if COUNT < 2 * EACH:
        for i in tl.static_range(COUNT):
            _store(start + i, parts[i], exists if i < COUNT - C else exists & (count > i), PTX)
    else:
        head = -_skew(start) & EACH - 1 if EACH > 1 else 0
        left = count - head
        for i in tl.static_range(EACH - 1):
            _store(start + i, parts[i], exists & (head > i), PTX)
            last = tl.where(count == COUNT, parts[COUNT - 1 - i], parts[COUNT - 1 - i - C])
            _store(start + count - (1 + i), last, exists & (left & EACH - 1 > i), PTX)
        packed: tl.tuple = ()
        for i in tl.static_range(0, COUNT, EACH):
            word = parts[i]
            for j in tl.static_range(1, EACH if i + EACH <= COUNT else COUNT - i):
                word |= parts[i + j] << j * BITS
            packed = packed + (word,)
        words: tl.tuple = ()
        for i in tl.static_range(COUNT // EACH):
            following = packed[i + 1 if i + 1 < len(packed) else i]
            word = _shifted(packed[i], following, head * BITS) if EACH > 1 else packed[i]
            words = words + (word,)
        target = (start + head).to(tl.pointer_type(tl.uint32))
        LEAST: tl.constexpr = (COUNT - C - EACH + 1) // EACH
        # Elements at both ends leave four words too few to pair.
        PAIRS: tl.constexpr = len(words) > (4 if EACH > 1 else 3)
        _store_words(target, words, exists, left >> EACH // 2, LEAST, PAIRS, PTX)


@triton.jit
def _store_words(
    start: tl.tensor,
    words: tl.tuple,
    exists: tl.tensor,
    count: tl.tensor,
    LEAST: tl.constexpr,
    PAIRS: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """The first ``count`` of them, which is LEAST or more."""
    MOST: tl.constexpr = len(words)
    if not PAIRS:
        for i in tl.static_range(MOST):
            _store(start + i, words[i], exists if i < LEAST else exists & (count > i), PTX)
    else:
        head = start.to(tl.int64).to(tl.int32) >> 2 & 1
        has_head, left, last = head != 0, count - head, words[MOST - 1]
        _store(start, words[0], exists & has_head, PTX)
        pairs = (start + head).to(tl.pointer_type(tl.uint64))
        for i in tl.static_range(0, MOST - 1, 2):
            low = tl.where(has_head, words[i + 1], words[i])
            high = tl.where(has_head, words[i + 2 if i + 2 < MOST else i + 1], words[i + 1])
            fits = exists if i + 3 <= LEAST else exists & (left >= i + 2)
            _store(pairs + i // 2, _joined(low, high), fits, PTX)
        for i in tl.static_range(LEAST, MOST):
            last = tl.where(count == i, words[i - 1], last)
        _store(start + count - 1, last, exists & (left & 1 != 0), PTX)
