import pytest
import torch

import torch_imgops as ti

X, MASK = torch.ones(2, 4, 5, 3), torch.ones(4, 5, 1)
BY_THE_OPS = [
    ("blend", (X, X, MASK.byte(), 2), {}, TypeError, r"mask\.bool\(\) if .* 255 only if"),
    ("blend_stack", (X, MASK.long(), 2), {}, TypeError, "weights must be bool or float"),
    ("blend", (X, X, MASK.cfloat(), 2), {}, TypeError, "dtype of mask must be one of bool"),
    ("blend", (X.bool(), X, MASK, 2), {}, TypeError, "dtype of input"),
    ("blend", (X, X.long(), MASK, 2), {}, TypeError, "dtype of other"),
    ("blend_stack", (X.long(), MASK, 2), {}, TypeError, "dtype of images"),
    ("blend", (X, X[:1], MASK, 2), {}, ValueError, "other must have the shape of input"),
    ("blend", (X, X, X[..., 0], 2), {}, ValueError, r"with mask\[\.\.\., None\]"),
    ("blend", (X[0], X[0], X, 2), {}, ValueError, "mask must broadcast to the shape of input"),
    ("blend_stack", (X, X[:, 0], 2), {}, ValueError, r"with weights\[:, None\]"),
    ("blend", (X, X, MASK, 0), {}, ValueError, "levels must be from 1 to 32"),
    ("blend_stack", (X, MASK, 33), {}, ValueError, "levels must be from 1 to 32"),
    ("blend", (X, X, MASK, 2), {"dim": (1, -3)}, ValueError, "two different axes"),
    ("blend_stack", (X, MASK, 2), {"dim": (0, 1)}, ValueError, "first axis of images is merged"),
    ("blend_stack", (X[0, 0], MASK[0], 2), {}, ValueError, "first axis of images is merged"),
    ("blend", (X[..., :0], X[..., :0], MASK, 2), {}, ValueError, "at least one row"),
    ("blend", (X, X, MASK, 2), {"out_dtype": torch.bool}, TypeError, "out_dtype must be"),
    ("blend", (X, X, MASK.to("meta"), 2), {}, RuntimeError, "same device, but got mask"),
    ("blend", (X, X.to("meta"), MASK, 2), {}, RuntimeError, "same device, but got other"),
]
BY_THE_FUNCTIONS = [
    ("blend", (X, X, 0.5, 2), {}, TypeError, "mask must be a Tensor, got float"),
    ("blend", (X, X.numpy(), MASK, 2), {}, TypeError, "torch.from_numpy"),
    ("blend", (X, X, MASK, 2.0), {}, TypeError, "levels must be an int"),
    ("blend_stack", ([X, X], MASK, 2), {}, TypeError, "torch.stack"),
    ("blend_stack", (X, MASK, 2), {"dim": 1}, TypeError, "dim must be a tuple"),
    ("blend_stack", (X, MASK, 2), {"out_dtype": "uint8"}, TypeError, "must be a torch.dtype"),
]


@pytest.mark.parametrize(
    ("namespace", "name", "args", "options", "error", "message"),
    [(ti, *row) for row in BY_THE_OPS + BY_THE_FUNCTIONS]
    + [(torch.ops.torch_imgops, *row) for row in BY_THE_OPS],
)
def test_bad_arguments_are_named(namespace, name, args, options, error, message):
    with pytest.raises(error, match=f"^{name}: .*{message}"):
        getattr(namespace, name)(*args, **options)
