"""Times our ops alone over many layouts, dtypes and sizes, to show where the tuning gives out."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor
from tqdm import tqdm

import torch_imgops as ti

from . import workers
from .measure import copy_bytes_per_us, median_us, name_of, random
from .ops import POINTWISE_LAYOUTS
from .report import file_stem, markdown

DTYPES = (torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32)
_CURVE_DTYPES = (torch.uint8, torch.float16, torch.float32)
GPU = torch.device("cuda")
Inputs = Callable[[torch.dtype], tuple[Any, ...]]


def _planar(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[Tensor]:
    return (random(dtype, GPU, shape),)


def _interleaved(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[Tensor]:
    n, c, h, w = shape
    return (random(dtype, GPU, (n, h, w, c)).permute(0, 3, 1, 2),)


def _transposed(surplus: int, dtype: torch.dtype) -> tuple[Any, ...]:
    """With the size that pyr_up is to give."""
    return random(dtype, GPU, (8, 3, 1920, 1080)).mT, (2160 + surplus, 3840 + surplus)


def _pair(layout: str, dtype: torch.dtype) -> tuple[Tensor, ...]:
    return POINTWISE_LAYOUTS[layout](*random(dtype, GPU, (2, 8, 3, 2160, 3840)))


_FORMATS = {"planar": _planar, "channels_last": _interleaved}
# As the input of pyr_up. pyr_down takes what that would give.
_SHAPES = [
    ("planar", (8, 3, 1080, 1920)),
    ("channels_last", (8, 3, 1080, 1920)),
    ("channels_last", (8, 4, 1080, 1920)),
    ("planar", (8, 3, 1079, 1917)),
    ("channels_last", (8, 3, 1079, 1917)),
    ("planar", (16384, 3, 32, 32)),
    ("channels_last", (16384, 3, 32, 32)),
    ("planar", (65536, 1, 28, 28)),
    ("channels_last", (16, 48, 256, 256)),
    ("channels_last", (16, 36, 256, 256)),
    ("channels_last", (32, 21, 256, 256)),
]
_SIDES = (8, 14, 16, 28, 32, 33, 56, 64, 100, 127, 128, 224, 255, 256, 500, 512, 1023, 1024, 2048)


def _layouts() -> dict[str, tuple[str, Inputs]]:
    cells: dict[str, tuple[str, Inputs]] = {}
    for op in ("pyr_up", "pyr_down"):
        for layout, (n, c, *size) in _SHAPES:
            shape = (n, c, *(size if op == "pyr_up" else (2 * m - m % 2 for m in size)))
            name = f"{op}, {layout}, {'x'.join(map(str, shape))}"
            cells[name] = op, partial(_FORMATS[layout], shape)
    for surplus, sides in enumerate(("2n", "2n+1")):
        cells[f"pyr_up, transposed, to size {sides}"] = "pyr_up", partial(_transposed, surplus)
    for op in ("absdiff", "maximum"):
        cells |= {f"{op}, {layout}": (op, partial(_pair, layout)) for layout in POINTWISE_LAYOUTS}
    return cells


def _squares(op: str, layout: str, side: int) -> Inputs:
    """Three-channel images, as many as keep the larger tensor near 200 million elements."""
    larger_side = 2 * side if op == "pyr_up" else side
    return partial(_FORMATS[layout], (max(1, 2**26 // larger_side**2), 3, side, side))


def _call(op: str, inputs: Inputs, dtype: torch.dtype) -> None:
    getattr(ti, op)(*inputs(dtype))


def _percent_of_copy(op: str, inputs: tuple[Any, ...], copy_speed: float) -> float:
    result = getattr(ti, op)(*inputs)
    last_images = [x[-1] if getattr(x, "ndim", 0) == result.ndim else x for x in inputs]
    expected = getattr(ti.reference, op)(*last_images)
    # A float filter's last bit depends on the order of its passes. Values are below 1.
    is_rounded = op.startswith("pyr") and result.is_floating_point()
    bound = 2 * torch.finfo(result.dtype).eps if is_rounded else 0
    if not torch.allclose(result[-1].double(), expected.double(), rtol=0, atol=bound):
        raise AssertionError(f"{op} is wrong for {result.dtype} {tuple(inputs[0].shape)}")
    moved = result.nbytes + sum(x.nbytes for x in inputs if isinstance(x, Tensor))
    time_us = median_us(partial(getattr(ti, op), *inputs), GPU, milliseconds=10)
    return round(100 * int(moved) / copy_speed / time_us, 1)


def table(layouts: dict[str, dict[str, float]]) -> str:
    rows = [[name, *(f"{x:.0f}" for x in cells.values())] for name, cells in layouts.items()]
    return markdown([["% of copy", *map(name_of, DTYPES)], *rows])


def chart(sizes: dict[str, dict[str, list[float]]], title: str, path: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True).flat
    for panel, (name, curves) in zip(panels, sizes.items(), strict=True):
        for dtype, percents in curves.items():
            panel.plot(range(len(_SIDES)), percents, marker="o", markersize=3, label=dtype)
        panel.set(title=name, ylim=(0, 105))
        panel.set_xticks(range(len(_SIDES)), map(str, _SIDES), rotation=90)
        panel.grid(alpha=0.3)
    figure.suptitle(title)
    figure.supxlabel("side of the input images")
    figure.supylabel("% of copy speed")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=100)


add_options = workers.add_option


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if not torch.cuda.is_available():
        parser.error("this needs a GPU")
    torch.manual_seed(0)
    panels = [(op, layout) for op in ("pyr_up", "pyr_down") for layout in _FORMATS]
    curves = [(op, _squares(op, layout, side)) for op, layout in panels for side in _SIDES]
    calls = [(*cell, dtype) for cell in _layouts().values() for dtype in DTYPES]
    calls += [(*point, dtype) for point in curves for dtype in _CURVE_DTYPES]
    with workers.prepared(_call, calls, options.processes):
        pass  # this fills Triton's disk cache, from which the timed calls load
    copy_speed = copy_bytes_per_us(GPU)

    layouts = {
        name: {name_of(dtype): _percent_of_copy(op, inputs(dtype), copy_speed) for dtype in DTYPES}
        for name, (op, inputs) in tqdm(_layouts().items(), unit="layout")
    }
    sizes = {
        f"{op}, {layout}": {
            name_of(dtype): [
                _percent_of_copy(op, _squares(op, layout, side)(dtype), copy_speed)
                for side in _SIDES
            ]
            for dtype in _CURVE_DTYPES
        }
        for op, layout in tqdm(panels, unit="panel")
    }

    machine = torch.cuda.get_device_name()
    stem = options.output / file_stem(f"{machine} sweep")
    data: dict[str, Any] = {"machine": machine, "copy_gb_per_s": copy_speed / 1e3}
    data |= {"layouts": layouts, "sides": _SIDES, "sizes": sizes}
    stem.with_suffix(".json").write_text(json.dumps(data, indent=1) + "\n")
    chart(sizes, f"{machine}: batches of square three-channel images", stem.with_suffix(".png"))
    print(table(layouts))
    print(f"\nSaved {stem}.json and {stem}.png")
