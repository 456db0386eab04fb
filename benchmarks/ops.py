"""The single ops and their gradients, each beside its peers."""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_imgops as ti

from . import gathers, npp, opencv, peers
from .workload import ONE_THREAD, OURS, Cases, Contenders, Random, Workload, channels_last

_BATCH, _LARGE_BATCH = (8, 3, 1080, 1920), (8, 3, 2160, 3840)


def _compiled(form: str, function: Callable[..., Any]) -> Contenders:
    """With both of Inductor's tilings, since neither always wins."""
    return {
        f"compiled: {form}, flat": peers.compiled(function, flat=True, search=True),
        f"compiled: {form}, tiled": peers.compiled(function, search=True),
    }


def _compiled_gathers(filter: gathers.Gather) -> Contenders:
    contenders = _compiled("one pass", partial(gathers.apply, gathers.one_pass, filter))
    for name, form in {"rows": gathers.rows_first, "columns": gathers.columns_first}.items():
        peer = peers.compiled(partial(gathers.apply, form, filter), flat=True, search=True)
        contenders[f"compiled: {name} first, flat"] = peer
    return contenders


def _pyr_up(shape: tuple[int, ...], layout: Callable[[Tensor], Tensor], random: Random) -> Workload:
    x = layout(random(shape))
    contenders: dict[str, Callable[..., Any]] = {
        OURS: ti.pyr_up,
        **peers.eager_filters("pyr_up", x),
        **_compiled("gather", gathers.pyr_up),
    }
    if opencv.supports(x):
        contenders["cv2"] = opencv.pyramid("pyr_up")
    other_filters: dict[str, Callable[..., Any]] = {}
    if x.is_floating_point() and importlib.util.find_spec("kornia"):
        other_filters["kornia"] = importlib.import_module("kornia.geometry.transform").pyrup
    if npp.supports(x) and x.shape[1] == 3:
        other_filters["NPP"] = npp.pyr_up(x)
    return Workload((x,), contenders, other_filters)


def pyr_down(
    shape: tuple[int, ...], layout: Callable[[Tensor], Tensor], random: Random
) -> Workload:
    x = layout(random(shape))
    contenders: dict[str, Callable[..., Any]] = {
        OURS: ti.pyr_down,
        **peers.eager_filters("pyr_down", x),
        **_compiled_gathers(gathers.DOWN),
    }
    if opencv.supports(x):
        contenders["cv2"] = opencv.pyramid("pyr_down")
    return Workload((x,), contenders, {})


def _changed_share(random: Random) -> Workload:
    a, b = random(_LARGE_BATCH), random(_LARGE_BATCH)
    threshold = 0.25 if a.is_floating_point() else 64

    def share_by(absdiff: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda a, b: (absdiff(a, b) > threshold).float().mean()

    contenders = {
        OURS: peers.compiled(share_by(ti.absdiff)),
        "eager": share_by(peers.absdiff),
        "compiled": peers.compiled(share_by(peers.absdiff)),
    }
    return Workload((a, b), contenders, {}, relative_error=1e-3)


def _pointwise(
    name: str,
    layout: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    random: Random,
    shape: tuple[int, ...] = _LARGE_BATCH,
) -> Workload:
    a, b = layout(random(shape), random(shape))
    eager = getattr(peers, name)
    contenders = {
        OURS: getattr(ti, name),
        "eager": eager,
        "compiled": peers.compiled(eager, search=True),
    }
    if shape == _SMALL:
        contenders["torch.ops"] = getattr(torch.ops.torch_imgops, name)
    if a.shape == b.shape and a.is_contiguous() and b.is_contiguous():
        if opencv.supports(a):
            contenders["cv2"] = opencv.pointwise(name)
        if npp.supports(a) and name == "absdiff":
            contenders["NPP"] = npp.absdiff(a)
    return Workload((a, b), contenders, {})


def _pyr_up_backward(
    shape: tuple[int, ...], layout: Callable[[Tensor], Tensor], random: Random
) -> Workload:
    x = layout(random(shape)).requires_grad_()

    def backward_of(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Any]:
        result = functools.cache(lambda: function(x))
        return lambda upstream: torch.autograd.grad(result(), x, upstream, retain_graph=True)

    def with_adjoint(adjoint: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        passes = lambda x: (gathers.pyr_up(x), None), lambda grad, _: adjoint(grad)
        return partial(gathers.WithGradient.apply, *passes)

    forwards: Contenders = {
        OURS: ti.pyr_up,
        **peers.eager_filters("pyr_up", x),
        **{name: with_adjoint(f) for name, f in _compiled_gathers(gathers.UP_ADJOINT).items()},
    }
    # A quarter, so that the results stay below 1 like the others.
    upstream = layout(random((*shape[:2], 2 * shape[2], 2 * shape[3]))) / 4
    contenders = {name: backward_of(f) for name, f in forwards.items()}
    return Workload((upstream,), contenders, {}, also=(ONE_THREAD,))


def _absdiff_and_backward(shape: tuple[int, ...], random: Random) -> Workload:
    a, b, upstream = (random(shape) for _ in range(3))

    def both_passes(function: Callable[..., Tensor], *inputs: Tensor) -> tuple[Tensor, ...]:
        result = function(*inputs[:2])
        return result, *torch.autograd.grad(result, inputs[:2], inputs[2])

    forwards: dict[str, Callable[..., Tensor]] = {
        OURS: ti.absdiff,
        "eager": peers.absdiff,
        "compiled": peers.compiled(peers.absdiff),
    }
    contenders: dict[str, Any] = {name: partial(both_passes, f) for name, f in forwards.items()}
    inputs = (a.requires_grad_(), b.requires_grad_(), upstream)
    return Workload(inputs, contenders, {}, moved_again=a.nbytes + b.nbytes, also=(ONE_THREAD,))


def _changed(cases: Cases, **fields: Any) -> Cases:
    def changed(build: Callable[[Random], Workload], random: Random) -> Workload:
        return replace(build(random), **fields)

    return {case: partial(changed, build) for case, build in cases.items()}


GRADIENT_CASES: Cases = {
    "pyr_up backward, planar": partial(_pyr_up_backward, _BATCH, Tensor.contiguous),
    "pyr_up backward, channels_last": partial(_pyr_up_backward, _BATCH, channels_last),
    "absdiff, forward + backward": partial(_absdiff_and_backward, _BATCH),
}
POINTWISE_LAYOUTS: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]] = {
    "dense": lambda a, b: (a, b),
    "crops": lambda a, b: (a[..., 3:-5, 7:-9], b[..., 3:-5, 7:-9]),
    "per channel": lambda a, b: (a, b[0, :, :1, :1].clone()),
    "mixed formats": lambda a, b: (a, channels_last(b)),
}
# So small that the host's time is all there is to measure.
_SMALL = (1, 3, 32, 32)
SMALL_CASES: Cases = _changed(
    {
        "small pyr_up": partial(_pyr_up, _SMALL, Tensor.contiguous),
        "small maximum": partial(_pointwise, "maximum", POINTWISE_LAYOUTS["dense"], shape=_SMALL),
        "small absdiff, forward + backward": partial(_absdiff_and_backward, _SMALL),
    },
    calls_in_a_row=200,
)
CASES: Cases = {
    "pyr_up, planar": partial(_pyr_up, _BATCH, Tensor.contiguous),
    "pyr_up, channels_last": partial(_pyr_up, _BATCH, channels_last),
    "pyr_up, planar, odd size": partial(_pyr_up, (8, 3, 1079, 1917), Tensor.contiguous),
    "pyr_up, channels_last, odd size": partial(_pyr_up, (8, 3, 1079, 1917), channels_last),
    "pyr_down, planar": partial(pyr_down, _LARGE_BATCH, Tensor.contiguous),
    "pyr_down, channels_last": partial(pyr_down, _LARGE_BATCH, channels_last),
    "absdiff, dense": partial(_pointwise, "absdiff", POINTWISE_LAYOUTS["dense"]),
    **{
        f"maximum, {name}": partial(_pointwise, "maximum", layout)
        for name, layout in POINTWISE_LAYOUTS.items()
    },
    "absdiff in a compiled mean": _changed_share,
    **GRADIENT_CASES,
    **SMALL_CASES,
}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    if case in SMALL_CASES:
        return (torch.float32,)
    floats = (torch.float16, torch.float32)
    return floats if case in GRADIENT_CASES else (torch.uint8, *floats)
