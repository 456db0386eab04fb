"""Works out the constants of a job's kernel: its taps, its accesses and its formulas' arguments."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
import triton.language as tl
from triton import knobs

from ...._core.filter import Filter
from ...casts import triton_dtype
from ...launch import compile_time
from ...stencil import weights
from ..device import records
from ..device.access.strided import STRIDED
from ..device.access.vectors import VECTORS
from ..device.records import sequence
from ..device.walk import walk
from . import tuning
from .accesses import Access
from .job import Formula, Job
from .schedule import Specialization


def _taps(job: Job, filter: Filter, *, may_be_odd: bool) -> tuple[weights.Taps, weights.Taps]:
    """Return the taps that downsample along one axis, and those that upsample."""
    if not job.adjoint:
        return weights.down(filter, crosses_seam=may_be_odd and job.upsamples), weights.up(filter)
    down = weights.up_adjoint(filter, zero_border=False, may_be_odd=may_be_odd)
    return down, weights.down_adjoint(filter, may_be_odd=may_be_odd)


def _access(access: Access, spec: Specialization) -> records.Access:
    in_ptx = spec.access.method.in_ptx and _has_ptx()
    method, channels, run = access
    lengths = {
        "piece": method.piece(channels, run),
        "coarse_piece": method.piece(channels, run // 2),
    }
    fields = vars(method) | lengths | {"channels": channels, "in_ptx": in_ptx}
    return compile_time(records.Access, **fields)


def _one_channel(spec: Specialization, *, is_aligned: bool) -> Access:
    return Access(VECTORS if is_aligned else STRIDED, 1, spec.access.run)


class _Binder:
    """Binds a job's formulas to the values that the device code has at hand for each."""

    def __init__(self, job: Job, spec: Specialization, parameters: Sequence[str]) -> None:
        present = spec.dtypes.by_name
        self.job, self.inputs = job, dict[str, records.Input]()
        self.per_plane = {name: x for name, x in job.per_plane.items() if x}
        declared = {*job.inputs, *job.per_plane, *job.parameters}
        self.absent = declared - {*present, *self.per_plane, *parameters}
        dtypes = {name: (x := present.get(name)) and triton_dtype(x) for name in job.operands}
        self.dtypes = records.Constants(**dtypes, level=triton_dtype(spec.dtypes.level))

    def __call__(
        self,
        function: Formula | None,
        *known: str,
        default: Sequence[str] = (),
        early: Collection[str] = (),
        rest: Sequence[str] | None = None,
    ) -> records.Formula:
        """The values are the ``known`` ones, the inputs that it reads, and then the rest."""
        names = [x for x in function.arg_names if x != "DTYPES"] if function else default
        first = [x for x in self.inputs if x in names and x in early]
        later = [x for x in self.inputs if x in names and x not in early]
        at_hand = [*known, *first, *later, *(self.per_plane if rest is None else rest)]
        if unknown := {*names} - {*at_hand, *self.absent}:
            raise NameError(f"a formula of {self.job.name} takes {unknown}, but has only {at_hand}")
        return compile_time(
            records.Formula,
            function=function,
            early=sequence(self.inputs[x] for x in first),
            inputs=sequence(self.inputs[x] for x in later),
            reads_shared=any(self.job.inputs[x].shared for x in later),
            sources=sequence(at_hand.index(x) if x in at_hand else -1 for x in names),
            dtypes=self.dtypes if function and "DTYPES" in function.arg_names else None,
        )


def _formulas(job: Job, spec: Specialization, parameters: Sequence[str]) -> dict[str, Any]:
    """Return the fields of `Config` that hold inputs and formulas."""
    bind, kinds = _Binder(job, spec, parameters), job.inputs
    inputs = [name for name in kinds if name in spec.dtypes.by_name]
    loaded = job.load.arg_names if job.load else inputs[:1]
    downsampled = [*loaded, *(job.weigh.arg_names if job.weigh else ())] * job.downsamples
    shared, above = (
        [x for x in inputs if kinds[x].shared],
        [x for x in inputs if kinds[x].is_coarse],
    )
    strided = [x for x in inputs if x not in shared + above]
    of_shared = _one_channel(spec, is_aligned=spec.aligned_shared)
    for index, x in enumerate(inputs):
        bind.inputs[x] = compile_time(
            records.Input,
            index=index,
            access=_access(of_shared if x in shared else spec.access, spec),
            read=bind(kinds[x].read, "pixels"),
            is_coarse=x in above,
            is_shared=x in shared,
            shared_by_layers=kinds[x].shared_by_layers,
            finest_only=kinds[x].finest_only,
            is_downsampled=x in downsampled,
            repeats=spec.access.channels if x in shared else 1,
            strides=(shared if x in shared else strided + above).index(x),
        )
    # A shared input takes few registers if it is loaded early. What `load` has read is cached.
    down, early = ["down"] * job.downsamples, {*inputs} - {*loaded}
    totals = [*job.layer_sums]
    emit = (
        bind(job.emit, "fine", "up", early=early) if job.strip is walk else bind(job.emit, *totals)
    )
    return {
        "inputs": sequence(bind.inputs.values()),
        "load": bind(job.load, default=loaded),
        "weigh": bind(job.weigh, "fine"),
        "coarse": bind(job.coarse, *down, default=above[: job.ascends], early=shared),
        "emit": emit,
        "layer_sums": sequence(bind(job.layer_sums[x], *totals[:i]) for i, x in enumerate(totals)),
        "layer_sum_count": len(totals),
        "per_plane": sequence(
            bind(x, "plane", "batch", "is_given", rest=parameters) for x in bind.per_plane.values()
        ),
        "sum_weight": bind(job.sums and job.sums.weight, rest=parameters),
        "once": bind(job.once, rest=parameters),
    }


def _has_ptx() -> bool:
    return not torch.version.hip and not knobs.runtime.interpret


def configure(
    job: Job, spec: Specialization, parameters: Sequence[str], threads: int, index: tl.dtype
) -> records.Config:
    """Return the constants of a kernel that takes these ``parameters``, in this order."""
    run, halo = spec.access.run, 2 * job.upsamples
    down_y, up_y = _taps(job, spec.filters[0], may_be_odd=True)
    down_x, up_x = _taps(job, spec.filters[1], may_be_odd=not spec.access.method.whole_runs)
    reach = up_x.reach if job.upsamples else 1
    outputs = [name for name, kind in job.outputs.items() if not kind.is_coarse]
    results = len(outputs) + len(job.sums.names if job.sums else ())
    of_shared = _one_channel(spec, is_aligned=spec.access.method.whole_runs)

    def halo_run(before: int, length: int, after: int, taps: weights.Taps) -> records.Run:
        return compile_time(records.Run, before=before, length=length, after=after, taps=taps)

    return compile_time(
        records.Config,
        **_formulas(job, spec, parameters),
        **{x: getattr(job, x) for x in ("name", "strip", "downsamples", "upsamples", "ascends")},
        outputs=tuple(i for i, name in enumerate(outputs) if name in spec.dtypes.by_name),
        sums=tuple(range(len(outputs), results)),
        results=results,
        sums_per=job.sums and job.sums.per,
        multilevel=spec.multilevel,
        has_coarsest=spec.has_coarsest,
        level=triton_dtype(spec.dtypes.level),
        access=_access(spec.access, spec),
        layers_take_turns=job.shares_across_layers and not spec.multilevel,
        shares_output=job.shares_output,
        output_access=_access(of_shared if job.shares_output else spec.access, spec),
        pixels=run // 2,
        keeps_rows=tuning.keeps_rows(job, spec),
        prefetches=tuning.prefetches(job, spec) and _has_ptx(),
        zeroes_border=job.adjoint and spec.dtypes.inputs[0].is_floating_point,
        threads=threads,
        index=index,
        own_run=halo_run(0, run, 0, down_x),
        down_run=halo_run(2 + halo, run, 1 + halo * int(reach), down_x),
        coarse_run=halo_run(1, run // 2, int(reach), up_x),
        down_y=down_y,
        up_y=up_y,
    )
