import doctest

import pytest
import torch

import torch_imgops as ti

from .support import POINTWISE, random, short

OPS = torch.ops.torch_imgops


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("name", POINTWISE)
def test_opcheck_pointwise(real_device, name, dtype):
    a = random((2, 4, 5, 3), dtype, real_device).permute(0, 3, 1, 2)
    b = random((3, 1, 1), dtype, real_device)
    for overload, other in [("default", b), ("Scalar", 7)]:
        torch.library.opcheck(getattr(getattr(OPS, name), overload), (a, other))
        writing = getattr(getattr(OPS, f"_{name}_out"), overload)
        torch.library.opcheck(writing, (a, other, torch.zeros_like(a)))


def test_opcheck_out_dtype_and_host_scalar(real_device):
    a = random((4, 5), torch.int8, real_device)
    torch.library.opcheck(OPS.absdiff.default, (a, torch.tensor(300)), {"out_dtype": torch.int16})


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
def test_opcheck_pyr_up(real_device, dtype):
    image = random((2, 4, 5, 3), dtype, real_device)
    torch.library.opcheck(OPS.pyr_up.default, (image.permute(0, 3, 1, 2),))
    torch.library.opcheck(
        OPS.pyr_up.default, (image, (7, 11)), {"dim": (1, 2), "rounding": "half_even"}
    )


def test_reference_records_no_graph():
    x = torch.ones(2, 2, requires_grad=True)
    assert not ti.reference.pyr_up(x).requires_grad
    assert not any(getattr(ti.reference, name)(x, x).requires_grad for name in POINTWISE)


@pytest.mark.parametrize("op", [OPS.pyr_up, lambda x: OPS.absdiff(x, 1)], ids=["pyr_up", "absdiff"])
def test_derivatives_raise(op):
    x = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="has no gradient"):
        op(x).sum().backward()
    with pytest.raises(RuntimeError):
        torch.func.jvp(op, (x.detach(),), (x.detach(),))


@pytest.mark.parametrize("name", [*POINTWISE, "pyr_up"])
def test_docstring_examples(name):
    (example,) = doctest.DocTestFinder().find(getattr(ti, name))
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed
