"""Expected values, from cv2, Python's exact integers and torch's own ops."""

from types import SimpleNamespace

import cv2
import numpy as np
import torch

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


def pyr_up_sum(image, size=None, dim=(-2, -1)):
    """The 2-D sum before its division by 64: exact for integers, in long double for floats."""
    planes = image.detach().cpu().movedim(dim, (-2, -1))
    if image.is_floating_point():
        planes = planes.double().numpy().astype(np.longdouble)
    else:
        planes = planes.long().numpy()
    height, width = planes.shape[-2:]
    rows, columns = size or (2 * height, 2 * width)
    total = (
        upsampling_matrix(height, rows, True) @ planes @ upsampling_matrix(width, columns, False).T
    )
    return np.moveaxis(total, (-2, -1), dim)


def dense_pyr_up(image, size=None, dim=(-2, -1)):
    """As two matrix products, which torch can differentiate."""
    planes = image.movedim(dim, (-2, -1))
    height, width = planes.shape[-2:]
    rows, columns = size or (2 * height, 2 * width)
    left, right = (
        torch.tensor(upsampling_matrix(*shape) / 8, dtype=image.dtype, device=image.device)
        for shape in [(height, rows, True), (width, columns, False)]
    )
    return (left @ planes @ right.T).movedim((-2, -1), dim)


TWINS = SimpleNamespace(**TORCH_TWINS, pyr_up=dense_pyr_up)


def assert_is_pyr_up(result, image, size=None, dim=(-2, -1), rounding="half_up"):
    """Integers to the bit; floats within the documented bound."""
    total = pyr_up_sum(image, size, dim)
    assert (result.dtype, result.device, result.shape) == (image.dtype, image.device, total.shape)
    if image.is_floating_point():
        bound = torch.finfo(image.dtype).eps * (1 if image.itemsize == 2 else 4)
        error = np.abs(result.detach().double().cpu().numpy() - total / 64).max()
        assert error <= np.longdouble(bound) * image.abs().max().item()
    else:
        expected = (total + 32) // 64 if rounding == "half_up" else round_half_even(total, 64)
        np.testing.assert_array_equal(result.cpu().long().numpy(), expected)


def cv2_pyr_up(image, size=None):
    """Of an (H, W) or (H, W, C) tensor."""
    array = np.ascontiguousarray(image.cpu().numpy())
    result = cv2.pyrUp(array, dstsize=size and size[::-1])
    return torch.from_numpy(result).reshape(*result.shape[:2], *image.shape[2:])
