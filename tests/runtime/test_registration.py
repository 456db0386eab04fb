import doctest
import operator

import pytest
import torch

import torch_imgops as ti
import torch_imgops.transforms
from tests.support import (
    FILTERS,
    POINTWISE,
    REDUCTIONS,
    assert_all_same,
    leaf,
    operands_of,
    random,
    short,
    slow,
)
from torch_imgops._core.calls import PyrDownCall
from torch_imgops._runtime.signature import Signature

OPS = torch.ops.torch_imgops


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("name", POINTWISE)
def test_opcheck_pointwise(real_device, name, dtype):
    a = random((2, 4, 5, 3), dtype, real_device).permute(0, 3, 1, 2)
    b = random((3, 1, 1), dtype, real_device)
    for overload, other in [("default", b), ("Scalar", 7)]:
        torch.library.opcheck(getattr(getattr(OPS, name), overload), (leaf(a), leaf(other)))
        writing = getattr(getattr(OPS, f"_{name}_out"), overload)
        torch.library.opcheck(writing, (a, other, torch.zeros_like(a)))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_opcheck_reductions(real_device, name):
    a = random((2, 4, 5, 3), torch.float32, real_device).permute(0, 3, 1, 2)
    op, operands = getattr(OPS, name), operands_of(name, leaf(a), leaf(a[0, :, :1, :1] + 1))
    torch.library.opcheck(op.default, operands, {"dim": [0, -1]})
    if len(operands) > 1:
        torch.library.opcheck(op.Scalar, operands_of(name, a.to(torch.uint8), 7), {"keepdim": True})


def test_opcheck_out_dtype_and_host_scalar(real_device):
    a = random((4, 5), torch.int8, real_device)
    torch.library.opcheck(OPS.absdiff.default, (a, torch.tensor(300)), {"out_dtype": torch.int16})


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_opcheck_filters(real_device, dtype):
    image = random((2, 4, 5, 3), dtype, real_device)
    torch.library.opcheck(OPS.pyr_up.default, (leaf(image.permute(0, 3, 1, 2)),))
    torch.library.opcheck(
        OPS.pyr_up.default, (leaf(image), (7, 11)), {"dim": (1, 2), "rounding": "half_even"}
    )
    torch.library.opcheck(OPS.pyr_down.default, (leaf(image.permute(0, 3, 1, 2)),))
    torch.library.opcheck(OPS.pyr_down.default, (leaf(image),), {"dim": (1, 2)})
    coarse = ti.pyr_down(image, dim=(1, 2))
    for subtract in (False, True):
        torch.library.opcheck(
            OPS._pyr_up_add.default, (leaf(coarse), leaf(image), (1, 2), subtract)
        )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_opcheck_pyramids(real_device, dtype):
    image = leaf(random((2, 4, 5, 3), dtype, real_device))
    levels = [leaf(level) for level in OPS.laplacian_pyramid(image, 3, dim=(1, 2))]
    torch.library.opcheck(OPS.laplacian_pyramid.default, (image, 2))
    torch.library.opcheck(OPS.collapse_pyramid.default, (levels,), {"dim": (1, 2)})
    for op in (OPS._gaussian_levels, OPS._laplacian_levels):
        torch.library.opcheck(op.default, (image, 2, (1, 2)))
    torch.library.opcheck(OPS._collapse_levels.default, (levels, (1, 2), torch.float64))


@pytest.mark.parametrize("dtype", [torch.uint8, *slow(torch.float32)], ids=short)
def test_opcheck_blends(real_device, dtype):
    images = random((2, 4, 5, 3), dtype, real_device).permute(0, 3, 1, 2)
    mask = torch.rand(2, 1, 4, 5, device=real_device) + 0.5
    mask = leaf(mask) if dtype.is_floating_point else mask
    for name, tensors in {
        "blend": (images, images[:1].expand_as(images)),
        "blend_stack": (images,),
    }.items():
        arguments = (*map(leaf, tensors), mask, 2)
        torch.library.opcheck(getattr(OPS, name).default, arguments)
        fused = getattr(OPS, f"_{name}_levels").default
        torch.library.opcheck(fused, (*arguments, (2, 3), torch.float64))


def test_opcheck_scale_bands(real_device):
    image = leaf(torch.randn(2, 4, 5, 3, device=real_device).permute(0, 3, 1, 2))
    gains = leaf(torch.rand(2, 3, 1, 1, device=real_device))
    torch.library.opcheck(OPS.scale_bands.default, (image, gains))
    torch.library.opcheck(OPS._scale_bands_levels.floats, (image, [2.0, 1.0], (2, 3), torch.uint8))
    for x in (image, image.detach()):
        torch.library.opcheck(OPS._scale_bands_in_range.floats, (x, [2.0, 1.0], (2, 3), None))


def test_opcheck_fill_holes(real_device):
    image = leaf(torch.randn(2, 4, 5, 3, device=real_device).permute(0, 3, 1, 2))
    valid = torch.rand(4, 5, device=real_device) < 0.5
    torch.library.opcheck(OPS.fill_holes.default, (image, valid))
    torch.library.opcheck(OPS._fill_holes_levels.default, (image.detach(), valid.int(), (2, 3)))


def test_pyramid_ops_equal_their_functions(real_device):
    image = random((2, 5, 6), torch.float32, real_device)

    def results(ops):
        levels = ops.laplacian_pyramid(image, levels=3)
        return [
            ops.gaussian_pyramid(image, 2, dim=(0, 1)),
            levels,
            ops.collapse_pyramid(pyramid=levels, out_dtype=torch.int8),
            ops.blend(image, other=-image, mask=image > 0, levels=2, out_dtype=torch.half),
            ops.blend_stack(images=image, weights=image.abs(), levels=2, dim=(2, 1)),
            ops.scale_bands(image, gains=(2, 0.5), out_dtype=torch.int8),
            ops.scale_bands(image, image[0, 0], dim=(0, 1)),
            ops.fill_holes(image, valid=image > 0, dim=(0, 2)),
            ops.laplacian_loss(image, target=image.flip(0)),
            ops.laplacian_loss(image, image.flip(0), 2, weights=(1, 3), dim=(2, 0)),
            ops.laplacian_loss(
                image, -image, mask=image > 0, penalty="charbonnier", reduction="none"
            ),
        ]

    assert_all_same(results(OPS), results(ti))
    assert all(OPS.gaussian_pyramid(image, levels)[0] is image for levels in (1, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: OPS.gaussian_pyramid(x, 0), "levels must be from 1 to 32"),
        (lambda x: OPS.laplacian_pyramid(x, 33), "levels must be from 1 to 32"),
        (lambda x: OPS.collapse_pyramid([]), "1 to 32 levels"),
        (lambda x: OPS.collapse_pyramid([x, x]), "must have shape"),
        (lambda x: OPS.laplacian_loss(x, x, 0, weights=[]), "levels must be from 1 to 32"),
        (lambda x: OPS.laplacian_loss(x, x, weights=[1]), "one number for each of the 5 levels"),
        (lambda x: OPS.laplacian_loss(x, x, penalty="L1"), "penalty must be"),
        (
            lambda x: OPS.laplacian_loss(x, x, penalty="charbonnier", eps=0.0),
            "eps must be positive",
        ),
        (lambda x: OPS.laplacian_loss(x, x, reduction="sum"), "reduction must be"),
        (lambda x: OPS.laplacian_loss(x, x, mask=leaf(x)), "mask gets no gradient"),
    ],
)
def test_pyramid_ops_refuse_as_their_functions_do(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(4, 4))


@pytest.mark.parametrize(
    ("masked", "penalty", "reduction"),
    [
        (False, "l1", "mean"),
        (True, "l1", "none"),
        pytest.param(True, "l2", "mean", marks=pytest.mark.slow),
    ],
)
def test_opcheck_loss(real_device, masked, penalty, reduction):
    a, b = (leaf(torch.randn(2, 5, 4, device=real_device)) for _ in range(2))
    mask = torch.rand(5, 4, device=real_device) if masked else None
    form = {"mask": mask, "penalty": penalty, "reduction": reduction}
    for mode in ("valid", "sampled")[: 1 + masked]:
        torch.library.opcheck(OPS.laplacian_loss.default, (a, b, 2), form | {"mask_mode": mode})
    arguments = (a, b, mask, (1.0, 0.5), 0.1, (1, 2), penalty, reduction, "valid")
    torch.library.opcheck(OPS._laplacian_loss_bands.default, arguments, {"for_backward": True})
    loss, *kept = (x.detach() for x in OPS._laplacian_loss_bands(*arguments, for_backward=True))
    arguments = (leaf(loss), *[*kept, None][:3], mask, 1.0, (1, 2), torch.float32, *kept[3:])
    torch.library.opcheck(OPS._laplacian_loss_gradient.default, arguments)


def test_the_migrated_loss_ops_equal_the_loss(real_device):
    a, b = (leaf(torch.randn(2, 5, 4, device=real_device).mT) for _ in range(2))
    options = (1.0, 0.5), (1, 2)
    expected = ti.laplacian_loss(a, b, 2, weights=(1.0, 0.5))
    loss, signs = OPS._laplacian_loss_forward(a, b, a.stride(), *options)
    assert_all_same([loss, OPS._laplacian_loss(a, b, *options)], [expected, expected])
    gradient = OPS._laplacian_loss_backward(
        loss * 0 + 1, signs, a.shape, a.stride(), *options, a.dtype
    )
    assert gradient.stride() == a.stride()
    torch.testing.assert_close(gradient, torch.autograd.grad(expected, a)[0])


def test_opcheck_backward_ops(real_device):
    grad, a, b = (leaf(torch.randn(shape, device=real_device)) for shape in [(4, 5), (4, 5), (5,)])
    torch.library.opcheck(OPS._pyr_up_backward.default, (grad, (2, 3), (0, 1)))
    torch.library.opcheck(OPS._pyr_down_backward.default, (grad, (7, 10), (0, 1)))
    torch.library.opcheck(OPS._pyramid_backward.default, ([grad, leaf(a[::2, ::2])], (0, 1), True))
    torch.library.opcheck(OPS._collapse_backward.default, (grad, 2, (0, 1)))
    options = 2, (0, 1), torch.float32, None, torch.float16
    tensors = [x.detach() for x in (grad, a, -a, b)]
    torch.library.opcheck(OPS._blend_gradients.default, (*tensors, *options, None, (1, 5), []))
    stack, options = torch.stack(tensors[1:3]), (torch.float32, torch.float16, [])
    arguments = tensors[0][None], stack, stack[:, :1].abs(), 2, (1, 2), *options
    torch.library.opcheck(OPS._blend_stack_backward.default, arguments)
    torch.library.opcheck(
        OPS._scale_bands_backward.default, (*tensors[:2], b.data, (0, 1), *options)
    )
    arguments = tensors[0], None, [2.0, 0.5], (0, 1), *options
    torch.library.opcheck(OPS._scale_bands_backward.floats, arguments)
    both, one = (torch.float32, torch.float32), (torch.float32, None)
    backward = OPS._pointwise_backward
    torch.library.opcheck(backward.default, (grad, a, b, "fmax", torch.float32, *both))
    torch.library.opcheck(backward.Scalar, (grad, a, 0.5, "absdiff", torch.float32, *one))


def test_reference_records_no_graph():
    x = torch.ones(2, 2, requires_grad=True)
    assert not any(getattr(ti.reference, name)(x).requires_grad for name in FILTERS)
    assert not any(getattr(ti.reference, name)(x, x).requires_grad for name in POINTWISE)


@pytest.mark.parametrize(
    "name",
    [
        *sorted({*ti.__all__} - {"nn", "reference"}),
        *(
            f"{module}.{name}"
            for module in ("nn", "transforms")
            for name in getattr(ti, module).__all__
        ),
    ],
)
def test_docstring_examples(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(
        operator.attrgetter(name)(ti), extraglobs={"torch": torch}
    )
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


def test_a_record_that_lacks_an_option_of_its_schema_is_refused():
    with pytest.raises(ValueError, match="argument 2 is longer"):
        Signature(OPS.pyr_up.default, PyrDownCall)
