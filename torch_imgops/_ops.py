"""Registers the ops with the dispatcher. Users' saved programs depend on these schemas."""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _autograd, _batching, _derivatives, _jobs, _onnx, _planning
from ._rules import pointwise, pyramid
from ._torch_private import Operator, call_below_autograd, only_the_device_is_left

_library = torch.library.Library("torch_imgops", "DEF")
ops = torch.ops.torch_imgops


_onnx_forms: dict[Operator, Callable[..., Any]] = {}


def _register_sharding_if_needed() -> None:
    """DTensor takes a second to import, so the rules wait until the program has done that."""
    if "torch.distributed.tensor" in sys.modules and f"{__package__}._sharding" not in sys.modules:
        importlib.import_module("._sharding", __package__)


def _intercept(op: Operator, proceed: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Meet the ONNX exporter and DTensor, whose tensors are of classes of their own."""
    if type(args[0]) is not Tensor and not torch.compiler.is_dynamo_compiling():
        if op in _onnx_forms and _onnx.is_exporting():
            return _onnx_forms[op](*args, **options)
        _register_sharding_if_needed()
    return proceed(*args, **options)


def call(op: Operator, *args: Any, **options: Any) -> Any:
    """How the public functions call an op: inference mode skips its own `_intercept`."""
    return _intercept(op, op, *args, **options)


def _register(
    schema: str,
    *,
    plan: Callable[..., _jobs.Job],
    fake: Callable[..., Any],
    autograd: Callable[..., Any],
    vmap: Callable[..., Any] | None = None,
    onnx: Callable[..., Any] | None = None,
) -> None:
    name = schema.partition("(")[0]
    packet, _, overload = name.partition(".")
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(getattr(ops, packet), overload or "default")
    run = partial(_jobs.run_remembering, plan)
    redispatch = partial(autograd, partial(call_below_autograd, op))

    def autograd_kernel(keys: torch.DispatchKeySet, *args: Any, **options: Any) -> Any:
        if only_the_device_is_left(keys):  # spares a second trip through the dispatcher
            return autograd(run, *args, **options)
        return _intercept(op, redispatch, *args, **options)

    _library.impl(name, autograd_kernel, "Autograd", with_keyset=True)
    _library.impl(name, run, "CPU")
    _library.impl(name, run, "CUDA")
    _library.impl(name, partial(_jobs.run, plan), "CompositeExplicitAutograd")
    torch.library.register_fake(op, fake, lib=_library)
    if vmap:
        torch.library.register_vmap(op, partial(vmap, op), lib=_library)
    if onnx:
        _onnx_forms[op] = onnx


_OVERLOADS = {"": "Tensor other", ".Scalar": "Scalar other"}


def _register_pointwise(name: str) -> None:
    def fake(input: Tensor, other: Tensor | float, out_dtype: torch.dtype | None = None) -> Tensor:
        return pointwise.prepare(name, input, other, out_dtype).out

    def fake_out(input: Tensor, other: Tensor | float, out: Tensor) -> None:
        pointwise.prepare(name, input, other, out=out)

    options = ", *, ScalarType? out_dtype=None" if name == "absdiff" else ""
    for overload, other in _OVERLOADS.items():
        _register(
            f"{name}{overload}(Tensor input, {other}{options}) -> Tensor",
            plan=partial(_planning.pointwise, name),
            fake=fake,
            autograd=partial(_autograd.differentiate, _derivatives.Pointwise.of(name)),
            vmap=partial(_batching.pointwise, name),
            onnx=partial(_onnx.pointwise, name),
        )
        # It returns nothing because torch.compile cannot trace a custom op that returns its `out`.
        _register(
            f"_{name}_out{overload}(Tensor input, {other}, Tensor(a!) out) -> ()",
            plan=partial(_planning.pointwise_out, name),
            fake=fake_out,
            autograd=partial(_autograd.write_out, name),
            onnx=partial(_onnx.pointwise_out, name),
        )


for _name in pointwise.POINTWISE_OPS:
    _register_pointwise(_name)

for _overload, _other in _OVERLOADS.items():
    _register(
        f"_pointwise_backward{_overload}(Tensor grad, Tensor input, {_other}, str formula, "
        "ScalarType compute, ScalarType? input_grad, ScalarType? other_grad) -> (Tensor, Tensor)",
        plan=_planning.pointwise_backward,
        fake=pointwise.prepare_backward,
        autograd=partial(_autograd.differentiate, _derivatives.PointwiseGradient),
        vmap=_batching.pointwise_backward,
    )

_register(
    'pyr_up(Tensor input, SymInt[]? size=None, *, int[] dim=[-2, -1], str rounding="half_up")'
    " -> Tensor",
    plan=_planning.pyr_up,
    fake=lambda *args, **options: pyramid.prepare_pyr_up(*args, **options).out,
    autograd=partial(_autograd.differentiate, _derivatives.PyrUp),
    vmap=_batching.pyr_up,
    onnx=_onnx.pyr_up,
)
_register(
    "_pyr_up_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    plan=_planning.pyr_up_backward,
    fake=lambda *args: pyramid.prepare_pyr_up_backward(*args).out,
    autograd=partial(_autograd.differentiate, _derivatives.PyrUpAdjoint),
    vmap=_batching.pyr_up_backward,
)

_register_sharding_if_needed()
