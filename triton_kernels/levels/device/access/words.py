"""Reads and writes rows of 8- and 16-bit pixels at any address, by aligned 32-bit words.

Two words, joined and shifted by the row's offset within a word, compile to one instruction.
A 32-bit element is a word itself.
"""

import triton
import triton.language as tl

from ....stencil.registers import pick
from ..records import Plane
from . import Method, ptx


@triton.jit
def _word_offset(address: tl.tensor) -> tl.tensor:
    SIZE: tl.constexpr = ptx.bits_of(address.dtype.element_ty) // 8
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
def _with_last_word(plane: Plane, ACCESS: tl.constexpr) -> Plane:
    """Return the plane with its last word, built from elements since it may reach past memory."""
    BITS: tl.constexpr = ptx.bits_of(plane.origin.dtype.element_ty)
    if BITS < 32:
        end = ptx.as_unsigned(plane.origin) + _span(plane, ACCESS.channels)
        count, tail = _word_offset(end), tl.zeros(end.shape, tl.uint32)
        for i in tl.static_range(32 // BITS - 1):
            tail |= tl.load(end - count + i, i < count, 0).to(tl.uint32) << BITS * i
        plane = Plane(*plane[0:5], tail)
    return plane


@triton.jit
def _load(
    plane: Plane, row: tl.tensor, first: tl.tensor, RUN: tl.constexpr, ACCESS: tl.constexpr
) -> tl.tuple:
    """Return the columns of a run and its halo. Those past the row's ends hold anything."""
    C: tl.constexpr = ACCESS.channels
    BITS: tl.constexpr = ptx.bits_of(plane.origin.dtype.element_ty)
    COUNT: tl.constexpr = (RUN.before + RUN.length + RUN.after) * C
    SHIFT: tl.constexpr = 2 if BITS == 8 else 1 if BITS == 16 else 0
    EACH: tl.constexpr = 2**SHIFT  # the elements in a word
    offset = _word_offset(plane.origin) if EACH > 1 else 0
    element = row * plane.row_stride + (first - RUN.before) * C + offset
    index, bits = element >> SHIFT, (element & EACH - 1) * BITS
    start = (plane.origin - offset).to(tl.pointer_type(tl.uint32)) + index
    left, tail = (_span(plane, C) + offset >> SHIFT) - index, tl.zeros(index.shape, tl.uint32)
    if EACH > 1:
        tail = plane.last_word
    words: tl.tuple = ()
    for i in tl.static_range((COUNT + 2 * EACH - 2) // EACH):
        exists = tl.full(index.shape, 1, tl.int1)
        if i * EACH < RUN.before * C:
            exists &= index >= -i
        if (i + 1) * EACH > (RUN.before + RUN.length - (RUN.overhang if RUN.overhang else 1)) * C:
            exists &= left > i
        words = words + (ptx.load_word(start + i, exists, tail, ACCESS.in_ptx),)
    columns: tl.tuple = ()
    for i in tl.static_range((COUNT + EACH - 1) // EACH):
        word = _shifted(words[i], words[i + 1 if i + 1 < len(words) else i], bits)
        for j in tl.static_range(EACH):
            columns = columns + (ptx.from_bits(word >> j * BITS, plane.origin),)
    return columns[0:COUNT]


@triton.jit
def _store(
    plane: Plane,
    row: tl.tensor,
    first: tl.tensor,
    exists: tl.tensor,
    columns: tl.tuple,
    ACCESS: tl.constexpr,
) -> None:
    """Store a run, of which the last pixel, or if it is ragged all but one, may lie past the end.

    A store that writes part of a 32-byte sector costs as much as one that fills it. So the middle
    of a long run goes in pairs of words, and only its ends in words and elements.
    """
    C: tl.constexpr = ACCESS.channels
    PTX: tl.constexpr = ACCESS.in_ptx
    BITS: tl.constexpr = columns[0].dtype.primitive_bitwidth
    EACH: tl.constexpr = 32 // BITS
    COUNT: tl.constexpr = len(columns)
    SURE: tl.constexpr = C if ACCESS.is_ragged else COUNT - C
    start = ptx.as_unsigned(plane.origin + row * plane.row_stride + first * C)
    count, parts = tl.minimum((plane.width - first) * C, COUNT), [_bits(x) for x in columns]
    if COUNT < 2 * EACH:
        for i in tl.static_range(COUNT):
            ptx.store(start + i, parts[i], exists if i < SURE else exists & (count > i), PTX)
    else:
        head = -_word_offset(start) & EACH - 1 if EACH > 1 else 0
        if SURE < EACH - 1:
            head = tl.minimum(head, count)
        left = count - head
        for i in tl.static_range(EACH - 1):
            ptx.store(start + i, parts[i], exists & (head > i), PTX)
        packed: tl.tuple = ()
        for i in tl.static_range(0, COUNT, EACH):
            word = parts[i]
            for j in tl.static_range(1, EACH if i + EACH <= COUNT else COUNT - i):
                word |= parts[i + j] << j * BITS
            packed = packed + (word,)
        words: tl.tuple = ()
        for i in tl.static_range(len(packed)):
            following = packed[i + 1 if i + 1 < len(packed) else i]
            word = _shifted(packed[i], following, head * BITS) if EACH > 1 else packed[i]
            words = words + (word,)
        target = (start + head).to(tl.pointer_type(tl.uint32))
        LEAST: tl.constexpr = (SURE + 1) // EACH - 1 if SURE + 1 >= EACH else 0
        whole = left >> EACH // 2
        if EACH > 1:
            rest = pick(words[LEAST : len(words)], whole - LEAST)
            end = (target + whole).to(start.dtype)
            for i in tl.static_range(EACH - 1):
                ptx.store(end + i, rest >> i * BITS, exists & (left & EACH - 1 > i), PTX)
        # Elements at both ends leave four words too few to pair.
        PAIRS: tl.constexpr = (4 if EACH > 1 else 3) < COUNT // EACH
        _store_words(target, words[0 : COUNT // EACH], exists, whole, LEAST, PAIRS, PTX)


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
    """Store the first ``count`` words, which is LEAST or more."""
    MOST: tl.constexpr = len(words)
    if not PAIRS:
        for i in tl.static_range(MOST):
            ptx.store(start + i, words[i], exists if i < LEAST else exists & (count > i), PTX)
    else:
        head = start.to(tl.int64).to(tl.int32) >> 2 & 1
        if not LEAST:
            head = tl.minimum(head, count)
        has_head, left, last = head != 0, count - head, words[MOST - 1]
        ptx.store(start, words[0], exists & has_head, PTX)
        pairs = (start + head).to(tl.pointer_type(tl.uint64))
        for i in tl.static_range(0, MOST - 1, 2):
            low = tl.where(has_head, words[i + 1], words[i])
            high = tl.where(has_head, words[i + 2 if i + 2 < MOST else i + 1], words[i + 1])
            fits = exists if i + 3 <= LEAST else exists & (left >= i + 2)
            ptx.store(pairs + i // 2, _joined(low, high), fits, PTX)
        for i in tl.static_range(LEAST if LEAST else 1, MOST):
            last = tl.where(count == i, words[i - 1], last)
        ptx.store(start + count - 1, last, exists & (left & 1 != 0), PTX)


WORDS = Method(_load, _store, lambda *_: 1, whole_pixels=True, in_ptx=True, prepare=_with_last_word)
