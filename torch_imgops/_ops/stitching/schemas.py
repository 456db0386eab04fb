"""The rules, plans and derivative of stitch, for a list of tiles and for a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._checks.stitching import check_stitch, check_stitch_gradients
from ..._core.allocation import allocate_beside
from ..._core.backend import Backend, Plan, of_one_result
from ..._core.calls import StitchCall, StitchGradientCall, listed
from ..._core.images import Layout, with_size
from ..._core.memory_order import dense_strides, memory_order
from ..._core.symbolic import is_jit_tracing
from ..._runtime.derivative import MaybeTensors, saveable
from ..._runtime.op import Op, define_migration
from ..fused import by_definition, fused_op, in_order
from ..kept_levels import ForBackward, Keeping
from . import definition
from .masks import with_factors
from .seams import zero_like

_OPS = torch.ops.torch_imgops

# Rules


def _layouts(call: StitchCall) -> list[Layout]:
    """Return those of the result, and of the flags of where it was clamped."""
    size, first, start = check_stitch(call), call.first, int(call.is_batch)
    shape = with_size(first.shape[start:], call.axes, size)
    strides = dense_strides(shape, memory_order(first.shape[start:], first.stride()[start:]))
    return [(shape, strides, call.out_dtype or first.dtype), (shape, strides, torch.uint8)]


def _gradient_layouts(call: StitchGradientCall) -> list[Layout]:
    check_stitch_gradients(call, _layouts(call)[0][0])
    return [
        (tuple(x.shape), dense_strides(x.shape, memory_order(x.shape, x.stride())), x.dtype)
        for x in listed(call.tiles)
    ]


class _Form(NamedTuple):
    """Gives an op that returns a list its rules, its definition and its plans."""

    layouts: Callable[[Any], list[Layout]]
    write: Callable[[Sequence[Tensor], Any], None]
    planner: Callable[[Backend], Callable[[list[Tensor], Any], Plan | None]]

    def prepare(self, call: StitchCall) -> list[Tensor]:
        layouts = self.layouts(call)
        return allocate_beside(call.first, layouts)

    def define(self, call: StitchCall) -> list[Tensor]:
        layouts = self.layouts(call)
        zero = zero_like(call.tensors(), call.compute, call.first.device)
        outs = [
            in_order(zero.new_zeros(shape, dtype=dtype), memory_order(shape, strides))
            for shape, strides, dtype in layouts
        ]
        if any(map(Tensor.numel, outs)):
            self.write(outs, with_factors(call))
        return outs

    def plan(self, backend: Backend, outs: list[Tensor], call: StitchCall) -> Plan:
        plans: list[Plan | None] = []

        def run(outs: list[Tensor], call: StitchCall) -> None:
            call = with_factors(call)
            may_fuse = not _is_capturing(call)
            if may_fuse and not plans:  # only now are there factors to plan for
                plans.append(self.planner(backend)(outs, call))
            if may_fuse and plans[0]:
                plans[0](outs, call)
            else:
                self.write([x.zero_() for x in outs], call)

        return run


def _is_capturing(call: StitchCall) -> bool:
    """The kernels' tables come from the host, where they would be gone when a graph is replayed."""
    return call.first.is_cuda and torch.cuda.is_current_stream_capturing()


_RESULT = _Form(lambda call: _layouts(call)[:1], definition.write, lambda x: x.plan_stitch)
_WITH_FLAGS = _RESULT._replace(layouts=_layouts)
_GRADIENTS = _Form(_gradient_layouts, definition.write_gradients, lambda x: x.plan_stitch_gradients)


# Derivatives


class Stitch(Keeping):
    """Backward finds the seams again, and takes the tiles only to see which diffs were usable."""

    @staticmethod
    def definition(call: StitchCall) -> Tensor:
        return _WITH_FLAGS.define(call)[0]

    @staticmethod
    def twin(ctx: Any, call: StitchCall) -> Op[StitchCall]:
        return _OVERLOADS[_are_lists(call)].for_backward

    @staticmethod
    def save(ctx: Any, call: StitchCall, clamped: Tensor) -> None:
        ctx.save_for_backward(clamped, *map(saveable, call.inputs()))
        ctx.count, ctx.lists = len(listed(call.tiles)), _are_lists(call)
        ctx.call = call.replace(tiles=None, valid=None)

    @staticmethod
    def gradients(ctx: Any, grad: Tensor) -> MaybeTensors:
        (clamped, *saved), count, x = ctx.saved_tensors, ctx.count, ctx.call
        tiles = saved[:count] if ctx.lists[0] else saved[0]
        valid = saved[count:] if ctx.lists[1] else saved[count]
        if not saved[0].is_floating_point():  # only a mask asked
            return ()
        call = StitchGradientCall(
            tiles, x.offsets, x.levels, valid, x.size, x.dim, x.out_dtype, grad, clamped
        )
        return _OVERLOADS[ctx.lists].backward(call)  # type: ignore[no-any-return]


# Schemas


class _Overload:
    def __init__(self, name: str, tiles: str, valid: str, default: str) -> None:
        operands = f"{name}({tiles} tiles, SymInt[] offsets, int levels"
        options = f"{valid} valid, SymInt[]? size, int[] dim, ScalarType? out_dtype"
        self.forward = fused_op(
            f"stitch{operands}, *, {valid} valid{default}, SymInt[]? size=None, "
            "int[] dim=[-2, -1], ScalarType? out_dtype=None) -> Tensor",
            StitchCall,
            lambda call: _RESULT.prepare(call)[0],
            of_one_result(_RESULT.plan),
            Stitch,
        )
        self.for_backward = ForBackward(
            f"_stitch_for_backward{operands}, {options}) -> Tensor[]",
            _WITH_FLAGS.prepare,
            _WITH_FLAGS.plan,
            _WITH_FLAGS.define,
        ).register(StitchCall, Stitch)
        self.backward = fused_op(
            f"_stitch_backward{operands}, {options}, Tensor grad, Tensor clamped) -> Tensor[]",
            StitchGradientCall,
            _GRADIENTS.prepare,
            _GRADIENTS.plan,
            by_definition(_GRADIENTS.define),
        )


# The batch comes first, since the dispatcher would take a tensor for a list of its slices.
_OVERLOADS = {
    (False, False): _Overload(".batch", "Tensor", "Tensor?", "=None"),
    (True, False): _Overload("", "Tensor[]", "Tensor?", "=None"),
    (True, True): _Overload(".masks", "Tensor[]", "Tensor?[]", ""),
}


def _are_lists(call: StitchCall) -> tuple[bool, bool]:
    return isinstance(call.tiles, list), isinstance(call.valid, list)


# TorchScript's tracer takes no list that may hold a None.
define_migration(
    "_stitch_traced(Tensor[] tiles, int[] offsets, int levels, Tensor[] valid, int[]? size, "
    "int[] dim, ScalarType? out_dtype) -> Tensor",
    lambda *arguments: _OVERLOADS[True, True].forward(StitchCall(*arguments)),
)


def stitch(call: StitchCall) -> Any:
    if is_jit_tracing():  # nor does it take a traced size in a list
        offsets, size = (x and [*map(int, x)] for x in (call.offsets, call.size))
        call = call.replace(offsets=offsets, size=size)
        if isinstance(call.valid, list):
            valid = [call.first.new_ones(()) if x is None else x for x in call.valid]
            return _OPS._stitch_traced(*vars(call.replace(valid=valid)).values())
    return _OVERLOADS[_are_lists(call)].forward(call)
