import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import torch_imgops as ti
from tests.oracles import TORCH_TWINS, exact_pointwise
from tests.support import (
    FLOATS,
    LAYOUTS,
    POINTWISE,
    assert_same,
    layouts,
    random,
    short,
    significant_strides,
    whole_storage,
)

DTYPES = [torch.bool, torch.uint8, torch.int16, torch.uint16, torch.int64, *FLOATS]


def expected_value(name, a, b):
    if a.is_floating_point():
        return TORCH_TWINS[name](a, b)
    return exact_pointwise(name, a, b, a.dtype)


@st.composite
def broadcasting_layouts(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 4]), max_size=4))
    if draw(st.booleans()):
        shape.insert(draw(st.integers(0, len(shape))), draw(st.sampled_from([16, 32, 97, 130])))
    if len(shape) > 3:
        shape[0] = min(shape[0], 2)

    def operand():
        own = [1 if draw(st.integers(0, 4)) == 4 else size for size in shape]
        return draw(layouts(own[draw(st.sampled_from([0, 0, 0, 1, 2])) :]))

    return operand(), operand()


@given(
    makers=broadcasting_layouts(), name=st.sampled_from(POINTWISE), dtype=st.sampled_from(DTYPES)
)
def test_any_layout(device, makers, name, dtype):
    a, b = (make(dtype, device) for make in makers)
    before = a.clone(), b.clone()
    result = getattr(ti, name)(a, b)
    assert_same(result, expected_value(name, a, b))
    assert_same(a, before[0])
    assert_same(b, before[1])
    assert result.untyped_storage().nbytes() == result.nbytes


@given(makers=broadcasting_layouts(), data=st.data(), dtype=st.sampled_from(DTYPES))
def test_any_out_is_filled_and_nothing_around_it(device, makers, data, dtype):
    a, b = (make(dtype, device) for make in makers)
    expected = expected_value("absdiff", a, b)
    out = data.draw(layouts(expected.shape, expand=False))(dtype, device)
    memory = whole_storage(out)
    wanted = memory.clone()
    wanted.as_strided(out.shape, out.stride(), out.storage_offset()).copy_(expected)
    assert ti.absdiff(a, b, out=out) is out
    assert_same(memory, wanted)


@pytest.mark.ragged
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=short)
def test_common_layouts_equal_torch_in_values_and_strides(device, layout, dtype):
    a, b = LAYOUTS[layout](*(random((2, 3, 5, 144), dtype, device) for _ in range(2)))
    result, expected = ti.maximum(a, b), torch.maximum(a, b)
    assert_same(result, expected)
    assert significant_strides(result) == significant_strides(expected)


@pytest.mark.ragged
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_one_shape_at_many_alignments(device, dtype):
    for starts in [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 4), (8, 8, 8), (16, 3, 16)]:
        a, b, out = (random((start + 4099,), dtype, device)[start:] for start in starts)
        assert_same(ti.minimum(a, b, out=out), torch.minimum(a, b))


def test_many_axes_that_do_not_merge(device):
    a = random((3,) * 7, torch.int16, device)[(slice(2),) * 7]
    b = random((2,) * 7, torch.int16, device).permute(6, 4, 2, 0, 5, 3, 1)
    assert_same(ti.maximum(a, b), torch.maximum(a, b))


@pytest.mark.parametrize("name", POINTWISE)
def test_empty(device, name):
    a, b = torch.empty(0, 1, 4, device=device), torch.empty(3, 1, device=device)
    assert getattr(ti, name)(a, b).shape == (0, 3, 4)
    out = torch.empty(0, 3, 4, device=device)
    assert getattr(ti, name)(a, b, out=out) is out
    assert out._version


@pytest.mark.ragged
@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8], ids=short)
@pytest.mark.parametrize("width", [98, 259, 1027])
def test_rows_of_bytes_at_every_skew_up_to_the_end_of_their_memory(device, dtype, width):
    for start in range(4):
        a = random((start + 3 * (width + 1),), dtype, device)[start:].view(3, -1)[:, 1:]
        b = random((3, width + start), dtype, device)[:, start:]
        assert_same(ti.absdiff(a, b, out_dtype=torch.int16), (a.short() - b.short()).abs())
