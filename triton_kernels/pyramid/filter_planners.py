"""The planners of pyr_up and pyr_down. ``out`` is dense, and ``dim`` is not negative.

Rows and columns are filtered alike, but for the extra line of size 2n+1. A kernel that swaps them
gets that line wrong, so for a transposed image it is made again afterwards.
"""

from collections.abc import Callable

from torch import Tensor

from ..._eager.weights import repeat_extra_lines
from ..._runtime.backend import Dim, Fill
from ..launch import Launch
from . import filter_kernels as kernels
from .strips import Facts, Strategy, is_transposed, plan_strips
from .tiles import expanding, shrinking

# By whether ties round to even.
_UP = {even: expanding(kernels.pyr_up, HALF_EVEN=even) for even in (False, True)}
_DOWN = {even: shrinking(kernels.pyr_down, HALF_EVEN=even) for even in (False, True)}
_UP_ADJOINT, _DOWN_ADJOINT = shrinking(kernels.pyr_up_adjoint), expanding(kernels.pyr_down_adjoint)

# The gradient of an extra line reaches the last two lines of the smaller image. Four are filtered
# to get those, because the first two lines of any image have border weights.
_LINES_REACHED, _LINES_FILTERED = 2, 4


def plan_pyr_up(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    fill = _plan(_UP[half_even], out, input, dim)
    if not (is_transposed(out, dim) and _axes_with_extra_line(out, input, dim)):
        return fill

    def fill_and_mend(out: Tensor, input: Tensor) -> None:
        fill(out, input)
        repeat_extra_lines(out, input, dim)

    return fill_and_mend


def plan_pyr_down(out: Tensor, input: Tensor, dim: Dim, *, half_even: bool) -> Fill:
    return _plan(_DOWN[half_even], out, input, dim)


def pyr_down_launch(out: Tensor, input: Tensor, dim: Dim) -> Launch:
    return plan_strips(_DOWN[False], out, input, dim)


def plan_pyr_up_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    fill = _plan(_UP_ADJOINT, out, grad, dim)
    if not (is_transposed(out, dim) and (axes := _axes_with_extra_line(grad, out, dim))):
        return fill
    edge_fills = {axis: plan_pyr_up_adjoint(*_far_edge(out, grad, axis, dim), dim) for axis in axes}

    def fill_and_mend(out: Tensor, grad: Tensor) -> None:
        fill(out, grad)
        for axis, fill_edge in edge_fills.items():
            edge, edge_grad = _far_edge(out, grad, axis, dim)
            fill_edge(edge, edge_grad)
            _last(out, axis, _LINES_REACHED).copy_(_last(edge, axis, _LINES_REACHED))

    return fill_and_mend


def _axes_with_extra_line(larger: Tensor, smaller: Tensor, dim: Dim) -> list[int]:
    return [axis for axis in dim if larger.shape[axis] > 2 * smaller.shape[axis]]


def _last(x: Tensor, axis: int, count: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(-count, None))]


def _far_edge(out: Tensor, grad: Tensor, axis: int, dim: Dim) -> tuple[Tensor, Tensor]:
    """A new image like the last lines of ``out`` but not transposed, and its part of ``grad``."""
    shape = _last(out, axis, _LINES_FILTERED).movedim(dim, (-2, -1)).shape
    edge = out.new_empty(shape).movedim((-2, -1), dim)
    return edge, _last(grad.detach(), axis, 2 * _LINES_FILTERED + 1)


def plan_pyr_down_adjoint(out: Tensor, grad: Tensor, dim: Dim) -> Fill:
    return _plan(_DOWN_ADJOINT, out, grad, dim)


def _plan(choose: Callable[[Facts], Strategy], out: Tensor, input: Tensor, dim: Dim) -> Fill:
    launch = plan_strips(choose, out, input, dim)
    return lambda out, input: launch(out, out, input)
