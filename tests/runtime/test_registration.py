import doctest
import operator

import pytest
import torch

import torch_imgops as ti
import torch_imgops.transforms
from tests.support import FILTERS, POINTWISE, leaf, random, short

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


def test_opcheck_loss(real_device):
    # No level is padded at this size, so no byte of the signs is left unwritten.
    a, b = (leaf(torch.randn(16, 5, 4, device=real_device)) for _ in range(2))
    options = (1.0, 0.5), (1, 2)
    torch.library.opcheck(OPS._laplacian_loss.default, (a, b, *options))
    torch.library.opcheck(OPS._laplacian_loss_forward.default, (a, b, a.stride(), *options))
    loss, signs = OPS._laplacian_loss_forward(a, b, a.stride(), *options)
    arguments = (leaf(loss), signs, a.shape, a.stride(), *options, torch.float32)
    torch.library.opcheck(OPS._laplacian_loss_backward.default, arguments)


def test_opcheck_backward_ops(real_device):
    grad, a, b = (leaf(torch.randn(shape, device=real_device)) for shape in [(4, 5), (4, 5), (5,)])
    torch.library.opcheck(OPS._pyr_up_backward.default, (grad, (2, 3), (0, 1)))
    torch.library.opcheck(OPS._pyr_down_backward.default, (grad, (7, 10), (0, 1)))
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
    (example,) = doctest.DocTestFinder().find(operator.attrgetter(name)(ti))
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed
