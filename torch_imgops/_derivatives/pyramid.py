"""Of the pyramid ops. They are linear, so they save no tensor."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._interception import call
from .._rules.pyramid import image_size
from .._torch_private import GraphNode
from .pointwise import MaybeTensors

ops = torch.ops.torch_imgops


class PyrUp(GraphNode):
    @staticmethod
    def save(
        ctx: Any, input: Tensor, size: Any = None, *, dim: Sequence[int] = (-2, -1), **_: Any
    ) -> None:
        ctx.input_size, ctx.dim = image_size(input, dim), dim

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        return None, call(ops._pyr_up_backward.default, grad, ctx.input_size, ctx.dim), None

    @staticmethod
    def tangent(tangents: MaybeTensors, input: Tensor, *rest: Any, **options: Any) -> Any:
        return call(ops.pyr_up.default, tangents[0], *rest, **options)


class PyrUpAdjoint(GraphNode):
    @staticmethod
    def save(ctx: Any, grad: Tensor, input_size: Sequence[int], dim: Sequence[int]) -> None:
        ctx.size, ctx.dim = image_size(grad, dim), dim

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        return None, call(ops.pyr_up.default, grad, ctx.size, dim=ctx.dim), None, None

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return call(ops._pyr_up_backward.default, tangents[0], *rest)


class PyrDown(GraphNode):
    save = staticmethod(PyrUp.save)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        return None, call(ops._pyr_down_backward.default, grad, ctx.input_size, ctx.dim)

    @staticmethod
    def tangent(tangents: MaybeTensors, input: Tensor, **options: Any) -> Any:
        return call(ops.pyr_down.default, tangents[0], **options)


class PyrDownAdjoint(GraphNode):
    save = staticmethod(PyrUpAdjoint.save)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        return None, call(ops.pyr_down.default, grad, dim=ctx.dim), None, None

    @staticmethod
    def tangent(tangents: MaybeTensors, grad: Tensor, *rest: Any) -> Any:
        return call(ops._pyr_down_backward.default, tangents[0], *rest)


class PyrUpAdd(GraphNode):
    @staticmethod
    def save(ctx: Any, input: Tensor, base: Tensor, dim: Sequence[int], subtract: bool) -> None:
        ctx.input_size, ctx.dim, ctx.subtract = image_size(input, dim), dim, subtract

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> MaybeTensors:
        coarse = None
        if ctx.needs_input_grad[1]:
            coarse = call(ops._pyr_up_backward.default, grad, ctx.input_size, ctx.dim)
            coarse = -coarse if ctx.subtract else coarse
        return None, coarse, grad, None, None

    @staticmethod
    def tangent(tangents: MaybeTensors, *args: Any) -> Any:
        pair = (
            torch.zeros_like(x) if t is None else t
            for t, x in zip(tangents, args[:2], strict=False)
        )
        return call(ops._pyr_up_add.default, *pair, *args[2:])
