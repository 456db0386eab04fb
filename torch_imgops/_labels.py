"""Moves masks, boxes and keypoints along with an image that is doubled or halved.

Pixel i of the smaller image is pixel 2i of the larger, at odd sizes too. A keypoint counts pixels,
so it only scales. A box's edges lie between pixels, with the centre of pixel i at i + 1/2.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms.v2.functional import clamp_bounding_boxes, convert_bounding_box_format

from ._tv_tensors import as_kind_of, plain

_Format = tv_tensors.BoundingBoxFormat


class Scaling(NamedTuple):
    factor: float
    mask: Callable[[Tensor], Tensor]
    pixel: Callable[[Any], Any]  # moves an index
    edge: Callable[[Any], Any]  # where the pixels from a whole edge on start; also an image's side


def _doubled_mask(mask: Tensor) -> Tensor:
    """Return the mask at twice the size. A pixel between two takes the even one, for no bias."""
    *batch, height, width = mask.shape
    doubled = mask.new_empty(*batch, 2 * height, 2 * width)
    doubled.view(*batch, height, 2, width, 2).copy_(mask[..., None, :, None])
    doubled[..., 3:-1:4, :] = doubled[..., 4::4, :]
    doubled[..., 3:-1:4] = doubled[..., 4::4]
    return doubled


DOUBLING = Scaling(2, _doubled_mask, pixel=lambda i: 2 * i, edge=lambda e: 2 * e)
HALVING = Scaling(
    0.5, lambda mask: mask[..., ::2, ::2].clone(), pixel=lambda i: i // 2, edge=lambda e: e - e // 2
)


def moved(op: str, scaling: Scaling, labels: Any) -> Any:
    """Return boxes or keypoints, moved to the doubled or halved canvas."""
    values, canvas_size = plain(labels), tuple(map(scaling.edge, labels.canvas_size))
    is_float = values.is_floating_point()
    if not is_float and max(canvas_size) > torch.iinfo(values.dtype).max:
        raise TypeError(
            f"{op}: {values.dtype} cannot hold coordinates on a canvas of {canvas_size}; "
            "convert them with .to(torch.int64)"
        )
    if isinstance(labels, tv_tensors.KeyPoints):
        values = values * scaling.factor if is_float else scaling.pixel(values)
    elif is_float:
        values = _float_boxes(scaling.factor, labels, canvas_size)
    else:
        values = _integer_boxes(scaling.edge, values, labels.format)
    return wrapped(values, labels, canvas_size=canvas_size)


def wrapped(values: Tensor, like: Any, **changes: Any) -> Any:
    """Return ``tv_tensors.wrap(values, like=like, **changes)``, which Dynamo does not trace."""
    if not torch.compiler.is_dynamo_compiling():
        return tv_tensors.wrap(values, like=like, **changes)
    result = as_kind_of(like, values)
    if isinstance(like, tv_tensors.BoundingBoxes):
        changes |= {"format": like.format, "clamping_mode": like.clamping_mode}
    for name, value in changes.items():
        setattr(result, name, value)
    return result


def _integer_boxes(edge: Callable[[Tensor], Tensor], boxes: Tensor, format: Any) -> Tensor:
    """Return the moved boxes. torchvision's own way back from a centre would shift an odd one."""
    if format is _Format.XYXY:
        return edge(boxes)
    (point, size), is_centre = boxes.chunk(2, -1), int(format is _Format.CXCYWH)
    corner = point - is_centre * (size // 2)
    first, last = edge(corner), edge(corner + size)
    size = last - first
    return torch.cat([first + is_centre * (size // 2), size], -1)


def _float_boxes(factor: float, boxes: Any, canvas_size: tuple[int, ...]) -> Tensor:
    before: Tensor = plain(boxes)
    format = boxes.format
    after, scaled = before * factor, before * factor
    # Other formats have one point, and then sizes and any angle.
    after[..., : None if format in (_Format.XYXY, _Format.XYXYXYXY) else 2] += (1 - factor) / 2
    if before.shape[-1] == 5:
        after[..., -1] = scaled[..., -1] = before[..., -1]
    if boxes.clamping_mode is None:
        return after
    # That shift can push a box just over the border, and SanitizeBoundingBoxes would then drop it.
    # A rotated one goes without the shift, since clamping it would reorder its corners.
    is_rotated = tv_tensors.is_rotated_bounding_format(format)
    held: Tensor = (
        scaled if is_rotated else clamp_bounding_boxes(after, format, canvas_size, "hard")
    )
    was_inside = _is_inside(before, format, boxes.canvas_size)
    return held.where(was_inside & ~_is_inside(after, format, canvas_size), after)


def _is_inside(boxes: Tensor, format: Any, canvas_size: tuple[int, ...]) -> Tensor:
    by_corners = _Format.XYXYXYXY if tv_tensors.is_rotated_bounding_format(format) else _Format.XYXY
    corners: Tensor = convert_bounding_box_format(boxes, format, by_corners)
    (height, width), x, y = canvas_size, corners[..., 0::2], corners[..., 1::2]
    return ((x >= 0) & (x <= width) & (y >= 0) & (y <= height)).all(-1, keepdim=True)
