"""Registers the ops with the dispatcher. Users' saved programs depend on these schemas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import (
    _autograd,
    _batching,
    _derivatives,
    _fusion,
    _interception,
    _jobs,
    _levels,
    _onnx,
    _out,
    _planning,
)
from ._compile_cache import keyed_by_source
from ._rules import loss, pointwise, pyramid
from ._torch_private import call_below_autograd, decompose_when_compiled, only_the_device_is_left

_library = torch.library.Library("torch_imgops", "DEF")
ops = torch.ops.torch_imgops
_TAGS = (torch.Tag.pt2_compliant_tag,)


def _register(
    schema: str,
    *,
    plan: Callable[..., _jobs.Job],
    fake: Callable[..., Any],
    autograd: Callable[..., Any],
    vmap: Callable[..., Any] | None = None,
    onnx: Callable[..., Any] | None = None,
    fusible: Callable[..., Any] | None = None,
) -> None:
    name = schema.partition("(")[0]
    packet, _, overload = name.partition(".")
    _library.define(schema, tags=_TAGS)
    op = getattr(getattr(ops, packet), overload or "default")
    run = partial(_jobs.run_remembering, plan)
    redispatch = partial(autograd, partial(call_below_autograd, op))

    def autograd_kernel(keys: torch.DispatchKeySet, *args: Any, **options: Any) -> Any:
        if only_the_device_is_left(keys):  # spares a second trip through the dispatcher
            return autograd(run, *args, **options)
        return _interception.intercept(op, redispatch, *args, **options)

    _library.impl(name, autograd_kernel, "Autograd", with_keyset=True)
    _library.impl(name, run, "CPU")
    _library.impl(name, run, "CUDA")
    # Nested tensors get a kernel only so that the rules can refuse them in plain words.
    for key in ("CompositeExplicitAutograd", "NestedTensorCPU", "NestedTensorCUDA"):
        _library.impl(name, partial(_jobs.run, plan), key)
    torch.library.register_fake(op, keyed_by_source(fake), lib=_library)
    _interception.kernels["autograd"][op] = partial(autograd, run)
    _interception.kernels["device"][op] = run
    if vmap:
        torch.library.register_vmap(op, partial(vmap, op), lib=_library)
    if fusible:
        decompose_when_compiled(op, fusible, _library)
    if onnx:
        _interception.onnx_forms[op] = onnx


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
            fusible=partial(_fusion.pointwise, name),
        )
        # It returns nothing because torch.compile cannot trace a custom op that returns its `out`.
        _register(
            f"_{name}_out{overload}(Tensor input, {other}, Tensor(a!) out) -> ()",
            plan=partial(_planning.pointwise_out, name),
            fake=fake_out,
            autograd=partial(_autograd.write_out, name),
            onnx=partial(_onnx.pointwise_out, name),
        )
        writing = getattr(getattr(ops, f"_{name}_out"), overload[1:] or "default")
        _library.impl(writing, partial(_out.count_version, writing), "ADInplaceOrView")
        _library.impl(writing, partial(_out.resolve_negation, writing), "Negative")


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
        fusible=_fusion.pointwise_backward,
    )


def _result_of(prepare: Callable[..., pyramid.Call]) -> Callable[..., Tensor]:
    return lambda *args, **options: prepare(*args, **options).out


_FILTER_OPTIONS = '*, int[] dim=[-2, -1], str rounding="half_up"'
_register(
    f"pyr_up(Tensor input, SymInt[]? size=None, {_FILTER_OPTIONS}) -> Tensor",
    plan=_planning.pyr_up,
    fake=_result_of(pyramid.prepare_pyr_up),
    autograd=partial(_autograd.differentiate, _derivatives.PyrUp),
    vmap=partial(_batching.pyramid_filter, "pyr_up"),
    onnx=_onnx.pyr_up,
)
_register(
    f"pyr_down(Tensor input, {_FILTER_OPTIONS}) -> Tensor",
    plan=_planning.pyr_down,
    fake=_result_of(pyramid.prepare_pyr_down),
    autograd=partial(_autograd.differentiate, _derivatives.PyrDown),
    vmap=partial(_batching.pyramid_filter, "pyr_down"),
    onnx=_onnx.pyr_down,
)
_register(
    "_pyr_up_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    plan=_planning.pyr_up_backward,
    fake=_result_of(pyramid.prepare_pyr_up_backward),
    autograd=partial(_autograd.differentiate, _derivatives.PyrUpAdjoint),
    vmap=_batching.pyramid_adjoint,
)
_register(
    "_pyr_down_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    plan=_planning.pyr_down_backward,
    fake=_result_of(pyramid.prepare_pyr_down_backward),
    autograd=partial(_autograd.differentiate, _derivatives.PyrDownAdjoint),
    vmap=_batching.pyramid_adjoint,
)
_register(
    "_pyr_up_add(Tensor input, Tensor base, int[] dim, bool subtract) -> Tensor",
    plan=_planning.pyr_up_add,
    fake=_result_of(pyramid.prepare_pyr_up_add),
    autograd=partial(_autograd.differentiate, _derivatives.PyrUpAdd),
    vmap=_batching.pyr_up_add,
    onnx=_onnx.pyr_up_add,
)

_LOSS_OPTIONS = "float[] weights, int[] dim"
# A composite, so that an exported program still chooses between fused and unfused when it runs.
_library.define(
    f"_laplacian_loss(Tensor input, Tensor target, {_LOSS_OPTIONS}) -> Tensor", tags=_TAGS
)
_library.impl("_laplacian_loss", _levels.laplacian_loss, "CompositeImplicitAutograd")
_library.impl("_laplacian_loss", _levels.unfused_loss, "FuncTorchBatched")
_run_loss = partial(_jobs.run_remembering, _planning.laplacian_loss)
for _first, _forward in {
    "device": _run_loss,
    "autograd": partial(_autograd.record_loss, _run_loss),
}.items():
    _interception.kernels[_first][ops._laplacian_loss.default] = partial(
        _levels.fused_loss, _forward
    )
_interception.onnx_forms[ops._laplacian_loss.default] = _levels.unfused_loss
# The second result holds the signs of the bands, in the memory order of `strides`. Those are an
# argument, so that both passes agree on it whatever a compiler does to the input.
_register(
    f"_laplacian_loss_forward(Tensor input, Tensor target, SymInt[] strides, {_LOSS_OPTIONS})"
    " -> (Tensor, Tensor)",
    plan=_planning.laplacian_loss,
    fake=loss.prepare,
    autograd=_autograd.laplacian_loss,
)
_register(
    "_laplacian_loss_backward(Tensor grad, Tensor signs, SymInt[] shape, SymInt[] strides, "
    f"{_LOSS_OPTIONS}, ScalarType dtype) -> Tensor",
    plan=_planning.laplacian_loss_backward,
    fake=_result_of(loss.prepare_backward),
    autograd=partial(_autograd.differentiate, _derivatives.LaplacianLossGradient),
)
# Only `grad` can be mapped, since a mapped loss is unfused. "Batched" serves `is_grads_batched`.
for _key in ("FuncTorchBatched", "Batched"):
    _library.impl("_laplacian_loss_backward", _derivatives.LaplacianLossGradient.by_slope, _key)

_interception.register_sharding_if_needed()
