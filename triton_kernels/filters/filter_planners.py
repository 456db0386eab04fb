"""The planners of pyr_up and pyr_down.

Rows and columns are filtered alike, but for the extra line of size 2n+1. A kernel that swaps them
gets that line wrong, so for a transposed image it is made again afterwards.
"""

from functools import partial

from torch import Tensor

from ..._core.backend import Plan
from ..._core.calls import AdjointCall, ImageCall, PyrDownCall, PyrUpCall
from ..._core.filter import repeat_extra_lines
from ..._core.images import Dim
from ..driver import Run
from ..launch import Launch, address
from ..stencil import weights
from . import filter_kernels as kernels
from .strips import Problem, is_transposed, plan_strips
from .tiles import downsampling, upsampling

_UP_ADJOINT_TAPS = partial(weights.up_adjoint, zero_border=True)
# The gradient of an extra line reaches the last two lines of the smaller image. Four are filtered
# to get those, because the first two lines of any image have border weights.
_LINES_REACHED, _LINES_FILTERED = 2, 4


def plan_pyr_up(out: Tensor, call: PyrUpCall) -> Plan:
    problem = Problem(kernels.pyr_up, weights.up, call.filters, call.rounding == "half_even")
    run = plan_strips(upsampling, problem, out, call.input, dim := call.axes).bind(out.get_device())
    if not (is_transposed(out, dim) and _axes_with_extra_line(out, call.input, dim)):
        return lambda out, call: run(address(out), address(call.input))

    def with_extra_lines(out: Tensor, call: PyrUpCall) -> None:
        run(address(out), address(call.input))
        repeat_extra_lines(out, call.input, dim)

    return with_extra_lines


def downsampling_launch(
    out: Tensor, input: Tensor, call: ImageCall, *, adjoint: bool = False, half_even: bool = False
) -> Launch:
    """Return the launch of pyr_down, or of the adjoint of pyr_up."""
    if adjoint:
        problem = Problem(kernels.pyr_up_adjoint, _UP_ADJOINT_TAPS, call.filters)
    else:
        problem = Problem(kernels.pyr_down, weights.down, call.filters, half_even)
    return plan_strips(downsampling, problem, out, input, call.axes)


def plan_pyr_down(out: Tensor, call: PyrDownCall) -> Plan:
    launch = downsampling_launch(out, call.input, call, half_even=call.rounding == "half_even")
    run = launch.bind(out.get_device())
    return lambda out, call: run(address(out), address(call.input))


def plan_pyr_down_adjoint(out: Tensor, call: AdjointCall) -> Plan:
    problem = Problem(kernels.pyr_down_adjoint, weights.down_adjoint, call.filters)
    run = plan_strips(upsampling, problem, out, call.grad, call.axes).bind(out.get_device())
    return lambda out, call: run(address(out), address(call.grad))


def plan_pyr_up_adjoint(out: Tensor, call: AdjointCall) -> Plan:
    def bound(out: Tensor, grad: Tensor) -> Run:
        return downsampling_launch(out, grad, call, adjoint=True).bind(out.get_device())

    run, dim = bound(out, call.grad), call.axes
    if not (is_transposed(out, dim) and (axes := _axes_with_extra_line(call.grad, out, dim))):
        return lambda out, call: run(address(out), address(call.grad))
    edges = {axis: bound(*_far_edge(out, call.grad, axis, dim)) for axis in axes}

    def with_extra_lines(out: Tensor, call: AdjointCall) -> None:
        run(address(out), address(call.grad))
        for axis, run_edge in edges.items():
            edge, edge_grad = _far_edge(out, call.grad, axis, dim)
            run_edge(address(edge), address(edge_grad))
            _last(out, axis, _LINES_REACHED).copy_(_last(edge, axis, _LINES_REACHED))

    return with_extra_lines


def _axes_with_extra_line(larger: Tensor, smaller: Tensor, dim: Dim) -> list[int]:
    return [axis for axis in dim if larger.shape[axis] > 2 * smaller.shape[axis]]


def _last(x: Tensor, axis: int, count: int) -> Tensor:
    return x[(*[slice(None)] * axis, slice(-count, None))]


def _far_edge(out: Tensor, grad: Tensor, axis: int, dim: Dim) -> tuple[Tensor, Tensor]:
    """Return an untransposed image like the last lines of ``out``, and its part of ``grad``."""
    shape = _last(out, axis, _LINES_FILTERED).movedim(dim, (-2, -1)).shape
    edge = out.new_empty(shape).movedim((-2, -1), dim)
    return edge, _last(grad.detach(), axis, 2 * _LINES_FILTERED + 1)
