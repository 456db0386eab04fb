"""Each pointwise op in plain torch: its formulas, and a row that lists them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .calls import ConvertingCall, Operand, PointwiseCall
from .conversions import TOP_BIT, WIDENED, as_tensor, promote, saturate
from .filter import shifted

# Takes ``a``, ``b``, the dtype to compute in (see `dtypes.compute_dtype`) and the result's dtype.
Formula = Callable[[Tensor, Operand, torch.dtype, torch.dtype], Tensor]
Choice = Callable[[Tensor, Tensor], Tensor]


class Gradient(NamedTuple):
    name: str  # exported programs store it
    # Takes ``grad``, ``a`` and ``b`` in one float dtype, and 0 for the gradient of ``a`` or 1.
    formula: Callable[[Tensor, Operand, Operand, int], Tensor]

    def evaluate(
        self, grad: Operand, a: Operand, b: Operand, wrt: int, compute: torch.dtype
    ) -> Tensor:
        a, b = promote(a, compute), promote(b, compute)
        return self.formula(as_tensor(grad).to(compute), a, b, wrt)


@dataclass(frozen=True, eq=False, kw_only=True)
class PointwiseOp:
    """An op must be symmetric, since a 0-d CPU ``input`` swaps places with ``other``."""

    name: str
    # Whether the result is always one of the operands. Any other op takes an ``out_dtype``.
    chooses: bool
    formula: Formula
    onnx_formula: Formula
    gradient: Gradient
    # For a torch whose own op sends the whole gradient of a tie to ``a``.
    gradient_before_2_14: Gradient | None

    def call(self, a: Tensor, b: Operand, out_dtype: torch.dtype | None) -> PointwiseCall:
        return PointwiseCall(a, b) if self.chooses else ConvertingCall(a, b, out_dtype)


def _absdiff(a: Tensor, b: Operand, compute: torch.dtype, result: torch.dtype) -> Tensor:
    if compute == torch.uint64:
        return _absdiff_64(a, as_tensor(b), result)
    return saturate((a.to(compute) - promote(b, compute)).abs(), result)


def distance_64(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Return the low 64 bits of ``|a - b|``, as int64, and whether it has a 65th."""
    a_bits, b_bits = a.long(), b.long()
    a_negative, b_negative = (a_bits < 0) & a.dtype.is_signed, (b_bits < 0) & b.dtype.is_signed
    opposite_signs = a_negative != b_negative
    # ONNX Runtime has no `where` for bool, so this uses logic.
    a_larger = (opposite_signs & b_negative) | (~opposite_signs & is_below(b_bits, a_bits))
    high = torch.where(a_larger, a_bits, b_bits)
    distance = high - torch.where(a_larger, b_bits, a_bits)
    # The distance from a negative number to a uint64 can need 65 bits.
    return distance, opposite_signs & is_below(distance, high)


def _absdiff_64(a: Tensor, b: Tensor, result: torch.dtype) -> Tensor:
    distance, carry = distance_64(a, b)
    if not result.is_floating_point:
        return saturate(torch.where(carry, -1, distance).to(torch.uint64), result)
    half = shifted(distance.clone(), 1) | (distance & 1) | TOP_BIT  # the sticky bit rounds it right
    rounded = torch.where(carry, half, distance).to(torch.uint64).to(result)
    return torch.where(carry, rounded * 2, rounded)


def is_below(a_bits: Tensor, b_bits: Tensor) -> Tensor:
    """Return ``a < b`` for int64 bits that stand for unsigned values."""
    return (a_bits ^ TOP_BIT) < (b_bits ^ TOP_BIT)


def _absdiff_gradient(grad: Tensor, a: Operand, b: Operand, wrt: int) -> Tensor:
    return grad * as_tensor(b - a if wrt else a - b).sign()


ABSDIFF = PointwiseOp(
    name="absdiff",
    chooses=False,
    formula=_absdiff,
    onnx_formula=_absdiff,
    gradient=Gradient("absdiff", _absdiff_gradient),
    gradient_before_2_14=None,
)


def _extreme(
    choose: Choice, a: Tensor, b: Operand, compute: torch.dtype, result: torch.dtype
) -> Tensor:
    # Saturation keeps order, so the operands can be saturated in place of the result.
    a, b = saturate(a, result), saturate(as_tensor(b), result)
    if result == torch.uint64:
        return (choose(a.long() ^ TOP_BIT, b.long() ^ TOP_BIT) ^ TOP_BIT).to(result)
    wide = WIDENED.get(result, result)
    return choose(a.to(wide), b.to(wide)).to(result)


def _choose_by_comparing(beats: Choice, a: Tensor, b: Tensor, *, keeps_nan: bool) -> Tensor:
    """Return the extreme by comparisons. ONNX has no fmax, and leaves its Max of NaN undefined."""
    a, b = widened_for_onnx(a), widened_for_onnx(b)
    a_wins = beats(a, b)
    if a.is_floating_point():
        a_wins = a_wins | (a if keeps_nan else b).isnan()
    return torch.where(a_wins, a, b)


def widened_for_onnx(x: Tensor) -> Tensor:
    """Return narrow integers as int32, since ONNX Runtime has few kernels for them."""
    return x.int() if not x.is_floating_point() and x.itemsize < 4 else x


def _extreme_gradient(
    beats: Choice, grad: Tensor, a: Operand, b: Operand, wrt: int, *, keeps_nan: bool, splits: bool
) -> Tensor:
    """Return one operand's gradient. With ``splits`` they share a tie's; else ``a`` gets it."""
    a, b = as_tensor(a).to(grad.dtype), as_tensor(b).to(grad.dtype)
    if keeps_nan:  # at a NaN, neither operand loses
        loses = beats(a, b) if wrt else beats(b, a)
    else:
        a_wins = beats(a, b) | (a == b) | b.isnan()
        loses = a_wins if wrt else ~a_wins
    own = torch.where(loses, 0, grad)
    return torch.where(a == b, grad / 2, own) if splits else own


def _extreme_row(name: str, torch_op: Choice, beats: Choice, *, keeps_nan: bool) -> PointwiseOp:
    gradient = partial(_extreme_gradient, beats, keeps_nan=keeps_nan)
    ties_to_a = Gradient(f"{name}_ties_to_a", partial(gradient, splits=False))
    return PointwiseOp(
        name=name,
        chooses=True,
        formula=partial(_extreme, torch_op),
        onnx_formula=partial(_extreme, partial(_choose_by_comparing, beats, keeps_nan=keeps_nan)),
        gradient=Gradient(name, partial(gradient, splits=True)),
        gradient_before_2_14=None if keeps_nan else ties_to_a,
    )


MAXIMUM = _extreme_row("maximum", torch.maximum, torch.gt, keeps_nan=True)
MINIMUM = _extreme_row("minimum", torch.minimum, torch.lt, keeps_nan=True)
FMAX = _extreme_row("fmax", torch.fmax, torch.gt, keeps_nan=False)
FMIN = _extreme_row("fmin", torch.fmin, torch.lt, keeps_nan=False)

ROWS = {row.name: row for row in list(globals().values()) if isinstance(row, PointwiseOp)}
GRADIENTS = {g.name: g for op in ROWS.values() for g in (op.gradient, op.gradient_before_2_14) if g}


def check_complete(part: str, found: Collection[str], names: Collection[str]) -> None:
    """Raise unless a module has that part for every op in the table, and for no other."""
    if unmatched := sorted({*found} ^ {*names}):
        raise ImportError(f"pointwise ops {unmatched} must have both a table row and a {part}")
