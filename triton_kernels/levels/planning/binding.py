"""Describes a kernel's inputs, and binds each formula's parameters to the values at hand."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...casts import has_ptx, triton_dtype
from ...launch import compile_time
from ..device import records
from ..device.records import sequence
from ..device.walk import walk
from .accesses import Access
from .job import Coarse, Formula, Job
from .schedule import Specialization


def access_record(access: Access, spec: Specialization, **changes: Any) -> records.Access:
    method, channels, run, _ = access
    fields = vars(method) | {
        "channels": channels,
        "piece": method.piece(channels, run),
        "coarse_piece": method.piece(channels, run // 2),
        "in_ptx": (method.in_ptx or spec.access.method.in_ptx) and has_ptx(),
        "is_ragged": access.is_ragged,
    }
    return compile_time(records.Access, **fields | changes)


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
        aliases: Mapping[str, str] = {},
    ) -> records.Formula:
        """The values are the ``known`` ones, the inputs that it reads, and then the rest."""
        names = [x for x in function.arg_names if x != "DTYPES"] if function else default
        names = [aliases.get(x, x) for x in names]
        loaded = [x for x in self.inputs if x in names and x not in known]
        first, later = [x for x in loaded if x in early], [x for x in loaded if x not in early]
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


def bind_formulas(job: Job, spec: Specialization, parameters: Sequence[str]) -> dict[str, Any]:
    """Return the fields of `Config` that hold inputs and formulas."""
    bind, kinds = _Binder(job, spec, parameters), job.inputs
    inputs = [name for name in kinds if name in spec.dtypes.by_name]
    loaded = job.load.arg_names if job.load else inputs[:1]
    downsampled = [*loaded, *(job.weigh.arg_names if job.weigh else ())] * job.downsamples
    shared = [x for x in inputs if kinds[x].shared]
    above = [x for x in inputs if kinds[x].is_coarse]
    strided = [x for x in inputs if x not in shared + above]
    # In an ascent of two levels, another part hands some inputs over, or has just read them.
    is_joined, in_registers, cached = job.ascends and spec.part is not None, [], []
    if is_joined:
        cached = strided * spec.skips_level_1
        in_registers = above if spec.part == "lower" else cached[:1]
    for index, x in enumerate(inputs):
        access = (
            spec.access._replace(method=spec.shared, channels=1) if x in shared else spec.access
        )
        bind.inputs[x] = compile_time(
            records.Input,
            index=index,
            access=access_record(access, spec, **{"prepare": None} if x in in_registers else {}),
            read=bind(kinds[x].read, "pixels"),
            is_coarse=x in above,
            is_shared=x in shared,
            shared_by_layers=kinds[x].shared_by_layers,
            finest_only=kinds[x].finest_only,
            is_downsampled=x in downsampled,
            is_fetched=x not in in_registers + cached,
            repeats=spec.access.channels if x in shared else 1,
            strides=(shared if x in shared else strided + above).index(x),
        )
    down, totals = ["down"] * job.downsamples, [*job.layer_sums]
    # An input is loaded early unless it is in the cache, as is what `load` has read.
    if is_joined:
        known, aliases = inputs[: spec.part == "upper"] + above, {"fine": inputs[0], "up": above[0]}
        emit = bind(job.emit, *known, early={*inputs} - {*cached}, aliases=aliases)
    elif job.strip is walk:
        emit = bind(job.emit, "fine", "up", early={*inputs} - {*loaded})
    else:
        emit = bind(job.emit, *totals)
    sources = [inputs[0], *job.outputs]
    carried = [
        sources.index(x.of) - 1
        for x in kinds.values()
        if is_joined and isinstance(x, Coarse) and x.of
    ]
    return {
        "inputs": sequence(bind.inputs.values()),
        "coarse_inputs": sequence(bind.inputs[x] for x in above),
        "coarse_places": sequence(range(len(above))),
        "carried": sequence(carried),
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
