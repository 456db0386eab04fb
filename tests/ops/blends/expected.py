"""Ops that mix levels, as loops over cv2's pyramids in float64, with masks broadcast."""

from functools import partial

import torch

from tests.oracles import bands_by, cv2_filter, filled_by
from tests.support import limits


def _by_plane(name, x, size=None):
    planes = [cv2_filter(name, plane, size) for plane in x.reshape(-1, *x.shape[-2:])]
    return torch.stack(planes).view(*x.shape[:-2], *planes[0].shape)


_down, _up = partial(_by_plane, "pyr_down"), partial(_by_plane, "pyr_up")


def _pyramids(image, mask, levels, dim):
    masks = [mask.detach().cpu().double().expand(image.shape).movedim(dim, (-2, -1))]
    while len(masks) < levels:
        masks.append(_down(masks[-1]))
    return bands_by(_down, _up, image.detach().cpu().double().movedim(dim, (-2, -1)), levels), masks


def _collapse(levels):
    band, *rest = levels
    return band + _up(_collapse(rest), band.shape[-2:]) if rest else band


def cv2_blend(input, other, mask, levels, dim=(-2, -1)):
    (a, masks), (b, _) = (_pyramids(x, mask, levels, dim) for x in (input, other))
    return _collapse([*map(torch.lerp, a, b, masks)]).movedim((-2, -1), dim)


def cv2_blend_stack(images, weights, levels, dim=(-2, -1)):
    pairs = zip(*_pyramids(images, weights, levels, dim), strict=True)
    means = [torch.where(w.sum(0) == 0, 0, (x * w).sum(0) / w.sum(0)) for x, w in pairs]
    return _collapse(means)[None].movedim((-2, -1), dim)[0]


def cv2_scale_bands(input, gains, dim=(-2, -1)):
    bands, _ = _pyramids(input, torch.ones(()), len(gains), dim)
    gains = torch.as_tensor(gains, dtype=torch.float64).cpu()
    gains = [x.expand(input.shape).movedim(dim, (-2, -1))[..., :1, :1] for x in gains]
    return _collapse([*map(torch.mul, bands, gains)]).movedim((-2, -1), dim)


def cv2_fill_holes(input, valid, dim=(-2, -1)):
    pair = (x.detach().cpu().double().expand(input.shape) for x in (input, valid))
    return filled_by(_down, _up, *(x.movedim(dim, (-2, -1)) for x in pair)).movedim((-2, -1), dim)


def assert_is_rounded(result, exact, *images, compute=torch.float32):
    """It is a rounding of a value within 8 eps of the exact one, relative to the largest pixel."""
    assert result.shape == exact.shape
    error = 8 * torch.finfo(compute).eps * max(x.double().abs().max().item() for x in images)
    if result.is_floating_point():
        error += torch.finfo(result.dtype).eps / 2 * exact.abs()
    else:
        exact, error = exact.clamp(*map(float, limits(result.dtype))), error + 0.5
    assert ((result.detach().cpu().double() - exact).abs() <= error).all()
