"""Compares the gradients of the pyramids and blends with those of matrix products in float64."""

import torch

import torch_imgops as ti
from tests.oracles import TWINS
from tests.support import leaf

# Each takes the ops, an image or a pyramid's levels, and a count of levels.
PYRAMIDS = {
    "gaussian": lambda ops, x, levels: ops.gaussian_pyramid(*x, levels),
    "laplacian": lambda ops, x, levels: ops.laplacian_pyramid(*x, levels),
    "collapse": lambda ops, x, levels: [ops.collapse_pyramid(x)],
}


def inputs_of(name, image, levels):
    count = levels if name == "collapse" else 1
    return [leaf(torch.randn_like(image[..., :: 2**i, :: 2**i])) for i in range(count)]


def gradients(call, ops, inputs, grads):
    """A result whose gradient is None is not used."""
    pairs = [(x, g.to(x)) for x, g in zip(call(ops, inputs), grads, strict=True) if g is not None]
    results, grads = zip(*pairs, strict=True)
    return torch.autograd.grad(results, [x for x in inputs if x.requires_grad], grads)


def assert_gradients_equal_the_twins(call, inputs, used=None, make=torch.randn_like):
    """Within a few roundings, relative to the largest value. ``call`` returns a list.

    The gradient of a tensor that broadcasts is a sum, whose terms may cancel but not their errors.
    """
    results = call(ti, inputs)
    grads = [make(x) if not used or i in used else None for i, x in enumerate(results)]
    wide = [x.detach().cpu().double().requires_grad_(x.requires_grad) for x in inputs]
    actual, expected = gradients(call, ti, inputs, grads), gradients(call, TWINS, wide, grads)
    for ours, exact in zip(actual, expected, strict=True):
        error = torch.finfo(ours.dtype).eps * (2 if ours.itemsize == 2 else 8)
        bound = error * max(exact.abs().max().item(), (results[0].numel() / ours.numel()) ** 0.5)
        torch.testing.assert_close(ours.cpu().double(), exact, rtol=0, atol=bound)
    return actual


def assert_infinities_reach_only_their_taps(name, image):
    """They lie in two corners, where taps pass the borders."""
    inputs, hits = inputs_of(name, image, 2), torch.zeros_like(image, dtype=torch.float64)
    hits[..., 1, 1] = hits[..., -1, -2] = 1
    grads = [hits] if name == "collapse" else [hits, 0 * hits[..., ::2, ::2]]
    if name == "gaussian":
        grads = [None, hits[..., : grads[1].shape[-2], : grads[1].shape[-1]] + 0]
        grads[1][..., -1, -1] = 1

    def call(ops, x):
        return PYRAMIDS[name](ops, x, 2)

    reach = gradients(call, TWINS, [leaf(x.double()) for x in inputs], grads)[-1]
    expected = (reach.sign() * torch.inf).where(reach != 0, 0)
    if name == "laplacian":  # there a pixel's own infinity meets the opposite one
        expected = expected.masked_fill(hits != 0, torch.nan)
    grads = [x if x is None else x.masked_fill(x != 0, torch.inf) for x in grads]
    actual = gradients(call, ti, inputs, grads)[-1]
    torch.testing.assert_close(actual.double(), expected, equal_nan=True)
