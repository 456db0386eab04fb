"""Each way in which the level engine can cut up a pyramid, with its limits lowered."""

from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.borders import CALLS, OTHER_FILTERS, assert_equals_the_matrices, use_filter
from tests.gradients import (
    PYRAMIDS,
    assert_gradients_equal_the_twins,
    assert_infinities_reach_only_their_taps,
    inputs_of,
)
from tests.kernels.cuts import CUTS, SOME_SLOW, on_the_kernels
from tests.losses import assert_equals_oracle
from tests.ops.blends.expected import (
    assert_is_rounded,
    cv2_blend,
    cv2_blend_stack,
    cv2_fill_holes,
    cv2_scale_bands,
)
from tests.ops.blends.holes import blend_beside_holes, holed_pair, made_equal
from tests.oracles import bands_by, cv2_filter, dense_collapse_pyramid, dense_laplacian_loss
from tests.support import (
    assert_all_same,
    assert_same,
    channels_last,
    leaf,
    limits,
    random,
    short,
    slow,
)

pytest.importorskip("torch_imgops.triton_kernels")
pytestmark = pytest.mark.ragged

HWC = (0, 1)


def in_a_wider_image(image):
    """The same pixels, as a crop whose rows are aligned as they were."""
    height, width, channels = image.shape
    wider = image.new_zeros(height + 1, width + 32, channels)
    return wider[1:, 16:-16].copy_(image)


@on_the_kernels
@pytest.mark.parametrize("cut", CUTS)
def test_bytes_equal_cv2(device, shape):
    pixels = random(shape, torch.uint8)
    down, up = partial(cv2_filter, "pyr_down"), partial(cv2_filter, "pyr_up")
    image = in_a_wider_image(pixels.to(device))
    gaussian, levels = (f(image, 3, dim=HWC) for f in (ti.gaussian_pyramid, ti.laplacian_pyramid))
    expected = [down(pixels), down(down(pixels)), *bands_by(down, up, pixels.short(), 3, HWC)]
    assert_all_same([level.cpu() for level in gaussian[1:] + levels], expected)
    assert_same(ti.collapse_pyramid(levels, dim=HWC, out_dtype=torch.uint8), pixels)


@pytest.mark.parametrize("dtype", [torch.float32, *slow(torch.bfloat16)], ids=short)
@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow("aligned RGB", "strided", "pairs of channels")])
def test_floats_have_the_bits_of_the_single_filters(device, shape, dtype):
    image = random(shape, dtype, device)
    coarse = ti.pyr_down(image, dim=HWC)
    up = ti.pyr_up(coarse, shape[:2], dim=HWC)
    levels = ti.laplacian_pyramid(image, 2, dim=HWC)
    assert_all_same(levels, [image - up, coarse])
    assert_same(ti.collapse_pyramid(levels, dim=HWC), levels[0] + up)


@on_the_kernels
@pytest.mark.parametrize("cut", SOME_SLOW)
def test_the_loss_equals_its_definition(device, shape):
    input, target = torch.randn(2, *shape, device=device)
    options = {"levels": 3, "weights": (1, 2, 0.5), "dim": HWC}
    loss, oracle = partial(ti.laplacian_loss, **options), partial(dense_laplacian_loss, **options)
    assert_equals_oracle(loss, oracle, input, in_a_wider_image(target))


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow(*[cut for cut in CUTS if cut != "aligned"])])
@pytest.mark.parametrize(
    ("kind", "penalty", "reduction"),
    [
        (torch.float32, "l1", "none"),
        pytest.param(torch.bool, "charbonnier", "mean", marks=pytest.mark.slow),
    ],
    ids=short,
)
@pytest.mark.parametrize("mode", ["sampled", "valid"])
def test_the_forms_of_the_loss(device, shape, kind, penalty, reduction, mode):
    input, target = torch.randn(2, 2, *shape, device=device)
    mask = torch.randn(2, *shape[:2], 1, device=device).relu().to(kind)
    form = {"levels": 3, "dim": (1, 2), "penalty": penalty, "eps": 0.5, "reduction": reduction}
    loss, oracle = (
        partial(f, mask=mask, mask_mode=mode, **form)
        for f in (ti.laplacian_loss, dense_laplacian_loss)
    )
    assert_equals_oracle(loss, oracle, input, target)


@pytest.mark.slow
@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned RGB"])
@pytest.mark.parametrize("case", ["a mask for each channel", "an unaligned mask", "channel losses"])
@pytest.mark.parametrize("mode", ["sampled", "valid"])
def test_what_a_vector_cannot_serve(device, shape, case, mode):
    input, target, mask = torch.rand(3, *shape, device=device).permute(0, 3, 1, 2)
    form = {
        "a mask for each channel": {"mask": mask},
        "an unaligned mask": {"mask": mask[0].contiguous().repeat(1, 2)[:, 1 : shape[1] + 1]},
        "channel losses": {"reduction": "none", "mask": mask[0].contiguous()},
    }[case] | {"mask_mode": mode}
    loss, oracle = (partial(f, levels=2, **form) for f in (ti.laplacian_loss, dense_laplacian_loss))
    assert_equals_oracle(loss, oracle, input, target)


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow("strided")])
def test_samples_that_share_a_mask_keep_their_own_losses(device, shape):
    input, target = torch.randn(2, 2, 2, *shape[:2], device=device)
    form = {"mask": torch.rand(shape[:2], device=device), "reduction": "none", "levels": 2}
    loss, oracle = (partial(f, **form) for f in (ti.laplacian_loss, dense_laplacian_loss))
    assert_equals_oracle(loss, oracle, input, target)


@on_the_kernels
@pytest.mark.parametrize("cut", SOME_SLOW)
@pytest.mark.parametrize("dtype", [torch.uint8, *slow(torch.float16, torch.float32)], ids=short)
def test_filled_holes_equal_a_loop_over_cv2(device, shape, dtype):
    images, valid = random((2, *shape), dtype, device), torch.rand(*shape[:2], 1) < 0.15
    holed = images.where(valid := valid.to(device), torch.nan if dtype.is_floating_point else 0)
    exact = cv2_fill_holes(images, valid, (1, 2))
    assert_is_rounded(ti.fill_holes(holed, valid, dim=(1, 2)), exact, images)


@on_the_kernels
@pytest.mark.parametrize("cut", SOME_SLOW)
@pytest.mark.parametrize("dtype", [torch.float16, *slow(torch.float32, torch.float64)], ids=short)
@pytest.mark.parametrize("known", [0.15, *slow(0.02)])
def test_the_gradient_of_filled_holes_equals_that_of_matrices(device, shape, dtype, known):
    """With few known pixels, even the coarsest level has too few to keep its own mean."""
    images, valid = leaf(random((2, *shape), dtype, device)), torch.rand(shape[:2]) < known

    def call(ops, x):
        return [ops.fill_holes(x[0].movedim(-1, 1), valid.to(x[0].device))]

    (gradient,) = assert_gradients_equal_the_twins(call, [images])
    assert not gradient.cpu()[:, ~valid].any()


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow("aligned RGB", "pairs of channels")])
def test_a_loss_of_mixed_dtypes(device, shape):
    loss, oracle = (
        partial(f, levels=2, dim=HWC) for f in (ti.laplacian_loss, dense_laplacian_loss)
    )
    assert_equals_oracle(
        loss, oracle, *(random(shape, x, device) for x in (torch.half, torch.float))
    )


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow(*[cut for cut in CUTS if cut != "aligned"])])
@pytest.mark.parametrize("stacked", [False, True], ids=["blend", "blend_stack"])
@pytest.mark.parametrize(
    ("dtype", "kind"),
    [(torch.uint8, torch.bool), pytest.param(torch.float32, torch.float32, marks=pytest.mark.slow)],
    ids=short,
)
def test_blends_equal_loops_over_cv2(device, shape, stacked, dtype, kind):
    """Two images share the mask, and so take turns."""
    images = random((2, 2, *shape), dtype, device)
    mask = torch.randn(2, 1, *shape[:2], 1, device=device).clamp(0, 1).to(kind)
    ours, oracle = (ti.blend_stack, cv2_blend_stack) if stacked else (ti.blend, cv2_blend)
    arguments = (images, mask, 3) if stacked else (*images, mask[0], 3)
    assert_is_rounded(ours(*arguments, dim=(-3, -2)), oracle(*arguments, (-3, -2)), images)


@pytest.mark.slow
@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned RGB"])
@pytest.mark.parametrize("case", ["per channel", "unaligned", "one row", "unaligned layers"])
def test_blends_that_a_vector_cannot_serve(device, shape, case):
    images, weights = torch.rand(2, 2, *shape, device=device)
    if case == "unaligned layers":
        images = images.new_empty(2, images[0].numel() + 1)[:, :-1].view_as(images).copy_(images)
    mask = {
        "per channel": weights,
        "unaligned": weights.flatten(2)[..., 1 : shape[1] + 1, None],
        "one row": weights[:, :1, :, :1].contiguous(),
    }.get(case, weights[..., :1].contiguous())
    exact = cv2_blend_stack(images, mask, 3, (1, 2))
    assert_is_rounded(ti.blend_stack(images, mask, 3, dim=(1, 2)), exact, images)
    pair = images[0], in_a_wider_image(images[1]), mask[0], 3
    assert_is_rounded(ti.blend(*pair, dim=HWC), cv2_blend(*pair, HWC), images)


@on_the_kernels
@pytest.mark.parametrize("cut", SOME_SLOW)
@pytest.mark.parametrize("name", PYRAMIDS)
@pytest.mark.parametrize("dtype", [torch.float16, *slow(torch.float32)], ids=short)
def test_the_pyramids_gradients_equal_those_of_matrices(device, shape, name, dtype):
    inputs = inputs_of(name, random(shape, dtype, device).permute(2, 0, 1), 3)
    assert_gradients_equal_the_twins(partial(PYRAMIDS[name], levels=3), inputs)


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", "unaligned", *slow("aligned RGB", "pairs of channels")])
@pytest.mark.parametrize("name", PYRAMIDS)
def test_an_infinite_gradient_reaches_only_its_taps(device, shape, name):
    image = torch.empty(shape, dtype=torch.float16, device=device).permute(2, 0, 1)
    assert_infinities_reach_only_their_taps(name, image)


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow(*[cut for cut in CUTS if cut != "aligned"])])
@pytest.mark.parametrize("dtype", [torch.float16, *slow(torch.float32)], ids=short)
def test_a_blend_and_its_gradients_beside_holes(device, shape, dtype):
    a, b, mask = holed_pair(device, (2, shape[2], *shape[:2]))
    a, b = (channels_last(x.to(dtype)) for x in (a, b))
    equal = made_equal(a, b)
    assert_is_rounded(ti.blend(a, b, mask, 3), cv2_blend(*equal, mask, 3), *equal)
    assert_gradients_equal_the_twins(blend_beside_holes, [*map(leaf, (a, b, mask))])


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned", *slow("aligned RGB", "pairs of channels", "strided")])
@pytest.mark.parametrize("mode", ["sampled", "valid"])
def test_masks_at_both_ends_of_the_range(device, shape, mode):
    input, target = 100 * torch.randn(2, 2, *shape, device=device)
    mask = torch.randint(8, (2, *shape[:2], 1), device=device).float()
    form = {"levels": 3, "dim": (1, 2), "reduction": "none", "mask_mode": mode}
    scaled = torch.stack([mask[0] * 2.0**-140, mask[1] * 2.0**124])
    loss = partial(ti.laplacian_loss, mask=scaled, **form)
    assert_equals_oracle(loss, partial(dense_laplacian_loss, mask=mask, **form), input, target)


@on_the_kernels
@pytest.mark.parametrize("cut", SOME_SLOW)
@pytest.mark.parametrize("gains_for", ["all", "each sample", *slow("each channel")])
def test_scaled_bands_equal_a_loop_over_cv2(device, shape, gains_for):
    images = random((2, *shape), torch.uint8, device)
    gains = 2 * torch.rand(3, 2, 1, 1, shape[2], device=device)
    gains = {"all": (2, 0.5, 1), "each sample": gains[..., :1]}.get(gains_for, gains)
    result = ti.scale_bands(images, gains, dim=(1, 2))
    assert_is_rounded(result, cv2_scale_bands(images, gains, (1, 2)), images)


@on_the_kernels
@pytest.mark.parametrize(
    ("cut", "filter"),
    [
        ("aligned", "circular"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("aligned RGB", "circular columns, tent"),
                ("aligned RGBA, one run wide", "symmetric, 0.4"),
                ("strided", "circular"),
                ("blocks", "circular rows, 0.25"),
            ]
        ),
    ],
)
@pytest.mark.parametrize("name", [x for x in CALLS if not x.startswith("pyr_")])
def test_other_filters_equal_their_matrices(monkeypatch, device, shape, name, filter):
    ops = use_filter(monkeypatch, **OTHER_FILTERS[filter])
    assert_equals_the_matrices(CALLS[name], ops, torch.randn(2, *shape).to(device).movedim(-1, 1))


@on_the_kernels
@pytest.mark.parametrize("cut", ["aligned RGB", "unaligned", *slow("pairs of channels")])
@pytest.mark.parametrize("border", ["circular", ("circular", "symmetric")], ids=str)
def test_bytes_with_other_borders(device, shape, border):
    pixels, options = random(shape, torch.uint8), {"dim": HWC, "border": border}
    down, up = (partial(f, **options) for f in (ti.reference.pyr_down, ti.reference.pyr_up))
    levels = ti.laplacian_pyramid(image := in_a_wider_image(pixels.to(device)), 3, **options)
    assert_all_same([x.cpu() for x in levels], bands_by(down, up, pixels.short(), 3, HWC))
    assert_same(ti.pyr_down(image, **options), down(pixels))
    assert_same(ti.collapse_pyramid(levels, out_dtype=torch.uint8, **options), pixels)


def test_more_levels_than_one_launch_takes(device):
    image = random((70, 1), torch.uint8, device)
    levels = ti.laplacian_pyramid(image, 8)
    down, up = partial(cv2_filter, "pyr_down"), partial(cv2_filter, "pyr_up")
    expected = bands_by(down, up, image.cpu().short()[..., None], 8, HWC)
    assert_all_same([level.cpu()[..., None] for level in levels], expected)
    assert_same(ti.collapse_pyramid(levels).byte(), image)


def test_levels_of_other_dtypes_and_strides_split_a_launch(device):
    levels = [torch.randn(shape, device=device) for shape in [(9, 12), (5, 6), (3, 3), (2, 2)]]
    levels[1], levels[2], levels[3] = levels[1].half(), levels[2].T, levels[3].to(torch.int16)
    expected = dense_collapse_pyramid([level.float().cpu() for level in levels])
    torch.testing.assert_close(ti.collapse_pyramid(levels).cpu(), expected)


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [
        (torch.float32, torch.uint8),
        (torch.float32, torch.int8),
        (torch.float32, torch.uint16),
        (torch.float32, torch.int32),
        (torch.float16, torch.int16),
        (torch.float64, torch.uint64),
        (torch.float32, torch.int64),
    ],
    ids=short,
)
def test_the_last_level_rounds_and_saturates(device, dtype, out_dtype):
    edges = [
        2.0**bits + step for bits in (7, 8, 15, 16, 23, 31, 52, 63, 64) for step in (-1, -0.5, 0)
    ]
    values = torch.tensor([0.5, 1.5, 2.5, 0.75, torch.inf, torch.nan, *edges], dtype=torch.float64)
    band = torch.stack([values, -values]).to(device, dtype)
    result = ti.collapse_pyramid([band, torch.zeros_like(band[::2, ::2])], out_dtype=out_dtype)
    low, high = limits(out_dtype)
    exact = [[round(min(max(x, low), high)) if x == x else 0 for x in row] for row in band.tolist()]
    assert result.tolist() == exact


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1080, 1920, 3), (1501, 2999, 1), (3000, 6000, 1)], ids=str)
def test_full_sizes_equal_cv2(shape):
    """With the limits as they are, and programs that really run at once."""
    pixels = random(shape, torch.uint8)
    down, up = partial(cv2_filter, "pyr_down"), partial(cv2_filter, "pyr_up")
    levels = ti.laplacian_pyramid(pixels.cuda(), 6, dim=HWC)
    assert_all_same([x.cpu() for x in levels], bands_by(down, up, pixels.short(), 6, HWC))
    assert_same(ti.gaussian_pyramid(pixels.cuda(), 6, dim=HWC)[-1].short(), levels[-1])
    assert_same(ti.collapse_pyramid(levels, dim=HWC).byte(), pixels)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((1080, 1920, 3), (-3, -2)), ((3, 2160, 3840), (-2, -1)), ((2, 3, 701, 999), (-2, -1))],
    ids=str,
)
def test_full_size_blends_equal_loops_over_cv2(shape, dim):
    images, channels = random((2, *shape), torch.uint8, "cuda"), -1 if dim[0] == -3 else -3
    weights = torch.rand(images.narrow(channels, 0, 1).shape, device="cuda")
    exact = cv2_blend_stack(images, weights, 8, dim)
    assert_is_rounded(ti.blend_stack(images, weights, 8, dim=dim), exact, images)
    pair = *images.float(), weights[0], 6
    assert_is_rounded(ti.blend(*pair, dim=dim), cv2_blend(*pair, dim), images)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32], ids=short)
@pytest.mark.parametrize("shape", [(3, 2048, 3072), (3, 1501, 1999)], ids=str)
def test_full_size_holes_equal_a_loop_over_cv2(shape, dtype):
    image, valid = random(shape, dtype, "cuda"), torch.rand(shape[1:], device="cuda") < 0.3
    valid[100:900, 700:] = False
    exact = cv2_fill_holes(image, valid)
    for pixels in (image, image.movedim(0, -1).contiguous().movedim(-1, 0)):
        assert_is_rounded(ti.fill_holes(pixels, valid), exact, image)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=short)
@pytest.mark.parametrize("shape", [(3, 3, 768, 1024), (3, 3, 701, 999)], ids=str)
def test_the_gradient_of_full_size_holes_equals_that_of_matrices(shape, dtype):
    image, valid = random(shape, dtype, "cuda"), torch.rand(shape[0], 1, *shape[2:]) < 0.3
    valid[..., 100:600, 700:] = False
    for x in (image, channels_last(image)):
        assert_gradients_equal_the_twins(
            lambda ops, x: [ops.fill_holes(*x, valid.to(x[0].device))], [leaf(x)]
        )


@pytest.mark.gpu
@pytest.mark.parametrize("size", [(1080, 1408), (1201, 1199)], ids=str)
@pytest.mark.parametrize("name", ["laplacian_pyramid", "collapse_pyramid", "blend", "fill_holes"])
def test_full_size_circular_borders_equal_their_matrices(monkeypatch, name, size):
    x = torch.randn(2, 3, *size, device="cuda")
    assert_equals_the_matrices(CALLS[name], use_filter(monkeypatch, "circular"), x)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(3, 3, 768, 1024), (3, 3, 701, 999)], ids=str)
@pytest.mark.parametrize("name", PYRAMIDS)
def test_full_size_gradients_equal_those_of_matrices(name, shape):
    inputs = inputs_of(name, torch.rand(shape, device="cuda"), 6)
    assert_gradients_equal_the_twins(partial(PYRAMIDS[name], levels=6), inputs)
