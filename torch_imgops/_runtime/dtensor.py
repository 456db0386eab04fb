"""Registers the ops' sharding rules. Importing this module loads torch.distributed.tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor.experimental import register_sharding

from .op import Shardings, sharding_rules
from .torch_private import Operator, dtensor_dispatches_in_python, key_sharding_by_every_argument


def _placement(axis: int | str | None) -> Placement:
    if axis is None:
        return Replicate()
    return Partial(axis) if isinstance(axis, str) else Shard(axis)


def _as_placements(rule: Callable[..., Shardings], *args: Any, **options: Any) -> Any:
    return [
        ([*map(_placement, results)], [*map(_placement, inputs)])
        for results, inputs in rule(*args, **options)
    ]


def _with_hashable_dim(kind: Any, op: Operator, types: Any, args: Any, options: Any) -> Any:
    options = {name: tuple(x) if name == "dim" else x for name, x in options.items()}
    return kind.__torch_dispatch__(op, types, args, options)


for _op, _rule in sharding_rules.items():
    register_sharding(_op)(partial(_as_placements, _rule))
    key_sharding_by_every_argument(_op)
    if dtensor_dispatches_in_python():  # that dispatcher cannot hash a list such as `dim`
        torch.library.register_torch_dispatch(_op, DTensor, _with_hashable_dim)
