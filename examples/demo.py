"""Run pyr_up, absdiff and maximum on two photographs, check them against OpenCV, and draw them."""

import argparse
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import skimage.data
import torch
from matplotlib.figure import Figure

import torch_imgops as ti
from torch_imgops._runtime import selection

from .options import parse_with_output
from .pictures import opaque
from .reading import has_alpha, read_alike

DETAIL = 64  # the side of the patch that is shown enlarged, in input pixels
DTYPES = ("uint8", "uint16", "int16", "float32")  # those that are read, and that cv2.pyrUp takes


def read_pair(paths: list[Path]) -> list[Any]:
    """Two images of one size and dtype. A single file is paired with itself, shifted."""
    if not paths:
        return list(skimage.data.stereo_motorcycle()[:2])
    if len(paths) > 2:
        raise ValueError(f"give one image, or two of one size and dtype; got {len(paths)}")
    images = read_alike(paths, DTYPES)
    return images if len(images) == 2 else [images[0], np.roll(images[0], 4, axis=1)]


def value_range(*images: Any) -> tuple[float, float]:
    """Of the finite colours. Files of more than 8 bits seldom fill their dtype's range."""
    colours = np.ma.masked_invalid(np.stack(images)[..., :3]).compressed()
    return (float(colours.min()), float(colours.max())) if colours.size else (0, 0)


def for_display(image: Any, low: float, high: float) -> Any:
    """With ``low`` as black and ``high`` as white."""
    colours = (image[..., :3].astype(np.float32) - low) / (high - low or 1)
    return np.nan_to_num(np.dstack([colours, image[..., 3:] / opaque(image)])).clip(0, 1)


def centre(image: Any, side: int) -> Any:
    top, left = (max(0, n - side) // 2 for n in image.shape[:2])
    return image[top : top + side, left : left + side]


def draw(first: Any, second: Any, results: dict[str, Any]) -> Figure:
    low, high = (0, 255) if first.dtype == np.uint8 else value_range(first, second)
    # A change of alpha is drawn as a grey, since drawn as alpha it would hide the rest.
    change = for_display(results["absdiff"], 0, high - low)
    panels = {
        "first": for_display(first, low, high),
        "second": for_display(second, low, high),
        "first, detail": for_display(centre(first, DETAIL), low, high),
        "absdiff": np.maximum(change[..., :3], change[..., 3:].max(2, keepdims=True, initial=0)),
        "maximum": for_display(results["maximum"], low, high),
        "pyr_up, the same detail": for_display(centre(results["pyr_up"], 2 * DETAIL), low, high),
    }
    figure = Figure(figsize=(14, 7.5), layout="constrained", facecolor="lightsteelblue")
    figure.suptitle(f"{first.dtype}, shown from {low:g} (black) to {high:g} (white)")
    for axes, (title, image) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.imshow(image)
        axes.set_title(title)
        axes.axis("off")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument("images", nargs="*", type=Path, help="one or two; default: a stereo pair")
    options = parse_with_output(parser, "demo.png")
    try:
        first, second = read_pair(options.images)
    except ValueError as error:
        parser.error(str(error))

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    a, b = torch.from_numpy(first).to(device), torch.from_numpy(second).to(device)
    on_device = {
        "pyr_up": ti.pyr_up(a, dim=(0, 1)),
        "absdiff": ti.absdiff(a, b),
        "maximum": ti.maximum(a, b),
    }
    results = {name: result.cpu().numpy() for name, result in on_device.items()}
    expected = [cv2.pyrUp(first), cv2.absdiff(first, second), cv2.max(first, second)]
    largest = max(map(abs, value_range(first, second)))
    # Float filters agree to rounding. All else is exact.
    rounding = 8 * np.finfo(first.dtype).eps * largest if first.dtype.kind == "f" else 0

    where = torch.cuda.get_device_name() if a.is_cuda else "the CPU"
    print(f"Back end: {selection.for_device(device).name}, on {where}")
    for (name, result), wanted in zip(results.items(), expected, strict=True):
        same = np.isclose(result, wanted, 0, rounding * (name == "pyr_up"), equal_nan=True)
        low, high = value_range(result[..., None])  # alpha too
        print(
            f"{name:8} {result.shape} {result.dtype}, {low:g} to {high:g}: "
            f"{np.count_nonzero(~same)} values differ from OpenCV's"
        )
    bands = slice(4 if has_alpha(first, options.images) else 3)
    results = {name: result[..., bands] for name, result in results.items()}
    draw(first[..., bands], second[..., bands], results).savefig(options.output, dpi=100)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
