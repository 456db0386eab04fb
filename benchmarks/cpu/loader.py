"""A DataLoader with two workers, which makes pairs for training a super-resolution model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import skimage.data
import torch
from torch.utils.data import DataLoader, Dataset

import torch_imgops as ti

from ..workload import OURS
from .timing import NO_EXTRA, Calls, Row, timed

IMAGES, _BATCH, _CROP = 512, 32, 448


def _by_ours(crop: Any) -> tuple[Any, ...]:
    sharp = ti.pyr_down(torch.from_numpy(crop), dim=(0, 1))
    blurred = ti.pyr_up(ti.pyr_down(sharp, dim=(0, 1)), dim=(0, 1))
    return blurred, ti.absdiff(sharp, blurred)


def _by_cv2(crop: Any) -> tuple[Any, ...]:
    sharp = cv2.pyrDown(crop)
    blurred = cv2.pyrUp(cv2.pyrDown(sharp))
    return torch.from_numpy(blurred), torch.from_numpy(cv2.absdiff(sharp, blurred))


class _Crops(Dataset[Any]):
    def __init__(self, read: Callable[[], Any], transform: Callable[[Any], Any]) -> None:
        self.read, self.transform = read, transform

    def __len__(self) -> int:
        return IMAGES

    def __getitem__(self, index: int) -> Any:
        top, left = index % 61, index % 59
        return self.transform(self.read()[top : top + _CROP, left : left + _CROP])


def _epoch(loader: DataLoader[Any]) -> None:
    for _ in loader:
        pass


def epochs(seconds: float) -> Iterator[Row]:
    photograph = skimage.data.astronaut()
    sources: dict[str, Callable[[], Any]] = {
        "in memory": lambda: photograph,
        "as JPEG": partial(cv2.imdecode, cv2.imencode(".jpg", photograph)[1], cv2.IMREAD_COLOR),
    }
    # A forked worker inherits the back end that is in place during its loader's first epoch.
    load = partial(
        DataLoader, num_workers=2, persistent_workers=True, multiprocessing_context="fork"
    )
    for case, read in sources.items():
        crops = {OURS: _Crops(read, _by_ours), "cv2": _Crops(read, _by_cv2)}
        torch.testing.assert_close(crops[OURS][7], crops["cv2"][7], rtol=0, atol=0)
        crops[NO_EXTRA] = crops[OURS]
        calls: Calls = {name: partial(_epoch, load(x, _BATCH)) for name, x in crops.items()}
        yield timed(case, torch.uint8, calls, seconds) | {"images": IMAGES}
