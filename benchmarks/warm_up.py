"""Fills the compilers' disk caches from several processes, before one process does the timing."""

import argparse
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any

import torch
from tqdm import tqdm

from .cases import LOSS_CASES, OURS
from .measure import build

_GPU = torch.device("cuda")


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--processes",
        type=int,
        default=0,
        help="compile in this many first; each may take 4 GB of GPU memory",
    )


def run(function: Callable[..., None], calls: Sequence[Sequence[Any]], processes: int) -> None:
    if not processes:
        return
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(_call_and_free, function, *call) for call in calls]
        for future in tqdm(as_completed(futures), "Compiling", len(futures)):
            if error := future.exception():
                tqdm.write(f"Left for the timed run to compile: {error!r}")


def _call_and_free(function: Callable[..., None], *args: Any) -> None:
    function(*args)
    torch.cuda.empty_cache()


def contenders_of(jobs: Sequence[tuple[str, torch.dtype]]) -> list[tuple[str, torch.dtype, str]]:
    """Those that compile. Whole pyramids take longest, so they go first."""
    jobs = sorted(jobs, key=lambda job: job[0] not in (*LOSS_CASES, "laplacian_pyramid"))
    return [
        (*job, name)
        for job in jobs
        for name in build(*job, _GPU).contenders
        if name.startswith(("compiled", OURS))
    ]


def contender(case: str, dtype: torch.dtype, name: str) -> None:
    torch.set_num_threads(1)  # as in the timed run, since it is part of the cache's key
    workload = build(case, dtype, _GPU)
    workload.contenders[name](*workload.inputs)
