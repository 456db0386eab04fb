"""A call of each public function, and its step: forward, and every float argument's gradient."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_imgops as ti

from ..measure import tensors_of
from ..workload import PER_FRAME
from .inputs import LAYERS, Input

_LEVELS, _GAINS = 5, 4


class Case(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Tensor, ...]


_Builder = Callable[[Input, torch.device], Case]


def _mask(image: Tensor) -> Tensor:
    """Return float32 weights of one channel, which are dense whatever the image's strides."""
    return torch.rand(*image.shape[:-3], 1, *image.shape[-2:], device=image.device)


def _of_images(function: Callable[..., Any], count: int = 1, **options: Any) -> _Builder:
    call = partial(function, **options)
    return lambda input, device: Case(call, tuple(input.make(device) for _ in range(count)))


def _collapse(input: Input, device: torch.device) -> Case:
    bands = ti.laplacian_pyramid(input.make(device), _LEVELS)
    return Case(lambda *x: ti.collapse_pyramid(x, out_dtype=input.dtype), tuple(bands))


def _scale_bands(input: Input, device: torch.device) -> Case:
    gains = 0.5 + torch.rand(_GAINS, input.shape[0], 1, 1, 1, device=device)
    return Case(ti.scale_bands, (input.make(device), gains))


def _blend(input: Input, device: torch.device) -> Case:
    a, b = input.make(device), input.make(device)
    return Case(partial(ti.blend, levels=_LEVELS), (a, b, _mask(a)))


def _blend_stack(input: Input, device: torch.device) -> Case:
    n, c, h, w = input.shape
    if n < LAYERS:
        input = replace(input, shape=(LAYERS, c, h // LAYERS, w))
    images = input.make(device).unflatten(0, (LAYERS, -1))
    return Case(partial(ti.blend_stack, levels=_LEVELS), (images, _mask(images)))


def _fill_holes(input: Input, device: torch.device) -> Case:
    return Case(ti.fill_holes, (image := input.make(device), _mask(image) < 0.5))


def _stitch(input: Input, device: torch.device) -> Case:
    """Return two tiles, each of half the rows, that overlap by a quarter of their own."""
    n, c, h, w = input.shape
    half, offsets = replace(input, shape=(n, c, h // 2, w)), [(0, 0), (3 * h // 8, 0)]
    return Case(lambda *x: ti.stitch(x, offsets, _LEVELS), (half.make(device), half.make(device)))


def _masked_loss(input: Input, device: torch.device) -> Case:
    a, b = input.make(device), input.make(device)
    return Case(lambda a, b, m: ti.laplacian_loss(a, b, _LEVELS, mask=m), (a, b, _mask(a) < 0.5))


_POINTWISE = ti.absdiff, ti.maximum, ti.minimum, ti.fmax, ti.fmin
_DISTANCES = ti.absdiff_sum, ti.absdiff_mean, ti.absdiff_max
BUILDERS: dict[str, _Builder] = {
    "gaussian_pyramid": _of_images(lambda x: ti.gaussian_pyramid(x, _LEVELS)[1:]),
    "laplacian_pyramid": _of_images(ti.laplacian_pyramid, levels=_LEVELS),
    "collapse_pyramid": _collapse,
    "scale_bands": _scale_bands,
    "blend": _blend,
    "blend_stack": _blend_stack,
    "fill_holes": _fill_holes,
    "stitch": _stitch,
    "laplacian_loss": _of_images(ti.laplacian_loss, 2, levels=_LEVELS),
    "laplacian_loss, masked": _masked_loss,
    **{x.__name__: _of_images(x) for x in (ti.pyr_up, ti.pyr_down)},
    **{x.__name__: _of_images(x, 2) for x in _POINTWISE},
    **{x.__name__: _of_images(x, 2, dim=PER_FRAME) for x in _DISTANCES},
    "absdiff_count": _of_images(ti.absdiff_count, 2, threshold=0.5, dim=PER_FRAME),
    **{x.__name__: _of_images(x, dim=PER_FRAME) for x in (ti.amax, ti.amin)},
}
NAMES = [*BUILDERS, *[f"{name} step" for name in BUILDERS if name != "absdiff_count"]]


def takes(name: str, input: Input) -> bool:
    return input.dtype.is_floating_point or not (name.endswith(" step") or "loss" in name)


def build(name: str, input: Input, device: torch.device) -> Case:
    """Return the same case on each call. A step takes its results' gradients as arguments too."""
    torch.manual_seed(0)
    function, arguments = case = BUILDERS[name.removesuffix(" step")](input, device)
    if not name.endswith(" step"):
        return case
    grads = [torch.rand_like(x) for x in tensors_of(function(*arguments))]
    if grads[0].numel() == 1 and input.dtype == torch.float16:
        grads[0].fill_(2**15)  # as by a gradient scaler, since it would underflow
    leaves = [x.requires_grad_() for x in arguments if x.is_floating_point()]

    def step(*_: Tensor) -> list[Tensor]:
        results = tensors_of(function(*arguments))
        return [*results, *torch.autograd.grad(results, leaves, grads)]

    return Case(step, (*arguments, *grads))
