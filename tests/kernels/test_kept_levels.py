"""The Gaussian levels that a forward keeps for its backward."""

from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.gradients import assert_gradients_equal_the_twins
from tests.kernels.cuts import on_the_kernels
from tests.kernels.jobs import each_job
from tests.oracles import dense_gaussian_pyramid
from tests.support import OurCalls, assert_all_same, assert_same, channels_last, leaf

OPS = torch.ops.torch_imgops
# Each takes the ops, and then images and a mask for them. There are three levels.
CALLS = {
    "blend": lambda ops, x: [ops.blend(x[0], x[0].flip(0), x[1], 3)],
    "blend_stack": lambda ops, x: [ops.blend_stack(x[0], x[1], 3)],
    "scale_bands": lambda ops, x: [ops.scale_bands(x[0], x[1][0, 0, 0, :3])],
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def arguments(device, size=(6, 9)):
    images = channels_last(torch.randn(2, 3, *size, device=device))
    return [leaf(images), leaf(0.1 + torch.rand(2, 1, *size, device=device))]


@on_the_kernels
@pytest.mark.parametrize(
    ("name", "wanted", "channels"),
    [
        ("blend", (0, 1), [3, 1]),
        ("blend", (0,), [1]),
        ("blend", (1,), [3]),
        ("blend_stack", (0,), [1]),
        ("blend_stack", (1,), [3, 1]),
        ("scale_bands", (0,), []),
        ("scale_bands", (1,), [3]),
    ],
    ids=str,
)
def test_only_the_levels_that_backward_needs_are_saved(device, name, wanted, channels):
    inputs, saved = [x.requires_grad_(i in wanted) for i, x in enumerate(arguments(device))], []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        CALLS[name](ti, inputs)
    upper = [x.shape[1:] for x in saved if x.dim() == 4 and x.shape[2:] != (6, 9)]
    assert upper == [(count, *size) for count in channels for size in [(3, 5), (2, 3)]]


@on_the_kernels
@each_call
def test_backward_reads_the_kept_levels_and_leaves_them_as_they_are(device, call):
    inputs, saved = arguments(device), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        (result,) = call(ti, inputs)
    gradients = partial(torch.autograd.grad, result, inputs, result.detach(), retain_graph=True)
    assert_all_same(first := gradients(), gradients())
    next(x for x in saved if x.shape[-2:] == (3, 5)).zero_()
    assert not torch.equal(first[1], gradients()[1])


@on_the_kernels
@each_call
@pytest.mark.parametrize("change", [torch.Tensor.contiguous, lambda x: x.mT.contiguous().mT])
def test_levels_that_come_back_in_another_layout(device, call, change):
    """As they do from `torch.autograd.graph.save_on_cpu`."""

    def moved(x):
        return change(x) if x.dim() == 4 else x

    with torch.autograd.graph.saved_tensors_hooks(lambda x: x, moved):
        assert_gradients_equal_the_twins(call, arguments(device))


@on_the_kernels
@pytest.mark.parametrize("name", ["blend", "blend_stack"])
def test_a_mask_that_was_expanded(device, name):
    def call(ops, x):
        return CALLS[name](ops, [x[0], x[1].expand_as(x[0])])

    assert_gradients_equal_the_twins(call, arguments(device))


@each_job
def test_an_empty_batch_gives_zeros_to_what_it_shares(device, job):
    call, inputs = job(torch.ones(2, 0, 3, 6, 9, device=device), (1, 1, 6, 9), 3)
    *_, shared = torch.autograd.grad(call(ti, inputs := [*map(leaf, inputs)])[0].sum(), inputs)
    assert_same(shared, torch.zeros_like(inputs[-1]))


@pytest.mark.parametrize("layers", [0, 1])
def test_a_stack_of_no_layers_gives_its_weights_zeros(device, layers):
    inputs = [leaf(torch.ones(count, 6, 9, device=device)) for count in (0, layers)]
    assert_same(result := ti.blend_stack(*inputs, 3), torch.zeros(6, 9))
    assert_all_same(torch.autograd.grad(result.sum(), inputs), [0 * x for x in inputs])


def test_an_op_that_keeps_levels_has_the_results_derivatives(real_device):
    image, gains = (leaf(torch.rand(x, device=real_device).double()) for x in [(3, 5), (2,)])
    op = OPS._scale_bands_levels_for_backward
    assert torch.autograd.gradcheck(lambda *x: op(*x, (0, 1), None)[0], (image, gains))


def test_the_ops_keep_the_gaussian_levels(device):
    """Any back end must, since a decomposed program holds these ops."""
    (images, mask), options = (x.detach() for x in arguments(device)), ((2, 3), None)
    other, gains = images.flip(0), torch.ones(3, device=device)
    for op, given, pyramids in [
        (OPS._blend_levels_for_backward.kept, (images, other, mask, 3), [images - other, mask]),
        (OPS._blend_stack_levels_for_backward.default, (images, mask, 3), [images, mask]),
        (OPS._scale_bands_levels_for_backward.default, (images, gains), [images]),
    ]:
        expected = [x for each in pyramids for x in dense_gaussian_pyramid(each.cpu(), 3)[1:]]
        levels = [x.cpu() for x in op(*given, *options)[-len(expected) :]]
        torch.testing.assert_close(levels, expected)


@pytest.mark.slow
@on_the_kernels
@each_call
def test_one_compiled_step_serves_every_size(device, call):
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    compiled = torch.compile(partial(call, ti), backend=backend, dynamic=True, fullgraph=True)

    def either(ops, x):
        return compiled(x) if ops is ti else call(ops, x)

    assert_gradients_equal_the_twins(either, arguments(device, (13, 18)))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_gradients_equal_the_twins(either, arguments(device, (14, 21)))


@pytest.mark.slow
@on_the_kernels
@each_call
def test_a_decomposed_program_trains(device, call):
    class Model(torch.nn.Module):
        def __init__(self, mask):
            super().__init__()
            self.mask = torch.nn.Parameter(mask)

        def forward(self, images):
            return call(ti, [images, self.mask])

    images, mask = arguments(device)
    model = torch.export.export(Model(mask), (images,)).run_decompositions().module()
    with OurCalls() as calls:
        assert_gradients_equal_the_twins(
            lambda ops, x: model(x[0]) if ops is ti else call(ops, x), [images, model.mask]
        )
    assert len({name for name, _ in calls.calls}) == 2
