"""Training steps of the jobs: forward, and the gradient of every float argument.

The eager peers leave gradients to autograd. The compiled ones have their adjoints written out,
since autograd's would scatter with atomics. All peers keep their levels in float32, as we do.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

import torch_imgops as ti

from . import blends, gathers, holes, peers
from .blends import GATHERED, Filter, Pyramids
from .gathers import collapse_adjoint, pyramid_adjoint
from .workload import ONE_THREAD, OURS, Cases, Contenders, Random, Workload, channels_last

Shape = tuple[int, ...]
_LEVELS, _LAYERS = 5, 4


class Job(NamedTuple):
    ours: Callable[..., Tensor]
    # Takes the pyramid functions first. It returns the result, and what `backward` needs.
    forward: Callable[..., tuple[Any, ...]]
    backward: Callable[..., list[Tensor]]
    # Returns the arguments, from what makes an image, and a mask for it.
    arguments: Callable[[Callable[[], Tensor], Tensor], tuple[Tensor, ...]]


def _scaled(ops: Pyramids, x: Tensor, gains: Tensor) -> tuple[Any, ...]:
    levels, factors = [x.float()], gains.diff(dim=0, prepend=0 * gains[:1])
    for _ in range(_LEVELS - 1):
        levels.append(ops.filters[0](levels[-1]))
    result = ops.collapse([*map(torch.mul, levels, factors)], torch.float32)
    return result.to(x.dtype), [x, *levels[1:]], factors


def _scale_gradients(grad: Tensor, levels: list[Tensor], factors: Tensor) -> list[Tensor]:
    grads = collapse_adjoint(grad.float(), _LEVELS)
    of_image = pyramid_adjoint([*map(torch.mul, grads, factors)], of_bands=False)
    dots = torch.stack([x.sum((1, 2, 3), keepdim=True) for x in map(torch.mul, grads, levels)])
    return [of_image.to(grad.dtype), -dots.diff(dim=0, append=0 * dots[:1])]


def _blended(ops: Pyramids, a: Tensor, b: Tensor, mask: Tensor) -> tuple[Any, ...]:
    bands, masks = ops.laplacian(b.float() - a, _LEVELS), ops.gaussian(mask, _LEVELS)
    mixed = [a + bands[0] * mask, *map(torch.mul, bands[1:], masks[1:])]
    return ops.collapse(mixed, torch.float32).to(a.dtype), bands, masks


def _blend_gradients(grad: Tensor, bands: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
    grads = collapse_adjoint(grad.float(), _LEVELS)
    of_other = pyramid_adjoint([*map(torch.mul, grads, masks)], of_bands=True)
    dots = [x.sum(1, keepdim=True) for x in map(torch.mul, grads, bands)]
    of_images = [x.to(grad.dtype) for x in (grad - of_other, of_other)]
    return [*of_images, pyramid_adjoint(dots, of_bands=False)]


def _in_layers(x: Tensor) -> Tensor:
    return torch.unflatten(x, 0, (_LAYERS, -1))


def _merged(ops: Pyramids, images: Tensor, weights: Tensor) -> tuple[Any, ...]:
    """The layers are the quarters of the batch. Their weights must not sum to zero."""
    bands = [*map(_in_layers, ops.laplacian(images.float(), _LEVELS))]
    masks = [*map(_in_layers, ops.gaussian(weights, _LEVELS))]
    means = [sum(x * w) / sum(w) for x, w in zip(bands, masks, strict=True)]
    return ops.collapse(means, torch.float32).to(images.dtype), bands, masks  # type: ignore[arg-type]


def _stack_gradients(grad: Tensor, bands: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
    of_bands, of_masks = [], []
    for own, band, mask in zip(collapse_adjoint(grad.float(), _LEVELS), bands, masks, strict=True):
        total, dots = sum(mask), (own * band).sum(2, keepdim=True)
        of_bands.append((own * (mask / total)).flatten(0, 1))
        of_masks.append(((dots - sum(mask * dots) / total) / total).flatten(0, 1))
    of_images = pyramid_adjoint(of_bands, of_bands=True).to(grad.dtype)
    return [of_images, pyramid_adjoint(of_masks, of_bands=False)]


def _filled(ops: Pyramids, image: Tensor, valid: Tensor) -> tuple[Any, ...]:
    result, masks = holes.filled_and_masks(*ops.filters, image, valid)
    return result, [valid, *masks[1:]]


def _fill_gradient(grad: Tensor, masks: list[Tensor]) -> list[Tensor]:
    """The image is a square. The adjoints need larger sides than 4, so the last levels are ours."""
    ops, valid = torch.ops.torch_imgops, masks[0]
    terms, rest = [grad.float()], grad.float().where(~valid, 0)
    for mask in masks[1:]:
        size = mask.shape[-2:]
        own = gathers.gather(rest) if size[0] > 2 else ops._pyr_up_backward(rest, size, (2, 3))
        terms.append(own / mask.clamp(min=1e-30 if mask is masks[-1] else 1 / 8))
        rest = own * (1 - 8 * mask).relu()
    total = terms.pop()
    for term in terms[::-1]:
        size = term.shape[-2:]
        up = gathers.spread(total) if size[0] > 4 else ops._pyr_down_backward(total, size, (2, 3))
        total = term + up
    return [total.where(valid, 0).to(grad.dtype)]


def _gains(mask: Tensor) -> Tensor:
    return 0.5 + torch.rand(_LEVELS, len(mask), 1, 1, 1, device=mask.device)


_JOBS = {
    "scale_bands": Job(
        ti.scale_bands, _scaled, _scale_gradients, lambda new, m: (new(), _gains(m))
    ),
    "blend": Job(
        partial(ti.blend, levels=_LEVELS),
        _blended,
        _blend_gradients,
        lambda new, m: (new(), new(), m),
    ),
    "blend_stack": Job(
        lambda x, w: ti.blend_stack(_in_layers(x), _in_layers(w), _LEVELS),
        _merged,
        _stack_gradients,
        lambda new, m: (new(), m),
    ),
    "fill_holes": Job(ti.fill_holes, _filled, _fill_gradient, lambda new, m: (new(), m < 0.5)),
}


def by_autograd(function: Callable[..., Tensor], *tensors: Tensor) -> list[Tensor]:
    """Return the result and each float argument's gradient. The last tensor is the result's."""
    arguments = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors[:-1]]
    result, leaves = function(*arguments), [x for x in arguments if x.requires_grad]
    return [result.detach(), *torch.autograd.grad(result, leaves, tensors[-1])]


def _step(job: Job, shape: Shape, layout: Filter, random: Random) -> Workload:
    """A mask is float32, of one channel. The last input is the result's gradient."""
    mask = torch.rand_like(random((shape[0], 1, *shape[2:])), dtype=torch.float32)
    arguments = job.arguments(lambda: layout(random(shape)), mask)
    forward = peers.compiled(partial(job.forward, GATHERED), flat=True)
    backward = peers.compiled(job.backward, flat=True)

    def compiled(*tensors: Tensor) -> list[Tensor]:
        result, *kept = forward(*tensors[:-1])
        return [result, *backward(tensors[-1], *kept)]

    def from_parts(ops: Pyramids) -> Callable[..., list[Tensor]]:
        return partial(by_autograd, lambda *tensors: job.forward(ops, *tensors)[0])

    eager = blends.eager_pyramids(arguments[0], mask)
    if job.forward is _filled:  # it halves the image and the mask by one filter
        del eager["eager: conv"]
    contenders: Contenders = {
        OURS: partial(by_autograd, job.ours),
        **{form: from_parts(ops) for form, ops in eager.items()},
        "compiled": compiled,
        "composed": from_parts(blends.OUR_PYRAMIDS),
    }
    inputs = *arguments, torch.rand_like(job.ours(*arguments))
    return Workload(
        inputs, contenders, {}, also=(ONE_THREAD,), relative_error=0.02, calls_in_a_row=20
    )


_LARGE = (16, 3, 1024, 1024)
_PLANAR: Filter = Tensor.contiguous
_TABLE: dict[str, tuple[Callable[[Random], Workload], torch.dtype]] = {
    f"{name} step{title}": (partial(_step, job, shape, layout), dtype)
    for name, job in _JOBS.items()
    for title, shape, layout, dtype in [
        ("", _LARGE, _PLANAR, torch.float32),
        (", channels_last", _LARGE, channels_last, torch.bfloat16),
        (", 16 of 256x256", (16, 3, 256, 256), _PLANAR, torch.float32),
    ]
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_TABLE[case][1],)
