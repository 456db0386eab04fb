"""Compiles in several processes at once, so that the timing can then go one job at a time."""

import argparse
import multiprocessing
import os
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from tqdm import tqdm

Job = tuple[Any, ...]


def add_option(parser: argparse.ArgumentParser) -> None:
    help = "how many compile at once; each may take 4 GB of GPU memory"
    parser.add_argument(
        "--processes", type=int, choices=range(1, 65), default=1, metavar="N", help=help
    )


def _call_and_free(function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    finally:
        torch.cuda.empty_cache()


@contextmanager
def prepared(
    prepare: Callable[..., None], jobs: Sequence[Job], processes: int
) -> Iterator[tuple[Callable[..., Any], set[Job]]]:
    """Prepare every job. Yield ``call(job, function, *args)``, and the jobs that failed.

    That call runs the function in the process that prepared the job.
    """
    if processes > 1:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    idle: queue.Queue[ProcessPoolExecutor] = queue.Queue()
    owners: dict[Job, ProcessPoolExecutor] = {}
    failed: set[Job] = set()

    def prepare_on_an_idle_worker(job: Job) -> None:
        owners[job] = idle.get()
        if error := owners[job].submit(_call_and_free, prepare, *job).exception():
            tqdm.write(f"Preparing {job} failed: {error!r}")
            failed.add(job)
        idle.put(owners[job])

    with ExitStack() as stack:
        for _ in range(processes):
            idle.put(
                stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            )
        with ThreadPoolExecutor(processes) as threads:
            list(tqdm(threads.map(prepare_on_an_idle_worker, jobs), "Compiling", len(jobs)))
        yield lambda job, *call: owners[job].submit(_call_and_free, *call).result(), failed
