"""The backward of `blend`, which is one op."""

from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.gradients import assert_gradients_equal_the_twins
from tests.support import FLOATS, OurCalls, assert_same, channels_last, leaf, random, short

SHAPE = (2, 3, 7, 10)


def blend(levels, **options):
    return lambda ops, x: [ops.blend(*x, levels, **options if ops is ti else {})]


def arguments(device, mask_shape=(2, 1, 7, 10), dtypes=(torch.float32,) * 3):
    a, b = (random(SHAPE, dtype, device) for dtype in dtypes[:2])
    return [*map(leaf, [channels_last(a), b, torch.rand(mask_shape, device=device).to(dtypes[2])])]


@pytest.mark.parametrize("levels", [1, 2, 4])
@pytest.mark.parametrize("wanted", ["012", "0", "1", "2", "01", "02"])
def test_each_gradient_equals_that_of_matrices(device, wanted, levels):
    inputs = [x.requires_grad_(str(i) in wanted) for i, x in enumerate(arguments(device))]
    assert_gradients_equal_the_twins(blend(levels), inputs)


@pytest.mark.parametrize("shape", [SHAPE, (7, 10), (10,), (3, 7, 1), ()], ids=str)
def test_a_mask_that_broadcasts(device, shape):
    assert_gradients_equal_the_twins(blend(3), arguments(device, shape))


@pytest.mark.parametrize(
    "dtypes",
    [
        *[(dtype,) * 3 for dtype in FLOATS if dtype != torch.float32],
        (torch.float16, torch.float32, torch.bool),
        (torch.uint8, torch.bfloat16, torch.float32),
    ],
    ids=lambda dtypes: "-".join(map(short, dtypes)),
)
def test_each_gradient_has_its_arguments_dtype(device, dtypes):
    assert_gradients_equal_the_twins(blend(2), arguments(device, dtypes=dtypes))


def test_the_gradient_of_a_sum_and_of_a_wider_result(device):
    call, inputs = blend(3, out_dtype=torch.float64), arguments(device)
    assert_gradients_equal_the_twins(call, inputs, make=lambda x: x.new_ones(()).expand_as(x))


def test_a_nan_gradient_stays_near_its_pixel(device):
    inputs = [leaf(x) for x in torch.rand(3, 4, 48, device=device)]
    grad = torch.ones(4, 48, device=device)
    clean = torch.autograd.grad(ti.blend(*inputs, 2), inputs, grad)
    grad[0, 0] = torch.nan
    for x, expected in zip(
        torch.autograd.grad(ti.blend(*inputs, 2), inputs, grad), clean, strict=True
    ):
        assert x[0, 0].isnan()
        assert torch.equal(x[:, 10:], expected[:, 10:])


def test_an_empty_batch_gives_its_mask_zeros(real_device):
    a, b, mask = arguments(real_device, (7, 10))
    assert not torch.autograd.grad(ti.blend(a[:0], b[:0], mask, 3).sum(), mask)[0].any()


@pytest.mark.parametrize(("wanted", "kept"), [("012", [0, 1, 2]), ("01", [2]), ("2", [0, 1])])
def test_a_step_is_two_ops_and_saves_only_what_it_needs(wanted, kept):
    inputs, saved = [x.requires_grad_(str(i) in wanted) for i, x in enumerate(arguments("cpu"))], []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x)
    with hooks, OurCalls() as calls:
        ti.blend(*inputs, 4).sum().backward()
    forward = "_blend_levels_for_backward" if "0" in wanted else "_blend_levels"
    assert [name for name, _ in calls.calls] == [f"{forward}.default", "_blend_gradients.default"]
    assert [x.data_ptr() for x in saved[: len(kept)]] == [inputs[i].data_ptr() for i in kept]
    assert [x.nbytes for x in saved[len(kept) :]] == [inputs[0].numel()] * ("0" in wanted)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32], ids=short)
def test_the_fused_blend_has_the_bits_of_its_definition(device, dtype):
    a, b = random((2, 1, 7, 10), dtype, device)
    call = partial(
        ti.blend, mask=torch.rand(7, 10, device=device), levels=3, out_dtype=torch.float32
    )
    assert_same(call(a, b), torch.vmap(call)(a, b))
