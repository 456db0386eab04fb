"""The ops as modules. Pickles store these classes by name, with their attributes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _pyramid

__all__ = ["PyrUp"]


class PyrUp(torch.nn.Module):
    """`torch_imgops.pyr_up` as a layer, with the same arguments. It has no parameters.

    A ``size`` given in the call overrides the layer's, as when a decoder must match a skip
    connection.

    Example:
        >>> up = PyrUp()
        >>> x = torch.zeros(1, 3, 4, 6)
        >>> up(x).shape, up(x, (7, 12)).shape
        (torch.Size([1, 3, 8, 12]), torch.Size([1, 3, 7, 12]))
    """

    def __init__(
        self,
        size: Sequence[int] | None = None,
        *,
        dim: Sequence[int] = (-2, -1),
        rounding: str = "half_up",
    ) -> None:
        super().__init__()
        self.size = size
        self.dim = dim
        self.rounding = rounding

    def forward(self, input: Tensor, size: Sequence[int] | None = None) -> Tensor:
        size = self.size if size is None else size
        return _pyramid.pyr_up(input, size, dim=self.dim, rounding=self.rounding)

    def extra_repr(self) -> str:
        return f"size={self.size}, dim={self.dim}, rounding={self.rounding!r}"
