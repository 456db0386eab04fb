"""A call of each kind of op, as one record from the public function to the planner.

A record's fields are its schema's arguments, in their order. None has a default, so that whoever
makes a call states every option.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypedDict, TypeVar

import torch
from torch import Tensor

from . import dtypes
from .filter import Filters, filters_of
from .images import Dim, Size, image_size

Operand = Tensor | float
_Self = TypeVar("_Self", bound="Call")


class Call:
    def inputs(self) -> Sequence[Any]:
        """Return what autograd gives gradients to, in order. No tensor is within a list."""
        return tuple(vars(self).values())

    def tensors(self) -> list[Tensor]:
        return [x for x in self.inputs() if isinstance(x, Tensor)]

    def replace(self: _Self, **changes: Any) -> _Self:
        return type(self)(**vars(self) | changes)


@dataclass
class PointwiseCall(Call):
    input: Tensor
    other: Operand

    @property
    def result_dtype(self) -> torch.dtype | None:
        """Return the dtype that the caller asks for, if any."""
        return None


@dataclass
class ConvertingCall(PointwiseCall):
    out_dtype: torch.dtype | None

    @property
    def result_dtype(self) -> torch.dtype | None:
        return self.out_dtype


@dataclass
class OutCall(PointwiseCall):
    out: Tensor

    @property
    def result_dtype(self) -> torch.dtype | None:
        return self.out.dtype


@dataclass
class PointwiseGradientCall(Call):
    grad: Tensor
    input: Tensor
    other: Operand
    formula: str
    compute: torch.dtype
    input_grad: torch.dtype | None  # None where the gradient is not wanted
    other_grad: torch.dtype | None

    @property
    def wanted(self) -> tuple[torch.dtype | None, ...]:
        return self.input_grad, self.other_grad


class ReductionCall(Call):
    input: Tensor
    dim: Size | None
    keepdim: bool

    @property
    def operands(self) -> tuple[Any, ...]:
        return (self.input,)

    @property
    def result_dtype(self) -> torch.dtype | None:
        """Return the dtype that the caller asks for, if any."""
        return None


@dataclass
class ExtremeCall(ReductionCall):
    input: Tensor
    dim: Size | None
    keepdim: bool


@dataclass
class ComparisonCall(ReductionCall):
    input: Tensor
    other: Operand
    dim: Size | None
    keepdim: bool

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.input, self.other


@dataclass
class LargestDistanceCall(ComparisonCall):
    out_dtype: torch.dtype | None

    @property
    def result_dtype(self) -> torch.dtype | None:
        return self.out_dtype


@dataclass
class CountCall(ReductionCall):
    input: Tensor
    other: Operand
    threshold: float
    dim: Size | None
    keepdim: bool

    @property
    def operands(self) -> tuple[Any, ...]:
        return self.input, self.other


class Filtering(TypedDict):
    """The options that a call hands on to each call of its definition and its gradient."""

    dim: Size
    border: str
    center: float


# Every schema of an image op ends with these, after a `*`.
FILTER_OPTIONS = 'str border="reflect", float center=0.375'


class ImageCall(Call):
    """A call that filters. Its first tensor has the image's rank."""

    dim: Size
    border: str
    center: float
    takes_zeros: ClassVar = False  # as a border

    @property
    def filtering(self) -> Filtering:
        return {"dim": self.dim, "border": self.border, "center": self.center}

    @property
    def filters(self) -> Filters:
        return filters_of(self.border, self.center)

    @property
    def axes(self) -> Dim:
        """Ask for these and the filters only once the call has been checked."""
        rank = self.inputs()[0].dim()
        return self.dim[0] % rank, self.dim[1] % rank


class FilterCall(ImageCall):
    """A call of pyr_up, pyr_down or an adjoint."""

    takes_zeros: ClassVar = True


@dataclass
class PyrUpCall(FilterCall):
    input: Tensor
    size: Size | None
    dim: Size
    rounding: str
    border: str
    center: float


@dataclass
class PyrDownCall(FilterCall):
    input: Tensor
    dim: Size
    rounding: str
    border: str
    center: float


@dataclass
class AdjointCall(FilterCall):
    grad: Tensor
    input_size: Size
    dim: Size
    border: str
    center: float


@dataclass
class UpAddCall(ImageCall):
    input: Tensor
    base: Tensor
    dim: Size
    subtract: bool
    border: str
    center: float


@dataclass
class PyramidCall(ImageCall):
    input: Tensor
    levels: int
    dim: Size
    border: str
    center: float


@dataclass
class CollapseCall(ImageCall):
    pyramid: Sequence[Tensor]
    dim: Size
    out_dtype: torch.dtype | None
    border: str
    center: float

    def inputs(self) -> Sequence[Any]:
        return self.pyramid

    @property
    def compute(self) -> torch.dtype:
        return dtypes.of_sum([level.dtype for level in self.pyramid])


@dataclass
class PyramidGradientCall(ImageCall):
    """The call for an image's gradient, from those of its Gaussian levels, or of its bands."""

    grads: Sequence[Tensor]
    dim: Size
    of_bands: bool
    border: str
    center: float

    def inputs(self) -> Sequence[Any]:
        return self.grads


@dataclass
class ScaleCall(ImageCall):
    input: Tensor
    gains: Tensor | Sequence[float]
    dim: Size
    out_dtype: torch.dtype | None
    border: str
    center: float

    @property
    def compute(self) -> torch.dtype:
        return dtypes.of_bands(*[x.dtype for x in self.tensors()])

    def factors(self) -> list[Any]:
        return level_factors(self.gains, self.compute)


@dataclass
class ScaleInRangeCall(ScaleCall):
    rank: int  # of one image, which has a range of its own


class JobGradientCall(ImageCall):
    # From forward: the Gaussian levels, from 1 on, of the image and then the mask, of those two
    # that the call has. Without them, or in another layout than its own, a plan makes them again.
    kept: Sequence[Tensor]

    def inputs(self) -> Sequence[Any]:
        return *[x for x in vars(self).values() if x is not self.kept], *self.kept


@dataclass
class ScaleGradientCall(JobGradientCall):
    """The call for the gradients of the image, and of the gains with the image's axes.

    One that is not wanted is empty.
    """

    grad: Tensor
    input: Tensor | None  # given if the gains' gradient is wanted
    gains: Tensor | Sequence[float]
    dim: Size
    compute: torch.dtype
    input_grad: torch.dtype | None  # None if the gradient is not wanted
    kept: Sequence[Tensor]
    border: str
    center: float


def level_factors(gains: Any, compute: torch.dtype) -> list[Any]:
    """Return a factor for each Gaussian level, so that they collapse as the scaled bands do."""
    if isinstance(gains, Tensor):
        gains = gains.to(compute).unbind()
    return [gains[0], *[gains[i] - gains[i - 1] for i in range(1, len(gains))]]


@dataclass
class BlendCall(ImageCall):
    input: Tensor
    other: Tensor
    mask: Tensor
    levels: int
    dim: Size
    out_dtype: torch.dtype | None
    border: str
    center: float

    @property
    def compute(self) -> torch.dtype:
        return dtypes.of_bands(self.input.dtype, self.other.dtype, self.mask.dtype)


@dataclass
class BlendGradientCall(JobGradientCall):
    """The call for the gradients of the input, the other image, and the mask.

    One that is not wanted is empty.
    """

    grad: Tensor
    input: Tensor | None  # the images are given if the mask's gradient is wanted
    other: Tensor | None
    mask: Tensor | None  # and this if an image's is
    levels: int
    dim: Size
    compute: torch.dtype
    input_grad: torch.dtype | None  # None where the gradient is not wanted
    other_grad: torch.dtype | None
    usable: Tensor | None  # uint8, and 0 where forward counted the images as equal
    mask_shape: Size  # of its gradient, with the images' rank
    kept: Sequence[Tensor]
    border: str
    center: float


@dataclass
class StackCall(ImageCall):
    images: Tensor
    weights: Tensor
    levels: int
    dim: Size  # counts the first axis of ``images``, which the result lacks
    out_dtype: torch.dtype | None
    border: str
    center: float

    @property
    def compute(self) -> torch.dtype:
        return dtypes.of_bands(self.images.dtype, self.weights.dtype)


@dataclass
class StackGradientCall(JobGradientCall):
    """The call for the gradients of the images and the weights. One that is not wanted is empty."""

    grad: Tensor  # with a first axis of 1
    images: Tensor | None  # given if the weights' gradient is wanted
    weights: Tensor  # with the images' rank, and their count of layers
    levels: int
    dim: Size
    compute: torch.dtype
    images_grad: torch.dtype | None  # None if the gradient is not wanted
    kept: Sequence[Tensor]
    border: str
    center: float


@dataclass
class FillCall(ImageCall):
    input: Tensor
    valid: Tensor
    dim: Size
    border: str
    center: float

    @property
    def compute(self) -> torch.dtype:
        return dtypes.of_bands(self.input.dtype)


def listed(operand: Any) -> list[Any]:
    return operand if isinstance(operand, list) else [operand]


@dataclass
class StitchCall(Call):
    """Its tiles are a batch or a list. It has None, one mask or, beside a list, a list of those."""

    tiles: Any
    offsets: Size  # the row and the column of each tile in turn
    levels: int
    valid: Any
    size: Size | None
    dim: Size  # counts a batch's first axis, which the result lacks
    out_dtype: torch.dtype | None

    def inputs(self) -> Sequence[Any]:
        return *listed(self.tiles), *listed(self.valid)

    @property
    def is_batch(self) -> bool:
        return isinstance(self.tiles, Tensor)

    @property
    def first(self) -> Tensor:
        """Return the batch, or else the first tile."""
        return listed(self.tiles)[0]  # type: ignore[no-any-return]

    @property
    def compute(self) -> torch.dtype:
        return dtypes.of_bands(self.first.dtype)

    @property
    def axes(self) -> Dim:
        """Return the row and column axes, counted from the end, so that they fit the result too."""
        rank = self.first.dim()
        return self.dim[0] % rank - rank, self.dim[1] % rank - rank

    @property
    def sizes(self) -> list[tuple[int, int]]:
        if self.is_batch:
            return [image_size(self.tiles, self.dim)] * (len(self.offsets) // 2)
        return [image_size(x, self.dim) for x in self.tiles]

    @property
    def masks(self) -> list[Tensor]:
        return [x for x in listed(self.valid) if x is not None]


StitchCallT = TypeVar("StitchCallT", bound=StitchCall)


@dataclass
class StitchGradientCall(StitchCall):
    """The call for the tiles' gradients: one for a batch, or else one for each."""

    grad: Tensor
    clamped: Tensor  # uint8, and not 0 where forward moved a pixel to a bound

    def inputs(self) -> Sequence[Any]:
        return *super().inputs(), self.grad, self.clamped


@dataclass
class LossCall(ImageCall):
    input: Tensor
    target: Tensor
    levels: int
    weights: Sequence[float] | None
    dim: Size
    mask: Tensor | None
    penalty: str
    eps: float
    reduction: str
    mask_mode: str
    border: str
    center: float


@dataclass
class FusedLossCall(ImageCall):
    input: Tensor
    target: Tensor
    mask: Tensor | None
    weights: Sequence[float]  # one for each level
    eps: float
    dim: Size
    penalty: str
    reduction: str
    mask_mode: str
    mask_peak: Tensor | None  # its greatest value for each loss, if the mask must be rescaled
    for_backward: bool
    border: str
    center: float

    @property
    def takes_means(self) -> bool:
        """Return whether each Gaussian level is the mean of the valid pixels."""
        return self.mask is not None and self.mask_mode == "valid"

    @property
    def leaves_mask(self) -> bool:
        """Return whether backward applies the mask. Signs can show only where that is zero."""
        has_shades = self.mask is not None and self.mask.dtype != torch.bool
        return self.takes_means or (has_shades and self.penalty == "l1")


class LossResults(NamedTuple):
    """What the fused loss returns. All but the loss are for backward, and are None without it."""

    loss: Tensor  # 1-d if there is one for each sample
    # The penalty's, at the first band, times the mask unless the call leaves that to backward.
    # For L1 they are int8 signs.
    derivatives: Any = None
    coarse_grad: Any = None  # the loss's gradient by Gaussian level 1; empty if there is none
    reciprocal: Any = None  # with a mask, of its rescaled sum for each loss, or 0 for none
    coarse_mask: Any = None  # for means, level 1 of the mask's pyramid, if there is one


@dataclass
class LossGradientCall(ImageCall):
    """The call for the loss's gradient by ``input - target``."""

    grad: Tensor
    derivatives: Tensor
    coarse_grad: Tensor
    reciprocal: Tensor | None
    mask: Tensor | None
    weight: float  # of the first band
    dim: Size
    dtype: torch.dtype
    coarse_mask: Tensor | None
    mask_peak: Tensor | None
    border: str
    center: float

    @property
    def axes(self) -> Dim:
        return self.dim[0] % self.derivatives.dim(), self.dim[1] % self.derivatives.dim()
