"""Float32 sums of whole frames, in the layouts where torch's own lose up to 2%."""

from functools import partial

import pytest
import torch

import torch_imgops as ti
from tests.support import leaf

# Each gives the shape in memory, its permutation, and the shape of a mask.
LAYOUTS = {
    "a mask for all channels": ((1, 540, 960, 3), (0, 1, 2, 3), (540, 960, 1)),
    "a mask for each channel": ((1, 540, 960, 3), (0, 1, 2, 3), (540, 960, 3)),
    "one number for each channel": ((1, 540, 960, 3), (0, 1, 2, 3), (3,)),
    "samples between pixels and channels": ((540, 480, 2, 3), (2, 0, 1, 3), (540, 480, 1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("mask_mode", ["valid", "sampled", None])
def test_the_loss_of_a_flat_difference(real_device, layout, reduction, mask_mode):
    shape, order, mask = LAYOUTS[layout]
    input = torch.full(shape, 0.7, device=real_device).permute(order)
    form = {"mask": input.new_full(mask, 0.3), "mask_mode": mask_mode} if mask_mode else {}
    for levels in (1, 2):
        loss = partial(ti.laplacian_loss, levels=levels, dim=(1, 2), reduction=reduction, **form)
        fused, defined = loss(input, 0 * input), torch.func.vjp(loss, input, 0 * input)[0]
        for value in (fused, defined):
            torch.testing.assert_close(value, torch.full_like(value, 0.7), rtol=2e-6, atol=0)


@pytest.mark.parametrize(
    "backend", ["reference", "numba", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
def test_reductions_and_gradients_of_expanded_operands(device):
    frame = torch.full((540, 960, 1), 0.3, device=device).expand(-1, -1, 3)
    for dim in (None, (0, 1), (1, 2)):
        mean, (_, tangent) = (
            ti.absdiff_mean(frame, 0, dim),
            torch.func.jvp(partial(ti.absdiff_mean, other=0, dim=dim), (frame.clone(),), (frame,)),
        )
        for value in (mean, tangent):
            torch.testing.assert_close(value, torch.full_like(value, 0.3), rtol=2e-6, atol=0)
    for shape in [(), (3,)]:
        colour = leaf(torch.ones(shape, device=device))
        ti.absdiff_mean(frame, colour).backward()
        assert colour.grad.sum().item() == pytest.approx(1, rel=2e-6)
