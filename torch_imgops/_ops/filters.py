"""pyr_up, pyr_down and their adjoints."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._checks import dtypes, images
from .._checks.images import from_front, halved, image_axes, image_size, is_half_even, resized
from .._eager import any_size
from .._runtime.backend import Backend, Dim, Fill
from .._runtime.op import Op
from .._runtime.torch_private import without_guards
from .linear import linear_op

Size = Sequence[int]

# Definitions. They hold for every size, but torch cannot prove that of their slices. Its guards
# would make an export fail, or assume that sizes are even.


def define_pyr_up(input: Tensor, size: Size | None = None, **options: Any) -> Tensor:
    (rows, columns), half_even = _check_filter("pyr_up", input, **options)
    _upsampled_size(input.shape[rows], input.shape[columns], size)
    with without_guards(*input.shape, *size or ()):
        return any_size.upsample(input, size, (rows, columns), half_even=half_even)


def _define_pyr_down(input: Tensor, **options: Any) -> Tensor:
    axes, half_even = _check_filter("pyr_down", input, **options)
    with without_guards(*input.shape):
        return any_size.downsample(input, axes, half_even=half_even)


# Rules


def _prepare_pyr_up(input: Tensor, size: Size | None = None, **options: Any) -> Tensor:
    axes, _ = _check_filter("pyr_up", input, **options)
    return resized(input, axes, _upsampled_size(*image_size(input, axes), size))


def _prepare_pyr_down(input: Tensor, **options: Any) -> Tensor:
    axes, _ = _check_filter("pyr_down", input, **options)
    return resized(input, axes, halved(image_size(input, axes)))


def _prepare_pyr_up_adjoint(grad: Tensor, input_size: Size, dim: Size) -> Tensor:
    dtypes.check_tensor("pyr_up", "grad", grad, dtypes.FLOATS)
    axes = image_axes("pyr_up", grad, dim)
    _upsampled_size(input_size[0], input_size[1], image_size(grad, axes))
    return resized(grad, axes, input_size)


def _prepare_pyr_down_adjoint(grad: Tensor, input_size: Size, dim: Size) -> Tensor:
    dtypes.check_tensor("pyr_down", "grad", grad, dtypes.FLOATS)
    axes = image_axes("pyr_down", grad, dim)
    out = resized(grad, axes, input_size)
    images.check_next_level("pyr_down", "grad", grad, out, axes)
    return out


def _check_filter(
    op: str, input: Tensor, dim: Size = (-2, -1), rounding: str = "half_up"
) -> tuple[Dim, bool]:
    """Return the image axes, and whether ties round to even."""
    dtypes.check_tensor(op, "input", input, dtypes.PYRAMID)
    return image_axes(op, input, dim), is_half_even(op, rounding)


def _upsampled_size(height: int, width: int, size: Size | None) -> Size:
    if size is None:
        return 2 * height, 2 * width

    def fits(rows: int, columns: int) -> bool:
        # Symbolic sizes are left to the real call: a guard would narrow what a graph accepts.
        surplus = (rows - 2 * height, columns - 2 * width)
        return all(isinstance(n, torch.SymInt) or -1 <= n <= 1 for n in surplus)

    if len(size) == 2 and fits(*size):
        return size
    swapped = len(size) == 2 and fits(size[1], size[0])
    raise ValueError(
        f"pyr_up: size must be ({2 * height}, {2 * width}), give or take 1 on each side, for "
        f"{height} rows and {width} columns; got {tuple(size)}"
        + (", which would fit with its sides swapped: size is (height, width)" if swapped else "")
    )


# Plans


def _plan_pyr_up(
    backend: Backend, out: Tensor, input: Tensor, *_: Any, dim: Size = (-2, -1), rounding: str = ""
) -> Fill:
    return backend.plan_pyr_up(out, input, from_front(dim, out), half_even=rounding == "half_even")


def _plan_pyr_down(
    backend: Backend, out: Tensor, input: Tensor, dim: Size = (-2, -1), rounding: str = ""
) -> Fill:
    return backend.plan_pyr_down(
        out, input, from_front(dim, out), half_even=rounding == "half_even"
    )


def _plan_pyr_up_adjoint(backend: Backend, out: Tensor, grad: Tensor, _: Size, dim: Size) -> Fill:
    return backend.plan_pyr_up_adjoint(out, grad, from_front(dim, out))


def _plan_pyr_down_adjoint(backend: Backend, out: Tensor, grad: Tensor, _: Size, dim: Size) -> Fill:
    return backend.plan_pyr_down_adjoint(out, grad, from_front(dim, out))


# Schemas. Each op's derivative is its partner.

_OPTIONS = '*, int[] dim=[-2, -1], str rounding="half_up"'
PYR_UP: Op = linear_op(
    f"pyr_up(Tensor input, SymInt[]? size=None, {_OPTIONS}) -> Tensor",
    node="PyrUp",
    definition=define_pyr_up,
    prepare=_prepare_pyr_up,
    plan=_plan_pyr_up,
    adjoints=[lambda grad, size, dim, **_: PYR_UP_ADJOINT(grad, size, dim)],
)
PYR_UP_ADJOINT: Op = linear_op(
    "_pyr_up_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    node="PyrUpAdjoint",
    definition=None,
    prepare=_prepare_pyr_up_adjoint,
    plan=_plan_pyr_up_adjoint,
    adjoints=[PYR_UP],
)
PYR_DOWN: Op = linear_op(
    f"pyr_down(Tensor input, {_OPTIONS}) -> Tensor",
    node="PyrDown",
    definition=_define_pyr_down,
    prepare=_prepare_pyr_down,
    plan=_plan_pyr_down,
    adjoints=[lambda grad, size, dim, **_: PYR_DOWN_ADJOINT(grad, size, dim)],
)
PYR_DOWN_ADJOINT: Op = linear_op(
    "_pyr_down_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    node="PyrDownAdjoint",
    definition=None,
    prepare=_prepare_pyr_down_adjoint,
    plan=_plan_pyr_down_adjoint,
    adjoints=[lambda grad, size, dim: PYR_DOWN(grad, dim=dim)],
)


def pyr_up_to_traced_size(input: Tensor, size: Sequence[Any], dim: Size, rounding: str) -> Tensor:
    """A JIT trace cannot pass a traced size to a custom op, but it records a script that can."""
    sides = (n if isinstance(n, Tensor) else torch.full((), n) for n in size)
    jit: Any = torch.jit  # later releases of torch have neither the tracer nor `script`
    result: Tensor = jit.script(_script)(input, *sides, list(dim), rounding)
    return result


def _script(input: Tensor, height: Tensor, width: Tensor, dim: list[int], rounding: str) -> Tensor:
    size = [int(height), int(width)]
    result: Tensor = torch.ops.torch_imgops.pyr_up(input, size, dim=dim, rounding=rounding)
    return result
