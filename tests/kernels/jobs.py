"""Calls of the jobs that have several gradients, with random masks, weights or gains."""

import pytest
import torch


def blend(images, shape, levels):
    mask = torch.rand(shape, device=images.device)
    return lambda ops, x: [ops.blend(*x, levels)], [images[0], images[1], mask]


def blend_stack(images, shape, levels):
    weights = 0.1 + torch.rand(len(images), *shape, device=images.device)
    return lambda ops, x: [ops.blend_stack(*x, levels)], [images, weights]


def scale_bands(images, shape, levels):
    gains = 2 * torch.rand(levels, *shape[:-2], 1, 1, device=images.device)
    return lambda ops, x: [ops.scale_bands(*x)], [images[0], gains]


# Each takes two or more layers of images, and the shape of a mask. It gives a call and its inputs.
each_job = pytest.mark.parametrize(
    "job", [blend, blend_stack, scale_bands], ids=lambda x: x.__name__
)
