"""Checks and times the cases, and saves each one's share of a copy's speed."""

import argparse
import json
import re
import statistics
import sys
from collections import Counter
from functools import partial
from typing import Any

import torch
from torch.profiler import ProfilerActivity, profile
from tqdm import tqdm

from .. import report, workers
from ..measure import check_norms, copy_bytes_per_us, name_of, plain_torch, tensors_of, wall_us
from . import cases, inputs
from .inputs import Input

GPU = torch.device("cuda")
_CALLS_IN_A_ROW = 12


def check(name: str, input: Input, device: torch.device) -> None:
    """Raise unless the case gives the results of the plain-torch back end."""
    function, arguments = cases.build(name, input, device)
    with torch.autograd.set_multithreading_enabled(False):
        result = function(*arguments)
        with plain_torch(device):
            expected = function(*arguments)
    # Sums differ in their order, and a value near a half may round either way.
    check_norms(f"{name} of {input.dtype} {input.shape}", result, expected, 0.01)


def _measure(name: str, input: Input, by_kernel: bool) -> tuple[int, float, Counter[str]]:
    """Return the bytes that the case must move, its time, and if asked that of each kernel."""
    function, arguments = cases.build(name, input, GPU)
    call, kernels = partial(function, *arguments), Counter[str]()
    with torch.autograd.set_multithreading_enabled(False):
        moved = sum(x.nbytes for x in (*arguments, *tensors_of(call())))
        time_us = wall_us(call, GPU, _CALLS_IN_A_ROW)
        if by_kernel:
            with profile(activities=[ProfilerActivity.CUDA]) as profiler:
                call()
                torch.cuda.synchronize()
            for event in profiler.events():
                if event.device_time:
                    own = event.name if event.name.isidentifier() else "torch's own"
                    kernels[own] += round(event.device_time)
    return moved, time_us, kernels


def table(percents: dict[str, dict[str, float]]) -> str:
    """Return each case's geometric mean and its worst input, as % of copy."""
    lines = [["% of copy", "mean", "worst", "worst input"]]
    for name, cells in percents.items():
        worst, mean = min(cells, key=cells.__getitem__), statistics.geometric_mean(cells.values())
        lines.append([name, f"{mean:.0f}", f"{cells[worst]:.0f}", worst])
    return report.markdown(lines)


def full_table(percents: dict[str, dict[str, float]]) -> str:
    kinds = [*dict.fromkeys(kind for cells in percents.values() for kind in cells)]
    lines = [
        [name, *(f"{cells[x]:.0f}" if x in cells else "-" for x in kinds)]
        for name, cells in percents.items()
    ]
    return report.markdown([["% of copy", *kinds], *lines])


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="from which the shapes are drawn")
    parser.add_argument("--only", type=re.compile, default="", help="a pattern of 'case: input'")
    parser.add_argument("--kernels", action="store_true", help="print each kernel's µs too")
    workers.add_option(parser)


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    drawn = inputs.draw(options.seed)
    chosen = {
        (name, kind): (name, input, GPU)
        for name in cases.NAMES
        for kind, input in drawn.items()
        if cases.takes(name, input) and options.only.search(f"{name}: {kind}")
    }
    if not chosen:
        parser.error(f"no case matches; the cases are {cases.NAMES}, and the inputs {[*drawn]}")
    if not torch.cuda.is_available():
        parser.error("this needs a GPU")
    percents: dict[str, dict[str, float]] = {}
    with workers.prepared(check, [*chosen.values()], options.processes) as (call, failed):
        copy_speed = copy_bytes_per_us(GPU)
        for (name, kind), job in tqdm(chosen.items(), "Timing"):
            if job in failed:
                continue
            moved, time_us, kernels = call(job, _measure, name, drawn[kind], options.kernels)
            percents.setdefault(name, {})[kind] = round(100 * moved / copy_speed / time_us, 2)
            if kernels:
                tqdm.write(f"{name}: {kind}: {time_us:.0f} µs; {dict(kernels)}")

    machine = torch.cuda.get_device_name()
    record: dict[str, Any] = {
        "machine": machine,
        "versions": report.versions(),
        "copy_gb_per_s": copy_speed / 1e3,
        "seed": options.seed,
        "inputs": {kind: f"{name_of(x.dtype)} {x.shape}" for kind, x in drawn.items()},
        "percents": percents,
    }
    path = options.output / f"{report.file_stem(f'{machine} sweep')}.json"
    path.write_text(json.dumps(record, indent=1) + "\n")
    print(f"{full_table(percents)}\n\n{table(percents)}\n\nSaved {path}")
    if failed:
        sys.exit(f"These cases failed: {[key for key, job in chosen.items() if job in failed]}")
