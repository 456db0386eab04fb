"""The checks of ``python -m torch_imgops``. Each takes a device, and raises on a wrong result.

Between them they reach every kernel and strategy. Each compiles its own, so they are few.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import torch_imgops as ti

from . import _eager
from ._core.pointwise_table import ROWS
from ._ops.pointwise.forward import OPS as POINTWISE_OPS

Check = Callable[[torch.device], None]
Shape = tuple[int, int, int, int]  # N, H, W, C

# The error allowed in a result near 1. Integers, and the pointwise ops, must be exact.
_FILTER_ERRORS = {torch.float16: 2**-9, torch.float32: 2**-19}
_ALIGNED, _ODD, _FEATURES = (2, 24, 64, 1), (2, 19, 37, 3), (1, 10, 12, 8)
# Its first level is aligned, its second is not, and its last ones share a launch.
_LARGE, _LEVELS = (1, 1100, 1284, 3), 6


def _images(shape: Shape, dtype: torch.dtype) -> list[Tensor]:
    """Return two images in the channels_last format, the same on every run."""
    scale = 1 if dtype.is_floating_point else torch.iinfo(dtype).max
    values = scale * torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    return [x.to(dtype).permute(0, 3, 1, 2) for x in values]


def _assert_equal(actual: Sequence[Tensor], expected: Sequence[Tensor], error: float = 0) -> None:
    torch.testing.assert_close([x.cpu() for x in actual], list(expected), rtol=0, atol=error)


def _known_values(device: torch.device) -> None:
    """Check values worked out from OpenCV's formulas, which test the reference too."""

    def row(*values: int, dtype: torch.dtype = torch.uint8) -> Tensor:
        return torch.tensor([values], dtype=dtype)

    a, b = row(3, 255, 10).to(device), row(4, 0, 10).to(device)
    actual = [op(a, b) for op in (ti.absdiff, ti.maximum, ti.minimum, ti.fmax, ti.fmin)]
    _assert_equal(actual, [row(1, 255, 0), *[row(4, 255, 10), row(3, 0, 10)] * 2])
    up, down = ti.pyr_up(row(0, 64, 128).to(device)), ti.pyr_down(row(0, 16, 32, 48, 64).to(device))
    _assert_equal([*up[:, None], down], [*[row(16, 32, 64, 96, 120, 128)] * 2, row(12, 32, 52)])


def _pointwise(name: str, dtype: torch.dtype, columns: slice, device: torch.device) -> None:
    a, b = _images((2, 9, 131, 1), dtype)
    actual = getattr(ti, name)(a.to(device)[..., columns], b.to(device)[..., columns])
    call = ROWS[name].call(a[..., columns], b[..., columns], None)
    expected = POINTWISE_OPS[name].tensor.runner.run(call, _eager.REFERENCE)
    _assert_equal([actual], [expected])


def _filter(name: str, dtype: torch.dtype, shape: Shape, device: torch.device) -> None:
    image, _ = _images(shape, dtype)
    actual, expected = getattr(ti, name)(image.to(device)), getattr(ti.reference, name)(image)
    _assert_equal([actual], [expected], _FILTER_ERRORS.get(dtype, 0))


def _reduction(
    name: str, dtype: torch.dtype, columns: slice, dim: tuple[int, ...], device: torch.device
) -> None:
    a, b = _images((2, 64, 208, 3), dtype)
    values = a[..., columns].double()
    distances = (values - b[..., columns].double()).abs()
    count, expected = {
        "absdiff_sum": (2, distances.sum(dim).long()),
        "absdiff_mean": (2, distances.mean(dim).float()),
        "absdiff_max": (2, distances.amax(dim).to(dtype)),
        "absdiff_count": (3, (distances > 99).sum(dim)),
        "amax": (1, values.amax(dim).to(dtype)),
        "amin": (1, values.amin(dim).to(dtype)),
    }[name]
    operands = a.to(device)[..., columns], b.to(device)[..., columns], 99
    actual = getattr(ti, name)(*operands[:count], dim)
    _assert_equal([actual], [expected], _FILTER_ERRORS.get(dtype, 0))


def _bands(image: Tensor, levels: int) -> list[Tensor]:
    if levels == 1:
        return [image]
    low = ti.reference.pyr_down(image)
    return [image - ti.reference.pyr_up(low, image.shape[-2:]), *_bands(low, levels - 1)]


def _pyramids(device: torch.device) -> None:
    image, _ = _images(_LARGE, torch.uint8)
    levels = ti.laplacian_pyramid(image.to(device), _LEVELS)
    expected = _bands(image.short(), _LEVELS)
    _assert_equal(levels, expected)
    _assert_equal(ti.gaussian_pyramid(image.to(device), _LEVELS)[-1:], [expected[-1].byte()])
    _assert_equal([ti.collapse_pyramid(levels, out_dtype=torch.uint8)], [image])


def _loss(device: torch.device) -> None:
    a, b = _images(_LARGE, torch.float32)
    expected = torch.stack([band.abs().mean() for band in _bands(a - b, _LEVELS)]).sum()
    actual = ti.laplacian_loss(a.to(device), b.to(device), _LEVELS)
    _assert_equal([actual], [expected], _FILTER_ERRORS[torch.float32])


def _blends(device: torch.device) -> None:
    a, b = _images(_LARGE, torch.uint8)
    mask, images = a[:, :1] > 99, torch.cat([a, b])
    difference, weight, bands = b.float() - a, mask.float(), []
    for band in _bands(difference, _LEVELS):
        bands.append(band * weight)
        weight = ti.reference.pyr_down(weight)
    change = bands.pop()
    for band in reversed(bands):
        change = band + ti.reference.pyr_up(change, band.shape[-2:])
    images, weights = images.to(device), torch.cat([~mask, mask]).to(device)
    actual = [
        ti.blend(images[0], images[1], weights[1], _LEVELS, out_dtype=torch.float32),
        ti.blend_stack(images, weights, _LEVELS, out_dtype=torch.float32),
    ]
    _assert_equal(actual, [*(a + change)] * 2, 255 * _FILTER_ERRORS[torch.float32])


def _holes(device: torch.device) -> None:
    """Check large holes in flat planes, and tiles that agree, which have exact answers."""
    image, noise = _images(_LARGE, torch.uint8)
    valid, flat = noise[:, :1] > 250, image[..., :1, :1].expand_as(image)
    holed = flat.where(valid, image).to(device)
    tiles = [image[..., :-8].to(device), image[..., 5:].to(device)]
    actual = [ti.fill_holes(holed, valid.to(device)), ti.stitch(tiles, [(0, 0), (0, 5)], _LEVELS)]
    _assert_equal(actual, [flat, image])


def _scale_bands(device: torch.device) -> None:
    image, _ = _images(_ODD, torch.float32)
    band, low = _bands(image, 2)
    expected = 2 * band + ti.reference.pyr_up(low, band.shape[-2:]) / 2
    _assert_equal(
        [ti.scale_bands(image.to(device), (2, 0.5))], [expected], _FILTER_ERRORS[image.dtype]
    )


def _there_and_back(a: Tensor, _: Tensor) -> Tensor:
    return ti.collapse_pyramid([x.sin() for x in ti.laplacian_pyramid(a, 3)])


def _gradient(function: Callable[[Tensor, Tensor], Tensor], device: torch.device) -> None:
    """Check a gradient against the reference, on dense columns, which no CPU loop takes."""

    def gradient(a: Tensor, b: Tensor) -> Any:
        result = function(a := a.detach().requires_grad_(), b)
        return torch.autograd.grad(result, a, result.detach())

    a, b = _images(_ALIGNED, torch.float32)
    expected = gradient(*(x.mT.contiguous().mT for x in (a, b)))
    error = _FILTER_ERRORS[torch.float32] * expected[0].abs().max().item()
    _assert_equal(gradient(a.to(device), b.to(device)), expected, error)


def _masked_loss(a: Tensor, b: Tensor, **form: Any) -> Tensor:
    return ti.laplacian_loss(a, b, 3, mask=b, eps=0.5, **form)


def checks() -> dict[str, Check]:
    """Return every check, by its title."""
    found: dict[str, Check] = {"known values of the seven ops": _known_values}
    for name in POINTWISE_OPS:
        found[f"{name}, float16"] = partial(_pointwise, name, torch.float16, slice(None))
    found["absdiff, uint8 crops"] = partial(_pointwise, "absdiff", torch.uint8, slice(1, None))
    for name in ("pyr_up", "pyr_down"):
        found[f"{name}, uint8, aligned rows"] = partial(_filter, name, torch.uint8, _ALIGNED)
        found[f"{name}, float32, odd RGB"] = partial(_filter, name, torch.float32, _ODD)
        found[f"{name}, float16, 8 channels"] = partial(_filter, name, torch.float16, _FEATURES)
    for name, dtype, columns, dim in [
        ("absdiff_sum", torch.uint8, slice(None), (2, 3)),
        ("absdiff_mean", torch.float32, slice(None), (1, 2, 3)),
        ("absdiff_max", torch.uint8, slice(None), (1,)),
        ("absdiff_count", torch.uint8, slice(1, None), (1, 2, 3)),
        ("amax", torch.uint16, slice(None), (0,)),
        ("amin", torch.int16, slice(5), (2,)),
    ]:
        found[f"{name} over axes {dim}"] = partial(_reduction, name, dtype, columns, dim)
    for mode, penalty, reduction in [
        ("valid", "l2", "mean"),
        ("sampled", "l1", "none"),
        ("sampled", "charbonnier", "mean"),
    ]:
        loss = partial(_masked_loss, mask_mode=mode, penalty=penalty, reduction=reduction)
        found[f"gradient of laplacian_loss, {mode} mask, {penalty}"] = partial(_gradient, loss)
    return found | {
        "gaussian_pyramid, laplacian_pyramid and collapse_pyramid": _pyramids,
        "laplacian_loss": _loss,
        "blend and blend_stack": _blends,
        "scale_bands": _scale_bands,
        "fill_holes and stitch": _holes,
        "gradient of the pyramids": partial(_gradient, _there_and_back),
        "gradient of blend": partial(_gradient, lambda a, b: ti.blend(a, b, a, 3)),
        "gradient of absdiff": partial(_gradient, ti.absdiff),
        "gradient of pyr_up": partial(_gradient, lambda a, _: ti.pyr_up(a)),
        "gradient of pyr_down": partial(_gradient, lambda a, _: ti.pyr_down(a)),
        "gradient of laplacian_loss": partial(_gradient, partial(ti.laplacian_loss, levels=3)),
    }
