"""Calls the op that keeps each image in its range, and does the same image by image."""

import math

import torch

import torch_imgops as ti


def in_range(images, gains, rank=3):
    overloads = torch.ops.torch_imgops._scale_bands_in_range
    op = overloads.default if torch.is_tensor(gains) else overloads.floats
    return op(images, gains, (-2, -1), None, rank=rank)


def one_by_one(images, gains, rank=3):
    results = ti.scale_bands(images, gains).cpu().contiguous()
    shape = -1, images.shape[-rank:].numel()
    for image, result in zip(images.cpu().reshape(shape), results.view(shape), strict=True):
        finite = image[image.isfinite()].tolist()
        is_unit = all(0 <= x <= 1 for x in finite)
        clamped = result.clamp(*(0, 1) if is_unit else (min(finite), max(finite)))
        result.copy_(result.where(result.isinf() & image.isinf().any(), clamped))
    return results


def five_kinds(shape, dtype, device):
    """In 0 to 1, past that, with an infinity and a NaN, near to overflow, and all NaN."""
    images = torch.rand(5, *shape, dtype=torch.float64)
    images[1:3] = 9 * images[1:3] - 3
    images[2].view(-1)[[1, -1]] = torch.tensor([-math.inf, math.nan], dtype=torch.float64)
    images[3] = images[3].round() * (torch.finfo(dtype).max / 2)
    images[4] = math.nan
    return images.to(device, dtype)
