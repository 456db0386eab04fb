"""Runs the ops on DTensors. Importing this module loads DTensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from .._core.calls import Call
from .torch_private import Operator, dtensor_dispatches_in_python, key_sharding_by_every_argument

# No collective takes these dtypes, so their bits travel as others.
_SENT_AS = {
    torch.int16: torch.float16,
    torch.uint16: torch.float16,
    torch.uint32: torch.int32,
    torch.uint64: torch.int64,
}
_EXTREMES: dict[Placement, str] = {Partial("max"): "amax", Partial("min"): "amin"}
_registered: set[Operator] = set()


def register(rules: dict[Operator, Callable[..., Any]]) -> None:
    """Give DTensor those of the ops' sharding rules that it lacks."""
    for op in rules.keys() - _registered:
        register_sharding(op)(partial(_as_placements, rules[op]))
        key_sharding_by_every_argument(op)
        if dtensor_dispatches_in_python():  # that dispatcher cannot hash a list such as `dim`
            torch.library.register_torch_dispatch(op, DTensor, _with_hashable_dim)
        _registered.add(op)


def dispatch(rule: Callable[[], Any], proceed: Callable[[Call], Any], call: Call) -> Any:
    """Return DTensor's own result, by ``proceed``, with what that would get wrong put right."""
    tensors = {name: x for name, x in vars(call).items() if isinstance(x, DTensor)}
    if any(x.dtype in _SENT_AS for x in tensors.values()):
        taken = [inputs for _, inputs in _as_placements(rule)]
        by_mesh_axis = enumerate(zip(*[x.placements for x in tensors.values()], strict=True))
        for axis in [axis for axis, given in by_mesh_axis if list(given) not in taken]:
            tensors = {name: _replicated(x, axis) for name, x in tensors.items()}
    result = proceed(call.replace(**tensors))
    if isinstance(result, DTensor) and (result.is_floating_point() or result.dtype in _SENT_AS):
        for axis, placement in enumerate(result.placements):
            if placement in _EXTREMES:
                result = _completed(result, axis)
    return result


def _like(x: DTensor, local: Tensor, axis: int, placement: Placement) -> DTensor:
    placements = [*x.placements[:axis], placement, *x.placements[axis + 1 :]]
    return DTensor.from_local(local, x.device_mesh, placements, shape=x.shape, stride=x.stride())


def _replicated(x: DTensor, axis: int) -> DTensor:
    """Return ``x`` replicated along that axis of the mesh."""
    placement = x.placements[axis]
    bits = x.to_local().view(x.dtype if placement.is_partial() else _SENT_AS.get(x.dtype, x.dtype))
    placements = [*x.placements[:axis], Replicate(), *x.placements[axis + 1 :]]
    gathered = _like(x, bits, axis, placement).redistribute(placements=placements)
    return _like(x, gathered.to_local().view(x.dtype), axis, Replicate())


def _completed(x: DTensor, axis: int) -> DTensor:
    """Return a partial extreme, gathered and reduced here, since a collective can drop a NaN."""
    local, extreme = x.to_local(), getattr(torch.ops.torch_imgops, _EXTREMES[x.placements[axis]])
    # Along the mesh's other axes, this passes for replicated, so that nothing moves there.
    placements = [Shard(0) if i == axis else Replicate() for i in range(x.device_mesh.ndim)]
    parts = _replicated(DTensor.from_local(local[None], x.device_mesh, placements), axis)
    return _like(x, torch.empty_like(local).copy_(extreme(parts.to_local(), 0)), axis, Replicate())


def _placement(axis: int | str | None) -> Placement:
    if axis is None:
        return Replicate()
    return Partial(axis) if isinstance(axis, str) else Shard(axis)


def _as_placements(rule: Callable[..., Any], *args: Any, **options: Any) -> Any:
    return [
        ([*map(_placement, results)], [*map(_placement, inputs)])
        for results, inputs in rule(*args, **options)
    ]


def _with_hashable_dim(kind: Any, op: Operator, types: Any, args: Any, options: Any) -> Any:
    options = {name: tuple(x) if name == "dim" else x for name, x in options.items()}
    return kind.__torch_dispatch__(op, types, args, options)
