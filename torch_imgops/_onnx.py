"""The ops as standard torch arithmetic, which the ONNX exporter knows how to translate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ._reference import formulas, taps
from ._rules import dtypes
from ._rules.pointwise import prepare
from ._rules.pyramid import image_size, prepare_pyr_down, prepare_pyr_up, prepare_pyr_up_add


def _widened(x: Any) -> Any:
    """ONNX Runtime has few kernels for integers of under 32 bits."""
    narrow = isinstance(x, Tensor) and not x.is_floating_point() and x.itemsize < 4
    return x.int() if narrow else x


def pointwise(
    name: str, input: Tensor, other: Tensor | float, out_dtype: torch.dtype | None = None
) -> Tensor:
    out, operands = prepare(name, input, other, out_dtype)
    compute = dtypes.compute_dtype(input, other, operands, out.dtype)
    if compute in (torch.int8, torch.int16):
        compute = torch.int32
    elif compute in (torch.float16, torch.bfloat16):
        # The exporter widens a 16-bit `abs` and does not narrow it again. This rounds the same.
        input, other, compute = input.to(compute), formulas.promote(other, compute), torch.float32

    def choose(a: Tensor, b: Tensor) -> Tensor:
        """ONNX has no fmax, and does not say what its Max makes of NaN."""
        a, b = _widened(a), _widened(b)
        a_wins = a > b if "max" in name else a < b
        if a.is_floating_point():
            a_wins = a_wins | (b if name in ("fmax", "fmin") else a).isnan()
        return torch.where(a_wins, a, b)

    formula = formulas.absdiff if name == "absdiff" else partial(formulas.extreme, choose)
    return formula(_widened(input), _widened(other), compute, out.dtype)


def pointwise_out(name: str, input: Tensor, other: Tensor | float, out: Tensor) -> None:
    prepare(name, input, other, out=out)
    out.copy_(pointwise(name, input, other, out.dtype))


def pyr_up(input: Tensor, size: Sequence[int] | None = None, **options: Any) -> Tensor:
    out, dim, half_even = prepare_pyr_up(input, size, **options)
    total = input.to(taps.wide_accumulator(input.dtype))
    for axis, repeated in ((dim[1], taps.REPEATED_COLUMN), (dim[0], taps.REPEATED_ROW)):
        total = _upsample_axis(total, axis, out.shape[axis], repeated)
    return _rounded(total, 6, half_even).to(input.dtype)


def _rounded(total: Tensor, shift: int, half_even: bool) -> Tensor:
    if total.is_floating_point():
        return total
    return taps.rounded(total + (1 << shift) // 2, shift, half_even)


def _filtered(
    x: Tensor, axis: int, centres: Tensor, filter: taps.Filter, border: Callable[[Tensor], Tensor]
) -> Tensor:
    divisor = sum(filter.weights.values())
    first, *rest = (
        x.index_select(axis, border(centres + i)) * (w / divisor if x.is_floating_point() else w)
        for i, w in filter.weights.items()
    )
    return sum(rest, first)


def _upsample_axis(x: Tensor, axis: int, size: int, repeated: int) -> Tensor:
    """By computed indices, where the reference slices and branches: one graph serves all sizes."""
    n = x.shape[axis]
    index = torch.arange(n, device=x.device)
    halves = torch.cat(
        [
            _filtered(x, axis, index, half, lambda i: i.abs().clamp(max=n - 1))
            for half in (taps.UP_EVEN, taps.UP_ODD)
        ],
        axis,
    )
    index = torch.arange(size, device=x.device)
    index = torch.where(index < 2 * n, index, index + repeated)
    return halves.index_select(axis, index // 2 + index % 2 * n)


def pyr_down(input: Tensor, **options: Any) -> Tensor:
    _, dim, half_even = prepare_pyr_down(input, **options)
    total = input.to(taps.wide_accumulator(input.dtype))
    for axis in dim:
        total = _downsample_axis(total, axis)
    return _rounded(total, 8, half_even).to(input.dtype)


def _downsample_axis(x: Tensor, axis: int) -> Tensor:
    last = x.shape[axis] - 1
    centres = torch.arange(last // 2 + 1, device=x.device) * 2
    return _filtered(
        x, axis, centres, taps.DOWN, lambda i: (last - (last - i.abs()).abs()).clamp(min=0)
    )


def pyr_up_add(input: Tensor, base: Tensor, dim: Sequence[int], subtract: bool) -> Tensor:
    out, axes, _ = prepare_pyr_up_add(input, base, dim, subtract)
    return taps.added(base, pyr_up(input, image_size(base, axes), dim=axes), subtract, out.dtype)
