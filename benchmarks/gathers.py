"""The filters as peers for torch.compile: each output gathers its own taps.

Inductor turns the indices and weights into arithmetic, so nothing is padded or interleaved in
memory. Run eagerly, these forms are slow.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import peers

Taps = list[tuple[Tensor, Tensor | int]]  # an index and a weight for each output


class Gather(NamedTuple):
    doubles: bool  # or else it halves
    shift: int  # the weights along one axis are out of 2**shift
    taps: Callable[[Tensor, int], Taps]  # from the outputs' indices and the input's length


def _down(i: Tensor, n: int) -> Taps:
    before = [((2 * i - 2).abs(), 1), ((2 * i - 1).abs(), 4)]
    after = [(n - 1 - (n - 1 - 2 * i - k).abs(), weight) for k, weight in ((1, 4), (2, 1))]
    return [*before, (2 * i, 6), *after]


def _up_adjoint(i: Tensor, n: int) -> Taps:
    """For an even ``n``, like the next. What a filter read across a border is a heavier tap."""
    last = (i == n // 2 - 1).int()
    return [
        ((2 * i - 2).clamp(min=0), (i > 0).int() + (i == 1)),
        ((2 * i - 1).clamp(min=0), 4 * (i > 0).int()),
        (2 * i, 6 + last),
        (2 * i + 1, 4 + 4 * last),
        ((2 * i + 2).clamp(max=n - 1), 1 - last),
    ]


def _down_adjoint(j: Tensor, n: int) -> Taps:
    i, odd = j // 2, j % 2
    last = (i == n - 1).int()
    return [
        ((i - 1).clamp(min=0), (1 - odd) * ((i > 0).int() + (i == 1))),
        (i, torch.where(odd == 1, 4 + 4 * (i == 0).int(), 6 + last)),
        ((i + 1).clamp(max=n - 1), (1 - last) * (1 + 3 * odd)),
    ]


DOWN = Gather(doubles=False, shift=4, taps=_down)
UP_ADJOINT = Gather(doubles=False, shift=3, taps=_up_adjoint)
DOWN_ADJOINT = Gather(doubles=True, shift=4, taps=_down_adjoint)


def _taps(filter: Gather, x: Tensor, axis: int) -> Taps:
    n = x.shape[axis]
    index = torch.arange(2 * n if filter.doubles else (n + 1) // 2, device=x.device)
    shape = (-1, *[1] * (x.dim() - 1 - axis))
    return [
        (i, w if isinstance(w, int) else w.to(x.dtype).view(shape))
        for i, w in filter.taps(index, n)
    ]


def _total(terms: list[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def _along(filter: Gather, x: Tensor, axis: int) -> Tensor:
    return _total([x.index_select(axis, i) * w for i, w in _taps(filter, x, axis)])


def rows_first(filter: Gather, x: Tensor, rows: int) -> Tensor:
    """Two kernels, with the half-filtered image in memory between them."""
    return _along(filter, _along(filter, x, rows), rows + 1)


def columns_first(filter: Gather, x: Tensor, rows: int) -> Tensor:
    return _along(filter, _along(filter, x, rows + 1), rows)


def one_pass(filter: Gather, x: Tensor, rows: int) -> Tensor:
    """One kernel, in which each output reads all of its taps."""
    batch: list[Any] = [slice(None)] * rows
    across = _taps(filter, x, rows + 1)
    return _total(
        [
            _total([x[(*batch, i[:, None], j)] * u for j, u in across]) * w
            for i, w in _taps(filter, x, rows)
        ]
    )


Form = Callable[[Gather, Tensor, int], Tensor]


def apply(form: Form, filter: Gather, x: Tensor) -> Tensor:
    """To an (N, C, H, W) image in either memory format."""
    interleaved, shift = not x.is_contiguous(), 2 * filter.shift
    y, rows = (x.permute(0, 2, 3, 1), 1) if interleaved else (x, 2)
    if x.is_floating_point():
        y = form(filter, y, rows) / (1 << shift)
    else:
        total = form(filter, y.to(torch.int16), rows)
        # pyr_down's sum of bytes wraps in int16, but loses no bit.
        y = ((total + (1 << shift - 1)) >> shift).to(torch.uint8).to(x.dtype)
    return y.permute(0, 3, 1, 2) if interleaved else y


down = partial(apply, one_pass, DOWN)
gather = partial(apply, one_pass, UP_ADJOINT)
spread = partial(apply, columns_first, DOWN_ADJOINT)


def collapse_adjoint(grad: Tensor, levels: int) -> list[Tensor]:
    return [grad, *[grad := gather(grad) for _ in range(levels - 1)]]


def pyramid_adjoint(grads: Sequence[Tensor], *, of_bands: bool) -> Tensor:
    total = grads[-1]
    for grad in grads[-2::-1]:
        total = grad + spread(total - gather(grad) if of_bands else total)
    return total


def pyr_up(x: Tensor) -> Tensor:
    """Choosing between an even and an odd formula is quicker than a `Gather`'s weights."""

    def upsample(y: Tensor, axis: int) -> Tensor:
        index = torch.arange(2 * y.shape[axis], device=y.device)
        taps = ((index // 2 + shift).abs().clamp(max=y.shape[axis] - 1) for shift in (-1, 0, 1))
        before, centre, after = (y.index_select(axis, tap) for tap in taps)
        is_even = (index % 2 == 0).view(-1, *[1] * (y.dim() - 1 - axis))
        return torch.where(is_even, before + after + 6 * centre, 4 * (centre + after))

    return peers.separable(x, upsample)


Kept = list[tuple[Tensor, Any]]  # for each band, the penalty's derivative and the mean's divisor


def _derivative(form: peers.LossForm, band: Tensor) -> Tensor:
    if form.penalty == "l1":
        return band.sign().to(torch.int8)
    return 2 * band if form.penalty == "l2" else band / form.size(band)


def loss_and_derivatives(form: peers.LossForm, a: Tensor, b: Tensor) -> tuple[Tensor, Kept]:
    """The five-band loss, and all that its gradient needs."""
    bands = [*enumerate(peers.bands(a - b, 5, down, pyr_up)[:5])]
    kept = [(form.masked(_derivative(form, x), i), form.divisor(x, i)) for i, x in bands]
    return _total([form.mean(x, i) for i, x in bands]), kept


def loss_gradient(grad: Tensor, kept: Kept) -> Tensor:
    total = grad.new_zeros(())
    for derivative, divisor in reversed(kept):
        band = derivative * (grad / divisor).view(-1, 1, 1, 1)
        total = band + spread(total - gather(band))
    return total


class WithGradient(torch.autograd.Function):
    """Left to autograd, a gather's backward would scatter with atomics, so it is written out.

    ``forward`` returns its result and what ``backward`` needs for the first input's gradient.
    """

    @staticmethod
    def forward(ctx: Any, forward: Any, backward: Any, *inputs: Tensor) -> Any:
        result, ctx.kept = forward(*(x.detach() for x in inputs))
        ctx.gradient = backward
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return None, None, ctx.gradient(grad, ctx.kept), *[None] * len(ctx.needs_input_grad[3:])
