"""Check each result, time it, print a table, and save the data and a chart."""

import argparse
import json
from pathlib import Path

import cv2
import torch
from tqdm import tqdm

from . import report, warm_up
from .cases import CASES, dtypes_of
from .measure import Row, copy_bytes_per_us, measure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    default_device = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cuda", "cpu"], default=default_device)
    parser.add_argument("--only", default="", help="run what has this text in 'case, dtype'")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"), help="a folder")
    warm_up.add_option(parser)
    options = parser.parse_args()

    jobs = [
        (case, dtype)
        for case in CASES
        for dtype in dtypes_of(case)
        if options.only in f"{case}, {dtype}".replace("torch.", "")
    ]
    if not jobs:
        parser.error(f"no case has {options.only!r}; the cases are: {'; '.join(CASES)}")
    options.output.mkdir(parents=True, exist_ok=True)
    device = torch.device(options.device)
    machine = torch.cuda.get_device_name() if device.type == "cuda" else "CPU, one thread"
    torch.manual_seed(0)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.backends.cudnn.benchmark = True
    if device.type == "cuda":
        warm_up.run(warm_up.contender, warm_up.contenders_of(jobs), options.processes)

    copy_speed = copy_bytes_per_us(device)
    stem = options.output / report.file_stem(machine)
    rows: list[Row] = []
    for case, dtype in tqdm(jobs, unit="case"):
        rows += measure(case, dtype, device, copy_speed)
        # Saved as it goes, so that an interrupted run loses nothing.
        data = {"machine": machine, "versions": report.versions()}
        saved = {**data, "copy_gb_per_s": copy_speed / 1e3, "rows": rows}
        stem.with_suffix(".json").write_text(json.dumps(saved, indent=1) + "\n")

    title = f"{machine}: a copy moves {copy_speed / 1e3:,.0f} GB/s"
    report.chart(rows, title, stem.with_suffix(".png"))
    print(f"{title}. Peers' times are multiples of ours.\n\n{report.table(rows)}\n")
    if device.type == "cuda":
        print(report.memory_table(rows))
    print(f"Saved {stem}.json and {stem}.png")


if __name__ == "__main__":
    main()
