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
from torch_imgops import _backend

DETAIL = 64  # the side of the patch that is shown enlarged, in input pixels


def read_pair(paths: list[Path]) -> list[Any]:
    """Two RGB images of one size. A single file is paired with itself, shifted."""
    if not paths:
        return list(skimage.data.stereo_motorcycle()[:2])
    images = []
    for path in paths:
        image = cv2.imread(str(path))
        if image is None:
            raise ValueError(f"cannot read {path} as an image")
        images.append(cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    if len(images) == 1:
        images.append(np.roll(images[0], 4, axis=1))
    if len(images) > 2 or images[0].shape != images[1].shape:
        sizes = ", ".join(f"{image.shape[1]}x{image.shape[0]}" for image in images)
        raise ValueError(f"give one image, or two of the same size; got {sizes}")
    return images


def centre(image: Any, side: int) -> Any:
    top, left = (max(0, n - side) // 2 for n in image.shape[:2])
    return image[top : top + side, left : left + side]


def draw(first: Any, second: Any, results: dict[str, Any]) -> Figure:
    panels = {
        "first": first,
        "second": second,
        "first, detail": centre(first, DETAIL),
        "absdiff": results["absdiff"],
        "maximum": results["maximum"],
        "pyr_up, the same detail": centre(results["pyr_up"], 2 * DETAIL),
    }
    figure = Figure(figsize=(14, 7.5), layout="constrained")
    for axes, (title, image) in zip(figure.subplots(2, 3).flat, panels.items(), strict=True):
        axes.imshow(image)
        axes.set_title(title)
        axes.axis("off")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.demo", description=__doc__)
    parser.add_argument("images", nargs="*", type=Path, help="default: a stereo pair")
    parser.add_argument("--output", type=Path, default=Path("demo.png"))
    options = parser.parse_args()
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

    where = torch.cuda.get_device_name() if a.is_cuda else "the CPU"
    print(f"Back end: {_backend.for_device(device).NAME}, on {where}")
    for (name, result), wanted in zip(results.items(), expected, strict=True):
        differing = np.count_nonzero(result != wanted)
        print(f"{name:8} {result.shape}: {differing} values differ from OpenCV's")
    draw(first, second, results).savefig(options.output, dpi=100)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
