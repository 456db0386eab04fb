"""Every private torch name that the package relies on. tests/test_torch_private.py pins them."""

import sys
from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.overrides import has_torch_function

Operator = torch._ops.OpOverload
unpack_dual = torch._unpack_dual  # as `forward_ad.unpack_dual`, in half the time
is_in_torch_func = torch._C._are_functorch_transforms_active


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def call_below_autograd(op: Operator, *args: Any, **options: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op(*args, **options)


def call_below_version_counting(op: Operator, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return op(*args)


_PLAIN_KEYS = {
    torch.DispatchKeySet(getattr(torch.DispatchKey, device))
    .add(getattr(torch.DispatchKey, f"Autograd{device}"))
    .raw_repr()
    for device in ("CPU", "CUDA")
}


def only_the_device_is_left(keys: torch.DispatchKeySet) -> bool:
    """Whether nothing, such as a mode or a transform, stands between autograd and the kernel."""
    return keys.raw_repr() in _PLAIN_KEYS


_Keys = torch.DispatchKey
# What a thread or a tensor may have that changes nothing for our ops.
_INERT_KEYS = (_Keys.BackendSelect, _Keys.ADInplaceOrView, _Keys.AutocastCPU, _Keys.AutocastCUDA)
_ALL_BUT_INERT = ~sum(torch.DispatchKeySet(key).raw_repr() for key in _INERT_KEYS)
_ALL_BUT_PLAIN = _ALL_BUT_INERT & ~reduce(or_, _PLAIN_KEYS)
_keys_of, _keys_of_thread = torch._C._dispatch_keys, torch._C._dispatch_tls_local_include_set
is_below_autograd = partial(
    torch._C._dispatch_tls_is_dispatch_key_excluded, _Keys.AutogradFunctionality
)
_is_profiling = torch._C._autograd._profiler_enabled


def first_kernel(args: tuple[Any, ...]) -> str | None:
    """Which of an op's kernels the dispatcher would have to run first, "autograd" or "device".

    None if it has more to do: for a mode, a subclass, a transform, a tracer, the profiler, forward
    mode, or a tensor that is not plain, strided and on a CPU or GPU.
    """
    if (
        has_torch_function(args)
        or _keys_of_thread().raw_repr() & _ALL_BUT_INERT
        or forward_ad._current_level >= 0
        or _is_profiling()
    ):
        return None
    requires_grad = False
    for x in args:
        if isinstance(x, Tensor):
            if _keys_of(x).raw_repr() & _ALL_BUT_PLAIN:
                return None
            requires_grad |= x.requires_grad
    if requires_grad and torch.is_grad_enabled():
        return None if is_below_autograd() else "autograd"
    return "device"


def allocator_like(tensor: Tensor) -> Callable[[], Tensor]:
    """Makes new tensors like this one. On a GPU it does so as Inductor does, in half the time."""
    shape, strides = tuple(tensor.shape), tensor.stride()
    dtype, device = tensor.dtype, tensor.device
    anywhere = partial(torch.empty_strided, shape, strides, dtype=dtype, device=device)
    if not tensor.is_cuda:
        return anywhere
    here = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
    current_device, index = torch._C._cuda_getDevice, device.index
    return lambda: here(shape, strides, dtype) if current_device() == index else anywhere()


class GraphNode(_SingleLevelFunction):
    """An ``autograd.Function`` for use inside an Autograd kernel.

    torch.func calls that kernel once for each of its levels, as it does a native op's, and a
    public Function refuses to run there. Subclasses define ``save`` and ``backward``. Their
    ``backward`` returns None for the first argument, which is this class's own.
    """

    save: Callable[..., None]
    # Compiled autograd asks every node for this, and torch gives it to public Functions only.
    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)

    @classmethod
    def record(cls, compute: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if not is_in_torch_func():
            return cls.apply((compute, options), *args)  # type: ignore[attr-defined]
        forward_mode = forward_ad._is_fwd_grad_enabled()

        def for_outer_levels(*args: Any, **options: Any) -> Any:
            # A Function switches both modes off, which would hide the call from them.
            with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(forward_mode):
                return compute(*args, **options)

        with enable_single_level_autograd_function():
            return cls.apply((for_outer_levels, options), *args)  # type: ignore[attr-defined]

    @classmethod
    def forward(cls, ctx: Any, call: tuple[Callable[..., Any], dict[str, Any]], *args: Any) -> Any:
        compute, options = call
        result = compute(*args, **options)
        cls.save(ctx, *args, **options)
        return result


def _is_tracing_to_compile() -> bool:
    context = torch._guards.TracingContext.try_get()
    if not context or not torch._guards.CompileContext.try_get() or torch.compiler.is_exporting():
        return False
    # In torch 2.9, DTensor works out shapes inside the trace, under a fake mode of its own.
    return torch._guards.active_fake_mode() is context.fake_mode


def decompose_when_compiled(
    op: Operator, decomposition: Callable[..., Any], library: torch.library.Library
) -> None:
    """In torch.compile's last trace, run ``decomposition`` for ``op``, unless it returns None."""

    def rule(mode: Any, op: Operator, types: Any, args: Any, options: Any) -> Any:
        # A subclass, such as DTensor, comes back here with its inner tensors.
        if _is_tracing_to_compile() and all(kind is FunctionalTensor for kind in types):
            with mode:
                if (result := decomposition(*args, **options)) is not None:
                    return result
        return mode.__torch_dispatch__(op, types, args, options)

    torch.library.register_torch_dispatch(op, FunctionalTensorMode, rule, lib=library)


def add_to_compile_cache_key(name: str, key: str) -> None:
    """Inductor's settings are part of every key, and this one is meant for a library's own."""
    config: Any = sys.modules.get("torch._inductor.config")
    if config and (keys := config.unsafe_marked_cacheable_functions).get(name) != key:
        config.unsafe_marked_cacheable_functions = {**keys, name: key}


def dtensor_dispatches_in_python() -> bool:
    """As in torch 2.9. A pre-release's version number does not tell."""
    from torch.distributed.tensor import DTensor

    return hasattr(DTensor._op_dispatcher, "dispatch")


def key_sharding_by_every_argument(op: Operator) -> None:
    """``register_sharding`` caches by int arguments alone, and would mix up sizes and dims."""
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    options = [argument.name for argument in op._schema.arguments if argument.kwarg_only]
    propagator = DTensor._op_dispatcher.sharding_propagator
    # No `needs_pytree`: with it, torch 2.11 tries to hash the list `dim`.
    propagator.op_to_schema_info[op] = RuntimeSchemaInfo(1, options or None)
