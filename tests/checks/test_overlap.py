import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torch_imgops._checks.overlap import check_overlap


def byte_addresses(tensor):
    for index in itertools.product(*map(range, tensor.shape)):
        start = tensor[index].data_ptr()
        yield range(start, start + tensor.itemsize)


@settings(max_examples=600)
@given(data=st.data(), shape=st.lists(st.integers(1, 3), min_size=1, max_size=3))
def test_overlap_agrees_with_listing_every_byte(data, shape):
    memory = torch.zeros(512, dtype=torch.uint8)

    def view():
        typed = memory.view(data.draw(st.sampled_from([torch.uint8, torch.uint8, torch.int16])))
        strides = [data.draw(st.integers(0, 12)) for _ in shape]
        return typed.as_strided(shape, strides, data.draw(st.integers(0, 9)))

    out, source = view(), view()
    written, read = list(byte_addresses(out)), list(byte_addresses(source))
    shared = set(itertools.chain(*written)) & set(itertools.chain(*read))
    if len(set(written)) < len(written) or (shared and written != read):
        with pytest.raises(ValueError, match="overlaps"):
            check_overlap("op", out, input=source)
    else:
        check_overlap("op", out, input=source)
