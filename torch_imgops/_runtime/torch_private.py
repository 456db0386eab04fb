"""Every private torch name that the package needs. None of them only serves speed."""

import importlib
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.functional_tensor import (
    FunctionalTensor,
    FunctionalTensorMode,
    dispatch_functionalize,
)
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.utils._python_dispatch import _get_current_dispatch_mode, _pop_mode_temporarily
from torch.utils._pytree import tree_leaves

from .._core.calls import Call

DTENSOR = "torch.distributed.tensor"
Operator = torch._ops.OpOverload
is_in_torch_func = torch._C._are_functorch_transforms_active
is_below_autograd = partial(
    torch._C._dispatch_tls_is_dispatch_key_excluded, torch.DispatchKey.AutogradFunctionality
)


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def is_dtensor(x: Any) -> bool:
    return DTENSOR in sys.modules and isinstance(x, importlib.import_module(DTENSOR).DTensor)


def arguments_of(op: Operator) -> list[torch.Argument]:
    return op._schema.arguments


def call_below_autograd(op: Operator, *args: Any, **options: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **options)


def call_below_version_counting(op: Operator, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return op(*args)


def is_checking_aliases() -> bool:
    """Return whether a compiled graph is on its first run, whose mode refuses tensor subclasses."""
    return type(_get_current_dispatch_mode()).__name__ == "_AnalyzeCustomOpInputOutputMode"


def call_below_mode(function: Callable[[Any], Any], call: Call) -> Any:
    """Return ``function(call)``, which the innermost dispatch mode does not see."""
    with _pop_mode_temporarily():
        return function(call)


class GraphNode(_SingleLevelFunction):
    """An ``autograd.Function`` for use inside an Autograd kernel.

    torch.func calls that kernel once for each of its levels, as it does a native op's, and a
    public Function refuses to run there.
    """

    # Compiled autograd asks every node for this, and torch gives it to public Functions only.
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @classmethod
    def add_node(cls, compute: Callable[[Any], Any], call: Call) -> Any:
        """Run ``forward`` on the call's inputs and ``(compute, call)``, and add a node for it."""
        if not is_in_torch_func():
            return cls.apply(*call.inputs(), (compute, call))  # type: ignore[attr-defined]
        forward_mode = forward_ad._is_fwd_grad_enabled()

        def for_outer_levels(call: Call) -> Any:
            # A Function switches autograd off, which would hide the call from outer transforms.
            with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(forward_mode):
                return compute(call)

        with enable_single_level_autograd_function():
            return cls.apply(*call.inputs(), (for_outer_levels, call))  # type: ignore[attr-defined]


def _is_tracing_to_compile() -> bool:
    context = torch._guards.TracingContext.try_get()
    if not context or not torch._guards.CompileContext.try_get() or torch.compiler.is_exporting():
        return False
    # In torch 2.9, DTensor works out shapes inside the trace, under a fake mode of its own.
    return torch._guards.active_fake_mode() is context.fake_mode


def decompose_when_compiled(
    op: Operator, decomposition: Callable[..., Any], library: torch.library.Library
) -> None:
    """Make torch.compile's last trace run ``decomposition`` for ``op``, unless it returns None."""

    def rule(mode: Any, op: Operator, types: Any, args: Any, options: Any) -> Any:
        # A subclass, such as DTensor, comes back here with its inner tensors.
        if _is_tracing_to_compile() and all(kind is FunctionalTensor for kind in types):
            with mode:
                if (result := decomposition(*args, **options)) is not None:
                    return result
        return mode.__torch_dispatch__(op, types, args, options)

    torch.library.register_torch_dispatch(op, FunctionalTensorMode, rule, lib=library)


def add_to_compile_cache_key(name: str, key: str) -> None:
    """Add to Inductor's settings, which are part of every key. This one is meant for libraries."""
    config: Any = sys.modules.get("torch._inductor.config")
    if config and (keys := config.unsafe_marked_cacheable_functions).get(name) != key:
        config.unsafe_marked_cacheable_functions = {**keys, name: key}


def dtensor_dispatches_in_python() -> bool:
    """Return whether it does, as in torch 2.9 and perhaps a pre-release of 2.10."""
    from torch.distributed.tensor import DTensor

    return hasattr(DTensor._op_dispatcher, "dispatch")


def key_sharding_by_every_argument(op: Operator) -> None:
    """Key the op's cached shardings by all arguments. By ints alone they mix up sizes and dims."""
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    options = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
    propagator = DTensor._op_dispatcher.sharding_propagator
    # With `needs_pytree`, torch 2.11 would try to hash the list `dim`.
    propagator.op_to_schema_info[op] = RuntimeSchemaInfo(1, options or None)


def without_guards(*sizes: Any) -> AbstractContextManager[Any]:
    """Return a context in which what a tracer learns of these sizes does not narrow its graph."""
    symbols: list[Any] = [n for n in sizes if isinstance(n, torch.SymInt)]
    return symbols[0].node.shape_env.suppress_guards() if symbols else nullcontext()


def trace_for_any_size(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Return a decomposition's result. Its graph changes no tensor, and serves sizes of 1 too."""
    from torch.fx.experimental import _config  # imports sympy

    # Export rewrites work in place before it decomposes any op but a composite one.
    if not torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FUNCTIONAL):
        function = dispatch_functionalize(function, FunctionalTensorMode())
    sizes = [n for x in tree_leaves(args) if isinstance(x, torch.Tensor) for n in x.shape]
    with _config.patch(backed_size_oblivious=True), without_guards(*sizes):  # type: ignore[attr-defined]
        return function(*args, **options)
