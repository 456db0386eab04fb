"""The planners of pyr_up and pyr_down. ``out`` is dense, and ``dim`` is not negative."""

from torch import Tensor

from .._jobs import Dim, Fill
from . import pyramid_kernels as kernels
from .launch import Launch
from .layout import Layout
from .strips import Images
from .tiles import expanding, shrinking


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, half_even: bool) -> Fill:
    return _as_fill(expanding(kernels.pyr_up, _images(out, input, dim), HALF_EVEN=half_even))


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, half_even: bool) -> Fill:
    return _as_fill(shrinking(kernels.pyr_down, _images(out, input, dim), HALF_EVEN=half_even))


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _as_fill(shrinking(kernels.pyr_up_adjoint, _images(out, grad, dim)))


def plan_pyr_down_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _as_fill(expanding(kernels.pyr_down_adjoint, _images(out, grad, dim)))


def plan_pyr_up_add(out: Tensor, input: Tensor, base: Tensor, dim: Dim, subtract: bool) -> Fill:
    images = _images(out, input, dim, base=Layout.of(base))
    launch = expanding(kernels.pyr_up_add, images, SUBTRACT=subtract)
    return lambda outputs, inputs: launch(outputs[0], outputs[0], inputs[0], inputs[1])


def _images(out: Tensor, input: Tensor, dim: Dim, **others: Layout) -> Images:
    return Images.of(dim, out=Layout.of(out), input=Layout.of(input), **others)


def _as_fill(launch: Launch) -> Fill:
    return lambda outputs, inputs: launch(outputs[0], outputs[0], inputs[0])
