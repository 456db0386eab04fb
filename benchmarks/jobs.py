"""Whole jobs, timed by the clock: pyramids of six levels, and steps of the five-band loss."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_imgops as ti

from . import gathers, peers
from .workload import (
    CROPS,
    GRAPH,
    ONE_THREAD,
    OURS,
    Cases,
    Contenders,
    Random,
    Workload,
    channels_last,
)

Shape = tuple[int, ...]
Layout = Callable[[Tensor], Tensor]
Filter = Callable[[Tensor], Tensor]
_LEVELS = 6
_BATCH, _ODD_BATCH = (8, 3, 2160, 3840), (8, 3, 1079, 1917)
_PHOTO, FRAME = (1, 3, 4000, 6000), (1, 3, 1080, 1920)
_PLANAR: Layout = Tensor.contiguous


def _gaussian(levels: int, down: Filter, _: Filter, x: Tensor) -> list[Tensor]:
    return [x := down(x) for _ in range(levels - 1)]


def _laplacian(levels: int, down: Filter, up: Filter, x: Tensor) -> list[Tensor]:
    return peers.bands(x if x.is_floating_point() else x.short(), levels - 1, down, up)


def _collapse(levels: int, _: Filter, up: Filter, *bands: Tensor) -> Tensor:
    return peers.collapse(bands, up)


_PYRAMIDS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "gaussian_pyramid": (lambda n, x: ti.gaussian_pyramid(x, n)[1:], _gaussian),
    "laplacian_pyramid": (lambda n, x: ti.laplacian_pyramid(x, n), _laplacian),
    "collapse_pyramid": (lambda _, *levels: ti.collapse_pyramid(levels), _collapse),
}


def pyramid(
    name: str, shape: Shape, layout: Layout, random: Random, levels: int = _LEVELS
) -> Workload:
    x, collapses = layout(random(shape)), name == "collapse_pyramid"
    ours, composed = (partial(function, levels) for function in _PYRAMIDS[name])
    contenders: Contenders = {
        OURS: ours,
        "eager: slices": partial(composed, peers.sliced_pyr_down, peers.sliced_pyr_up),
        "eager: conv": partial(composed, peers.conv_pyr_down(x), peers.shuffle_pyr_up(x)),
    }
    forms = {"rows first": gathers.rows_first}
    # Compiled for a GPU, torch 2.11 gives wrong integer pixels for the second form.
    if x.is_floating_point() and not collapses:
        forms["one pass"] = gathers.one_pass
    for form_name, form in forms.items():
        down = partial(gathers.apply, form, gathers.DOWN)
        peer = peers.compiled(partial(composed, down, gathers.pyr_up), flat=True)
        contenders[f"compiled: {form_name}"] = peer
    tiny = x.new_zeros(8)
    yardsticks = {"tiny maximum": lambda *_: torch.maximum(tiny, tiny)} if shape == FRAME else {}
    inputs = tuple(ti.laplacian_pyramid(x, levels)) if collapses else (x,)
    return Workload(inputs, contenders, yardsticks, calls_in_a_row=100 if yardsticks else 20)


def step(function: Callable[..., Tensor], a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    """The gradient is scaled, as by a gradient scaler, since in float16 it would underflow."""
    value = function(a := a.detach().requires_grad_(), b)
    scale = value.new_full((), 2**15) if a.dtype == torch.float16 else None
    return value.detach(), *torch.autograd.grad(value.mean() if value.dim() else value, a, scale)


def loss(
    shape: Shape,
    layout: Layout,
    also: tuple[str, ...],
    random: Random,
    *,
    compiled: bool = False,
    mask_mode: str = "",
    **options: Any,
) -> Workload:
    a, b = layout(random(shape)), layout(random(shape))
    mask = random((shape[0], 1, *shape[2:])) < 0.5 if mask_mode else None
    form = peers.LossForm(mask, **options)
    options |= {"mask_mode": mask_mode} if mask_mode else {}
    ours = ti.nn.LaplacianLoss(_LEVELS, weights=(1, 1, 1, 1, 1, 0), **options)
    losses: Contenders = {OURS: ours if mask is None else partial(ours, mask=mask)}
    if mask is not None and mask_mode == "valid":
        losses["eager"] = peers.valid_pixels_loss(a, mask)
    else:
        losses |= {"eager": peers.one_pyramid_loss(a, form), "recipe": peers.conv_loss(a, form)}
    if compiled:  # these options were the quickest of each pass on an H100
        forward = peers.compiled(partial(gathers.loss_and_derivatives, form), search=True)
        backward = peers.compiled(gathers.loss_gradient, flat=True)
        losses["compiled"] = partial(gathers.WithGradient.apply, forward, backward)
    return Workload(
        (a, b),
        {name: partial(step, function) for name, function in losses.items()},
        {"F.l1_loss": partial(step, F.l1_loss)},
        moved_again=0 if mask is None else mask.nbytes,
        also=(ONE_THREAD, *also),
        # A peer that rounds its bands to 16 bits gets other signs for the smallest of them.
        relative_error=0.01 if a.dtype == torch.float32 else 0.1,
        calls_in_a_row=30,
    )


_U8, _F16, _F32 = torch.uint8, torch.float16, torch.float32
_LARGE_LOSS = (16, 3, 1024, 1024)
_FORMS: dict[str, dict[str, Any]] = {
    "sampled mask": {"mask_mode": "sampled"},
    "per sample": {"reduction": "none"},
    "squared": {"penalty": "l2"},
    "Charbonnier": {"penalty": "charbonnier"},
}
_TABLE: dict[str, tuple[Callable[[Random], Workload], tuple[torch.dtype, ...]]] = {
    "loss, 1024x1024": (partial(loss, _LARGE_LOSS, _PLANAR, (GRAPH,), compiled=True), (_F32,)),
    "loss, 1024x1024, channels_last": (
        partial(loss, _LARGE_LOSS, channels_last, ()),
        (_F16, _F32),
    ),
    "loss, 1024x1024, planar": (partial(loss, _LARGE_LOSS, _PLANAR, ()), (_F16,)),
    **{
        f"loss, 1024x1024, {title}": (
            partial(loss, _LARGE_LOSS, _PLANAR, (), compiled=True, **form),
            (_F32,),
        )
        for title, form in _FORMS.items()
    },
    "loss, 1024x1024, default mask": (
        partial(loss, _LARGE_LOSS, _PLANAR, (), mask_mode="valid"),
        (_F32,),
    ),
    "loss, 375x1242": (partial(loss, (16, 3, 375, 1242), _PLANAR, ()), (_F32,)),
    "loss, 4 of 512x512": (partial(loss, (4, 3, 512, 512), _PLANAR, (CROPS,)), (_F32,)),
    **{
        f"{name}, {title}": (partial(pyramid, name, shape, layout), dtypes)
        for name, title, shape, layout, dtypes in [
            ("laplacian_pyramid", "4K batch", _BATCH, _PLANAR, (_F16, _F32)),
            (
                "laplacian_pyramid",
                "4K batch, channels_last",
                _BATCH,
                channels_last,
                (_U8, _F16, _F32),
            ),
            ("laplacian_pyramid", "odd batch, channels_last", _ODD_BATCH, channels_last, (_U8,)),
            ("laplacian_pyramid", "photo", _PHOTO, channels_last, (_U8,)),
            ("gaussian_pyramid", "4K batch", _BATCH, _PLANAR, (_F32,)),
            ("collapse_pyramid", "4K batch", _BATCH, _PLANAR, (_F32,)),
            ("gaussian_pyramid", "frame", FRAME, channels_last, (_U8,)),
            ("collapse_pyramid", "frame", FRAME, channels_last, (_U8,)),
        ]
    },
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return _TABLE[case][1]
