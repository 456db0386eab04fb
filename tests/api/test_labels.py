"""Masks, boxes and keypoints stay on the content of an image that is doubled or halved."""

import pytest
import torch
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2

from tests.support import short
from torch_imgops.transforms import PyrDown, PyrUp

each_way = pytest.mark.parametrize("transform", [PyrUp(), PyrDown()], ids=["up", "down"])
FORMATS = [format.name for format in tv_tensors.BoundingBoxFormat]


def boxes_of(values, size, format="XYXY", source="XYXY", **options):
    boxes = tv_tensors.BoundingBoxes(values, format=source, canvas_size=size, **options)
    return v2.ConvertBoundingBoxFormat(format)(boxes)


def centroid(plane):
    """As (x, y), with the centre of pixel i at i + 1/2."""
    plane = plane.double()
    sums = plane.sum(0), plane.sum(1)
    return [((torch.arange(len(x)) + 0.5) * x).sum().item() / x.sum().item() for x in sums]


@pytest.mark.parametrize("kind", [PyrUp, PyrDown])
@pytest.mark.parametrize("size", [(96, 96), (101, 91)], ids=str)
def test_a_float_box_and_a_keypoint_follow_a_square_through_three_steps(kind, size):
    image = torch.zeros(1, *size)
    image[0, 40:49, 37:50] = 1
    sample = (
        tv_tensors.Image(image),
        boxes_of([[37.0, 40, 50, 49]], size, "CXCYWH"),
        tv_tensors.KeyPoints([[43.0, 44]], canvas_size=size),
    )
    image, boxes, points = v2.Compose([kind()] * 3)(*sample)
    assert boxes.canvas_size == points.canvas_size == image.shape[-2:]
    (x, y, width, height), factor = boxes[0].tolist(), 8 if kind is PyrUp else 1 / 8
    assert [x, y] == pytest.approx(centroid(image[0]), abs=1e-6)
    assert (points[0] + 0.5).tolist() == [x, y]
    assert (width, height) == (13 * factor, 9 * factor)


def test_a_doubled_mask_has_no_bias():
    """Over squares that start and end at even and at odd pixels."""
    squares = torch.zeros(4, 1, 20, 20)
    for square, (start, stop) in zip(squares, [(6, 10), (7, 11), (6, 11), (7, 10)], strict=True):
        square[0, start:stop, start:stop] = 1
    images, masks = v2.Compose([PyrUp()] * 3)(tv_tensors.Image(squares), tv_tensors.Mask(squares))
    drift = torch.tensor([centroid(x[0]) for x in masks]) - torch.tensor(
        [centroid(x[0]) for x in images]
    )
    assert drift.mean(0).abs().max() < 1e-5
    assert drift.abs().max() < 2


@each_way
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_of_float_boxes_moves_its_corners_alike(transform, format):
    is_rotated, size = tv_tensors.is_rotated_bounding_format(format), (30, 40)
    values, source = ([20, 15, 9, 5, 30.0], "CXCYWHR") if is_rotated else ([3, 5, 20, 17.0], "XYXY")
    boxes = boxes_of(values, size, format, source, clamping_mode="hard")
    result = transform(boxes)
    assert (result.format, result.clamping_mode) == (boxes.format, "hard")
    to_corners = v2.ConvertBoundingBoxFormat("XYXYXYXY" if is_rotated else "XYXY")
    before, after = (to_corners(x).as_subclass(torch.Tensor) for x in (boxes, result))
    expected = 2 * before - 0.5 if isinstance(transform, PyrUp) else before / 2 + 0.25
    torch.testing.assert_close(after, expected)


@pytest.mark.parametrize("format", ["XYXY", "XYWH", "CXCYWH"])
@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8], ids=short)
def test_integer_boxes_hold_the_pixels_of_their_masks(format, dtype):
    corners, size = [[4, 4, 5, 5], [3, 4, 8, 9], [0, 1, 21, 20], [5, 7, 7, 11]], (20, 21)
    masks = torch.zeros(len(corners), *size, dtype=torch.bool)
    for mask, (left, top, right, bottom) in zip(masks, corners, strict=True):
        mask[top:bottom, left:right] = True
    boxes = boxes_of(corners, size, format, dtype=dtype)
    halved, masks = PyrDown()(boxes, tv_tensors.Mask(masks))
    of_masks = (masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])).long()
    assert of_masks[0].tolist() == [2, 2, 3, 3]
    assert (halved.dtype, halved.tolist()) == (dtype, boxes_of(of_masks, size, format).tolist())
    assert PyrUp()(boxes).tolist() == boxes_of(2 * torch.tensor(corners), size, format).tolist()


@each_way
@pytest.mark.parametrize("format", FORMATS)
def test_a_box_on_the_border_stays_on_the_canvas(transform, format):
    is_rotated = tv_tensors.is_rotated_bounding_format(format)
    values = torch.tensor([[0, 0, 10, 8.0, 0], [30, 20, 10, 10, 0], [0, 0, 40, 30, 0]])
    source = "XYWHR" if is_rotated else "XYWH"
    boxes = boxes_of(values[:, : len(source)], (30, 40), format, source)
    assert v2.functional.sanitize_bounding_boxes(transform(boxes))[1].all()


def test_only_a_box_that_was_on_the_canvas_is_held_there():
    values = [[0, 2, 5, 8.0], [-3, 2, 5, 8]]
    assert PyrUp()(boxes_of(values, (9, 9)))[:, 0].tolist() == [0, -6.5]
    assert PyrUp()(boxes_of(values, (9, 9), clamping_mode=None))[:, 0].tolist() == [-0.5, -6.5]


def test_integer_keypoints_stay_on_the_canvas():
    corner = tv_tensors.KeyPoints([[[3, 4]]], canvas_size=(5, 4))
    assert (PyrDown()(corner).tolist(), PyrUp()(corner).tolist()) == ([[[1, 2]]], [[[6, 8]]])


def test_coordinates_that_would_wrap_are_refused():
    with pytest.raises(TypeError, match=r"PyrUp: torch.uint8 cannot hold .*\(448, 448\)"):
        PyrUp()(boxes_of([[0, 0, 200, 200]], (224, 224), dtype=torch.uint8))
