"""The blends and `scale_bands` by steps, a few whole images at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core.calls import BlendCall, BlendGradientCall, ScaleCall, StackCall
from .._core.images import unbroadcast
from . import chunks
from .chains import bands_in_place, float_levels, gradient_of_image, next_level
from .no_weight import lerp, usable_difference, weighted
from .steps import Steps, convert_into, divided, float_buffer


def scale_bands(steps: Steps, out: Tensor, call: ScaleCall) -> None:
    dtype = call.compute
    for (result, image), factors in _parts(steps, (out, call.input), call.factors()):
        *fines, total = float_levels(steps, image, len(factors), dtype)
        if not fines:
            convert_into(result, image.to(dtype) * factors[0])
            continue
        total.mul_(factors[-1])
        for level in reversed(range(len(fines))):
            coarse, total = total, fines[level] if level else result
            steps.scale(total, coarse, fines[level], factors[level])


def blend(steps: Steps, outs: list[Tensor], call: BlendCall) -> None:
    levels, dtype = call.levels, call.compute
    every_mask = float_levels(steps, unbroadcast(call.mask, call.input.dim()), levels, dtype)
    images = outs[0], call.input, call.other, *[x.fill_(1) for x in outs[1:]]
    for (result, a, b, *usable), masks in _parts(steps, images, every_mask):
        if levels == 1:
            if usable:
                usable_difference(float_buffer(result, dtype), a, b, *usable)
            convert_into(result, lerp(a, b, masks[0], dtype))
            continue
        steps.down_difference(coarse := next_level(steps, result, dtype), result, a, b, *usable)
        differences = [a, *float_levels(steps, coarse, levels - 1, dtype)]
        mixed = torch.mul(differences[-1], masks[-1], out=torch.empty_like(differences[-1]))
        for i in reversed(range(levels - 1)):
            above, mixed = mixed, torch.empty_like(differences[i]) if i else result
            steps.mix(mixed, differences[i + 1], differences[i], masks[i], None if i else b, above)


def blend_stack(steps: Steps, out: Tensor, call: StackCall) -> None:
    images, levels, dtype = call.images, call.levels, call.compute
    masks = float_levels(steps, unbroadcast(call.weights, images.dim()), levels, dtype)
    every_total = [x.expand(len(images), *x.shape[1:]).sum(0, dtype=dtype)[None] for x in masks]
    for part in chunks.whole_images(out := out[None], steps.dim, steps.chunks_at_once):
        sums: list[Any] = [None] * levels
        at_once = max(chunks.chunk_bytes(out.device) // (out[part].numel() * dtype.itemsize), 1)
        for first in range(0, len(images), at_once):
            layers = slice(first, first + at_once), *part[1:]
            fines = [*float_levels(steps, images[layers], levels, dtype), None]
            for i, mask in enumerate(masks):
                weights = chunks.broadcasting_part(mask, layers)
                sums[i] = _plus_bands(steps, sums[i], fines[i], fines[i + 1], weights, dtype)
        totals = [chunks.broadcasting_part(x, part) for x in every_total]
        image = divided(sums[-1], totals[-1])
        for level in reversed(range(levels - 1)):
            coarse, image = image, sums[level] if level else out[part]
            steps.divide(image, coarse, sums[level], totals[level])
        if levels == 1:
            convert_into(out[part], image)


def _plus_bands(
    steps: Steps, total: Any, fine: Any, coarse: Any, weights: Tensor, dtype: torch.dtype
) -> Any:
    """Add these layers' weighted bands to ``total``, which is None at first."""
    if coarse is None:
        bands = weighted(fine.to(dtype, copy=True), weights)
    elif len(fine) == 1 and total is not None:
        steps.weigh(total, coarse, fine, weights, total)
        return total
    else:
        steps.weigh(bands := torch.empty_like(fine, dtype=dtype), coarse, fine, weights)
    term = bands.sum(0, keepdim=True) if len(bands) > 1 else bands
    return term if total is None else total.add_(term)


def blend_gradients(steps: Steps, outs: list[Tensor], call: BlendGradientCall) -> None:
    (of_input, of_other, of_mask), levels, dtype = outs, call.levels, call.compute
    masks = []
    of_mask.zero_()
    if call.mask is not None:
        masks = float_levels(steps, unbroadcast(call.mask, call.grad.dim()), levels, dtype)
    for part in chunks.whole_images(call.grad, steps.dim, steps.chunks_at_once):
        grads = [call.grad[part].to(dtype)]
        for _ in range(levels - 1):
            grads.append(next_level(steps, grads[-1]))
            steps.up_adjoint(grads[-1], grads[-2])
        if masks:
            terms = [
                x * chunks.broadcasting_part(m, part) for x, m in zip(grads, masks, strict=True)
            ]
            total = gradient_of_image(steps, torch.empty_like(terms[0]), terms, of_bands=True)
            if call.usable is not None and not (total.is_cpu and call.usable[part].amin()):
                torch.where(call.usable[part].bool(), total, terms[0], out=total)
            if call.other_grad:
                of_other[part] = total
            if call.input_grad:
                of_input[part] = torch.sub(grads[0], total, out=total)
        if call.input is not None and call.other is not None:
            difference = torch.empty_like(other := call.other[part], dtype=dtype)
            usable_difference(difference, other, call.input[part])
            terms = [*map(Tensor.mul_, bands_in_place(steps, difference, levels), grads)]
            total = gradient_of_image(steps, torch.empty_like(terms[0]), terms, of_bands=False)
            own = chunks.broadcasting_part(of_mask, part)
            own += total.sum_to_size(own.shape)


def _parts(
    steps: Steps, images: Sequence[Tensor], factors: Sequence[Any]
) -> Iterator[tuple[Sequence[Tensor], Sequence[Any]]]:
    """Yield parts of the batch, with those parts of the factors that broadcast to them."""
    parts = list(chunks.whole_images(images[0], steps.dim, steps.chunks_at_once))
    if len(parts) == 1:  # slicing would take longer than a small image does
        yield images, factors
        return
    for part in parts:
        yield [x[part] for x in images], [chunks.broadcasting_part(x, part) for x in factors]
