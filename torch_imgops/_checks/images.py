"""Checks an image's axes, and the tensors that go with it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import dtypes
from .._core.calls import ImageCall
from .._core.filter import BORDERS, OPENCV_CENTER
from .._core.images import Dim, halved, image_size, with_size
from .._core.symbolic import is_certainly, is_known
from .dtypes import check_dtype, check_tensor
from .messages import shown

# These keep a flat image flat, which bands, blends and means rely on.
_FLAT_BORDERS = [name for name, (down, _) in BORDERS.items() if not down.zeros]


def check_choice(op: str, name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        *others, last = map(repr, choices)
        raise error(f"{op}: {name} must be {', '.join(others)} or {last}, got {shown(value)}")


def check_rounding(op: str, rounding: object) -> None:
    check_choice(op, "rounding", rounding, ("half_up", "half_even"))


def check_filter(op: str, border: str, center: float, *, takes_zeros: bool) -> None:
    known = BORDERS if takes_zeros else _FLAT_BORDERS
    if border not in known:
        names = border.split(",")
        if len(names) != 2 or not all(name in known for name in names):
            raise unknown_border(op, ValueError, border if len(names) != 2 else tuple(names))
    if not 0.25 <= center <= 0.5:
        raise ValueError(f"{op}: center must be from 0.25 to 0.5, got {center}")


def unknown_border(op: str, error: type[Exception], border: object) -> Exception:
    names = ", ".join(map(repr, _FLAT_BORDERS))
    return error(
        f"{op}: border must be {names} or a (rows, columns) pair; "
        f"only pyr_down and pyr_up also take 'zeros'; got {shown(border)}"
    )


def check_is_exact(op: str, call: ImageCall, dtype: torch.dtype) -> None:
    """Raise if the call would filter in an integer ``dtype`` with a centre other than OpenCV's."""
    if not dtype.is_floating_point and call.center != OPENCV_CENTER:
        raise TypeError(
            f"{op}: center={call.center} needs floats, since only 0.375 is exact in {dtype}; "
            "convert with .float()"
        )


def check_next_level(op: str, name: str, coarse: Tensor, fine: Tensor, axes: Dim) -> None:
    """Raise unless ``coarse`` has the shape and device of ``pyr_down(fine)``."""
    check_same_device(op, name, coarse, fine)
    shape = with_size(fine.shape, axes, halved(image_size(fine, axes)))
    if tuple(coarse.shape) != shape:
        raise ValueError(
            f"{op}: {name} must have shape {shape}, which halves {tuple(fine.shape)} on "
            f"dim={axes}, rounding up; got {tuple(coarse.shape)}"
        )


def check_levels_halve(op: str, pyramid: Sequence[Tensor], axes: Dim) -> None:
    """Raise as `check_next_level` would on any pair of levels, in a third of the time."""
    shape, device, (rows, columns) = list(pyramid[0].shape), pyramid[0].device, axes
    for i, level in enumerate(pyramid[1:], 1):
        shape[rows], shape[columns] = (shape[rows] + 1) // 2, (shape[columns] + 1) // 2
        if level.device != device or [*level.shape] != shape:
            check_next_level(op, f"pyramid[{i}]", level, pyramid[i - 1], axes)


def mixed_devices(op: str, device: torch.device, name: str, other: torch.device) -> RuntimeError:
    return RuntimeError(
        f"{op}: Expected all tensors to be on the same device, but got {name} on {other} "
        f"beside {device}"
    )


def check_same_device(op: str, name: str, tensor: Tensor, beside: Tensor) -> None:
    if tensor.device != beside.device:
        raise mixed_devices(op, beside.device, name, tensor.device)


def check_same_shape(op: str, name: str, tensor: Tensor, input: Tensor) -> None:
    check_same_device(op, name, tensor, input)
    if tensor.shape != input.shape:
        raise ValueError(
            f"{op}: {name} must have the shape of input, {tuple(input.shape)}, "
            f"got {tuple(tensor.shape)}"
        )


def broadcasts(shape: Sequence[int], to: Sequence[int]) -> bool:
    # Torch 2.9 cannot trace a zip of unequal lengths.
    sizes = [(shape[-i], to[-i]) for i in range(1, 1 + min(len(shape), len(to)))]
    differs = any(is_certainly(m != 1) and is_certainly(m != n) for m, n in sizes)
    return len(shape) <= len(to) and not differs


def check_broadcasts(
    op: str, name: str, mask: Tensor, image_name: str, image: Tensor, axes: Dim
) -> None:
    check_same_device(op, name, mask, image)
    if not broadcasts(mask.shape, image.shape):
        shape, hint = tuple(image.shape), ""
        if tuple(mask.shape) == (shape[0], *shape[2:]):
            hint = f"; give it a channel axis, with {name}[:, None]"
        elif tuple(mask.shape) == shape[:-1]:
            hint = f"; give it a channel axis, with {name}[..., None]"
        raise ValueError(
            f"{op}: {name} must broadcast to the shape of {image_name}, {shape}, "
            f"got {tuple(mask.shape)}{hint}"
        )
    if kept := _other_alignment(mask.shape, image.shape, axes):
        added = ["None"] * (image.dim() - mask.dim())
        first, last = (", ".join([":"] * n + added) for n in (kept, 0))
        raise ValueError(
            f"{op}: {name} of shape {tuple(mask.shape)} could line up with the first axes of "
            f"{image_name}, {tuple(image.shape)}, or with the last; add an axis to say which: "
            f"{name}[{first}] for the first, or {name}[{last}] for the last"
        )


def _other_alignment(mask: Sequence[int], image: Sequence[int], axes: Dim) -> int:
    """Return how many of the mask's axes could as well be the image's first ones, or 0.

    A reading that moves the mask onto the rows alone, or the columns alone, does not count: an
    (H, W) mask is clear even where H happens to be the count of channels.
    """

    def extent(sizes: Sequence[int]) -> list[bool]:
        return [not is_known(n == 1) for n in sizes]

    if not (missing := [1] * (len(image) - len(mask))):
        return 0
    usual = extent([*missing, *mask])
    for kept in range(1, len(mask) + 1):
        sizes = [*mask[:kept], *missing, *mask[kept:]]
        spans = extent(sizes)
        fits = all(is_known(m == 1) or is_known(m == n) for m, n in zip(sizes, image, strict=True))
        is_likely = spans[axes[0]] == spans[axes[1]] or all(spans[i] == usual[i] for i in axes)
        if fits and is_likely and spans != usual:
            return kept
    return 0


def image_axes(op: str, input: Tensor, call: ImageCall, name: str = "input") -> Dim:
    """Check the call's `Filtering`, and return the row and column axes counted from the front."""
    check_filter(op, call.border, call.center, takes_zeros=call.takes_zeros)
    return check_axes(op, name, input, call.dim)


def check_axes(op: str, name: str, input: Tensor, dim: Sequence[int]) -> Dim:
    """Return the row and column axes, counted from the front."""
    shape, rank = input.shape, input.dim()
    if rank < 2:
        raise ValueError(f"{op}: {name} must have at least 2 axes, got shape {tuple(input.shape)}")
    if len(dim) != 2 or min(dim) < -rank or max(dim) >= rank or (dim[0] - dim[1]) % rank == 0:
        raise ValueError(
            f"{op}: dim must name two different axes from {-rank} to {rank - 1}, got {tuple(dim)}"
        )
    rows, columns = dim[0] % rank, dim[1] % rank
    if is_certainly(shape[rows] == 0) or is_certainly(shape[columns] == 0):
        raise ValueError(
            f"{op}: {name} must have at least one row and one column, "
            f"got shape {tuple(input.shape)} with dim={tuple(dim)}"
        )
    return rows, columns


def check_gradient_call(op: str, call: Any, *wanted: torch.dtype | None) -> Dim:
    """Check a backward's ``grad``, its ``compute`` and the ``wanted`` dtypes. Return the axes."""
    check_tensor(op, "grad", call.grad, dtypes.FLOATS)
    check_dtype(op, "compute", call.compute, (torch.float32, torch.float64))
    for dtype in filter(None, wanted):
        check_dtype(op, "a gradient's dtype", dtype, dtypes.FLOATS)
    return image_axes(op, call.grad, call, "grad")
