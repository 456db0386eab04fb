"""The public pyramid functions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ._checks import arguments
from ._checks.loss import check_form
from ._core.calls import CollapseCall, LossCall, PyramidCall, PyrDownCall, PyrUpCall
from ._core.filter import OPENCV_CENTER, opencv_options
from ._core.symbolic import is_jit_tracing
from ._ops import filters, loss, pyramids
from ._tv_tensors import like, plain, plain_beside


def pyr_up(
    input: Tensor,
    size: Sequence[int] | None = None,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """Double an image's height and width with OpenCV's Gaussian, as ``cv2.pyrUp`` does.

    Along each axis, ``y[2i] = (x[i-1] + 6 x[i] + x[i+1]) / 8`` and
    ``y[2i+1] = (x[i] + x[i+1]) / 2``, with the border mirrored at the start and repeated at the
    end. The result is rounded once, and keeps the input's dtype and memory order.

    Args:
        input: uint8, int8, uint16, int16, int32 or a 16- to 64-bit float, with any strides.
        size: the result's ``(height, width)``. A side of n may become 2n-1, 2n (the default) or
            2n+1. OpenCV's ``dstsize`` has the two the other way round.
        dim: the row and column axes; ``(-3, -2)`` for ``(..., H, W, C)``. All others are batches.
        rounding: for integers, ``"half_up"`` as ``cv2.pyrUp``, or ``"half_even"`` as
            ``cv::cuda::pyrUp``.
        border, center: as for `pyr_down`. A side of 2n+1 takes only the defaults.

    Example:
        >>> pyr_up(torch.tensor([[0, 64, 128]], dtype=torch.uint8))
        tensor([[ 16,  32,  64,  96, 120, 128],
                [ 16,  32,  64,  96, 120, 128]], dtype=torch.uint8)
    """
    filter = arguments.border_and_center("pyr_up", border, center)
    if size is None and arguments.are_usual(input, dim, rounding):
        return filters.PYR_UP(PyrUpCall(input, size, dim, rounding, *filter))  # type: ignore[no-any-return]
    size, dim = arguments.filter_options("pyr_up", input, size, dim, rounding)
    call = PyrUpCall(plain(input), size, dim, rounding, *filter)
    if size is not None and is_jit_tracing() and any(isinstance(n, Tensor) for n in size):
        return like(filters.pyr_up_to_traced_size(call), input)
    return like(filters.PYR_UP(call), input)


def pyr_down(
    input: Tensor,
    *,
    dim: Sequence[int] = (-2, -1),
    rounding: str = "half_up",
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """Blur an image with OpenCV's Gaussian and keep every other pixel, as ``cv2.pyrDown`` does.

    Along each axis, ``y[i] = (x[2i-2] + 4 x[2i-1] + 6 x[2i] + 4 x[2i+1] + x[2i+2]) / 16``, with the
    borders mirrored about the edge pixels. A side of n becomes ``(n + 1) // 2``. The result is
    rounded once, and keeps the input's dtype and memory order.

    Args:
        input: uint8, int8, uint16, int16, int32 or a 16- to 64-bit float, with any strides.
        dim: the row and column axes; ``(-3, -2)`` for ``(..., H, W, C)``. All others are batches.
        rounding: for integers, ``"half_up"`` as ``cv2.pyrDown``, or ``"half_even"``.
        border: what lies left of ``a b c``: ``c b`` for ``"reflect"``, ``b a`` for ``"symmetric"``,
            ``a a`` for ``"replicate"``, the row's last two for ``"circular"``, or ``0 0`` for
            ``"zeros"``, which no function takes but this and `pyr_up`. A pair names one for the
            rows and one for the columns: a 360° panorama takes ``("reflect", "circular")``.
        center: the middle tap ``c``, from 0.25 to 0.5, of ``1/4 - c/2, 1/4, c, 1/4, 1/4 - c/2``.
            Integers take only the default, which is OpenCV's.

    Example:
        >>> pyr_down(torch.tensor([[0, 16, 32, 48, 64]], dtype=torch.uint8))
        tensor([[12, 32, 52]], dtype=torch.uint8)
    """
    filter = arguments.border_and_center("pyr_down", border, center)
    if arguments.are_usual(input, dim, rounding):
        return filters.PYR_DOWN(PyrDownCall(input, dim, rounding, *filter))  # type: ignore[no-any-return]
    _, dim = arguments.filter_options("pyr_down", input, None, dim, rounding)
    return like(filters.PYR_DOWN(PyrDownCall(plain(input), dim, rounding, *filter)), input)


# Pickled torch.fx traces of format 1 call these two by name.
def _check_image(op: str, input: Tensor, dim: Sequence[int]) -> torch.dtype:
    return pyramids.check_image(op, PyramidCall(input, 1, dim, *opencv_options()))[1]


def _check_levels(op: str, pyramid: Sequence[Tensor], dim: Sequence[int]) -> torch.dtype:
    return pyramids.check_levels(CollapseCall(pyramid, dim, None, *opencv_options()))[1]


def _levels(
    name: str, op: Any, input: Tensor, count: int, dim: Sequence[int], *filter: Any
) -> list[Tensor]:
    arguments.tensor(name, "input", input)
    count, dim = arguments.levels(name, count), arguments.integers(name, "dim", dim)
    levels = op(PyramidCall(plain(input), count, dim, *arguments.border_and_center(name, *filter)))
    if type(input) is Tensor and type(levels) is list:
        return levels
    # Under torch.fx an op returns one proxy, whose length the caller could not ask.
    return [like(levels[i], input) for i in range(count)]


def gaussian_pyramid(
    input: Tensor,
    levels: int,
    *,
    dim: Sequence[int] = (-2, -1),
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> list[Tensor]:
    """``input`` itself, and then `pyr_down` of each level in turn.

    Args:
        input: an image that `pyr_down` takes.
        levels: the length of the list, from 1 to 32. A side that has reached 1 stays there.
        dim: the row and column axes.
        border, center: as for `pyr_down`.

    Example:
        >>> [tuple(level.shape) for level in gaussian_pyramid(torch.zeros(2, 11), 4)]
        [(2, 11), (1, 6), (1, 3), (1, 2)]
    """
    op = pyramids.GAUSSIAN_PYRAMID
    return [input, *_levels("gaussian_pyramid", op, input, levels, dim, border, center)[1:]]


def laplacian_pyramid(
    input: Tensor,
    levels: int,
    *,
    dim: Sequence[int] = (-2, -1),
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> list[Tensor]:
    """Split an image into bands: each Gaussian level minus `pyr_up` of the next, then the last.

    8-bit images get int16 levels and 16-bit ones int32, so `collapse_pyramid` gives back exactly
    the image. Floats keep their dtype.

    Args:
        input: uint8, int8, uint16, int16 or a 16- to 64-bit float, of any size down to 1x1.
        levels: the length of the list, from 1 to 32. The low-pass counts as one.
        dim: the row and column axes.
        border, center: as for `pyr_down`.

    Example:
        >>> laplacian_pyramid(torch.tensor([[0, 255, 0]], dtype=torch.uint8), 2)
        [tensor([[-128,  127, -128]], dtype=torch.int16), tensor([[128, 128]], dtype=torch.int16)]
    """
    op = pyramids.LAPLACIAN_PYRAMID
    return _levels("laplacian_pyramid", op, input, levels, dim, border, center)


def collapse_pyramid(
    pyramid: Sequence[Tensor],
    *,
    dim: Sequence[int] = (-2, -1),
    out_dtype: torch.dtype | None = None,
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """The inverse of `laplacian_pyramid`: from the last level on, upsample and add the band.

    The levels are promoted to one dtype, as in a sum of them, and the work is done in that dtype.
    Integer sums saturate at each level. To scale bands, take the pyramid of a float image: integer
    bands make up for a rounding that a float collapse does not repeat.

    Args:
        pyramid: the levels, finest first, each the shape of `pyr_down` of the one before.
        dim: the row and column axes.
        out_dtype: an integer or float dtype to convert the result to. For an integer one, values
            are rounded to nearest, ties to even, and saturated, and NaN gives 0.
        border, center: those that the pyramid was made with.

    Example:
        >>> image = torch.tensor([[0, 200, 0]], dtype=torch.uint8)
        >>> collapse_pyramid(laplacian_pyramid(image, 2))
        tensor([[  0, 200,   0]], dtype=torch.int16)
        >>> band, low = laplacian_pyramid(image.float(), 2)
        >>> collapse_pyramid([1.75 * band, low], out_dtype=torch.uint8)
        tensor([[  0, 255,   0]], dtype=torch.uint8)
    """
    op = "collapse_pyramid"
    pyramid, dim = arguments.list_of_levels(op, pyramid), arguments.integers(op, "dim", dim)
    arguments.optional_dtype(op, out_dtype)
    filter = arguments.border_and_center(op, border, center)
    levels = [plain_beside(pyramid[0], x) for x in pyramid]
    return like(pyramids.COLLAPSE_PYRAMID(CollapseCall(levels, dim, out_dtype, *filter)), *pyramid)


def laplacian_loss(
    input: Tensor,
    target: Tensor,
    levels: int = 5,
    *,
    weights: Sequence[float] | None = None,
    dim: Sequence[int] = (-2, -1),
    mask: Tensor | None = None,
    penalty: str = "l1",
    eps: float = 1e-3,
    reduction: str = "mean",
    mask_mode: str = "valid",
    border: str | Sequence[str] = "reflect",
    center: float = OPENCV_CENTER,
) -> Tensor:
    """The weighted sum of ``mean(|level|)`` over ``laplacian_pyramid(input - target, levels)``.

    The low-pass counts as a level. So the five-band loss of matting and frame interpolation, which
    leaves it out, is ``levels=6, weights=(1, 1, 1, 1, 1, 0)``, and not ``levels=5``.

    It is computed and returned in float32, or in float64 if ``input`` or ``target`` is. Both get
    gradients.

    Args:
        input: a 16- to 64-bit float image.
        target: one of the same shape. Its dtype and memory order may differ.
        levels: from 1 to 32. One level gives the plain L1 loss.
        weights: a number for each level, finest first. All are 1 by default.
        dim: the row and column axes.
        mask: weights for the pixels in each mean: bool, integer or float, not negative, and
            broadcast to ``input``. What lies under a zero has no effect, even if it is NaN. An
            empty mask gives 0. It gets no gradient.
        penalty: ``"l1"``, ``"l2"`` for the square, or ``"charbonnier"`` for
            ``sqrt(x * x + eps * eps)``.
        eps: positive. Only ``"charbonnier"`` uses it.
        reduction: ``"mean"`` for a scalar, or ``"none"`` for a loss for each entry of the first
            axis, over its own mask.
        mask_mode: ``"valid"`` builds the pyramid from the valid pixels alone. ``"sampled"`` is the
            form of matting code: the pyramid of all pixels, weighted at level i by every
            ``2**i``-th row and column of the mask.
        border, center: as for `pyr_down`.

    Example:
        >>> x, zeros = torch.tensor([[[0.0, 4.0, 0.0]], [[1.0, 1.0, 1.0]]]), torch.zeros(2, 1, 3)
        >>> laplacian_loss(x, zeros, 2, weights=(1, 0.5), reduction="none")
        tensor([3.0000, 0.5000])
        >>> laplacian_loss(x, zeros, 1, mask=torch.tensor([False, True, False]), penalty="l2")
        tensor(8.5000)
    """
    op = "laplacian_loss"
    arguments.tensor(op, "input", input)
    arguments.tensor(op, "target", target)
    if mask is not None:
        arguments.tensor(op, "mask", mask)
    levels, dim = arguments.levels(op, levels), arguments.integers(op, "dim", dim)
    weights = arguments.weights(op, weights, levels)
    form = penalty, check_form(op, penalty, eps, reduction, mask_mode), reduction, mask_mode
    filter = arguments.border_and_center(op, border, center)
    target, mask = plain_beside(input, target), plain_beside(input, mask)
    call = LossCall(plain(input), target, levels, weights, dim, mask, *form, *filter)
    return loss.LAPLACIAN_LOSS(call)  # type: ignore[no-any-return]
