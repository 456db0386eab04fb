"""Images with a NaN or an infinity where the mask gives them no weight."""

import math

import torch

import torch_imgops as ti
from tests.oracles import dense_blend


def holed_pair(device, shape=(2, 3, 7, 10)):
    """Return two such images, and their mask."""
    a, b = torch.randn(2, *shape, device=device)
    mask = (3 * torch.rand(shape[0], 1, *shape[2:], device=device) - 1).clamp(0, 1)
    in_a, in_b = ((mask == x) & (torch.rand_like(a) < 0.5) for x in (1, 0))
    return a.masked_fill(in_a, math.inf), b.masked_fill(in_b, math.nan), mask


def made_equal(a, b):
    """Return the images with each hole taken from the other one."""
    return a.where(a.isfinite(), b), b.where(b.isfinite(), a)


def blend_beside_holes(ops, x):
    """Return a list of our blend, or for the twins that of the images made equal."""
    return [ti.blend(*x, 3) if ops is ti else dense_blend(*made_equal(*x[:2]), x[2], 3)]
