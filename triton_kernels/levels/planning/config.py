"""Works out the constants of a job's kernel: its taps, its runs and its accesses."""

from collections.abc import Sequence
from typing import Any

import triton.language as tl

from ...._core.filter import Filter
from ...casts import has_ptx, triton_dtype
from ...launch import THREADS_PER_WARP, compile_time
from ...stencil import weights
from ..device import records
from ..device.access.strided import STRIDED
from ..device.access.vectors import VECTORS
from . import tuning
from .accesses import Access
from .binding import access_record, bind_formulas
from .job import Job
from .schedule import Specialization


def _taps(job: Job, filter: Filter, *, may_be_odd: bool) -> tuple[weights.Taps, weights.Taps]:
    """Return the taps that downsample along one axis, and those that upsample."""
    if not job.adjoint:
        return weights.down(filter, crosses_seam=may_be_odd and job.upsamples), weights.up(filter)
    down = weights.up_adjoint(filter, zero_border=False, may_be_odd=may_be_odd)
    return down, weights.down_adjoint(filter, may_be_odd=may_be_odd)


def _runs(job: Job, spec: Specialization) -> dict[str, Any]:
    """Return the fields of `Config` that say what each thread filters, and with which taps."""
    (method, _, length, exchanges), is_ragged = spec.access, spec.access.is_ragged
    down_y, up_y = _taps(job, spec.filters[0], may_be_odd=True)
    down_x, up_x = _taps(job, spec.filters[1], may_be_odd=not method.whole_runs)
    keeps_halo = job.upsamples and not (exchanges and job.downsamples)
    halo, reach = 2 * keeps_halo, int(up_x.reach) if job.upsamples else 1
    overhang = length - 1 if is_ragged else 1 - method.whole_runs

    def run(before: int, length: int, after: int, overhang: int, taps: weights.Taps) -> records.Run:
        sizes = {"before": before, "length": length, "after": after, "overhang": overhang}
        return compile_time(records.Run, **sizes, taps=taps)

    own_run = run(0, length, 0, overhang, down_x)
    down_run = run(2 + halo, length, 1 + halo * reach, overhang, down_x)
    return {
        "own_run": own_run,
        "down_run": down_run,
        "loaded_run": own_run if exchanges else down_run,
        "coarse_run": run(1, length // 2, reach, overhang // 2, up_x),
        "down_window": run(2, 2, 1, 1, down_y),
        "keeps_halo": keeps_halo,
        "down_y": down_y,
        "up_y": up_y,
    }


def configure(
    job: Job, spec: Specialization, parameters: Sequence[str], threads: int, index: tl.dtype
) -> records.Config:
    """Return the constants of a kernel that takes these ``parameters``, in this order."""
    method, _, run, exchanges = spec.access
    # Level 2 reaches six pixels back, which is two threads if each has only two of level 1.
    halo_lanes = (2 if run == 2 and not job.ascends else 1, 1) if exchanges else (0, 0)
    outputs = [name for name, kind in job.outputs.items() if not kind.is_coarse]
    results = len(outputs) + len(job.sums.names if job.sums else ())
    of_shared = Access(VECTORS if method.whole_runs else STRIDED, 1, run)
    return compile_time(
        records.Config,
        **bind_formulas(job, spec, parameters),
        **_runs(job, spec),
        **{x: getattr(job, x) for x in ("name", "strip", "downsamples", "upsamples", "ascends")},
        outputs=tuple(i for i, name in enumerate(outputs) if name in spec.dtypes.by_name),
        sums=tuple(range(len(outputs), results)),
        results=results,
        sums_per=job.sums and job.sums.per,
        multilevel=spec.multilevel,
        has_coarsest=spec.has_coarsest,
        level=triton_dtype(spec.dtypes.level),
        access=access_record(spec.access, spec),
        layers_take_turns=job.shares_across_layers and not spec.multilevel,
        shares_output=job.shares_output,
        output_access=access_record(of_shared if job.shares_output else spec.access, spec),
        pixels=run // 2,
        keeps_rows=tuning.keeps_rows(job, spec),
        prefetches=tuning.prefetches(job, spec) and has_ptx(),
        zeroes_border=job.adjoint and spec.dtypes.inputs[0].is_floating_point,
        threads=threads,
        index=index,
        exchanges=exchanges,
        halo_lanes=halo_lanes,
        span=threads - threads // THREADS_PER_WARP * sum(halo_lanes),
        stores_coarse=not spec.skips_level_1,
    )
