"""Launches that take two levels, and threads that exchange their halos."""

from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.kernels.cuts import on_the_kernels
from tests.ops.blends.expected import assert_is_rounded, cv2_blend, cv2_fill_holes, cv2_scale_bands
from tests.oracles import bands_by, cv2_filter
from tests.ranges import five_kinds, in_range, one_by_one
from tests.support import assert_all_same, assert_same, leaf, random, slow
from torch_imgops._runtime import plan_cache, selection

kernels = pytest.importorskip("torch_imgops.triton_kernels")
pytestmark = [pytest.mark.ragged, on_the_kernels]

# The channels, and widths that share their kernels. Each kind has a row that spans several warps,
# or ends at each place of a run.
ROWS = {
    "vectors": (1, [8, 264]),
    "short vectors": (1, [12, 132]),
    "words": (1, range(41, 48, 2)),
    "words, even": (1, [42, 46, 258]),
    "narrow": (1, [9, 10, 39]),
    "RGB vectors": (3, [8, 124]),
    "RGB words": (3, [14, 17, 127]),
    "narrow RGB": (3, [11, 13]),
}
HEIGHTS = 8, 21, 10, 19
QUICK = ["vectors", "words", "narrow", "RGB words"]
each_kind = pytest.mark.parametrize("kind", [*QUICK, *slow(*[x for x in ROWS if x not in QUICK])])


@pytest.fixture
def take(backend, monkeypatch):
    """Chooses whether images count as large. Returns the names of the kernels that then run."""
    bind, names = kernels.launch.Launch.bind, []

    def noting(launch, device):
        names.append(launch.kernel.variant.function.__name__)
        return bind(launch, device)

    def choose(*, large):
        limits = kernels.Limits(large_image=0 if large else 2**30, programs=1, enough_threads=90)
        monkeypatch.setattr(selection, "for_device", lambda _: kernels.TritonBackend(limits))
        plan_cache.clear()
        names.clear()
        return names

    monkeypatch.setattr(kernels.launch.Launch, "bind", noting)
    return choose


def scenes(kind, dtype, device):
    """Yield two batches of channels_last images, and a mask."""
    channels, widths = ROWS[kind]
    for height, width in zip(HEIGHTS, widths, strict=False):
        a, b = (random((2, height, width, channels), dtype, device).movedim(3, 1) for _ in range(2))
        yield a, b, torch.rand(2, 1, height, width, device=device)


GAINS = 2, 0.5, 1
JOBS = {
    "scale_bands": (ti.scale_bands, cv2_scale_bands, lambda a, b, mask: (a, GAINS)),
    "blend": (ti.blend, cv2_blend, lambda a, b, mask: (a, b, mask, 3)),
    "fill_holes": (ti.fill_holes, cv2_fill_holes, lambda a, b, mask: (a, mask < 0.2)),
}


@each_kind
@pytest.mark.parametrize("name", JOBS)
def test_bytes_equal_loops_over_cv2(device, take, kind, name):
    (ours, oracle, arguments), names = JOBS[name], take(large=True)
    for scene in scenes(kind, torch.uint8, device):
        assert_is_rounded(ours(*arguments(*scene)), oracle(*arguments(*scene)), scene[0])
    assert "two_level_kernel" in names


def there_and_back(a, b, mask, **filter):
    bands = ti.laplacian_pyramid(a, 3, **filter)
    return [*ti.gaussian_pyramid(a, 3, **filter), *bands, ti.collapse_pyramid(bands, **filter)]


def step(function, a, *others, **filter):
    result = function(x := leaf(a), *others, **filter)
    return [result, *torch.autograd.grad(result, x, a)]


FLOAT_JOBS = {
    "pyramids": there_and_back,
    **{
        name: lambda *scene, job=job, **filter: step(job[0], *job[2](*scene), **filter)
        for name, job in JOBS.items()
    },
}


@each_kind
@pytest.mark.parametrize("name", FLOAT_JOBS)
@pytest.mark.parametrize(
    ("dtype", "filter"),
    [
        (torch.float16, {"border": "symmetric", "center": 0.4}),
        pytest.param(torch.float32, {"border": "replicate"}, marks=pytest.mark.slow),
    ],
    ids=["float16", "float32"],
)
def test_floats_have_the_bits_of_single_levels(device, take, kind, name, dtype, filter):
    call, found, inputs = partial(FLOAT_JOBS[name], **filter), [], [*scenes(kind, dtype, device)]
    for large in (False, True):
        names = take(large=large)
        found.append([x for scene in inputs[:2] for x in call(*scene)])
        assert ("two_level_kernel" in names) == large
    assert_all_same(*found)


@each_kind
def test_pyramids_of_bytes_equal_cv2(device, take, kind):
    take(large=True)
    down, up = partial(cv2_filter, "pyr_down"), partial(cv2_filter, "pyr_up")
    for a, *_ in scenes(kind, torch.uint8, device):
        x, levels = a[1].movedim(0, 2).cpu(), there_and_back(a, None, None)
        expected = [x, down(x), down(down(x)), *bands_by(down, up, x.short(), 3, (0, 1)), x.short()]
        assert_all_same([level[1].movedim(0, 2).cpu() for level in levels], expected)


def test_only_the_finest_level_keeps_to_a_range(device, take):
    take(large=True)
    images, gains = five_kinds((2, 9, 16), torch.float16, device), 4 * torch.rand(4, 5, 1, 1, 1)
    assert_same(in_range(images, gains.to(device)), one_by_one(images, gains.to(device)))


@pytest.mark.parametrize("mode", ["sampled", "valid"])
def test_the_loss_transposes_a_mask_that_lies_across_its_image(device, take, mode):
    a, b = torch.randn(2, 2, 2, 12, 9, device=device).mT
    loss, found = partial(ti.laplacian_loss, mask=torch.rand_like(a[:, :1].contiguous())), []
    for large in (False, True):
        names, x = take(large=large), leaf(a)
        found.append([value := loss(x, b, 3, mask_mode=mode), *torch.autograd.grad(value, x)])
        assert names.count("mask_transposition") == 2 * large
    torch.testing.assert_close(*found)


def test_level_1_takes_no_memory(device, take, monkeypatch):
    sizes, run = [], kernels.script.Script.run
    monkeypatch.setattr(
        kernels.script.Script, "run", lambda x, *rest: [sizes.append(x._starts[-1]), run(x, *rest)]
    )
    take(large=True)
    ti.scale_bands(image := random((32, 64), torch.uint8, device), GAINS)
    assert sizes[0] < 0.6 * image.nbytes  # level 2 of the image and of the result, in float32
