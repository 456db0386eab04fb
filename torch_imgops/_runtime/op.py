"""The two kinds of op. Building one registers it, and calling one is how the package uses it.

Users' saved programs depend on the schemas. No argument has a default, so that an op states even
what it lacks.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from .._checks.symbolic import is_exporting_to_onnx
from . import fast_path
from .backend import Fill
from .compile_cache import keyed_by_source
from .derivative import Derivative, needs_definition
from .plan_cache import Runner
from .torch_private import (
    Operator,
    call_below_autograd,
    decompose_when_compiled,
    is_dtensor,
    keyword_tensors,
)

Kernel = Callable[..., Any]
# Each way to shard a call so that every process can work alone. It gives the axis on which each
# result is sharded, and that of each tensor argument, with None for one that is replicated.
# In place of an axis, a partial result has the name of the collective that completes it.
Shardings = list[tuple[Sequence[int | str | None], Sequence[int | None]]]

_library = torch.library.Library("torch_imgops", "DEF")
sharding_rules: dict[Operator, Callable[..., Shardings]] = {}


class _Registered:
    def __init__(
        self,
        schema: str,
        definition: Kernel | None,
        with_graph: Kernel,
        without_graph: Kernel,
        tags: Sequence[torch.Tag] = (),
    ) -> None:
        _library.define(schema, tags=(torch.Tag.pt2_compliant_tag, *tags))
        name, _, overload = schema.partition("(")[0].partition(".")
        self.overload: Operator = getattr(
            getattr(torch.ops.torch_imgops, name), overload or "default"
        )
        self.definition, self._keyword_tensors = definition, keyword_tensors(self.overload)
        self._with_graph, self._without_graph = with_graph, without_graph
        # Subclasses and modes pass this key in inference mode too, which skips the Autograd one.
        self._dispatch_in_python = torch.library.get_kernel(self.overload, "Python").call_boxed
        _library.impl(self.overload, self._python_kernel, "Python", with_keyset=True)

    def __call__(self, *args: Any, **options: Any) -> Any:
        """The dispatcher takes much of a small call's time, so it is skipped if it has no work."""
        if is_dynamo_compiling():
            return self.overload(*args, **options)
        operands = args[0] if type(args[0]) is list else args
        for name in self._keyword_tensors:
            if options.get(name) is not None:
                operands = (*operands, options[name])
        if fast_path and (
            kernel := fast_path.choose_kernel(operands, self._with_graph, self._without_graph)
        ):
            return kernel(*args, **options)
        return self._unless_for_onnx(self.overload, *args, **options)

    def implement(self, key: str, kernel: Kernel) -> None:
        """Register a kernel for one dispatch key."""
        _library.impl(self.overload, kernel, key)

    def _unless_for_onnx(self, proceed: Kernel, *args: Any, **options: Any) -> Any:
        """The exporter passes tensors of its own classes, and gets the definition."""
        is_traced = type(args[0]) is not Tensor and not is_dynamo_compiling()
        if is_traced and self.definition and is_exporting_to_onnx():
            return self.definition(*args, **options)
        return proceed(*args, **options)

    def _python_kernel(self, keys: torch.DispatchKeySet, *args: Any, **options: Any) -> Any:
        proceed = partial(self._dispatch_in_python, keys)
        if not any(map(is_dtensor, args[0] if isinstance(args[0], list) else args)):
            return self._unless_for_onnx(proceed, *args, **options)
        if self.overload in sharding_rules:
            # DTensor takes a second to import, so the rules wait until an op meets one.
            from . import dtensor

            return dtensor.dispatch(self.overload, proceed, *args, **options)
        return (self.definition or proceed)(*args, **options)


class Op(_Registered):
    """An op that the back ends compute. Its functions take the schema's arguments, unless noted.

    Args:
        operands: how many of the first arguments hold data. The others are options.
        definition: the op in plain torch, for any size. ONNX export and traces record this.
        prepare: checks a call and allocates its results, reading no data. It serves fake and real
            calls alike.
        plan: takes a `Backend` and the results first, and returns a `Fill`.
        derivative: the formulas of reverse and forward mode.
        vmap: takes the op, vmap's ``info`` and the mapped axes first.
        sharding: the DTensor rule.
        inductor: arithmetic that torch.compile may fuse. It returns None to leave a call as it is.
    """

    def __init__(
        self,
        schema: str,
        *,
        operands: int,
        definition: Kernel | None,
        prepare: Kernel,
        plan: Callable[..., Fill],
        derivative: type[Derivative],
        vmap: Kernel | None,
        sharding: Callable[..., Shardings] | None,
        inductor: Kernel | None,
    ) -> None:
        self.runner = Runner(operands, prepare, plan)
        run = self.runner.run_cached
        super().__init__(schema, definition, partial(derivative.record, run), run)
        redispatch = partial(derivative.differentiate, partial(call_below_autograd, self.overload))

        def autograd_kernel(keys: torch.DispatchKeySet, *args: Any, **options: Any) -> Any:
            if fast_path and fast_path.only_the_device_is_left(keys):
                return derivative.differentiate(run, *args, **options)
            return self._unless_for_onnx(redispatch, *args, **options)

        _library.impl(self.overload, autograd_kernel, "Autograd", with_keyset=True)
        for key in ("CPU", "CUDA"):
            self.implement(key, run)
        # Nested tensors get a kernel only so that `prepare` can refuse them in plain words.
        for key in ("CompositeExplicitAutograd", "NestedTensorCPU", "NestedTensorCUDA"):
            self.implement(key, partial(self.runner.run, None))
        torch.library.register_fake(self.overload, keyed_by_source(prepare), lib=_library)
        if vmap:
            torch.library.register_vmap(self.overload, partial(vmap, self.overload), lib=_library)
        if sharding:
            sharding_rules[self.overload] = sharding
        if inductor:
            decompose_when_compiled(self.overload, inductor, _library)


class CompositeOp(_Registered):
    """An op built from others. An exported program holds it whole, and chooses when it runs.

    Args:
        definition: the op in terms of others. It serves torch.func, forward mode, ONNX and DTensor.
        fused_op: an op that does the same work faster. It need support only reverse mode.
        fused: takes ``fused_op`` first, and gets the result from it.
        tags: any that the schema needs.
    """

    def __init__(
        self,
        schema: str,
        *,
        definition: Kernel,
        fused_op: Op,
        fused: Kernel,
        tags: Sequence[torch.Tag] = (),
    ) -> None:
        def choose(*args: Any, **options: Any) -> Any:
            if needs_definition((*args, *options.values())) or is_exporting_to_onnx():
                return definition(*args, **options)
            return fused(fused_op, *args, **options)

        with_graph, without_graph = (
            partial(fused, kernel) for kernel in (fused_op._with_graph, fused_op._without_graph)
        )
        super().__init__(schema, definition, with_graph, without_graph, tags)
        self.implement("CompositeImplicitAutograd", choose)
        self.implement("FuncTorchBatched", definition)


def define_retired(schema: str, kernel: Kernel) -> None:
    """Register an op that only stored programs call. ``kernel`` computes it from today's ops."""
    op = _Registered(schema, kernel, kernel, kernel)
    for key in ("CompositeImplicitAutograd", "FuncTorchBatched"):
        op.implement(key, kernel)
