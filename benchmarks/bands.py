"""Bands in training and augmentation: gradients of the pyramids, and `scale_bands`.

The eager peers leave gradients to autograd. The compiled ones have their adjoints written out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_imgops as ti
from torch_imgops.transforms import RandomBandGain

from . import blends, gathers, peers
from .blends import Filter, Pyramids
from .workload import ONE_THREAD, OURS, Cases, Contenders, Random, Workload, channels_last

Shape = tuple[int, ...]
_LEVELS, _AUGMENTED_LEVELS = 5, 4

# A function as the peers compose it, and its adjoint.
_PYRAMIDS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "gaussian_pyramid": (
        lambda ops, x: ops.gaussian(x, _LEVELS)[1:],
        lambda *grads: [gathers.spread(gathers.pyramid_adjoint(grads, of_bands=False))],
    ),
    "laplacian_pyramid": (
        lambda ops, x: ops.laplacian(x, _LEVELS),
        lambda *grads: [gathers.pyramid_adjoint(grads, of_bands=True)],
    ),
    "collapse_pyramid": (
        lambda ops, band, *upper: [ops.collapse([band.detach(), *upper], band.dtype)],
        lambda grad: gathers.collapse_adjoint(grad, _LEVELS)[1:],
    ),
}


def _backward(name: str, shape: Shape, layout: Filter, random: Random) -> Workload:
    """A level that only hands its gradient on is left out, since it moves nothing."""
    x, (forward, adjoint) = layout(random(shape)), _PYRAMIDS[name]
    inputs = ti.laplacian_pyramid(x, _LEVELS) if name == "collapse_pyramid" else [x]
    leaves = [level.requires_grad_() for level in inputs][len(inputs) > 1 :]

    def through(ops: Pyramids) -> Callable[..., Any]:
        results = forward(ops, *inputs)
        return lambda *grads: torch.autograd.grad(results, leaves, grads, retain_graph=True)

    eager = blends.eager_pyramids(x, x)
    contenders: Contenders = {
        OURS: through(blends.OUR_PYRAMIDS),
        **{form: through(ops) for form, ops in eager.items()},
        "compiled": peers.compiled(adjoint, flat=True),
    }
    grads = [torch.rand_like(result) for result in forward(blends.OUR_PYRAMIDS, *inputs)]
    return Workload(
        tuple(grads), contenders, {}, also=(ONE_THREAD,), relative_error=0.01, calls_in_a_row=20
    )


def scaled(ops: Pyramids, x: Tensor, gains: Tensor) -> Tensor:
    """The Gaussian levels times the steps between the gains, which is quicker than by bands."""
    levels, factors = ops.gaussian(x.float(), len(gains)), gains.diff(dim=0, prepend=0 * gains[:1])
    return ops.collapse([*map(torch.mul, levels, factors)], x.dtype)


def _scale_bands(shape: Shape, layout: Filter, levels: int, random: Random) -> Workload:
    """Each sample has its own gains. The transform draws them too."""
    x = layout(random(shape))
    gains = 0.5 + torch.rand(levels, len(x), 1, 1, 1, device=x.device)
    contenders: Contenders = {
        OURS: ti.scale_bands,
        **{
            form: partial(scaled, ops)
            for form, ops in blends.eager_pyramids(x, x[:1].float()).items()
        },
        "compiled": peers.compiled(partial(scaled, blends.GATHERED), flat=True),
        "composed": partial(scaled, blends.OUR_PYRAMIDS),
    }
    transform = RandomBandGain(levels=levels, per_sample=True)
    unchecked: Contenders = {"RandomBandGain": lambda x, _: transform(x)}
    return Workload((x, gains), contenders, unchecked, relative_error=1e-3, calls_in_a_row=20)


_LARGE, _CROPS = (16, 3, 1024, 1024), (256, 3, 224, 224)
_PLANAR: Filter = Tensor.contiguous
_U8, _F32 = torch.uint8, torch.float32
_TABLE: dict[str, tuple[Callable[[Random], Workload], torch.dtype]] = {
    **{f"{x} backward": (partial(_backward, x, _LARGE, _PLANAR), _F32) for x in _PYRAMIDS},
    "laplacian_pyramid backward, channels_last": (
        partial(_backward, "laplacian_pyramid", _LARGE, channels_last),
        _F32,
    ),
    **{
        f"scale_bands{title}": (partial(_scale_bands, shape, layout, levels), dtype)
        for title, shape, layout, levels, dtype in [
            ("", _LARGE, _PLANAR, _LEVELS, _F32),
            (", 256 of 224x224", _CROPS, _PLANAR, _AUGMENTED_LEVELS, _U8),
            (", 256 of 224x224, channels_last", _CROPS, channels_last, _AUGMENTED_LEVELS, _U8),
            (", 128 of 500x375", (128, 3, 500, 375), _PLANAR, _AUGMENTED_LEVELS, _U8),
        ]
    },
}
CASES: Cases = {case: build for case, (build, _) in _TABLE.items()}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_TABLE[case][1],)
