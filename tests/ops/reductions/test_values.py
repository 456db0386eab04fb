import math
from functools import partial

import cv2
import numpy as np
import pytest
import torch

import torch_imgops as ti
from tests.support import (
    COMPARISONS,
    FLOATS,
    INTEGERS,
    REDUCTIONS,
    assert_same,
    leaf,
    limits,
    operands_of,
    random,
    short,
)

from .expected import assert_is_reduced

SUMS = ["absdiff_sum", "absdiff_mean"]


def has_64_bit_integer(*dtypes):
    return any(x in (torch.int64, torch.uint64) for x in dtypes)


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS], ids=short)
def test_every_dtype(device, dtype):
    a, b = random((2, 3, 32), dtype, device)
    if not dtype.is_floating_point:
        edges = torch.tensor(limits(dtype), dtype=dtype)
        a[0, :2], b[0, :2] = edges, torch.tensor(limits(dtype)[::-1], dtype=dtype)
    threshold = 1 if dtype.is_floating_point else limits(dtype)[1] // 3
    for name in REDUCTIONS:
        if not (name in SUMS and has_64_bit_integer(dtype)):
            assert_is_reduced(name, operands_of(name, a, b, threshold), 1)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (torch.uint8, torch.int8),
        (torch.uint16, torch.int16),
        (torch.bool, torch.uint8),
        (torch.uint32, torch.int32),
        (torch.uint8, torch.float16),
        (torch.bfloat16, torch.float16),
        (torch.int64, torch.float64),
    ],
    ids=short,
)
def test_mixed_dtypes(device, first, second):
    a, b = random((3, 32), first, device), random((3, 32), second, device)
    for name in COMPARISONS:
        assert_is_reduced(name, operands_of(name, a, b, 100), 0)


@pytest.mark.parametrize("other", [7, -5, 300, 2**40, 1.5, True], ids=str)
def test_a_number_is_not_saturated_first(device, other):
    image = random((3, 32), torch.uint8, device)
    for name in COMPARISONS:
        assert_is_reduced(name, operands_of(name, image, other, 100), -1, keepdim=True)


def test_a_0_d_cpu_tensor_goes_with_any_device(device):
    image, number = random((3, 32), torch.uint8, device), torch.tensor(300, dtype=torch.int16)
    for name in COMPARISONS:
        assert_is_reduced(name, operands_of(name, number, image, 100), 1)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.int16], ids=short)
def test_equals_opencv(device, dtype):
    a, b = random((2, 37, 48, 3), dtype)
    results = ti.absdiff_sum(a.to(device), b.to(device)), ti.absdiff_max(a.to(device), b.to(device))
    norms = [cv2.norm(a.numpy(), b.numpy(), kind) for kind in (cv2.NORM_L1, cv2.NORM_INF)]
    assert [x.item() for x in results] == [norms[0], min(norms[1], limits(dtype)[1])]
    difference = np.abs(a.numpy().astype(np.float64) - b.numpy())
    means = ti.absdiff_mean(a.to(device), b.to(device), (0, 1))
    assert_same(means, torch.tensor(cv2.mean(difference)[:3]))


def test_a_sum_passes_32_bits_and_float32(device):
    darkest = torch.zeros((), dtype=torch.uint16, device=device).expand(70_001)
    assert ti.absdiff_sum(darkest, 65535).item() == 65535 * 70_001
    assert ti.absdiff_mean(darkest, 65535).item() == 65535
    lowest = torch.full((5,), -(2**31), dtype=torch.int32, device=device)
    assert ti.absdiff_sum(lowest, 2**31 - 1).item() == 5 * (2**32 - 1)


def test_16_bit_floats_are_subtracted_and_summed_in_float32(device):
    a = torch.tensor([60000, 2048], dtype=torch.float16, device=device)
    b = torch.tensor([-60000, -1], dtype=torch.float16, device=device)
    assert ti.absdiff_sum(a, b).item() == 122049
    assert ti.absdiff_count(a, b, 2048.5).item() == 2
    assert ti.absdiff_max(a, b).item() == math.inf  # as absdiff's


@pytest.mark.parametrize(
    ("dtype", "distance", "below", "not_below"),
    [
        (torch.uint8, 0, [-0.5, -1, -300, -math.inf], [0, -0.0, False, math.nan]),
        (torch.uint8, 255, [254, 254.99], [255, 256, 511, 1e300, math.inf]),
        (torch.int32, 2**24 + 1, [2**24, 2.0**24], [2**24 + 1]),
        (torch.int64, 2**53 + 1, [2**53, 2.0**53, -1], [2**53 + 1]),
        (torch.uint64, 2**64 - 1, [2**64 - 2, 2.0**63], [2**64 - 1, 2.0**64]),
        # This float32 is a little above 0.1, and rounding the threshold would hide that.
        (torch.float32, 0.1, [0.1], [0.10000000149011612, math.nan]),
        (torch.float32, 2.0**25, [2**25 - 1], [2**25]),
        (torch.float32, 1e-45, [0, 1e-300, 1e-45], [2e-45]),
        (torch.float32, math.inf, [1e300], [math.inf]),
        (torch.float64, 2.0**60, [2**60 - 1], [2**60]),
        (torch.float16, math.nan, [], [0, -1, -math.inf]),
    ],
    ids=short,
)
def test_the_threshold_is_compared_exactly(device, dtype, distance, below, not_below):
    x = torch.tensor([distance], dtype=dtype).to(device)
    counts = [ti.absdiff_count(x, 0, threshold).item() for threshold in below + not_below]
    assert counts == [1] * len(below) + [0] * len(not_below)


def test_a_distance_of_65_bits(device):
    lowest = torch.tensor([-(2**63), 0], device=device)
    thresholds = [-1, 2**64 - 2, 2**64 - 1, 2.0**64, 1.5 * 2.0**64]
    assert [ti.absdiff_count(lowest, 2**64 - 1, x).item() for x in thresholds] == [2, 2, 1, 1, 0]
    assert ti.absdiff_max(lowest, 2**64 - 1).item() == 2**63 - 1


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=short)
@pytest.mark.parametrize("dim", [0, 1])
def test_nan_wins_and_is_not_counted(device, dtype, dim):
    a, b = random((2, 40, 48), dtype, device)
    a[0, 0] = a[39, 5] = a[17, 47] = math.nan
    a[3, 3], a[4, 4], a[6, 6], b[6, 6] = math.inf, -math.inf, math.inf, math.inf
    for name in REDUCTIONS:
        assert_is_reduced(name, operands_of(name, a, b), dim)


def test_extremes_of_infinities_and_negative_zero(device):
    x = torch.tensor([[-math.inf] * 5, [math.inf] * 5, [-0.0] * 5], device=device)
    for op in (ti.amax, ti.amin):
        assert_same(op(x, 1).view(torch.int32), x[:, 0].view(torch.int32))


def test_over_nothing(device):
    nothing = torch.zeros(0, 3, dtype=torch.uint8, device=device)
    assert_same(ti.absdiff_sum(nothing, 1, 0), torch.zeros(3, dtype=torch.int64))
    assert_same(ti.absdiff_count(nothing, 1, -1), torch.tensor(0))
    assert_same(ti.absdiff_mean(nothing, nothing), torch.tensor(math.nan))
    for name in REDUCTIONS:
        assert getattr(ti, name)(*operands_of(name, nothing, nothing), 1).shape == (0,)


@pytest.mark.parametrize("dim", [None, (), 0, -1, [0]], ids=str)
def test_a_0_d_tensor(device, dim):
    x = torch.tensor(3, dtype=torch.uint8, device=device)
    assert_same(ti.amin(x, dim, keepdim=True), x)
    assert_same(ti.absdiff_sum(x, 5, dim), torch.tensor(2))


@pytest.mark.parametrize("ops", [ti, torch.ops.torch_imgops], ids=["function", "torch.ops"])
@pytest.mark.parametrize("dim", [1, -1, (), (2, 0), [-1, 1]], ids=str)
@pytest.mark.parametrize("keepdim", [False, True])
def test_dim_and_keepdim_are_torchs(ops, dim, keepdim):
    a, b = torch.randint(100, (2, 3, 4, 5), dtype=torch.int32)
    options = {"dim": dim, "keepdim": keepdim}
    assert_same(ops.amax(a, **options), a.amax(**options))
    assert_same(ops.absdiff_sum(a, b, **options), (a - b).abs().sum(**options))
    assert_same(ops.absdiff_count(a, 9, threshold=5, **options), ((a - 9).abs() > 5).sum(**options))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16], ids=short)
def test_with_a_wider_result_the_maximum_is_opencvs_norm(device, dtype):
    a, b = random((2, 5, 40), dtype, device)
    a[0, 0], b[0, 0] = limits(dtype)
    norm = cv2.norm(a.cpu().numpy(), b.cpu().numpy(), cv2.NORM_INF)
    assert ti.absdiff_max(a, b, out_dtype=torch.int32).item() == norm > limits(dtype)[1]


@pytest.mark.parametrize(
    ("first", "second", "out_dtype"),
    [
        (torch.int16, torch.int16, torch.uint16),
        (torch.int16, torch.int16, torch.int8),
        (torch.uint16, torch.uint16, torch.uint8),
        (torch.uint8, torch.uint8, torch.float16),
        (torch.int32, torch.int32, torch.int16),
        (torch.int32, torch.int32, torch.bfloat16),
        (torch.bool, torch.bool, torch.uint32),
        (torch.int64, torch.int64, torch.uint64),
        (torch.int64, 2**64 - 1, torch.float64),
        (torch.uint8, -300, torch.int64),
    ],
    ids=short,
)
def test_the_maximum_is_converted_once_to_out_dtype(device, first, second, out_dtype):
    a = random((3, 70), first, device)
    b = random((3, 70), second, device) if isinstance(second, torch.dtype) else second
    rows = zip(a.tolist(), b.tolist() if torch.is_tensor(b) else [[b] * 70] * 3, strict=True)
    exact = [max(abs(x - y) for x, y in zip(*pair, strict=True)) for pair in rows]
    if out_dtype.is_floating_point:
        expected = torch.tensor([*map(float, exact)], dtype=torch.float64).to(out_dtype)
    else:
        expected = torch.tensor([min(x, limits(out_dtype)[1]) for x in exact], dtype=out_dtype)
    assert_same(ti.absdiff_max(a, b, 1, out_dtype=out_dtype), expected)


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [(torch.float16, torch.float32), (torch.float32, torch.float64), (torch.float32, torch.half)],
    ids=short,
)
def test_floats_are_subtracted_in_the_wider_dtype(device, dtype, out_dtype):
    def twin(a, b):
        wide = torch.promote_types(dtype, out_dtype)
        return (a.to(wide) - b.to(wide)).abs().to(out_dtype).amax(1)

    a, b = random((2, 3, 70), dtype, device)
    a[0, 0], b[0, 0] = 60000, -60000
    ours = partial(ti.absdiff_max, dim=1, out_dtype=out_dtype)
    assert_same(ours(a := leaf(a), b), twin(a, b))
    assert_same(*(torch.autograd.grad(f(a, b).sum(), a)[0] for f in (ours, twin)))
    assert_same(*(torch.func.jvp(f, (a, b), (b, a))[1] for f in (ours, twin)))
    assert_same(*(torch.vmap(f, (None, 0))(a, b[0, :2]) for f in (ours, twin)))


def test_floats_take_no_integer_out_dtype():
    with pytest.raises(TypeError, match=r"absdiff_max: .*out_dtype must be one of float16"):
        ti.absdiff_max(torch.ones(3), 2, out_dtype=torch.int32)
