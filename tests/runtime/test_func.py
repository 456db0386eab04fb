"""torch.func and forward mode, against the same transforms of torch's own ops."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap

import torch_imgops as ti
from tests.oracles import TORCH_TWINS, TWINS
from tests.support import FILTERS, POINTWISE, OurCalls, assert_same, random, short, slow

both_entries = pytest.mark.parametrize(
    "namespace", [ti, torch.ops.torch_imgops], ids=["function", "torch.ops"]
)


def loss_with(ops):
    def loss(x):
        up = ops.pyr_up(ops.pyr_down(ops.pyr_up(x.sin()).sin()), (5, 5))
        other = up.flip(-1)[0] * 0.7
        mixed = ops.maximum(up, other) + ops.fmin(other, up) * ops.absdiff(up, other)
        return (mixed * ops.fmax(ops.minimum(up, -other), other)).sum() + ops.absdiff(x, 0.2).pow(
            3
        ).sum()

    return loss


def pyramid_loss_with(ops):
    def loss(x):
        band, low = ops.laplacian_pyramid(x.sin(), 2)
        image = ops.collapse_pyramid([band.sin(), low * low])
        image = ops.blend(
            image, ops.blend_stack(torch.stack([x, image]), x.exp(), 2), x[0].cos(), 2
        )
        image = ops.scale_bands(image, x[0, :2].cos())
        return ops.laplacian_loss(image, x.flip(0), 2, weights=(2, 0.5)).exp()

    return loss


def with_dual_tensors(f):
    def tangent(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, x.cos()))).tangent

    return tangent


def mapped(f):
    return lambda x: vmap(f, in_dims=1)(torch.stack([x, x * 2, -x], 1))


TRANSFORMS = {
    "grad": grad,
    "jvp": lambda f: lambda x: jvp(f, (x,), (x.cos(),))[1],
    "dual tensors": with_dual_tensors,
    "jacrev": jacrev,
    "jacfwd": jacfwd,
    "hessian": hessian,
    "reverse over reverse": lambda f: jacrev(jacrev(f)),
    "reverse over forward": lambda f: jacrev(jacfwd(f)),
    "forward over forward": lambda f: jacfwd(jacfwd(f)),
    "third order": lambda f: jacfwd(hessian(f)),
    "vmap": mapped,
    "vmap of grad": lambda f: mapped(grad(f)),
    "grad of vmap": lambda f: grad(lambda x: mapped(f)(x).square().sum()),
    "functionalize": torch.func.functionalize,
}


@both_entries
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_transforms(real_device, namespace, transform):
    x = random((3, 2), torch.float64, real_device)
    expected = TRANSFORMS[transform](loss_with(TWINS))(x)
    assert expected.abs().sum() > 0
    torch.testing.assert_close(TRANSFORMS[transform](loss_with(namespace))(x), expected)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_transforms_of_pyramids(real_device, transform):
    x = random((3, 2), torch.float64, real_device)
    expected = TRANSFORMS[transform](pyramid_loss_with(TWINS))(x)
    assert expected.abs().sum() > 0
    torch.testing.assert_close(TRANSFORMS[transform](pyramid_loss_with(ti))(x), expected)


@pytest.mark.parametrize(
    ("loss_with", "namespace"),
    [(loss_with, ti), (loss_with, torch.ops.torch_imgops), (pyramid_loss_with, ti)],
    ids=["function", "torch.ops", "pyramids"],
)
@pytest.mark.parametrize("transform", ["dual tensors", *slow("grad", "jvp", "vmap of grad")])
def test_compiled_transforms(loss_with, namespace, transform):
    torch.compiler.reset()
    x = random((3, 2), torch.float64)
    function = TRANSFORMS[transform](loss_with(namespace))
    actual = torch.compile(function, fullgraph=True, backend="aot_eager")(x)
    torch.testing.assert_close(actual, TRANSFORMS[transform](loss_with(TWINS))(x))


def test_no_grad_inside_a_transform():
    def loss(x):
        with torch.no_grad():
            constant = ti.pyr_up(x)
        return (constant * ti.pyr_up(x)).sum()

    x = torch.randn(2, 2)
    (expected,) = torch.autograd.grad(loss(x.requires_grad_()), x)
    torch.testing.assert_close(grad(loss)(x.detach()), expected)


def looped(op, in_dims, *args):
    count = next(x.shape[d] for x, d in zip(args, in_dims, strict=True) if d is not None)
    samples = [
        [x if d is None else x.select(d, i) for x, d in zip(args, in_dims, strict=True)]
        for i in range(count)
    ]
    return torch.stack([op(*sample) for sample in samples])


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize(
    ("shapes", "in_dims"),
    [
        ([(4, 2, 3), (4, 3)], (0, 0)),
        ([(3, 4), (5, 2, 3)], (1, None)),
        ([(2, 3), (3, 4)], (None, -1)),
        ([(2, 3), (4,)], (None, 0)),
        ([(4,), (4, 3)], (0, 0)),
        ([(4,), ()], (0, None)),
        ([(4, 3), ()], (0, None)),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "dtypes", [(torch.uint8, torch.int16), (torch.float16, torch.float32)], ids=str
)
def test_vmap_pointwise_equals_a_loop(name, shapes, in_dims, dtypes):
    a, b = map(random, shapes, dtypes)
    op = getattr(ti, name)
    assert_same(vmap(op, in_dims)(a, b), looped(op, in_dims, a, b))


@pytest.mark.parametrize("in_dim", [0, 1, 2, 3])
@pytest.mark.parametrize("dim", [(0, 1), (-2, -1), (2, 0)], ids=str)
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("name", FILTERS)
def test_vmap_of_a_filter_equals_a_loop(name, in_dim, dim, dtype):
    def op(x):
        return getattr(ti, name)(x, dim=dim, rounding="half_even")

    x = random((2, 3, 4, 5), dtype)
    assert_same(vmap(op, in_dim)(x), looped(op, [in_dim], x))


def test_vmap_makes_one_call():
    with OurCalls() as seen:
        vmap(vmap(lambda x: ti.absdiff(ti.pyr_up(x), 1)))(torch.zeros(5, 4, 2, 3))
    assert [result.shape for _, result in seen.calls] == [(5, 4, 4, 6)] * 2


def test_vmap_does_not_lend_its_axis_to_the_image():
    with pytest.raises(ValueError, match="at least 2 axes"):
        vmap(ti.pyr_up)(torch.zeros(4, 3))


@pytest.mark.parametrize("transform", ["grad", "jvp", "dual tensors", "vmap"])
def test_out_raises_where_it_would_lose_a_derivative_or_a_batch(transform):
    def loss(x):
        return ti.maximum(x, 0, out=torch.empty(x.shape)).sum()

    with pytest.raises(RuntimeError, match=r"out="):
        TRANSFORMS[transform](loss)(torch.randn(3))


def test_tangents_keep_the_dtype_of_the_result():
    a, b = torch.randn(2, 5)
    _, actual = jvp(lambda a: ti.absdiff(a, b, out_dtype=torch.float16), (a,), (b,))
    assert_same(actual, jvp(lambda a: TORCH_TWINS["absdiff"](a, b).half(), (a,), (b,))[1])
