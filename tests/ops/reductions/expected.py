"""What a reduction must give, from Python's exact integers and torch's own ops in float64."""

import numpy as np
import torch

import torch_imgops as ti
from tests.support import assert_same, limits


def _objects(x):
    return np.array(x.tolist() if torch.is_tensor(x) else x, dtype=object) + 0  # bool becomes int


def _of_integers(name, dtype, operands, dim, keepdim):
    a, *rest = map(_objects, operands[:2])
    terms = np.asarray(abs(a - rest[0]) if rest else a, dtype=object)
    if name == "absdiff_count":
        terms = np.asarray(np.frompyfunc(lambda x: int(x > operands[2]), 1, 1)(terms), dtype=object)
    reduce = {"max": np.max, "min": np.min}.get(name[-3:], np.sum)
    total = np.asarray(reduce(terms, axis=dim, keepdims=keepdim), dtype=object)
    if name == "absdiff_mean":
        return torch.tensor(total.astype(float) / (terms.size // total.size)).float()
    dtype = torch.int64 if reduce is np.sum else dtype
    saturated = [min(x, limits(dtype)[1]) for x in total.flat]
    return torch.tensor(saturated, dtype=dtype).view(total.shape)


def assert_is_reduced(name, operands, dim=None, keepdim=False):
    result = getattr(ti, name)(*operands, dim, keepdim)
    assert result.untyped_storage().nbytes() == result.nbytes
    a, *rest = operands = [x.cpu() if torch.is_tensor(x) else x for x in operands]
    dtype = ti.absdiff(a, rest[0]).dtype if rest else a.dtype
    if not dtype.is_floating_point:
        return assert_same(result, _of_integers(name, dtype, operands, dim, keepdim))
    if name[-3:] in ("max", "min"):
        values = (a - rest[0]).abs() if rest else a
        reduce = torch.amin if name == "amin" else torch.amax
        return assert_same(result, reduce(values, () if dim is None else dim, keepdim))
    wide = torch.promote_types(dtype, torch.float32)
    terms = (
        (a.to(wide) - (rest[0].to(wide) if torch.is_tensor(rest[0]) else rest[0])).abs().double()
    )
    if name == "absdiff_count":
        return assert_same(result, (terms > rest[1]).sum(dim, keepdim))
    expected = (terms.sum if name == "absdiff_sum" else terms.mean)(dim, keepdim).to(wide)
    bound = 8 * torch.finfo(wide).eps
    return torch.testing.assert_close(result.cpu(), expected, rtol=bound, atol=0, equal_nan=True)
