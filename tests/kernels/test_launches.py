"""What only a GPU can show: launches, memory, streams and devices."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_imgops as ti
from tests.models import Bands, Change, Collage, Restorer, value_and_gradients
from tests.oracles import assert_is_pyr_up
from tests.support import assert_all_same, assert_same, leaf, random
from torch_imgops._runtime import plan_cache

pytestmark = pytest.mark.gpu

CALLS = {
    "pyr_up": lambda x: ti.pyr_up(x),
    "pyr_up of a crop": lambda x: ti.pyr_up(x[..., 3:-5, 7:-9]),
    "pyr_up, interleaved": lambda x: ti.pyr_up(x.view(2, 64, 128, 3), dim=(1, 2)),
    "pyr_up of a broadcast": lambda x: ti.pyr_up(x[:1].expand(4, -1, -1, -1)),
    "pyr_down": lambda x: ti.pyr_down(x),
    "pyr_down of a crop": lambda x: ti.pyr_down(x[..., 3:-5, 7:-9]),
    "collapse": lambda x: ti.collapse_pyramid(
        [x[..., 1:, 1:], x.view(-1)[:12288].view(2, 3, 32, 64)]
    ),
    "crops": lambda x: ti.absdiff(x[..., 1:], x[..., :-1]),
    "broadcast": lambda x: ti.maximum(x, x[0, :, :1, :1]),
    "mixed dtypes": lambda x: ti.absdiff(x, x.view(torch.int8), out_dtype=torch.float32),
    "number": lambda x: ti.minimum(x, 1.5),
    "host scalar": lambda x: ti.absdiff(torch.tensor(300), x),
}
BACKWARD_CALLS = {
    "pyr_up": lambda a, b: ti.pyr_up(a),
    "pyr_down": lambda a, b: ti.pyr_down(a),
    "absdiff": ti.absdiff,
    "mixed dtypes": lambda a, b: ti.fmax(a, b.detach().half()),
}


@pytest.fixture
def images():
    return random((2, 3, 64, 128), torch.uint8, "cuda")


def kernels_of(call):
    """Their names. The call must not synchronise."""
    call()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.cuda.set_sync_debug_mode("error")
        try:
            call()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
    return [e.name for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]


def assert_one_launch_and_no_copy(call):
    (name,) = kernels_of(call)
    assert name.startswith(("pyr_", "pointwise_", "collapse_"))
    torch.cuda.reset_peak_memory_stats()
    result = call()
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
    del result


@pytest.mark.parametrize("call", CALLS)
def test_forward_is_one_launch(images, call):
    assert_one_launch_and_no_copy(lambda: CALLS[call](images))


@pytest.mark.parametrize("call", BACKWARD_CALLS)
def test_backward_is_one_launch(call):
    inputs = [torch.randn(2, 3, 64, 128, device="cuda", requires_grad=True) for _ in range(2)]
    result = BACKWARD_CALLS[call](*inputs)
    upstream = torch.ones((), device="cuda").expand_as(result)
    assert_one_launch_and_no_copy(
        lambda: torch.autograd.grad(result, inputs, upstream, retain_graph=True, allow_unused=True)
    )


def test_small_pyramids_are_one_launch_and_the_loss_runs_only_our_kernels(images):
    levels = ti.laplacian_pyramid(images, 6)
    assert kernels_of(lambda: ti.gaussian_pyramid(images, 6)) == ["gaussian_levels"]
    assert kernels_of(lambda: ti.laplacian_pyramid(images, 6)) == ["laplacian_levels"]
    assert kernels_of(lambda: ti.collapse_pyramid(levels)) == ["collapse_levels"]
    a, b, one = leaf(images.half()), images.float(), torch.ones((), device="cuda")
    names = kernels_of(lambda: torch.autograd.grad(ti.laplacian_loss(a, b, 6), a, one))
    assert names == ["laplacian_loss_levels"] * 2 + ["laplacian_loss_gradient"] * 2
    mask, ones = b[:, :1] > 100, one.expand(2)
    loss = ti.nn.LaplacianLoss(6, penalty="charbonnier", reduction="none", mask_mode="sampled")
    names = kernels_of(lambda: torch.autograd.grad(loss(a, b, mask), a, ones))
    steps = ["level_sums", "level_sums", "means", "gradient", "gradient"]
    assert names == [f"laplacian_loss_{step}" for step in steps]
    loss.mask_mode = "valid"
    with_holes = kernels_of(lambda: torch.autograd.grad(loss(a, b, mask), a, ones))
    assert with_holes == ["gaussian_levels"] * 2 + names


def test_fill_holes_runs_only_our_kernels(images):
    valid = images[:, :1] > 99
    names = kernels_of(lambda: ti.fill_holes(images, valid))
    assert [*dict.fromkeys(names)] == ["gaussian_levels", "mean_levels", "fill_holes_levels"]
    filled = ti.fill_holes(image := leaf(images.float()), valid)
    names = kernels_of(lambda: torch.autograd.grad(filled, image, filled, retain_graph=True))
    assert [*dict.fromkeys(names)] == [
        "gaussian_levels",
        "fill_holes_shares",
        "fill_holes_gradient",
    ]


def _stitch_step(x):
    result = ti.stitch([x, x, x], [(0, 0), (3, 9), (9, 3)], 3, valid=[None, x > 9, None])
    return result.detach(), *torch.autograd.grad(result.square().sum(), x)


def test_stitch_and_its_gradient_never_synchronise(images):
    x = leaf(images.float())
    names = kernels_of(lambda: _stitch_step(x))
    assert {"stitch_canvas", "stitch_gradient"} <= {*names}
    assert not [name for name in names if "Pageable" in name or "DtoH" in name]


def test_a_cuda_graph_replays_stitch(images):
    x, graph = leaf(images.double()), torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        _stitch_step(leaf(x))
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        replayed = _stitch_step(x)
    x.detach().copy_(images.flip(-1))
    graph.replay()
    torch.testing.assert_close(replayed, _stitch_step(leaf(x)))


def test_blends_run_only_our_kernels(images):
    mask, first = images[:, :1] > 99, ["gaussian_levels"] * 2 + ["gaussian_level_pairs"]
    assert kernels_of(lambda: ti.blend(images, images, mask, 6)) == first + ["blend_levels"] * 2
    assert kernels_of(lambda: ti.blend_stack(images, mask, 6)) == first + ["blend_stack_levels"] * 2


def test_small_gradients_are_one_launch_and_scaled_bands_run_only_our_kernels(images):
    def backward(results, inputs):
        grads = [torch.ones_like(x) for x in results]
        return kernels_of(lambda: torch.autograd.grad(results, inputs, grads, retain_graph=True))

    x, gains = leaf(images.half()), torch.rand(6, 2, 1, 1, 1, device="cuda")
    assert backward(levels := ti.laplacian_pyramid(x, 6), x) == ["laplacian_gradient"]
    assert backward([ti.collapse_pyramid(levels)], levels[-1:]) == ["collapse_gradient"]
    for each in (gains, [2] * 6):
        names = kernels_of(lambda each=each: ti.scale_bands(images, each))
        assert names == ["gaussian_levels"] * 2 + ["scale_bands_levels"] * 2


def test_a_reduction_is_one_launch_or_two(images):
    assert kernels_of(lambda: ti.absdiff_max(images, 9, 1)) == ["reduce_absdiff_max"]
    large = images.repeat(8, 1, 8, 1)
    names = kernels_of(lambda: ti.absdiff_count(large[1:], large[:-1], 9.5))
    assert names == ["reduce_absdiff_count", "reduce_absdiff_count_total"]


def test_tritons_profilers_hear_of_launches(images, request):
    from triton import knobs

    heard = []
    hook = heard.append
    knobs.runtime.launch_enter_hook.add(hook)
    request.addfinalizer(lambda: knobs.runtime.launch_enter_hook.remove(hook))
    assert_is_pyr_up(ti.pyr_up(images), images)
    assert [launch.get()["name"] for launch in heard] == ["pyr_up"]


def test_runs_on_the_current_stream(images):
    expected = ti.pyr_up(ti.absdiff(images, 9))
    late = torch.zeros_like(images)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        result = ti.pyr_up(ti.absdiff(late.copy_(images), 9))
    torch.cuda.synchronize()
    assert_same(result, expected)


def test_graph_capture_of_kernels_that_compile_side_by_side():
    image = random((2, 300, 301), torch.int8, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = ti.collapse_pyramid(ti.laplacian_pyramid(image, 4), out_dtype=torch.int8)
    image.copy_(random(image.shape, torch.int8, "cuda"))
    graph.replay()
    assert_same(result, image)


def test_graph_capture_of_a_new_shape():
    image = random((5, 37, 53), torch.int8, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = ti.pyr_up(ti.maximum(image, -3))
    image.copy_(random(image.shape, torch.int8, "cuda"))
    graph.replay()
    assert_is_pyr_up(result, image.clamp(min=-3))


@pytest.mark.parametrize("kind", [Bands, Restorer, Change, Collage])
def test_graph_capture_of_forward_and_backward(kind):
    model, x = kind().cuda(), torch.randn(2, 3, 17, 24, device="cuda")
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        on_side_stream = value_and_gradients(model, x)
    side.synchronize()
    assert_all_same(on_side_stream, value_and_gradients(model, x))

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = value_and_gradients(model, x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_all_same(captured, value_and_gradients(model, x))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_runs_on_the_device_of_the_tensor(images):
    expected = ti.pyr_up(ti.absdiff(images, 9))
    result = ti.pyr_up(ti.absdiff(images.to("cuda:1"), 9))
    assert (result.device.index, torch.cuda.current_device()) == (1, 0)
    assert_same(result, expected)


def test_mixed_devices_raise(images):
    with pytest.raises(RuntimeError, match="Expected all tensors to be on the same device"):
        ti.absdiff(images, images.cpu())


def test_tritons_launcher_gives_the_same_results_as_the_drivers(monkeypatch):
    from triton import knobs

    from torch_imgops.triton_kernels.launch import Launch

    def results():
        return value_and_gradients(Restorer().cuda(), x), ti.absdiff_count(x, 1, 0.5)

    x = torch.randn(2, 3, 17, 24, device="cuda")
    with monkeypatch.context() as patch:
        patch.setattr(knobs.runtime, "launch_exit_hook", lambda launch: None)
        expected = results()
    plan_cache.clear()
    monkeypatch.setattr(Launch, "_by_triton", lambda *_: pytest.fail("the driver was not used"))
    with torch.autograd.set_multithreading_enabled(False):
        assert_all_same(results(), expected)


def test_a_new_thread_can_launch_from_a_cached_plan(images):
    expected, _ = ti.pyr_up(images), ti.pyr_up(images)
    del _  # the thread then gets this memory without a call of CUDA's, and so has no context
    with ThreadPoolExecutor(1) as thread:
        assert_same(thread.submit(ti.pyr_up, images).result(), expected)
