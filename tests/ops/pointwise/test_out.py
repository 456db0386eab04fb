import pytest
import torch
from torch.utils._pytree import tree_map_only

import torch_imgops as ti
from tests.oracles import TORCH_TWINS
from tests.support import POINTWISE, assert_same, random, short


@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize("which", [0, 1])
def test_out_may_be_an_input(device, name, which):
    inputs = [torch.randn(6, 700, device=device)[1:, 3:] for _ in range(2)]
    expected, out = TORCH_TWINS[name](*inputs), inputs[which]
    version = out._version
    assert getattr(ti, name)(*inputs, out=out) is out
    assert_same(out, expected)
    assert out._version > version


def test_running_maximum(device):
    frames = random((5, 3, 9, 11), torch.uint16, device)
    brightest = frames[0].clone()
    for frame in frames[1:]:
        ti.maximum(brightest, frame, out=brightest)
    assert_same(brightest, frames.int().amax(0).to(torch.uint16))


def test_dtype_of_out_serves_as_out_dtype(device):
    a = torch.tensor([-128], dtype=torch.int8, device=device)
    assert ti.absdiff(a, 127, out=torch.empty_like(a, dtype=torch.uint8)).item() == 255


def test_out_may_interleave_with_the_inputs(device):
    image = random((40, 50, 3), torch.uint8, device)
    red, green, blue = image.unbind(-1)
    assert_same(ti.maximum(red, green, out=blue), torch.maximum(red, green))
    left, right = image[:, :25], image[:, 25:]
    assert_same(ti.minimum(left, 9, out=right), left.clamp(max=9))


def test_autograd_notices_an_overwritten_tensor(device):
    weight, saved = torch.ones(3, device=device, requires_grad=True), torch.ones(3, device=device)
    loss = (weight * saved).sum()
    ti.maximum(saved, 2, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


class Wrapped(torch.Tensor):
    """A wrapper subclass, which has a version counter apart from that of the tensor inside."""

    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args, options=None):
        result = op(*tree_map_only(cls, lambda x: x.inner, args), **(options or {}))
        return tree_map_only(torch.Tensor, cls, result)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_autograd_notices_an_overwritten_wrapper(real_device, mode):
    weight, saved = (Wrapped(torch.ones(3, device=real_device)) for _ in range(2))
    loss = (weight.requires_grad_() * saved).sum()
    with mode():
        assert ti.maximum(saved, 2, out=saved).inner.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.float32], ids=short)
@pytest.mark.parametrize("name", ["absdiff", "maximum"])
def test_out_may_be_an_input_under_another_shape(device, name, dtype):
    op, other = getattr(ti, name), random((1, 1, 5), dtype, device)
    for view in (lambda x: x[0, 0], lambda x: x[:1].transpose(0, 1)):
        for arrange in (lambda x: (x, other), lambda x: (other, x)):
            total = random((2, 1, 5), dtype, device)
            operands = arrange(view(total))
            expected = op(*operands)
            assert_same(op(*operands, out=total[:1]), expected)


@pytest.mark.parametrize("name", POINTWISE)
def test_out_and_inputs_may_be_lazily_negated(real_device, name):
    a, b = torch.randn(2, 5, device=real_device)
    op, twin, number = getattr(ti, name), TORCH_TWINS[name], torch.complex(a, a)
    negated = number.conj().imag
    assert_same(op(negated, b, out=torch.empty_like(a)), twin(-a, b))
    assert_same(op(negated, b, out=negated), twin(-a, b))
    assert_same(number, torch.complex(a, -twin(-a, b)))


REFUSED = {
    "shape": (lambda x: (x, x, x.new_zeros(4, 5)), ValueError, r"shape \(4, 4\), got \(4, 5\)"),
    "broadcast": (lambda x: (x[0], 1, x.new_zeros(4, 4)), ValueError, "result's shape"),
    "dtype": (lambda x: (x, x, x.int()), TypeError, "torch.int32"),
    "self": (lambda x: (x, x, x.new_zeros(4).expand(4, 4)), ValueError, "overlaps itself"),
    "windows": (lambda x: (x, 1, x.new_zeros(7).unfold(0, 4, 1)), ValueError, "overlaps itself"),
    "shifted": (lambda x: (x[1:], 1, x[:-1]), ValueError, "overlaps part of input"),
    "transposed": (lambda x: (x + 1, x.T, x), ValueError, "overlaps part of other"),
    "own row": (lambda x: (x, x[0], x), ValueError, "overlaps part of other"),
    "own element": (lambda x: (x, x[2, 2], x), ValueError, "overlaps part of other"),
    "input grad": (lambda x: (x.requires_grad_(), 1, x.new_zeros(4, 4)), RuntimeError, "grad"),
    "out grad": (lambda x: (x, 1, x.clone().requires_grad_()), RuntimeError, "grad"),
}


@pytest.mark.parametrize("case", REFUSED)
@pytest.mark.parametrize("op", [ti.absdiff, ti.maximum, ti.reference.fmin])
def test_bad_out_is_refused_untouched(real_device, case, op):
    make, error, message = REFUSED[case]
    a, b, out = make(torch.randn(4, 4, device=real_device))
    before, version = out.clone(), out._version
    with pytest.raises(error, match=f"{op.__name__}: .*{message}"):
        op(a, b, out=out)
    assert_same(out, before)
    assert out._version == version


def test_out_on_another_device():
    with pytest.raises(RuntimeError, match="same device, but got out on meta"):
        ti.maximum(torch.ones(2), 1, out=torch.ones(2, device="meta"))


def test_out_and_out_dtype_must_agree():
    with pytest.raises(TypeError, match=r"absdiff: out must have out_dtype torch\.float64"):
        ti.absdiff(torch.ones(2), 1, out_dtype=torch.float64, out=torch.ones(2))


def test_out_under_no_grad_and_inference_mode():
    parameter = torch.tensor([-1.0, 2.0], requires_grad=True)
    with torch.no_grad():
        assert ti.maximum(parameter, 0, out=parameter).tolist() == [0, 2]
    with torch.inference_mode():
        frozen = ti.minimum(parameter, 1, out=torch.empty(2))
    with pytest.raises(RuntimeError, match="inference"):
        ti.maximum(frozen, 5, out=frozen)
    assert frozen.tolist() == [0, 1]
