"""Times the CPU back ends. In the tables, other times are multiples of ours with Numba."""

import argparse
import json
import platform

import cv2
import torch
from tqdm import tqdm

from torch_imgops._runtime import selection

from ..report import versions
from . import costs, exported, holes, jobs, loader, ops
from .tables import table
from .timing import CPU

PARTS = {
    "filters": ops.filters,
    "comparisons": ops.comparisons,
    "loader": loader.epochs,
    "jobs": jobs.frames,
    "band gains": jobs.band_gains,
    "holes": holes.hidden_patches,
    "tiles": holes.tiles,
    "loss": jobs.losses,
    "onnx": exported.filters,
    "first calls": costs.first_calls,
    "growth": costs.growth,
}


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", nargs="+", choices=PARTS, default=PARTS, help="the tables to make"
    )
    parser.add_argument("--seconds", type=float, default=2, help="for each row")
    parser.add_argument("--machine", default=platform.machine(), help="a name to save")


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if (choice := selection.choose(CPU)).backend.name != "Numba loops":
        parser.error(f"this needs the Numba back end, but {choice.reason}")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)

    path, tables = options.output / "cpu.json", {}
    for name in options.only:
        tables[name] = [*tqdm(PARTS[name](options.seconds), desc=name, unit=" rows")]
        print(f"\n{table(name, tables[name])}\n", flush=True)
        data = {"machine": options.machine, "versions": versions(), "tables": tables}
        path.write_text(json.dumps(data, indent=1) + "\n")
    print(f"Saved {path}")
