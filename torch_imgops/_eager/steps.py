"""The steps from one level of a pyramid to the next, in torch arithmetic."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .._runtime.backend import Dim
from . import adjoints, pieces
from .conversions import convert
from .resampling import add_upsampled, downsample, upsample
from .weights import added, wide_accumulator

_Filter = Callable[[Dim, Tensor, Tensor], None]
_WithBase = Callable[[Dim, Tensor, Tensor, Tensor], None]


class Steps(NamedTuple):
    """Each takes ``dim``, its result and its input, and then any base, of the input's dtype.

    A float32 or float64 base may be the result too.
    """

    down: _Filter
    add: _WithBase  # ``base + pyr_up(input)``, saturated, and then converted to the result's dtype
    subtract: _WithBase  # ``base - pyr_up(input)``
    down_adjoint: _Filter
    up_adjoint: _Filter
    pieces: int  # how much of a batch goes through all steps at once, to make up for their set-up


def convert_into(out: Tensor, image: Tensor) -> None:
    for piece, values in pieces.elementwise(wide_accumulator(image.dtype), out, image):
        piece.copy_(convert(values, out.dtype))


def _with_base(dim: Dim, out: Tensor, input: Tensor, base: Tensor, *, subtract: bool) -> None:
    if out is base:
        add_upsampled(out, input, dim, sign=-1 if subtract else 1)
        return
    converts = not subtract and out.dtype != base.dtype
    up = torch.empty_like(out, dtype=base.dtype) if converts else out
    upsample(up, input, dim, half_even=False)
    if up.is_floating_point():
        (torch.sub if subtract else torch.add)(base, up, out=up)
    else:
        for piece, fine in pieces.elementwise(wide_accumulator(up.dtype), up, base):
            piece.copy_(added(fine, piece, up.dtype, subtract=subtract))
    if converts:
        convert_into(out, up)


IN_TORCH = Steps(
    down=lambda dim, out, input: downsample(out, input, dim, half_even=False),
    add=partial(_with_base, subtract=False),
    subtract=partial(_with_base, subtract=True),
    down_adjoint=lambda dim, out, grad: adjoints.downsampling_adjoint(out, grad, dim),
    up_adjoint=lambda dim, out, grad: adjoints.upsampling_adjoint(out, grad, dim),
    pieces=16,
)
