"""What users' programs and saved files depend on. Add to these tables; never take away."""

import inspect
import operator
import pkgutil

import pytest
import torch

import torch_imgops as ti
import torch_imgops.transforms

EXTREMES = ["maximum", "minimum", "fmax", "fmin"]
COMPARISONS = ["absdiff_sum", "absdiff_mean"]
AXES = "int[1]? dim=None, bool keepdim=False) -> Tensor"
FILTER = "border='reflect', center=0.375"
FILTER_OPTIONS = f"*, dim=(-2, -1), rounding='half_up', {FILTER}"
LOSS_FORM = f"penalty='l1', eps=0.001, reduction='mean', mask_mode='valid', {FILTER}"
OPS = {
    "absdiff": "(input, other, *, out_dtype=None, out=None)",
    **dict.fromkeys(EXTREMES, "(input, other, *, out=None)"),
    "pyr_up": f"(input, size=None, {FILTER_OPTIONS})",
    "pyr_down": f"(input, {FILTER_OPTIONS})",
}
SIGNATURES = {
    "decompositions": "()",
    **OPS,
    "gaussian_pyramid": f"(input, levels, *, dim=(-2, -1), {FILTER})",
    "laplacian_pyramid": f"(input, levels, *, dim=(-2, -1), {FILTER})",
    "collapse_pyramid": f"(pyramid, *, dim=(-2, -1), out_dtype=None, {FILTER})",
    "laplacian_loss": "(input, target, levels=5, *, weights=None, dim=(-2, -1), mask=None, "
    f"{LOSS_FORM})",
    "blend": f"(input, other, mask, levels, *, dim=(-2, -1), out_dtype=None, {FILTER})",
    "blend_stack": f"(images, weights, levels, *, dim=(-2, -1), out_dtype=None, {FILTER})",
    "scale_bands": f"(input, gains, *, dim=(-2, -1), out_dtype=None, {FILTER})",
    "fill_holes": f"(input, valid, *, dim=(-2, -1), {FILTER})",
    "stitch": "(tiles, offsets, levels, *, valid=None, size=None, dim=(-2, -1), out_dtype=None)",
    **dict.fromkeys(COMPARISONS, "(input, other, dim=None, keepdim=False)"),
    "absdiff_max": "(input, other, dim=None, keepdim=False, *, out_dtype=None)",
    "absdiff_count": "(input, other, threshold, dim=None, keepdim=False)",
    **dict.fromkeys(["amax", "amin"], "(input, dim=None, keepdim=False)"),
    **{f"reference.{name}": signature for name, signature in OPS.items()},
    "nn.PyrUp": f"(size=None, {FILTER_OPTIONS})",
    "nn.PyrUp.forward": "(self, input, size=None)",
    "nn.PyrDown": f"({FILTER_OPTIONS})",
    "nn.PyrDown.forward": "(self, input)",
    "nn.BlurPool2d": "(channels=None, filt_size=3, stride=2, pad_mode='reflect', device=None, "
    "dtype=None)",
    "nn.BlurPool2d.forward": "(self, x)",
    "nn.LaplacianLoss": f"(levels=5, *, weights=None, dim=(-2, -1), {LOSS_FORM})",
    "nn.LaplacianLoss.forward": "(self, input, target, mask=None)",
    "transforms.PyrUp": f"(*, rounding='half_up', {FILTER})",
    "transforms.PyrDown": f"(*, rounding='half_up', {FILTER})",
    "transforms.RandomBandGain": f"(gain=(0.5, 1.5), levels=4, per_sample=False, *, {FILTER})",
}
PICKLED_ATTRIBUTES = {
    "nn.PyrUp": {"size", "dim", "rounding", "border"},
    "nn.PyrDown": {"dim", "rounding", "border"},
    "nn.BlurPool2d": {"channels", "filt_size", "stride", "pad_mode"},
    "nn.LaplacianLoss": {"levels", "weights", "dim", "penalty", "eps", "reduction", "mask_mode"}
    | {"border"},
    "transforms.PyrUp": {"rounding", "border"},
    "transforms.PyrDown": {"rounding", "border"},
    "transforms.RandomBandGain": {"gain", "levels", "per_sample", "border"},
}

OVERLOADED_SCHEMAS = [
    "absdiff{overload}(Tensor input, {other}, *, ScalarType? out_dtype=None) -> Tensor",
    *(name + "{overload}(Tensor input, {other}) -> Tensor" for name in EXTREMES),
    *(
        f"_{name}_out" + "{overload}(Tensor input, {other}, Tensor(a!) out) -> ()"
        for name in ["absdiff", *EXTREMES]
    ),
    "_pointwise_backward{overload}(Tensor grad, Tensor input, {other}, str formula, "
    "ScalarType compute, ScalarType? input_grad, ScalarType? other_grad) -> (Tensor, Tensor)",
    *(name + "{overload}(Tensor input, {other}, " + AXES for name in COMPARISONS),
    "absdiff_max{overload}(Tensor input, {other}, int[1]? dim=None, bool keepdim=False, *, "
    "ScalarType? out_dtype=None) -> Tensor",
    "absdiff_count{overload}(Tensor input, {other}, Scalar threshold, " + AXES,
]
STITCH_FORMS = [
    ("", "Tensor[]", "Tensor?", "=None"),
    (".batch", "Tensor", "Tensor?", "=None"),
    (".masks", "Tensor[]", "Tensor?[]", ""),
]


def stitch_schemas(overload, tiles, valid, default):
    start = f"{overload}({tiles} tiles, SymInt[] offsets, int levels"
    rest = f"{valid} valid, SymInt[]? size, int[] dim, ScalarType? out_dtype"
    return [
        f"stitch{start}, *, {valid} valid{default}, SymInt[]? size=None, int[] dim=[-2, -1], "
        "ScalarType? out_dtype=None) -> Tensor",
        f"_stitch_for_backward{start}, {rest}) -> Tensor[]",
        f"_stitch_backward{start}, {rest}, Tensor grad, Tensor clamped) -> Tensor[]",
    ]


SCHEMAS = {
    *(
        f"_scale_bands_in_range{overload}(Tensor input, {gains} gains, int[] dim, "
        'ScalarType? out_dtype, *, str border="reflect", float center=0.375, int rank=3) -> Tensor'
        for overload, gains in (("", "Tensor"), (".floats", "float[]"))
    ),
    *(schema.format(overload="", other="Tensor other") for schema in OVERLOADED_SCHEMAS),
    *(schema.format(overload=".Scalar", other="Scalar other") for schema in OVERLOADED_SCHEMAS),
    *(f"{name}(Tensor input, {AXES}" for name in ("amax", "amin")),
    "_laplacian_loss_levels(Tensor input, Tensor target, Tensor? mask, float[] weights, float eps, "
    "int[] dim, str penalty, str reduction, *, bool for_backward) -> Tensor[]",
    "_laplacian_loss(Tensor input, Tensor target, float[] weights, int[] dim) -> Tensor",
    "_laplacian_loss_forward(Tensor input, Tensor target, SymInt[] strides, float[] weights, "
    "int[] dim) -> (Tensor, Tensor)",
    "_laplacian_loss_backward(Tensor grad, Tensor signs, SymInt[] shape, SymInt[] strides, "
    "float[] weights, int[] dim, ScalarType dtype) -> Tensor",
    *(schema for form in STITCH_FORMS for schema in stitch_schemas(*form)),
    "_stitch_traced(Tensor[] tiles, int[] offsets, int levels, Tensor[] valid, int[]? size, "
    "int[] dim, ScalarType? out_dtype) -> Tensor",
}
# Each of these ends with a border and a centre too.
FILTERING_SCHEMAS = {
    'pyr_up(Tensor input, SymInt[]? size=None, *, int[] dim=[-2, -1], str rounding="half_up")'
    " -> Tensor",
    'pyr_down(Tensor input, *, int[] dim=[-2, -1], str rounding="half_up") -> Tensor',
    "_pyr_up_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    "_pyr_down_backward(Tensor grad, SymInt[] input_size, int[] dim) -> Tensor",
    "_pyr_up_add(Tensor input, Tensor base, int[] dim, bool subtract) -> Tensor",
    "gaussian_pyramid(Tensor input, int levels, *, int[] dim=[-2, -1]) -> Tensor[]",
    "laplacian_pyramid(Tensor input, int levels, *, int[] dim=[-2, -1]) -> Tensor[]",
    "collapse_pyramid(Tensor[] pyramid, *, int[] dim=[-2, -1], ScalarType? out_dtype=None)"
    " -> Tensor",
    "laplacian_loss(Tensor input, Tensor target, int levels=5, *, float[]? weights=None, "
    'int[] dim=[-2, -1], Tensor? mask=None, str penalty="l1", float eps=0.001, '
    'str reduction="mean", str mask_mode="valid") -> Tensor',
    "blend(Tensor input, Tensor other, Tensor mask, int levels, *, int[] dim=[-2, -1], "
    "ScalarType? out_dtype=None) -> Tensor",
    "blend_stack(Tensor images, Tensor weights, int levels, *, int[] dim=[-2, -1], "
    "ScalarType? out_dtype=None) -> Tensor",
    "_blend_levels(Tensor input, Tensor other, Tensor mask, int levels, int[] dim, "
    "ScalarType? out_dtype) -> Tensor",
    "_blend_stack_levels(Tensor images, Tensor weights, int levels, int[] dim, "
    "ScalarType? out_dtype) -> Tensor",
    "_blend_backward(Tensor grad, Tensor? input, Tensor? other, Tensor? mask, int levels, "
    "int[] dim, ScalarType compute, ScalarType? input_grad, ScalarType? other_grad) -> Tensor[]",
    "_blend_gradients(Tensor grad, Tensor? input, Tensor? other, Tensor? mask, int levels, "
    "int[] dim, ScalarType compute, ScalarType? input_grad, ScalarType? other_grad, "
    "Tensor? usable, SymInt[] mask_shape, Tensor[] kept) -> Tensor[]",
    "_blend_stack_backward(Tensor grad, Tensor? images, Tensor weights, int levels, int[] dim, "
    "ScalarType compute, ScalarType? images_grad, Tensor[] kept) -> Tensor[]",
    *(
        f"_scale_bands_backward{overload}(Tensor grad, Tensor? input, {gains} gains, int[] dim, "
        "ScalarType compute, ScalarType? input_grad, Tensor[] kept) -> Tensor[]"
        for overload, gains in (("", "Tensor"), (".floats", "float[]"))
    ),
    *(
        f"_{operands}, int[] dim, ScalarType? out_dtype) -> Tensor[]"
        for operands in (
            "blend_levels_for_backward(Tensor input, Tensor other, Tensor mask, int levels",
            "blend_levels_for_backward.kept(Tensor input, Tensor other, Tensor mask, int levels",
            "blend_stack_levels_for_backward(Tensor images, Tensor weights, int levels",
            "scale_bands_levels_for_backward(Tensor input, Tensor gains",
        )
    ),
    *(
        schema.format(operands)
        for operands in ("(Tensor input, Tensor gains", ".floats(Tensor input, float[] gains")
        for schema in (
            "scale_bands{}, *, int[] dim=[-2, -1], ScalarType? out_dtype=None) -> Tensor",
            "_scale_bands_levels{}, int[] dim, ScalarType? out_dtype) -> Tensor",
        )
    ),
    "fill_holes(Tensor input, Tensor valid, *, int[] dim=[-2, -1]) -> Tensor",
    "_fill_holes_levels(Tensor input, Tensor valid, int[] dim) -> Tensor",
    "_fill_holes_backward(Tensor grad, Tensor valid, int[] dim) -> Tensor",
    "_pyramid_backward(Tensor[] grads, int[] dim, bool of_bands) -> Tensor",
    "_collapse_backward(Tensor grad, int levels, int[] dim) -> Tensor[]",
    "_gaussian_levels(Tensor input, int levels, int[] dim) -> Tensor[]",
    "_laplacian_levels(Tensor input, int levels, int[] dim) -> Tensor[]",
    "_collapse_levels(Tensor[] pyramid, int[] dim, ScalarType? out_dtype) -> Tensor",
    "_laplacian_loss_bands(Tensor input, Tensor target, Tensor? mask, float[] weights, float eps, "
    "int[] dim, str penalty, str reduction, str mask_mode, Tensor? mask_peak=None, "
    "*, bool for_backward) -> Tensor[]",
    "_laplacian_loss_gradient(Tensor grad, Tensor derivatives, Tensor slope, Tensor? reciprocal, "
    "Tensor? mask, float weight, int[] dim, ScalarType dtype, Tensor? coarse_mask=None, "
    "Tensor? mask_peak=None) -> Tensor",
}


def find(name):
    return operator.attrgetter(name)(ti)


def test_public_names():
    modules = {m.name for m in pkgutil.iter_modules(ti.__path__) if not m.name.startswith("_")}
    assert modules - {"triton_kernels"} == {"nn", "reference", "transforms"}
    names = {*ti.__all__} - modules
    for module in ("nn", "reference", "transforms"):
        names |= {f"{module}.{name}" for name in find(module).__all__}
    assert names == {name for name in SIGNATURES if not name.endswith(".forward")}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signatures(name):
    parameters = inspect.signature(find(name)).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(bare) == SIGNATURES[name]


def test_schemas():
    everything = torch._C._jit_get_all_schemas()
    ours = {str(schema) for schema in everything if schema.name.startswith("torch_imgops::")}
    options = 'str border="reflect", float center=0.375) ->'
    grown = {
        x.replace(") ->", f", {'' if '*' in x else '*, '}{options}") for x in FILTERING_SCHEMAS
    }
    assert ours == {f"torch_imgops::{schema}" for schema in SCHEMAS | grown}


@pytest.mark.parametrize("name", PICKLED_ATTRIBUTES)
def test_what_pickles_hold(name):
    kind = find(name)
    assert f"{kind.__module__}.{kind.__qualname__}" == f"torch_imgops.{name}"
    assert vars(kind()).keys() - vars(torch.nn.Module()).keys() == PICKLED_ATTRIBUTES[name]
    assert not kind().state_dict()
