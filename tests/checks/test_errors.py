import inspect
import operator
import re
from collections import UserList, deque
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pytest
import torch

import torch_imgops as ti
from tests.api.test_stability import SIGNATURES
from tests.support import FILTERS, POINTWISE, assert_all_same, assert_same

OPS = torch.ops.torch_imgops
every_entry = pytest.mark.parametrize(
    "namespace", [ti, ti.reference, OPS], ids=["function", "reference", "torch.ops"]
)
functions = pytest.mark.parametrize("namespace", [ti, ti.reference], ids=["function", "reference"])
IMAGE, HALF = torch.zeros(3, 5), torch.zeros(2, 3)


BAD_IMAGES = [
    (IMAGE.long(), {}, TypeError, "dtype of input must be one of uint8, .*; got torch.int64"),
    (IMAGE.bool(), {}, TypeError, "got torch.bool"),
    (IMAGE[0], {}, ValueError, r"at least 2 axes, got shape \(5,\)"),
    (IMAGE[:0], {}, ValueError, "at least one row and one column"),
    (torch.zeros(0, 3, 0), {}, ValueError, "at least one row and one column"),
    (IMAGE, {"dim": (0, -2)}, ValueError, r"dim must name two different axes .* \(0, -2\)"),
    (IMAGE, {"dim": (0, 2)}, ValueError, "from -2 to 1"),
    (IMAGE, {"dim": (0,)}, ValueError, "dim must"),
]
BAD_ROUNDING = (IMAGE, {"rounding": "up"}, ValueError, "'half_up' or 'half_even', got 'up'")
on_cpu_and_meta = pytest.mark.parametrize("where", ["cpu", "meta"])


@every_entry
@on_cpu_and_meta
@pytest.mark.parametrize(("image", "options", "error", "message"), [*BAD_IMAGES, BAD_ROUNDING])
def test_pyr_down_refuses(namespace, where, image, options, error, message):
    with pytest.raises(error, match=f"pyr_down: .*{message}"):
        namespace.pyr_down(image.to(where), **options)


@every_entry
@on_cpu_and_meta
@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        *BAD_IMAGES,
        (IMAGE, {"size": (6, 12)}, ValueError, r"size must be \(6, 10\), .* got \(6, 12\)$"),
        (IMAGE, {"size": (4, 10)}, ValueError, "size must"),
        (IMAGE, {"size": (6, 10, 1)}, ValueError, "size must"),
        (IMAGE, {"size": ()}, ValueError, "size must"),
        (IMAGE, {"size": (10, 5)}, ValueError, "sides swapped"),
        BAD_ROUNDING,
    ],
)
def test_pyr_up_refuses(namespace, where, image, options, error, message):
    with pytest.raises(error, match=f"pyr_up: .*{message}"):
        namespace.pyr_up(image.to(where), **options)


@functions
@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (IMAGE.numpy(), {}, "input .*torch.from_numpy"),
        ([[1]], {}, "input must be a Tensor, got list"),
        (IMAGE, {"dim": None}, "dim must be a tuple"),
        (IMAGE, {"dim": (False, True)}, "dim must be a tuple"),
        (IMAGE, {"rounding": None}, "rounding must"),
    ],
)
@pytest.mark.parametrize("name", FILTERS)
def test_filters_refuse_other_python_types(namespace, name, image, options, message):
    with pytest.raises(TypeError, match=f"{name}: {message}"):
        getattr(namespace, name)(image, **options)


@functions
@pytest.mark.parametrize("size", [6, (6.0, 10.0)])
def test_pyr_up_refuses_other_types_of_size(namespace, size):
    with pytest.raises(TypeError, match=r"pyr_up: size must be a tuple of two ints, got \(?6"):
        namespace.pyr_up(IMAGE, size)


@pytest.mark.parametrize("name", ["gaussian_pyramid", "laplacian_pyramid"])
@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        *BAD_IMAGES,
        (IMAGE.numpy(), {}, TypeError, "torch.from_numpy"),
        (IMAGE, {"levels": 0}, ValueError, "levels must be from 1 to 32, got 0"),
        (IMAGE, {"levels": 33}, ValueError, "got 33"),
        (IMAGE, {"levels": 2.0}, TypeError, "levels must be an int, got 2.0"),
        (IMAGE, {"levels": True}, TypeError, "levels must be an int"),
    ],
)
def test_pyramids_refuse_even_for_one_level(name, image, options, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ti, name)(image, **{"levels": 1, **options})


def test_int32_has_no_laplacian_pyramid():
    with pytest.raises(TypeError, match=r"laplacian_pyramid: .*int16, float16.*got torch\.int32"):
        ti.laplacian_pyramid(IMAGE.int(), 2)


@pytest.mark.parametrize(
    ("pyramid", "error", "message"),
    [
        (IMAGE, TypeError, "pyramid must be a list of Tensors, got Tensor"),
        ([], ValueError, "1 to 32 levels, got 0"),
        ([IMAGE[:1, :1]] * 33, ValueError, "got 33"),
        ([IMAGE, IMAGE.numpy()], TypeError, r"pyramid\[1\] .*torch.from_numpy"),
        ([IMAGE.long()], TypeError, r"dtype of pyramid\[0\]"),
        ([IMAGE[0]], ValueError, r"pyramid\[0\] must have at least 2 axes"),
        ([IMAGE, HALF.long()], TypeError, r"dtype of pyramid\[1\] .*got torch.int64"),
        ([HALF, IMAGE], ValueError, r"pyramid\[1\] must have shape \(1, 2\), .*got \(3, 5\)"),
        ([IMAGE, HALF, HALF], ValueError, r"pyramid\[2\] must have shape"),
        ([IMAGE, HALF[None]], ValueError, "must have shape"),
        ([IMAGE, HALF.to("meta")], RuntimeError, "same device"),
    ],
)
def test_collapse_refuses(pyramid, error, message):
    with pytest.raises(error, match=f"collapse_pyramid: .*{message}"):
        ti.collapse_pyramid(pyramid)


@pytest.mark.parametrize(
    ("input", "target", "options", "error", "message"),
    [
        (IMAGE.byte(), IMAGE, {}, TypeError, "dtype of input must be one of float16"),
        (IMAGE, IMAGE.byte(), {}, TypeError, "dtype of target"),
        (IMAGE, IMAGE.numpy(), {}, TypeError, "target .*torch.from_numpy"),
        (IMAGE, IMAGE[:1], {}, ValueError, r"shape of input, \(3, 5\), got \(1, 5\)"),
        (IMAGE[:0], IMAGE[:0], {}, ValueError, "at least one row"),
        (IMAGE, IMAGE.to("meta"), {}, RuntimeError, "same device"),
        (IMAGE, IMAGE, {"dim": (0, 0)}, ValueError, "dim must"),
        (IMAGE, IMAGE, {"levels": 0}, ValueError, "levels must"),
        (IMAGE, IMAGE, {"weights": (1, 2)}, ValueError, "each of the 5 levels.*got 2"),
        (IMAGE, IMAGE, {"weights": torch.ones(5)}, TypeError, r"weights .*\.tolist\(\)"),
        (IMAGE, IMAGE, {"weights": "11111"}, TypeError, "weights must be a tuple of numbers"),
        (IMAGE, IMAGE, {"mask": IMAGE.numpy()}, TypeError, "mask .*torch.from_numpy"),
        (IMAGE, IMAGE, {"mask": IMAGE.cfloat()}, TypeError, "dtype of mask must be one of bool"),
        (IMAGE, IMAGE, {"mask": IMAGE.to_sparse()}, TypeError, "mask must be a strided"),
        (IMAGE, IMAGE, {"mask": IMAGE.to("meta")}, RuntimeError, "same device.*mask on meta"),
        (IMAGE, IMAGE, {"mask": IMAGE[:2]}, ValueError, r"broadcast .*\(3, 5\), got \(2, 5\)$"),
        (IMAGE, IMAGE, {"mask": IMAGE[None]}, ValueError, "mask must broadcast"),
        (*torch.ones(2, 2, 3, 4, 4), {"mask": torch.ones(2, 4, 4)}, ValueError, r"mask\[:, None\]"),
        (IMAGE, IMAGE, {"mask": IMAGE.clone().requires_grad_()}, ValueError, r"mask.detach\(\)"),
        (IMAGE, IMAGE, {"penalty": "mse"}, ValueError, "'l1', 'l2' or 'charbonnier', got 'mse'"),
        (IMAGE, IMAGE, {"penalty": torch.abs}, TypeError, "penalty must be"),
        (
            IMAGE,
            IMAGE,
            {"penalty": "charbonnier", "eps": "1"},
            TypeError,
            "eps must be a real number",
        ),
        *(
            (
                IMAGE,
                IMAGE,
                {"penalty": "charbonnier", "eps": eps},
                ValueError,
                "eps must be positive",
            )
            for eps in (0, -1e-3, torch.nan, torch.inf)
        ),
        (IMAGE, IMAGE, {"penalty": "charbonnier", "eps": 10**400}, ValueError, "eps must fit"),
        (IMAGE, IMAGE, {"levels": 1, "weights": [10**400]}, ValueError, "weights must fit"),
        (IMAGE, IMAGE, {"mask_mode": "all"}, ValueError, "mask_mode must be 'valid' or 'sampled'"),
        (IMAGE, IMAGE, {"reduction": "sum"}, ValueError, "reduction must be 'mean' or 'none'"),
        (IMAGE, IMAGE, {"reduction": "none"}, ValueError, "dim must not name that axis"),
    ],
)
def test_loss_refuses(input, target, options, error, message):
    with pytest.raises(error, match=f"laplacian_loss: .*{message}"):
        ti.laplacian_loss(input, target, **options)


@every_entry
@pytest.mark.parametrize("name", POINTWISE)
@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        (
            IMAGE,
            IMAGE.T,
            ValueError,
            r"shape \(3, 5\) and other of shape \(5, 3\) do not broadcast",
        ),
        (IMAGE.cfloat(), IMAGE, TypeError, "dtype of input .* got torch.complex64"),
        (IMAGE, IMAGE.to(torch.float8_e5m2), TypeError, "dtype of other"),
        (IMAGE, 1j, TypeError, "real number, got complex"),
        (IMAGE.to_sparse(), 1, TypeError, "strided tensor"),
        (IMAGE, IMAGE.to("meta"), RuntimeError, "Expected all tensors to be on the same device"),
    ],
)
def test_pointwise_refuses(namespace, name, a, b, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(namespace, name)(a, b)


@functions
@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        (IMAGE.numpy(), IMAGE, {}, TypeError, "input .*torch.from_numpy"),
        (IMAGE, IMAGE.numpy(), {}, TypeError, "other .*torch.from_numpy"),
        (IMAGE, IMAGE, {"out": IMAGE.numpy()}, TypeError, "out .*torch.from_numpy"),
        (1, IMAGE, {}, TypeError, "input must be a Tensor, got int"),
        (IMAGE, (1, 2, 3), {}, TypeError, "other .* got tuple; for a colour, .*image's dtype"),
        (IMAGE, np.True_, {}, TypeError, r"other .* got a NumPy bool; convert it with bool\(\)"),
        (IMAGE, 2**64, {}, ValueError, "other must be from"),
        (IMAGE, Fraction(10**400), {}, ValueError, "other must fit in a float"),
        (IMAGE, 1, {"out_dtype": "uint8"}, TypeError, "out_dtype must be a torch.dtype"),
    ],
)
def test_absdiff_refuses_other_python_types(namespace, a, b, options, error, message):
    with pytest.raises(error, match=f"absdiff: {message}"):
        namespace.absdiff(a, b, **options)


@every_entry
@pytest.mark.parametrize(
    ("a", "b", "out_dtype"),
    [
        (IMAGE, IMAGE, torch.uint8),
        (IMAGE.byte(), 0.5, torch.int32),
        (IMAGE.byte(), 1, torch.bool),
        (IMAGE, 1, torch.complex64),
    ],
)
def test_absdiff_refuses_out_dtype(namespace, a, b, out_dtype):
    with pytest.raises(TypeError, match=f"absdiff: .*out_dtype must be one of .*got {out_dtype}"):
        namespace.absdiff(a, b, out_dtype=out_dtype)


def test_numpy_scalars_count_as_numbers():
    image = torch.tensor([[10]], dtype=torch.uint8)
    assert_same(ti.absdiff(image, np.uint8(250)), torch.tensor([[240]], dtype=torch.uint8))
    assert_same(ti.absdiff(image, np.float32(0.5)), torch.tensor([[9.5]]))
    assert ti.pyr_up(image, (np.int64(1), np.int32(3))).shape == (1, 3)


@pytest.mark.parametrize("kind", [UserList, deque])
def test_any_sequence_serves_as_a_list(kind):
    def results(kind):
        dim = kind([0, 1])
        return [
            ti.pyr_up(image, kind([5, 11]), dim=dim),
            ti.nn.PyrUp(kind([5, 11]), dim=dim)(image),
            ti.collapse_pyramid(kind(ti.laplacian_pyramid(image, 3, dim=dim)), dim=dim),
            ti.nn.LaplacianLoss(2, weights=kind([1, 0.5]), dim=dim)(image, image.flip(0)),
        ]

    image = torch.randn(3, 5, 2)
    assert_all_same(results(kind), results(list))


@pytest.mark.parametrize("out_dtype", ["uint8", torch.bool, torch.complex64])
def test_collapse_refuses_out_dtype(out_dtype):
    with pytest.raises(TypeError, match="collapse_pyramid: out_dtype must be"):
        ti.collapse_pyramid([IMAGE], out_dtype=out_dtype)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("PyrUp", {"size": "reflect"}, TypeError, "size must .*border goes by keyword"),
        ("PyrUp", {"size": 2}, TypeError, "size must be a tuple"),
        ("PyrUp", {"size": (0, 4)}, ValueError, "size must be a positive"),
        ("PyrUp", {"size": (4,)}, ValueError, "size must"),
        ("PyrUp", {"rounding": None}, TypeError, "rounding must"),
        ("PyrDown", {"rounding": "up"}, ValueError, "rounding must"),
        ("PyrDown", {"dim": (1, 1)}, ValueError, "dim must name two different axes"),
        ("LaplacianLoss", {"weights": (1, 2)}, ValueError, "each of the 5 levels"),
        ("LaplacianLoss", {"levels": 0}, ValueError, "levels must"),
        ("LaplacianLoss", {"dim": 1}, TypeError, "dim must"),
        ("LaplacianLoss", {"penalty": "huber"}, ValueError, "penalty must"),
        ("LaplacianLoss", {"penalty": "charbonnier", "eps": 0}, ValueError, "eps must"),
        ("LaplacianLoss", {"mask_mode": None}, TypeError, "mask_mode must"),
        ("LaplacianLoss", {"reduction": None}, TypeError, "reduction must"),
        ("LaplacianLoss", {"reduction": "none", "dim": (0, 1)}, ValueError, "dim must not name"),
    ],
)
def test_modules_refuse_when_they_are_built(name, options, error, message):
    with pytest.raises(error, match=f"{name}: .*{message}"):
        getattr(ti.nn, name)(**options)


class Unreadable(Sequence):
    def __len__(self):
        return 10**9

    def __getitem__(self, _):
        raise AssertionError("an item was read before the length was checked")


@pytest.mark.parametrize("huge", [Unreadable(), range(10**30)], ids=["1e9", "1e30"])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("weights", lambda x: ti.laplacian_loss(IMAGE, IMAGE, weights=x)),
        ("weights", lambda x: ti.nn.LaplacianLoss(weights=x)),
        ("size", lambda x: ti.pyr_up(IMAGE, x)),
        ("size", ti.nn.PyrUp),
        ("dim", lambda x: ti.pyr_down(IMAGE, dim=x)),
        ("dim", lambda x: ti.blend(IMAGE, IMAGE, IMAGE, 2, dim=x)),
        ("dim", lambda x: ti.amax(IMAGE, x)),
        ("pyramid", ti.collapse_pyramid),
    ],
)
def test_a_huge_sequence_is_refused_unread(name, call, huge):
    with pytest.raises(ValueError, match=f": {name} must"):
        call(huge)


MASKED_CALLS = {
    "blend": lambda ops, x, mask, dim: ops.blend(x, x, mask, 2, dim=dim),
    "blend_stack": lambda ops, x, mask, dim: ops.blend_stack(x, mask, 2, dim=dim),
    "laplacian_loss": lambda ops, x, mask, dim: ops.laplacian_loss(x, x, 2, mask=mask, dim=dim),
}


@pytest.mark.parametrize("namespace", [ti, OPS], ids=["function", "torch.ops"])
@pytest.mark.parametrize("name", MASKED_CALLS)
@pytest.mark.parametrize(
    ("image", "mask", "dim", "cure"),
    [
        ((3, 3, 4, 5), (3, 4, 5), (2, 3), "[:, None]"),
        ((3, 3, 4, 5), (3, 1, 1), (2, 3), "[:, None]"),
        ((3, 3, 4, 5), (3, 1, 5), (2, 3), "[:, None]"),
        ((2, 2, 3, 4, 5), (2, 1, 4, 5), (3, 4), "[:, None]"),
        ((3, 4, 5, 3), (3,), (1, 2), "[:, None, None, None]"),
        ((5, 3, 4, 5), (5,), (2, 3), "[:, None, None, None]"),
        ((3, 3, 3, 3), (3, 3, 3), (1, 2), "[:, :, :, None]"),
    ],
    ids=str,
)
def test_a_mask_that_can_be_read_two_ways_is_refused(namespace, name, image, mask, dim, cure):
    image, mask = torch.ones(image), torch.ones(mask)
    with pytest.raises(ValueError, match=f"^{name}: .*add an axis") as refusal:
        MASKED_CALLS[name](namespace, image, mask, dim)
    first, last = re.findall(r"(?:mask|weights)(\[.*?\])", str(refusal.value))
    assert first == cure
    for index in (first, last):
        MASKED_CALLS[name](namespace, image, eval(f"mask{index}", {"mask": mask}), dim)


@pytest.mark.parametrize("name", MASKED_CALLS)
@pytest.mark.parametrize(
    ("image", "mask", "dim"),
    [
        ((2, 3, 4, 5), (3, 4, 5), (2, 3)),
        ((3, 3, 4, 5), (1, 4, 5), (2, 3)),
        ((3, 3, 4, 5), (4, 5), (2, 3)),
        ((4, 4, 4), (4, 4), (1, 2)),
        ((4, 3, 4, 4), (4, 4), (2, 3)),
        ((4, 4, 4, 3), (4, 4, 1), (1, 2)),
        ((2, 4, 4, 3), (4, 1), (1, 2)),
    ],
    ids=str,
)
def test_a_mask_with_one_likely_reading_is_taken(name, image, mask, dim):
    image, mask = torch.rand(image), torch.rand(mask)
    actual, expected = (
        MASKED_CALLS[name](ti, image, x, dim) for x in (mask, mask.expand_as(image))
    )
    torch.testing.assert_close(actual, expected)


ONE_IMAGE_CALLS = {
    "absdiff": lambda x: ti.absdiff(x, x),
    "maximum": lambda x: ti.maximum(IMAGE, x),
    "minimum": lambda x: ti.minimum(IMAGE, 1, out=x),
    "pyr_up": ti.pyr_up,
    "pyr_down": ti.reference.pyr_down,
    "gaussian_pyramid": lambda x: ti.gaussian_pyramid(x, 1),
    "collapse_pyramid": lambda x: ti.collapse_pyramid([x]),
    "laplacian_loss": lambda x: ti.laplacian_loss(x, x),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ONE_IMAGE_CALLS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_nested_and_sparse_tensors_are_told_the_cure(name, mode):
    with mode():
        for image, cure in [
            (torch.nested.nested_tensor([IMAGE, HALF]), "unbind"),
            (torch.nested.nested_tensor([IMAGE, IMAGE[1:]], layout=torch.jagged), "unbind"),
            (IMAGE.to_sparse_csr(), "to_dense"),
        ]:
            with pytest.raises(TypeError, match=f"{name}: .*must be a strided tensor.*{cure}"):
                ONE_IMAGE_CALLS[name](image)


def options_of(name):
    """A call of that function, module or transform for each of its options, given its value."""
    function = operator.attrgetter(name)(ti)
    parameters = inspect.signature(function).parameters
    tensors = dict.fromkeys(["input", "other", "target", "mask", "valid"], IMAGE)
    known = tensors | {"images": IMAGE[None], "weights": IMAGE, "pyramid": [IMAGE], "levels": 2}
    known |= {"gains": (1, 2), "threshold": 1, "tiles": [IMAGE], "offsets": [(0, 0)]}
    given = {key: known[key] for key, x in parameters.items() if x.default is x.empty}
    given |= {"penalty": "charbonnier"} if "eps" in parameters else {}
    ignored = {"channels", "device", "dtype"} if name == "nn.BlurPool2d" else set()
    for key in parameters.keys() - {*tensors, "images", "out", "gains", "weights", *ignored}:
        yield key, lambda value, key=key: function(**given | {key: value})


@pytest.mark.parametrize("name", [x for x in SIGNATURES if not x.endswith(".forward")])
def test_an_array_or_a_tensor_as_an_option_gets_a_short_error_that_names_it(name):
    for key, call in options_of(name):
        for value in np.array(["l1", "l2"]), np.ones((30, 30)), torch.ones(30, 30), "x" * 999:
            with pytest.raises((TypeError, ValueError), match=rf"^\w+: {key} must") as refusal:
                call(value)
            assert len(str(refusal.value)) < 200
