"""Expected values, from cv2, Python's exact integers and torch's own ops."""

from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from .support import limits

TORCH_TWINS = {
    "absdiff": lambda a, b: (a - b).abs(),
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "fmax": torch.fmax,
    "fmin": torch.fmin,
}
if torch.__version__.startswith("2.14."):
    # This release alone also sends fmax's and fmin's gradient to a NaN that was not chosen.
    def _choosing_past_nan(op):
        return lambda a, b: torch.where(b.isnan(), a, torch.where(a.isnan(), b, op(a, b)))

    TORCH_TWINS |= {name: _choosing_past_nan(TORCH_TWINS[name]) for name in ("fmax", "fmin")}
_EXACT = {
    "absdiff": lambda a, b: abs(a - b),
    "maximum": max,
    "minimum": min,
    "fmax": max,
    "fmin": min,
}


def _objects(value):
    return np.array(value.tolist() if isinstance(value, torch.Tensor) else value, dtype=object)


def exact_pointwise(name, a, b, dtype):
    """The op on Python integers, then saturated or rounded into ``dtype``."""

    def element(x, y):
        value = _EXACT[name](int(x), int(y))
        if dtype.is_floating_point:
            return float(value) if dtype == torch.float64 else _to_float32(value)
        return min(max(value, limits(dtype)[0]), limits(dtype)[1])

    values = np.array(np.frompyfunc(element, 2, 1)(_objects(a), _objects(b)), dtype=object)
    return torch.tensor(values.tolist(), dtype=dtype).reshape(values.shape)


def _to_float32(value):
    """Rounded once, to 24 bits: by way of a Python float it would be twice."""
    return float(round_half_even(value, 1 << max(0, value.bit_length() - 24))) * 2.0 ** max(
        0, value.bit_length() - 24
    )


def round_half_even(total, divisor):
    quotient, twice_rest = total // divisor, total % divisor * 2
    return quotient + ((twice_rest > divisor) | ((twice_rest == divisor) & (quotient % 2 == 1)))


def upsampling_matrix(n, size, is_height):
    """The integer weights, out of 8, that take ``n`` samples to ``size``."""
    matrix = np.zeros((size, n), dtype=np.int64)
    for row in range(size):
        y = row if row < 2 * n else 2 * n - (2 if is_height else 1)
        taps = {0: 4, 1: 4} if y % 2 else {-1: 1, 0: 6, 1: 1}
        for shift, weight in taps.items():
            matrix[row, min(abs(y // 2 + shift), n - 1)] += weight
    return matrix


def downsampling_matrix(n):
    """The integer weights, out of 16, that halve ``n`` samples."""
    source = np.pad(np.arange(n), 2, mode="reflect")
    matrix = np.zeros(((n + 1) // 2, n), dtype=np.int64)
    for row, weights in enumerate(matrix):
        np.add.at(weights, source[2 * row : 2 * row + 5], [1, 4, 6, 4, 1])
    return matrix


SCALES = {"pyr_up": 8, "pyr_down": 16}


def _matrices(name, height, width, size):
    if name == "pyr_down":
        return downsampling_matrix(height), downsampling_matrix(width)
    rows, columns = size or (2 * height, 2 * width)
    return upsampling_matrix(height, rows, True), upsampling_matrix(width, columns, False)


def filter_sum(name, image, size=None, dim=(-2, -1)):
    """The 2-D sum before its division: exact for integers, in long double for floats."""
    planes = image.detach().cpu().movedim(dim, (-2, -1))
    if image.is_floating_point():
        planes = planes.double().numpy().astype(np.longdouble)
    else:
        planes = planes.long().numpy()
    left, right = _matrices(name, *planes.shape[-2:], size)
    return np.moveaxis(left @ planes @ right.T, (-2, -1), dim)


def dense_filter(name, image, size=None, dim=(-2, -1)):
    """As two matrix products, which torch can differentiate."""
    planes = image.movedim(dim, (-2, -1))
    left, right = (
        torch.tensor(matrix / SCALES[name], dtype=image.dtype, device=image.device)
        for matrix in _matrices(name, *planes.shape[-2:], size)
    )
    return (left @ planes @ right.T).movedim((-2, -1), dim)


dense_pyr_up, dense_pyr_down = partial(dense_filter, "pyr_up"), partial(dense_filter, "pyr_down")


def bands_by(down, up, image, levels, dim=(-2, -1)):
    """The Laplacian pyramid from its definition."""
    bands = []
    for _ in range(levels - 1):
        coarse = down(image)
        bands.append(image - up(coarse, [image.shape[axis] for axis in dim]))
        image = coarse
    return [*bands, image]


def dense_laplacian_pyramid(image, levels, dim=(-2, -1)):
    return bands_by(
        partial(dense_pyr_down, dim=dim), partial(dense_pyr_up, dim=dim), image, levels, dim
    )


def dense_collapse_pyramid(levels):
    band, *rest = levels
    return band + dense_pyr_up(dense_collapse_pyramid(rest), band.shape[-2:]) if rest else band


def dense_gaussian_pyramid(image, levels):
    return [image, *[image := dense_pyr_down(image) for _ in range(levels - 1)]]


def dense_scale_bands(input, gains):
    bands = dense_laplacian_pyramid(input, len(gains))
    return dense_collapse_pyramid([band * gain for band, gain in zip(bands, gains, strict=True)])


def _dense_weights(mask, like, levels):
    return dense_gaussian_pyramid(mask.to(like).expand_as(like), levels)


def dense_blend(input, other, mask, levels):
    bands = (dense_laplacian_pyramid(x, levels) for x in (input, other))
    triples = zip(*bands, _dense_weights(mask, input, levels), strict=True)
    return dense_collapse_pyramid([a * (1 - m) + b * m for a, b, m in triples])


def dense_blend_stack(images, weights, levels):
    """The weights must not sum to zero."""
    bands, masks = dense_laplacian_pyramid(images, levels), _dense_weights(weights, images, levels)
    return dense_collapse_pyramid(
        [(x * w / w.sum(0)).sum(0) for x, w in zip(bands, masks, strict=True)]
    )


def filled_by(down, up, image, valid):
    def level(sums, mask):
        mean = sums / (mask + (mask == 0))
        if max(sums.shape[-2:]) == 1:
            return mean
        coarse = level(down(sums), down(mask))
        return up(coarse, sums.shape[-2:]).lerp(mean, (8 * mask).clamp(max=1))

    return level(image.masked_fill(valid == 0, 0), (valid != 0).to(image).expand_as(image))


def loss_by(
    down,
    up,
    input,
    target,
    weights,
    dim=(-2, -1),
    mask=None,
    penalty="l1",
    eps=1e-3,
    reduction="mean",
    mask_mode="valid",
):
    """The loss from these filters, with the mask broadcast first."""
    masks = [torch.ones_like(input) * (1 if mask is None else mask.to(input))]
    is_valid = mask is not None and mask_mode == "valid"
    for _ in weights[1:]:
        sampled = masks[-1].movedim(tuple(dim), (0, 1))[::2, ::2].movedim((0, 1), tuple(dim))
        masks.append(down(masks[-1]) if is_valid else sampled)

    if is_valid:
        levels, total = [], masks[0] * (input - target).masked_fill(masks[0] == 0, 0)
        for own in masks:
            levels.append(total / (own + (own == 0)))
            total = down(total) if own is not masks[-1] else None
        ups = [up(x, [fine.shape[axis] for axis in dim]) for fine, x in pairwise(levels)]
        bands = [x - y for x, y in zip(levels, [*ups, 0], strict=True)]
    else:
        bands = bands_by(down, up, input - target, len(weights), dim)

    total = 0
    for weight, band, own in zip(weights, bands, masks, strict=True):
        size = {"l1": torch.abs, "l2": torch.square}.get(penalty, lambda x: (x**2 + eps**2) ** 0.5)
        rows = len(band) if reduction == "none" else 1
        terms, count = (x.reshape(rows, -1).sum(1) for x in (own * size(band), own))
        total = total + torch.full_like(terms, weight) * terms / (count + (count == 0))
    return total if reduction == "none" else total[0]


def dense_laplacian_loss(input, target, levels=5, weights=None, dim=(-2, -1), **form):
    down, up = partial(dense_pyr_down, dim=dim), partial(dense_pyr_up, dim=dim)
    return loss_by(down, up, input, target, weights or [1] * levels, dim, **form)


def conv_laplacian_loss(input, target, weights, **form):
    """With the filters as models write them. Sides must stay above 2."""
    taps = torch.tensor([1, 4, 6, 4, 1], dtype=input.dtype, device=input.device)
    kernel = torch.outer(taps, taps).expand(input.shape[1], 1, 5, 5) / 256

    def down(x):
        return F.conv2d(
            F.pad(x, (2, 2, 2, 2), mode="reflect"), kernel, stride=2, groups=len(kernel)
        )

    def up(x, size):
        padded = F.pad(F.pad(x, (1, 0, 1, 0), mode="reflect"), (0, 1, 0, 1), mode="replicate")
        spread = F.conv_transpose2d(padded, 4 * kernel, stride=2, groups=len(kernel))
        return spread[..., 4 : 4 + size[0], 4 : 4 + size[1]]

    return loss_by(down, up, input, target, weights, **form)


def _wide_distance(a, b):
    dtype = torch.promote_types(torch.result_type(a, b), torch.float32)
    return (a.to(dtype) - b).abs()


TWINS = SimpleNamespace(
    **TORCH_TWINS,
    absdiff_sum=lambda a, b, dim=(), keepdim=False: _wide_distance(a, b).sum(dim, keepdim),
    absdiff_mean=lambda a, b, dim=(), keepdim=False: _wide_distance(a, b).mean(dim, keepdim),
    absdiff_max=lambda a, b, dim=(), keepdim=False: (a - b).abs().amax(dim, keepdim),
    absdiff_count=lambda a, b, threshold, dim: (_wide_distance(a, b) > threshold).sum(dim),
    amax=torch.amax,
    amin=torch.amin,
    pyr_up=dense_pyr_up,
    pyr_down=dense_pyr_down,
    gaussian_pyramid=dense_gaussian_pyramid,
    laplacian_pyramid=dense_laplacian_pyramid,
    collapse_pyramid=dense_collapse_pyramid,
    laplacian_loss=dense_laplacian_loss,
    scale_bands=dense_scale_bands,
    fill_holes=partial(filled_by, dense_pyr_down, dense_pyr_up),
    blend=dense_blend,
    blend_stack=dense_blend_stack,
)


def assert_is_filtered(name, result, image, size=None, dim=(-2, -1), rounding="half_up"):
    """Integers to the bit; floats within the documented bound."""
    total, divisor = filter_sum(name, image, size, dim), SCALES[name] ** 2
    assert (result.dtype, result.device, result.shape) == (image.dtype, image.device, total.shape)
    if image.is_floating_point():
        bound = torch.finfo(image.dtype).eps * (1 if image.itemsize == 2 else 4)
        error = np.abs(result.detach().double().cpu().numpy() - total / divisor).max()
        assert error <= np.longdouble(bound) * image.abs().max().item()
    else:
        half_up = (total + divisor // 2) // divisor
        expected = half_up if rounding == "half_up" else round_half_even(total, divisor)
        np.testing.assert_array_equal(result.cpu().long().numpy(), expected)


assert_is_pyr_up = partial(assert_is_filtered, "pyr_up")
assert_is_pyr_down = partial(assert_is_filtered, "pyr_down")


def cv2_filter(name, image, size=None):
    """Of an (H, W) or (H, W, C) tensor."""
    array = np.ascontiguousarray(image.cpu().numpy())
    result = {"pyr_up": cv2.pyrUp, "pyr_down": cv2.pyrDown}[name](
        array, dstsize=size and size[::-1]
    )
    return torch.from_numpy(result).reshape(*result.shape[:2], *image.shape[2:])
