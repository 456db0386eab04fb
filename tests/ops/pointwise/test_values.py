import itertools
import math

import cv2
import numpy as np
import pytest
import skimage.data
import torch

import torch_imgops as ti
from tests.oracles import TORCH_TWINS, exact_pointwise
from tests.support import FLOATS, INTEGERS, POINTWISE, SIGNED, assert_same, limits, random, short

WHOLE = [torch.bool, *INTEGERS]
NUMBERS = [True, 0, 3, -5, 300, 70000, -(2**31), 2**32, -(2**63), 2**63 + 5, 2**64 - 1]


def edge_values(dtype):
    if dtype.is_floating_point:
        info = torch.finfo(dtype)
        edges = [0.0, 1.0, 0.1, info.max, info.tiny, info.tiny * info.eps, info.tiny / 2, math.inf]
        edges = torch.tensor([*edges, *(-x for x in edges), math.nan], dtype=torch.float64).to(
            dtype
        )
    else:
        low, high = limits(dtype)
        near = [low, low + 1, -1, 0, 1, high // 2, high // 2 + 1, high - 1, high]
        edges = torch.tensor([x for x in near if low <= x <= high], dtype=dtype)
    return torch.cat([edges, random((5,), dtype)])


def all_pairs(first, second, device):
    a, b = edge_values(first), edge_values(second)
    return [x.contiguous().to(device) for x in torch.broadcast_tensors(a[:, None], b)]


def numpy_result_type(first, second):
    return getattr(torch, np.result_type(short(first), short(second)).name)


@pytest.mark.parametrize(
    ("name", "a", "b", "out_dtype", "expected"),
    [
        ("absdiff", ([3, 255], "uint8"), ([4, 0], "uint8"), None, ([1, 255], "uint8")),
        ("absdiff", ([-128, -128], "int8"), ([127, 0], "int8"), None, ([127, 127], "int8")),
        ("absdiff", ([-32768], "int16"), ([32767], "int16"), torch.uint16, ([65535], "uint16")),
        ("absdiff", ([200], "uint8"), ([-32768], "int16"), None, ([32767], "int16")),
        ("absdiff", ([-(2**63)], "int64"), 2**63 - 1, torch.uint64, ([2**64 - 1], "uint64")),
        (
            "absdiff",
            ([1, 60000], "uint16"),
            ([65535, 2], "uint16"),
            None,
            ([65534, 59998], "uint16"),
        ),
        (
            "maximum",
            ([1, 60000], "uint16"),
            ([65535, 2], "uint16"),
            None,
            ([65535, 60000], "uint16"),
        ),
        ("absdiff", ([10], "uint8"), -5, None, ([15], "uint8")),
        ("absdiff", ([10], "uint8"), 300, None, ([255], "uint8")),
        ("maximum", ([10], "uint8"), 300, None, ([255], "uint8")),
        ("absdiff", ([10], "uint8"), 1.5, None, ([8.5], "float32")),
        ("absdiff", ([0, 1, 1], "bool"), ([1, 1, 0], "bool"), None, ([1, 0, 1], "bool")),
        ("maximum", ([0, 1, 0], "bool"), ([1, 1, 0], "bool"), None, ([1, 1, 0], "bool")),
    ],
)
def test_documented_results(device, name, a, b, out_dtype, expected):
    def make(values, dtype):
        return torch.tensor(values, dtype=getattr(torch, dtype), device=device)

    options = {"out_dtype": out_dtype} if out_dtype else {}
    other = make(*b) if isinstance(b, tuple) else b
    for namespace in (ti, ti.reference, torch.ops.torch_imgops):
        assert_same(getattr(namespace, name)(make(*a), other, **options), make(*expected))


def test_stereo_pair_equals_cv2(backend, device):
    left, right, _ = skimage.data.stereo_motorcycle()
    if backend == "interpreter":
        left, right = left[200:220], right[200:220]
    a, b = torch.from_numpy(left).to(device), torch.from_numpy(right).to(device)
    for name, oracle in [("absdiff", cv2.absdiff), ("maximum", cv2.max), ("minimum", cv2.min)]:
        result = getattr(torch.ops.torch_imgops, name)(a, b)
        assert_same(result, torch.from_numpy(oracle(left, right)))


# Integers have no NaN, so fmax and fmin repeat maximum and minimum. One dtype shows that.
@pytest.mark.parametrize(
    ("name", "first"),
    [*itertools.product(POINTWISE[:3], WHOLE), ("fmax", torch.int16), ("fmin", torch.uint16)],
    ids=short,
)
def test_integer_pairs_are_exact(device, name, first):
    # maximum and minimum share their code, so each takes one order of a pair.
    i = WHOLE.index(first)
    for second in {"maximum": WHOLE[i:], "minimum": WHOLE[: i + 1]}.get(name, WHOLE):
        a, b = all_pairs(first, second, device)
        if torch.uint64 in (first, second) and {first, second} & set(SIGNED):
            with pytest.raises(TypeError, match=f"{name}: no dtype holds"):
                getattr(ti, name)(a, b)
        else:
            expected = exact_pointwise(name, a, b, numpy_result_type(first, second))
            assert_same(getattr(ti, name)(a, b), expected)


@pytest.mark.parametrize("dtype", WHOLE, ids=short)
def test_integer_absdiff_into_every_dtype(device, dtype):
    a, b = all_pairs(dtype, dtype, device)
    for out_dtype in INTEGERS + FLOATS:
        expected = exact_pointwise("absdiff", a, b, out_dtype)
        assert_same(ti.absdiff(a, b, out_dtype=out_dtype), expected)


@pytest.mark.parametrize("name", ["absdiff", "maximum", "minimum"])
@pytest.mark.parametrize("dtype", INTEGERS, ids=short)
def test_python_ints_keep_the_dtype(device, name, dtype):
    a = edge_values(dtype).to(device)
    for number in NUMBERS:
        if dtype == torch.uint64 and number < 0:
            with pytest.raises(TypeError, match="must not be negative"):
                getattr(ti, name)(a, number)
        else:
            assert_same(getattr(ti, name)(a, number), exact_pointwise(name, a, number, dtype))


@pytest.mark.parametrize("name", ["absdiff", "maximum", "minimum"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.uint64, torch.int64], ids=short)
def test_0d_integer_tensors_keep_the_dtype(device, name, dtype):
    a = edge_values(dtype).to(device)
    scalars = [torch.tensor(-5), torch.tensor(300), torch.tensor(2**64 - 1, dtype=torch.uint64)]
    for scalar in scalars:
        expected = exact_pointwise(name, a, scalar, dtype)
        for b in (scalar, scalar.to(device)):
            assert_same(getattr(ti, name)(a, b), expected)
            assert_same(getattr(ti, name)(b, a), expected)


@pytest.mark.parametrize("out_dtype", [torch.uint64, torch.int8, *FLOATS], ids=short)
def test_distances_of_65_bits(device, out_dtype):
    # The last two lie just above a tie of float32 and of float64.
    values = [0, 1, -1, -(2**63), 2**63 - 1, -(2**40) - 2, -(2**11) - 2]
    a = torch.tensor(values, device=device)
    expected = exact_pointwise("absdiff", a, 2**64 - 1, out_dtype)
    assert_same(ti.absdiff(a, 2**64 - 1, out_dtype=out_dtype), expected)


@pytest.mark.parametrize(
    ("number", "dtype"), [(True, torch.bool), (2, torch.int64), (2**63, torch.uint64)]
)
def test_bool_with_a_number(device, number, dtype):
    a = torch.tensor([False, True], device=device)
    assert_same(ti.absdiff(a, number), exact_pointwise("absdiff", a, number, dtype))


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize("first", FLOATS, ids=short)
def test_floats_equal_torch(device, name, first):
    # Every op converts an integer operand alike, so two of them show it.
    integers = [torch.uint8, torch.int32, torch.int64, torch.uint16, torch.uint64]
    for second in FLOATS + (integers if name in ("absdiff", "fmin") else []):
        a, b = all_pairs(first, second, device)
        dtype = torch.result_type(a, b)
        assert_same(getattr(ti, name)(a, b), TORCH_TWINS[name](a.to(dtype), b.to(dtype)))


@pytest.mark.parametrize("dtype", [torch.int32, torch.uint32, torch.int64, torch.uint64], ids=short)
def test_integers_reach_bfloat16_through_float32(device, dtype):
    """As in torch. This value lies just under a tie, onto which float32 rounds it."""
    value, expected = 1858076646, torch.tensor([1862270976], dtype=torch.bfloat16)
    a, zero = (
        torch.tensor([value], dtype=dtype, device=device),
        torch.zeros_like(expected).to(device),
    )
    assert_same(ti.absdiff(a, zero), expected)
    assert_same(ti.maximum(zero, a), expected)
    assert_same(ti.absdiff(a, 0, out_dtype=torch.bfloat16), expected)
    tie = expected.to(device).requires_grad_()
    assert torch.autograd.grad(ti.maximum(tie, value), tie)[0].item() == 0.5


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_float_absdiff_has_no_negative_zero(device, dtype):
    result = ti.absdiff(*all_pairs(dtype, dtype, device))
    assert not result[~result.isnan()].signbit().any()


@pytest.mark.parametrize("dtype", FLOATS, ids=short)
def test_float_absdiff_subtracts_in_the_wider_type(device, dtype):
    a, b = all_pairs(dtype, dtype, device)
    for out_dtype in FLOATS:
        wider = torch.promote_types(dtype, out_dtype)
        expected = (a.to(wider) - b.to(wider)).abs().to(out_dtype)
        assert_same(ti.absdiff(a, b, out_dtype=out_dtype), expected)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, *FLOATS], ids=short)
@pytest.mark.parametrize("number", [0.1, -1e-40, 1e300, 70000.0, math.inf, math.nan])
def test_float_numbers_equal_torch(backend, device, dtype, number):
    a = torch.cat([edge_values(dtype), random((200,), dtype)]).to(device)
    scalar = torch.tensor(number, dtype=torch.float64)
    rounded = scalar.to(device, torch.result_type(a, number))
    for name in POINTWISE[1:]:
        assert_same(getattr(ti, name)(a, number), TORCH_TWINS[name](a, rounded))

    expected = (a - number).abs()
    if backend == "interpreter" and dtype.itemsize == 2:
        # The kernels follow torch's GPU kernels, which keep the number in float32.
        expected = (a.float() - number).abs().to(dtype)
    assert_same(ti.absdiff(a, number), expected)
    for b in (scalar, scalar.to(device)):
        assert_same(ti.absdiff(a, b), (a - b).abs())
        assert_same(ti.absdiff(b, a), (b - a).abs())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=short)
@pytest.mark.parametrize("number", [True, -7, 2**24 + 1, 2**60 + 2**36 + 1, 2**64 - 1])
def test_float_tensor_with_a_python_int(device, dtype, number):
    a = random((50,), dtype, device)
    assert_same(ti.absdiff(a, number), (a - int(number)).abs())


@pytest.mark.ragged
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=short)
def test_nan_does_not_depend_on_order_or_length(device, dtype):
    for length in range(1, 101):
        nan, one = (torch.full((length,), x, dtype=dtype, device=device) for x in (math.nan, 1))
        name, expected = [("maximum", nan), ("minimum", nan), ("fmax", one), ("fmin", one)][
            length % 4
        ]
        for op, wanted in {ti.maximum: nan, getattr(ti, name): expected}.items():
            assert_same(op(nan, one), wanted)
            assert_same(op(one, nan), wanted)
