"""Checks that need two processes, joined by gloo on loopback. Run as a program."""

import itertools
import os
import sys
from datetime import timedelta
from functools import partial

import torch
import torch.distributed as dist

import torch_imgops as ti
from tests.models import Bands, value_and_gradients
from tests.support import INTEGERS, POINTWISE, REDUCTIONS, assert_same, leaf, operands_of, random


def assert_equals_unsharded(result, shards, op, inputs, exact=True):
    expected = op(*inputs)
    assert result.shape == expected.shape
    (assert_same if exact else torch.testing.assert_close)(result.full_tensor(), expected)
    if expected.requires_grad:
        expected.backward(expected.detach())
        for shard, whole in zip(shards, inputs, strict=True):
            torch.testing.assert_close(shard.grad.full_tensor(), whole.grad)


def rescaled_bands(x):
    band, *rest = ti.laplacian_pyramid(x, 3)
    return ti.collapse_pyramid([2 * band, *rest])


IN_INFERENCE = {
    "pyr_up": lambda op, x: op(x, dim=[-2, -1]),
    "absdiff": lambda op, x: op(x, 0.5),
    "amax": lambda op, x: op(x),
    "laplacian_pyramid": lambda op, x: op(x, 2)[0],
    "collapse_pyramid": lambda op, x: op([x, ti.pyr_down(x)]),
    "blend": lambda op, x: op(x, -x, x > 0, 2),
    "laplacian_loss": lambda op, x: op(x, -x, 2, mask=x > 0),
}


def sharding(rank):
    # Imported after torch_imgops, as the harder order.
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.debug import CommDebugMode

    mesh = init_device_mesh("cpu", (2,))

    def check(op, inputs, placements, expected_placement=None, exact=True):
        """With a placement to expect, forward and backward must not communicate."""
        inputs = [leaf(x) for x in inputs]
        shards = [
            leaf(distribute_tensor(x.detach(), mesh, [p]))
            for x, p in zip(inputs, placements, strict=True)
        ]
        with CommDebugMode() as communication:
            result = op(*shards)
            if result.requires_grad:
                result.backward(result.detach())
        if expected_placement:
            assert (result.placements, communication.get_total_counts()) == (
                (expected_placement,),
                0,
            )
        assert_equals_unsharded(result, shards, op, inputs, exact)

    images = torch.randn(5, 4, 6, 8)  # an odd batch makes uneven shards
    with torch.inference_mode():  # the very first use, so the sharding rules have yet to load
        for name, call in IN_INFERENCE.items():
            for ops, axis in itertools.product((torch.ops.torch_imgops, ti), (0, 3)):
                result = call(getattr(ops, name), distribute_tensor(images, mesh, [Shard(axis)]))
                torch.testing.assert_close(result.full_tensor(), call(getattr(ti, name), images))

    for axis in (0, 1):
        shard = Shard(axis)
        for size in (None, (11, 17), (13, 16)):
            check(lambda x, size=size: ti.pyr_up(x, size), [images], [shard], shard)
        check(ti.pyr_down, [images], [shard], shard)
        check(rescaled_bands, [images], [shard], shard)
        check(partial(ti.scale_bands, gains=(2, 1)), [images], [shard], shard, exact=False)
        check(lambda x: ti.fill_holes(x, x > 0.5), [images], [shard], shard, exact=False)
        for name in POINTWISE:
            op = getattr(torch.ops.torch_imgops, name)
            check(op, [images, images.flip(-1)], [shard, shard], shard)
            check(lambda x, op=op: op(x, 0.5), [images], [shard], shard)
    blend, merge = partial(ti.blend, levels=2), partial(ti.blend_stack, levels=2)
    weights = torch.rand_like(images) + 0.5
    check(blend, [images, images.flip(-1), weights], [Shard(0)] * 3, Shard(0))
    check(blend, [images, images.flip(-1), weights[0, 0]], [Shard(1), Shard(3), Replicate()])
    # torch sums the layers in an order that depends on the shape of a shard.
    check(merge, [images, weights], [Shard(1)] * 2, Shard(0), exact=False)
    check(merge, [images, weights], [Shard(0)] * 2, exact=False)
    check(ti.maximum, [images, torch.randn(4, 1, 1)], [Shard(0), Replicate()], Shard(0))
    check(ti.maximum, [images, torch.randn(4, 1, 1)], [Shard(1), Shard(0)], Shard(1))
    check(ti.absdiff, [images, images.flip(-1)], [Shard(0), Shard(2)])

    # The same tensor under other options must not meet a cached decision.
    check(lambda x: ti.pyr_up(x, dim=(1, 2)), [images], [Shard(3)], Shard(3))
    check(ti.pyr_up, [images], [Shard(3)])
    check(ti.pyr_up, [images], [Shard(2)])
    check(ti.pyr_down, [images], [Shard(2)])
    mask = torch.rand_like(images[:, :1])
    forms = [
        {},
        {"mask": mask, "penalty": "l2"},
        {"mask": mask > 0.5, "penalty": "charbonnier", "eps": 0.5, "reduction": "none"},
        {"mask": mask > 0.5, "reduction": "none", "mask_mode": "sampled"},
    ]
    for axis, form in itertools.product((0, 1, 3), forms):
        wholes = [leaf(images), leaf(images.flip(-1))]
        shards = [leaf(distribute_tensor(x.detach(), mesh, [Shard(axis)])) for x in wholes]
        expected = ti.laplacian_loss(*wholes, 3, **form).square().sum()
        if form:
            placement = Replicate() if axis == 1 else Shard(axis)
            form = form | {"mask": distribute_tensor(form["mask"], mesh, [placement])}
        result = ti.laplacian_loss(*shards, 3, **form).square().sum()
        torch.testing.assert_close(result.full_tensor(), expected)
        gradients = [x.full_tensor() for x in torch.autograd.grad(result, shards)]
        torch.testing.assert_close(gradients, list(torch.autograd.grad(expected, wholes)))
    pixels = random((4, 6, 8), torch.uint8)
    for options in ({}, {"out_dtype": torch.int32}):
        check(lambda x, o=options: ti.absdiff(x, 300, **o), [pixels], [Shard(0)], Shard(0))

    def interleaved(x):
        return ti.maximum(ti.pyr_up(x, (7, 13), dim=(1, 2)), 0.5)

    compiled = torch.compile(interleaved, backend="aot_eager", fullgraph=True)
    shards = leaf(distribute_tensor(images, mesh, [Shard(3)]))
    result = compiled(shards)
    result.backward(result.detach())
    assert_equals_unsharded(result, [shards], interleaved, [leaf(images)])


def partial_results(rank):
    from torch.distributed.tensor import Partial, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.debug import CommDebugMode

    mesh = init_device_mesh("cpu", (2,))

    def check(name, images, axis, dim, placement=None):
        wholes = [leaf(x) for x in images]
        shards = [leaf(distribute_tensor(x.detach(), mesh, [Shard(axis)])) for x in wholes]
        with CommDebugMode() as communication:
            result = getattr(ti, name)(*operands_of(name, *shards), dim)
        if placement:
            assert (result.placements, communication.get_total_counts()) == ((placement,), 0)
        expected = getattr(ti, name)(*operands_of(name, *wholes), dim)
        torch.testing.assert_close(result.full_tensor(), expected)
        if expected.requires_grad:
            (actual,) = torch.autograd.grad(result.square().sum(), shards[0])
            (expected,) = torch.autograd.grad(expected.square().sum(), wholes[0])
            torch.testing.assert_close(actual.full_tensor(), expected)

    floats = torch.randint(9, (2, 5, 4, 1, 6)).float()  # with ties, and uneven shards
    for name, images in itertools.product(REDUCTIONS, (floats, floats.byte())):
        collective = {"mean": "avg", "_max": "max", "amax": "max", "amin": "min"}.get(name[-4:])
        check(name, images, 0, (1, 3), Shard(0))
        check(name, images, 3, 1, Shard(2))
        is_completed = collective in ("max", "min") and images.is_floating_point()
        placement = None if is_completed else Partial(collective or "sum")
        check(name, images, 1, (1, 3), placement)
        check(name, images, 0, None, None if collective == "avg" else placement)
        check(name, images, 2, 2)  # the second shard is empty


def what_collectives_get_wrong(rank):
    """Their maximum can drop a NaN, and they take few integer dtypes."""
    from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh

    def check(call, whole, *placements):
        mesh, local = meshes[len(placements)], whole
        for axis, placement in enumerate(placements):
            local = local.chunk(mesh.size(axis), placement.dim)[mesh.get_local_rank(axis)]
        layout = {"shape": whole.shape, "stride": whole.stride()}
        result = call(DTensor.from_local(local.contiguous(), mesh, placements, **layout))
        is_whole = all(x == Replicate() for x in result.placements)
        assert_same(result.to_local() if is_whole else result.full_tensor(), call(whole))

    meshes = {1: init_device_mesh("cpu", (2,)), 2: init_device_mesh("cpu", (1, 2))}
    extremes = [ti.amax, ti.amin, partial(ti.absdiff_max, other=1)]
    for call in extremes:
        for dtype, hole in itertools.product((torch.float32, torch.bfloat16), range(4)):
            values = torch.arange(8.0).to(dtype).view(4, 2)
            values[hole, 0] = torch.nan
            check(call, values, Shard(0))
            check(partial(call, dim=0), values, Shard(0))
            check(partial(call, dim=0), values, Shard(1), Shard(0))
        for dtype, rows in itertools.product(INTEGERS, (3, 4, 5)):  # 3 are gathered first
            check(call, random((rows, 6), dtype), Shard(0))
            check(call, random((rows, 6), dtype), Shard(1), Shard(0))
    check(ti.pyr_up, random((5, 6), torch.uint16), Shard(0))
    check(lambda x: ti.maximum(x, 0.5, out=x.clone()), torch.randn(5, 6), Shard(0))
    check(partial(ti.absdiff_mean, other=1), random((5, 6), torch.int16), Shard(0))
    compiled = torch.compile(lambda x: ti.amax(x), backend="aot_eager", fullgraph=True)
    check(compiled, torch.tensor([0, 1, 2, torch.nan]), Shard(0))


def data_parallel(rank):
    model, batch = Bands(), torch.randn(4, 3, 9, 12)
    _, _, *expected = value_and_gradients(model, batch)
    parallel = torch.nn.parallel.DistributedDataParallel(model)
    for _ in range(2):
        model.zero_grad()
        parallel(batch.chunk(2)[rank]).square().sum().backward()
        torch.testing.assert_close([2 * p.grad for p in model.parameters()], expected)


def work(rank, checks, store):
    options = {"rank": rank, "world_size": 2, "timeout": timedelta(seconds=120)}
    dist.init_process_group("gloo", init_method=f"file://{store}", **options)
    for check in checks.split(","):
        torch.manual_seed(0)
        globals()[check](rank)
    dist.barrier()
    dist.destroy_process_group()
    print(f"rank {rank} passed", flush=True)


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.multiprocessing.spawn(work, tuple(sys.argv[1:]), nprocs=2)
