"""The loss with a mask, another penalty, or a value for each sample."""

import itertools
import math
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import grad, gradcheck, gradgradcheck

import torch_imgops as ti
from tests.losses import assert_equals_oracle, value_and_gradients
from tests.oracles import conv_laplacian_loss, dense_laplacian_loss
from tests.support import (
    FLOATS,
    INTEGERS,
    assert_all_same,
    assert_same,
    channels_last,
    layouts,
    leaf,
    random,
    short,
    slow,
    without_first_axes,
)

PENALTIES, REDUCTIONS = ["l1", "l2", "charbonnier"], ["mean", "none"]
MASK_MODES = ["valid", "sampled"]
MASKS = [(None, "valid"), *itertools.product([torch.bool, torch.float32], MASK_MODES)]
EVERY_FORM = [
    (*mask, penalty, reduction)
    for mask, penalty, reduction in itertools.product(MASKS, PENALTIES, REDUCTIONS)
]
# Between them, these reach every option of every kernel.
FEW_FORMS = [
    (torch.bool, "sampled", "l1", "mean"),
    (torch.float32, "sampled", "l1", "none"),
    (None, "valid", "l2", "none"),
    (torch.float32, "sampled", "charbonnier", "mean"),
    (torch.float32, "valid", "l1", "none"),
    (torch.bool, "valid", "l2", "mean"),
]


def name_of(form):
    return ", ".join(map(short, form))


few_forms = pytest.mark.parametrize("form", FEW_FORMS, ids=name_of)
every_form = pytest.mark.parametrize(
    "form", [*FEW_FORMS, *slow(*(x for x in EVERY_FORM if x not in FEW_FORMS))], ids=name_of
)


def options_of(form, like):
    """Half of the mask is zero. A small eps would magnify the bands' rounding in the gradient."""
    kind, mode, penalty, reduction = form
    mask = kind and torch.randn_like(like[:, :1], dtype=torch.float32).relu().to(kind)
    return {"mask": mask, "penalty": penalty, "eps": 0.5, "reduction": reduction, "mask_mode": mode}


def assert_equals_dense_oracle(input, target, **options):
    loss, oracle = (partial(f, **options) for f in (ti.laplacian_loss, dense_laplacian_loss))
    assert_equals_oracle(loss, oracle, input, target)


@every_form
@pytest.mark.parametrize(
    ("size", "layout"),
    [((9, 11), torch.clone), pytest.param((12, 16), channels_last, marks=pytest.mark.slow)],
    ids=["odd", "even"],
)
def test_equals_the_conv_recipe(device, form, size, layout):
    input, target = (layout(torch.randn(2, 3, *size, device=device)) for _ in range(2))
    options = options_of(form, input) | {"weights": (1, 2, 0.5)}
    loss = partial(ti.laplacian_loss, levels=3, **options)
    assert_equals_oracle(loss, partial(conv_laplacian_loss, **options), input, target)


@pytest.mark.parametrize("size", [(128, 192), (129, 203)], ids=str)
@pytest.mark.parametrize("mask_mode", MASK_MODES)
def test_the_module_and_the_default_eps(real_device, size, mask_mode):
    input, target = torch.rand(2, 2, 3, *size, dtype=torch.float64, device=real_device) / 100
    mask, weights = torch.rand(size, device=real_device), (1, 2, 4, 8, 16, 0)
    form = {
        "weights": weights,
        "penalty": "charbonnier",
        "reduction": "none",
        "mask_mode": mask_mode,
    }
    loss = partial(ti.nn.LaplacianLoss(6, **form), mask=mask)
    oracle = partial(conv_laplacian_loss, mask=mask, eps=1e-3, **form)
    actual, expected = (value_and_gradients(f, input, target) for f in (loss, oracle))
    torch.testing.assert_close(actual, expected, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("dtype", [torch.uint8, *slow(*INTEGERS[1:], *FLOATS)], ids=short)
def test_a_mask_of_any_dtype(device, dtype):
    input, target = torch.randn(2, 2, 3, 4, device=device)
    mask = random((3, 4), dtype)
    if dtype.is_signed:
        mask = mask.clamp(min=0)
    for mode in MASK_MODES:
        assert_equals_dense_oracle(input, target, levels=2, mask=mask.to(device), mask_mode=mode)


@pytest.mark.slow
@pytest.mark.ragged
@settings(max_examples=7)
@given(data=st.data())
def test_any_layouts_and_broadcasts(device, data):
    draw = data.draw
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 5]), min_size=3, max_size=4))
    dim = draw(st.permutations(range(1, len(shape))))[:2]
    broadcast = without_first_axes([draw(st.sampled_from([n, 1])) for n in shape], shape, draw)
    input, target = (draw(layouts(shape, expand=False))(torch.float32, device) for _ in range(2))
    mask = draw(layouts(broadcast))(torch.uint8, device)
    before, reduction = mask.clone(), draw(st.sampled_from(REDUCTIONS))
    form = {"levels": 3, "dim": dim, "mask": mask, "reduction": reduction}
    assert_equals_dense_oracle(input, target, mask_mode="sampled", **form)
    # Some bands of a tiny image with holes are 0 but for rounding, so their signs are not defined.
    assert_equals_dense_oracle(input, target, penalty="l2", **form)
    assert_same(mask, before)


@pytest.mark.parametrize("reduction", ["none", *slow("mean")])
def test_a_level_whose_sampled_mask_sums_to_zero_adds_nothing(device, reduction):
    """Level 1 takes the even columns. The second sample has no mask at any level."""
    input, target = torch.randn(2, 2, 3, 4, device=device)
    mask = torch.tensor([[[0, 1, 0, 1]], [[0, 0, 0, 0]]], device=device).bool()
    form = {"mask": mask, "reduction": reduction, "mask_mode": "sampled"}
    actual, expected = (
        value_and_gradients(
            partial(ti.laplacian_loss, levels=2, weights=weights, **form), input, target
        )
        for weights in [(1, 5), (1, 0)]
    )
    assert_all_same(actual, expected)
    assert actual[1][0].any()
    assert not actual[1][1].any()
    assert reduction == "mean" or actual[0][1] == 0


@pytest.mark.parametrize("penalty", ["l2", *slow("l1", "charbonnier")])
def test_a_band_is_left_out_where_a_sampled_mask_is_zero_even_if_it_is_nan(device, penalty):
    input, target = torch.randn(2, 2, 24, device=device)
    mask = torch.arange(24, device=device) < 12
    loss = partial(ti.laplacian_loss, levels=2, mask=mask, penalty=penalty, mask_mode="sampled")
    expected = value_and_gradients(loss, input, target)
    target[:, -2:] = math.nan
    assert_all_same(value_and_gradients(loss, input, target), expected)
    torch.testing.assert_close(torch.func.grad(loss)(input, target) * 3, expected[1])


def test_an_eps_whose_square_underflows_leaves_the_gradient_finite(device):
    image = torch.randn(2, 4, device=device)
    loss = partial(ti.laplacian_loss, levels=1, penalty="charbonnier", eps=1e-30)
    value, gradient, _ = value_and_gradients(loss, image, image)
    assert 0 < value < 1e-18
    assert not gradient.any()


def test_each_call_takes_its_own_eps(device):
    image = torch.randn(2, 4, device=device)
    loss = partial(ti.laplacian_loss, image, image, 1, penalty="charbonnier")
    assert [loss(eps=eps).item() for eps in (0.5, 2, 0.25)] == [0.5, 2, 0.25]


@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4)], ids=str)
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("masked", [False, True])
def test_a_mean_of_nothing_is_nan_unless_it_is_masked(real_device, shape, reduction, masked):
    empty = torch.empty(shape, device=real_device)
    loss = partial(
        ti.laplacian_loss, mask=empty.new_ones(4) if masked else None, reduction=reduction
    )
    expected = torch.full(shape[: reduction == "none"], 0.0 if masked else math.nan)
    value, gradient, _ = value_and_gradients(loss, empty, empty)
    for result in (value, loss(empty, empty), torch.func.vjp(loss, empty, empty)[0]):
        assert_same(result, expected)
    assert gradient.shape == shape


def test_one_sample_and_a_gradient_that_is_expanded(device):
    for count in (1, 3):
        input, target = torch.randn(2, count, 3, 4, device=device)
        input = leaf(input)
        actual, expected = (
            grad(loss(input, target, 1, reduction="none").sum(), input)
            for loss in (ti.laplacian_loss, dense_laplacian_loss)
        )
        torch.testing.assert_close(actual, expected)


@every_form
def test_gradcheck(real_device, form):
    inputs = [leaf(random((2, 1, 3, 4), torch.float64, real_device)) for _ in range(2)]
    loss = partial(ti.laplacian_loss, levels=2, weights=(1, 0.5), **options_of(form, inputs[0]))
    assert gradcheck(loss, inputs, check_forward_ad=True, check_batched_grad=True, fast_mode=True)
    modes = {"check_fwd_over_rev": True, "check_batched_grad": True, "fast_mode": True}
    assert gradgradcheck(loss, inputs, **modes)


@every_form
def test_second_derivatives_where_the_target_depends_on_the_input(real_device, form):
    def second_order(loss):
        input = leaf(x)
        value = loss(input, input.flip(-1).sin(), 3, **options)
        (slope,) = grad(value.square().sum(), input, create_graph=True)
        return slope, *grad(slope.square().sum(), input)

    x = torch.randn(2, 2, 5, 6, dtype=torch.float64, device=real_device)
    options = options_of(form, x)
    torch.testing.assert_close(second_order(ti.laplacian_loss), second_order(dense_laplacian_loss))


@few_forms
def test_transforms_equal_the_fused_op(real_device, form):
    input, target, tangent = torch.randn(3, 2, 2, 5, 6, device=real_device)
    loss = partial(ti.laplacian_loss, target=target, levels=3, **options_of(form, input))
    jacobian = torch.autograd.functional.jacobian(loss, input)
    torch.testing.assert_close(torch.func.jacrev(loss)(input), jacobian)
    expected = loss(input), (jacobian * tangent).flatten(-4).sum(-1)
    torch.testing.assert_close(torch.func.jvp(loss, (input,), (tangent,)), expected)


def test_the_mask_alone_may_be_mapped(real_device):
    input, target, masks = torch.rand(3, 2, 5, 6, device=real_device)

    def loss(mask):
        return ti.laplacian_loss(input, target, 2, mask=mask)

    torch.testing.assert_close(torch.vmap(loss)(masks), torch.stack([*map(loss, masks)]))


def test_a_mask_is_refused_only_where_it_needs_a_gradient():
    input, target, mask = torch.rand(3, 5, 6)

    def loss(mask):
        return ti.laplacian_loss(input, target, 2, mask=mask)

    with torch.no_grad():
        assert_same(loss(leaf(mask)), loss(mask))
    for transform in (torch.func.grad, torch.func.jacfwd):
        with pytest.raises(ValueError, match="mask gets no gradient"):
            transform(loss)(mask)


@few_forms
def test_autocast_and_a_gradient_scaler(real_device, form):
    """These weights give each pixel the share that it has in a far larger batch."""
    prediction, target = (random((2, 2, 8, 16), x, real_device) for x in (torch.half, torch.float))
    options = options_of(form, target) | {"levels": 3, "weights": [2.0**-20] * 3}
    prediction, wide = leaf(prediction), leaf(prediction.float())
    (unscaled,) = grad(ti.laplacian_loss(wide, target, **options).sum(), wide)
    assert (unscaled.half() == 0).float().mean() > 0.5
    scaler = torch.amp.GradScaler(real_device.type)
    with torch.autocast(real_device.type, torch.float16):
        value = ti.laplacian_loss(prediction, target, **options)
    scaler.scale(value.sum()).backward()
    assert_same(prediction.grad, (unscaled * scaler.get_scale()).half())


@few_forms
def test_what_is_saved_beside_the_arguments(real_device, form):
    def note(x):
        if x.data_ptr() not in arguments:
            saved.append(x.nbytes)
        return x

    input, target = torch.randn(2, 2, 2, 8, 16, device=real_device)
    options, saved = options_of(form, input), []
    arguments = [x.data_ptr() for x in (input, target, options["mask"]) if x is not None]
    with torch.autograd.graph.saved_tensors_hooks(note, lambda x: x):
        value = ti.laplacian_loss(leaf(input), target, 3, **options)
    per_element = 2 if options["penalty"] == "l1" else 5
    of_mask = value.nbytes + (form[1] == "valid") * options["mask"].numel() if form[0] else 0
    if form[0] == torch.float32 and (form[1] == "valid" or options["penalty"] == "l1"):
        of_mask += value.nbytes  # its peaks
    assert sum(saved) == per_element * input.numel() + of_mask


@pytest.mark.parametrize("mask_mode", MASK_MODES)
def test_backward_notices_a_changed_mask_that_it_needs(real_device, mask_mode):
    input, target, mask = (torch.rand(5, 6, device=real_device) for _ in range(3))
    value = ti.laplacian_loss(leaf(input), target, 2, mask=mask, mask_mode=mask_mode)
    mask.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        value.backward()


@pytest.mark.gpu
@pytest.mark.parametrize("form", [x for x in FEW_FORMS if x[1:3] != ("valid", "l1")], ids=name_of)
@pytest.mark.parametrize("shape", [(4, 3, 640, 768), (700, 3, 17, 20)], ids=str)
def test_full_sizes_repeat_to_the_bit_and_equal_the_cpu(form, shape):
    """Small integers make every band exact, so that no sign depends on rounding. Means do not."""
    input, target = torch.randint(8, (2, *shape), device="cuda").float()
    options = options_of(form, input) | {"levels": 2}
    loss = partial(ti.laplacian_loss, **options)
    assert_all_same(*(value_and_gradients(loss, input, target) for _ in range(2)))
    on_cpu = options | {"mask": form[0] and options["mask"].cpu()}
    assert_equals_oracle(loss, partial(ti.laplacian_loss, **on_cpu), input, target)
