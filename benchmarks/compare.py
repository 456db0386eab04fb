"""Times our ops beside their peers, and saves the data and a chart."""

import argparse
import json
import sys
import traceback
from functools import partial

import torch
from tqdm import tqdm

from . import charts, ops, reductions, report, workers
from .measure import KINDS, Row, compile_case, copy_bytes_per_us, measure


def add_options(parser: argparse.ArgumentParser) -> None:
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cuda", "cpu"], default=default_device)
    parser.add_argument("--only", default="", help="run what has this text in 'case, dtype'")
    workers.add_option(parser)


def run(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    cases = KINDS[options.name]
    chosen = [
        (case, dtype)
        for case in cases.CASES
        for dtype in cases.dtypes_of(case)
        if options.only in f"{case}, {dtype}".replace("torch.", "")
    ]
    if not chosen:
        parser.error(f"no case has {options.only!r}; the cases are: {'; '.join(cases.CASES)}")
    device = torch.device(options.device)
    machine = torch.cuda.get_device_name() if device.type == "cuda" else "CPU, one thread"
    stem = options.output / report.file_stem(f"{machine} {options.name}")
    rows: list[Row] = []
    versions, failed = report.versions(), []

    compile_here = partial(compile_case, device=device)  # a case that fails here tries again below
    with workers.prepared(compile_here, chosen, options.processes) as (call, _):
        torch.set_num_threads(1)
        copy_speed = copy_bytes_per_us(device)
        for pair in tqdm(chosen, "Timing"):
            try:
                rows += call(pair, measure, *pair, device, copy_speed)
            except Exception:  # the other cases took long to compile
                failed.append(pair)
                traceback.print_exc()
            versions |= call(pair, report.versions)
            # It is saved as it goes, so that an interrupted run loses nothing.
            data = {"machine": machine, "versions": versions, "copy_gb_per_s": copy_speed / 1e3}
            stem.with_suffix(".json").write_text(
                json.dumps({**data, "rows": rows}, indent=1) + "\n"
            )
    if not rows:
        sys.exit("Every case failed")

    title = f"{machine}: a copy moves {copy_speed / 1e3:,.0f} GB/s"
    chart = charts.ops if cases in (ops, reductions) else charts.jobs
    chart(rows, title, stem.with_suffix(".png"))
    print(f"{title}. Peers' times are multiples of ours.\n\n{report.table(rows)}\n")
    if device.type == "cuda":
        print(report.memory_table(rows))
    print(f"Saved {stem}.json and {stem}.png")
    if failed:
        sys.exit(f"These cases failed: {failed}")
