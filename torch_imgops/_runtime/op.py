"""The two kinds of op. Building one registers it, and calling one is how the package uses it.

Users' saved programs depend on the schemas.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Generic

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._core.backend import Backend, Plan
from .._core.symbolic import is_exporting_to_onnx
from . import fast_path, shortcuts
from .compile_cache import keyed_by_source
from .derivative import Derivative, has_tangent, needs_definition
from .plan_cache import Runner
from .signature import CallT, Signature
from .torch_private import (
    Operator,
    call_below_autograd,
    call_below_mode,
    decompose_when_compiled,
    is_checking_aliases,
    is_dtensor,
)

Implementation = Callable[[Any], Any]  # takes a call's record
# Each way to shard a call so that every process can work alone. It gives the axis on which each
# result is sharded, and that of each tensor argument, with None for one that is replicated.
# In place of an axis, a partial result has the name of the collective that completes it.
Shardings = list[tuple[Sequence[int | str | None], Sequence[int | None]]]

_library = torch.library.Library("torch_imgops", "DEF")
_sharding_rules: dict[Operator, Callable[..., Shardings]] = {}
# Those of every op, which take its arguments. That of a backward op may be None.
DEFINITIONS: dict[Operator, Callable[..., Any] | None] = {}


def _define(schema: str, tags: Sequence[torch.Tag] = ()) -> Operator:
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
    name, _, overload = schema.partition("(")[0].partition(".")
    return getattr(getattr(torch.ops.torch_imgops, name), overload or "default")  # type: ignore[no-any-return]


class _Registered(Generic[CallT]):
    # What a call runs in place of the dispatcher.
    with_graph: Implementation
    without_graph: Implementation

    def __init__(
        self, overload: Operator, signature: Signature[CallT], definition: Implementation | None
    ) -> None:
        self.overload, self.signature, self.definition = overload, signature, definition
        self._run: Implementation = self._route
        DEFINITIONS[overload] = definition and signature.bound(definition)
        # Subclasses and modes pass this key in inference mode too, which skips the Autograd one.
        self._dispatch_in_python = torch.library.get_kernel(overload, "Python").call_boxed
        _library.impl(overload, self._at_python_key, "Python", with_keyset=True)

    def __call__(self, call: CallT) -> Any:
        return self.dispatch(call) if is_dynamo_compiling() else self._run(call)

    def take_shortcuts(self, runner: Runner[CallT]) -> None:
        """Let warm plain calls go straight to the ``runner``, which computes them as they are."""
        if shortcuts:
            self._run = shortcuts.trying(runner, self._route)
            self.without_graph = shortcuts.making(runner)

    def _route(self, call: CallT) -> Any:
        """Return the result, skipping the dispatcher if it has no work, since it is slow."""
        if fast_path and (
            run := fast_path.choose(call.inputs(), self.with_graph, self.without_graph)
        ):
            return run(call)
        return self._unless_for_onnx(self.dispatch, call)

    def dispatch(self, call: CallT) -> Any:
        return self.signature.unbind(self.overload, call)

    def implement(self, implementation: Implementation, *dispatch_keys: str) -> None:
        for key in dispatch_keys:
            _library.impl(self.overload, self.signature.bound(implementation), key)

    def _unless_for_onnx(self, proceed: Implementation, call: CallT) -> Any:
        """Return ``proceed(call)``, or the definition for the ONNX exporter's own tensors."""
        is_traced = type(call.inputs()[0]) is not Tensor and not is_dynamo_compiling()
        if is_traced and self.definition and is_exporting_to_onnx():
            return self.definition(call)
        return proceed(call)

    def _in_a_kernel(self, proceed: Implementation, call: CallT) -> Any:
        """Return the result, also where Inductor hands on a graph's inputs, such as tv_tensors.

        torch's check of a first run would fail on those. No result of ours is an alias.
        """
        if is_checking_aliases() and any(type(x) is not Tensor for x in call.tensors()):
            return call_below_mode(self.dispatch, call)
        return self._unless_for_onnx(proceed, call)

    def _at_python_key(self, keys: torch.DispatchKeySet, *args: Any, **options: Any) -> Any:
        call = self.signature.bind(*args, **options)
        proceed = partial(self.signature.unbind, partial(self._dispatch_in_python, keys))
        if not any(map(is_dtensor, call.inputs())):
            return self._in_a_kernel(proceed, call)
        if rule := _sharding_rules.get(self.overload):
            # DTensor takes a second to import, so the rules wait until an op meets one.
            from . import dtensor

            dtensor.register(_sharding_rules)
            return dtensor.dispatch(partial(rule, *args, **options), proceed, call)
        return (self.definition or proceed)(call)


class Op(_Registered[CallT]):
    """An op that the back ends compute. Its functions take a record of the type ``call``.

    Args:
        prepare: checks a call and allocates its results, reading no data. It serves fake and real
            calls alike.
        plan: takes a `Backend` and the results first, and returns a `Plan`.
        derivative: the formulas of reverse and forward mode.
        numbers: the float fields that are data. Any other option gets a plan for each value.
        definition: the op in plain torch, for any size. ONNX export and traces record this.
        vmap: takes the op first, and after the call its mapped axes by name, and their length.
        sharding: the DTensor rule.
        inductor: arithmetic that torch.compile may fuse. It returns None to leave a call as it is.
    """

    def __init__(
        self,
        schema: str,
        call: type[CallT],
        prepare: Callable[[CallT], Any],
        plan: Callable[[Backend, Any, CallT], Plan],
        derivative: type[Derivative],
        *,
        numbers: Sequence[str] = (),
        definition: Implementation | None = None,
        vmap: Callable[..., Any] | None = None,
        sharding: Callable[[CallT], Shardings] | None = None,
        inductor: Implementation | None = None,
    ) -> None:
        overload = _define(schema)
        super().__init__(overload, signature := Signature(overload, call, numbers), definition)
        self.runner = Runner(signature, prepare, plan)
        run = self.runner.run_cached
        self.with_graph, self.without_graph = partial(derivative.record, run), run
        self.take_shortcuts(self.runner)
        below_autograd = partial(signature.unbind, partial(call_below_autograd, overload))
        redispatch = partial(derivative.differentiate, below_autograd)

        def look_up(call: CallT) -> Any:
            plain = fast_path.choose(call.inputs(), None, self.without_graph)
            return plain(call) if plain else derivative.differentiate(run, call)

        without_tangents = shortcuts.trying(self.runner, look_up) if shortcuts else look_up

        def at_autograd_key(keys: torch.DispatchKeySet, *args: Any, **options: Any) -> Any:
            call = signature.bind(*args, **options)
            if not (fast_path and fast_path.only_the_device_is_left(keys)):
                return self._in_a_kernel(redispatch, call)
            if any(map(has_tangent, signature.tensors(call))):
                return derivative.differentiate(run, call)
            return without_tangents(call)

        def batch(info: Any, in_dims: Sequence[Any], *args: Any, **options: Any) -> Any:
            assert vmap
            axes = {n: x for n, x in zip(signature.names, in_dims, strict=False) if type(x) is int}
            return vmap(self, signature.bind(*args, **options), axes, info.batch_size)

        _library.impl(overload, at_autograd_key, "Autograd", with_keyset=True)
        self.implement(run, "CPU", "CUDA")
        # Nested tensors get a kernel only so that `prepare` can refuse them in plain words.
        self.implement(
            self.runner.run, "CompositeExplicitAutograd", "NestedTensorCPU", "NestedTensorCUDA"
        )
        fake = keyed_by_source(signature.bound(prepare))
        torch.library.register_fake(overload, fake, lib=_library)
        if vmap:
            torch.library.register_vmap(overload, batch, lib=_library)
        if sharding:
            _sharding_rules[overload] = signature.bound(sharding)
        if inductor:
            decompose_when_compiled(overload, signature.bound(inductor), _library)


class CompositeOp(_Registered[CallT]):
    """An op built from others. An exported program holds it whole, and chooses when it runs.

    Args:
        definition: the op in terms of others. It serves torch.func, forward mode, ONNX and DTensor.
        fused_op: an op that does the same work faster. It need support only reverse mode.
        by_fused: takes ``fused_op`` and the call, if the op must do more than hand the call on.
        tags: any that the schema needs.
    """

    def __init__(
        self,
        schema: str,
        call: type[CallT],
        definition: Callable[[CallT], Any],
        fused_op: Op[Any],
        by_fused: Callable[[Implementation, CallT], Any] | None = None,
        tags: Sequence[torch.Tag] = (),
    ) -> None:
        overload = _define(schema, tags)
        super().__init__(overload, Signature(overload, call), definition)
        fused, self.with_graph, self.without_graph = (
            partial(by_fused, run) if by_fused else run
            for run in (fused_op, fused_op.with_graph, fused_op.runner.run_cached)
        )
        if not by_fused:
            self.take_shortcuts(fused_op.runner)

        def choose(call: CallT) -> Any:
            return (definition if needs_definition(call) or is_exporting_to_onnx() else fused)(call)

        self.implement(choose, "CompositeImplicitAutograd")
        self.implement(definition, "FuncTorchBatched")


def define_migration(schema: str, function: Callable[..., Any]) -> None:
    """Register an op that only stored programs call. ``function`` computes it from today's ops."""
    overload = _define(schema)
    for key in ("CompositeImplicitAutograd", "FuncTorchBatched", "Python"):
        _library.impl(overload, function, key)
