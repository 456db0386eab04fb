"""Small models that between them use every op. Given `TWINS`, they are plain torch."""

import torch

import torch_imgops as ti


class Bands(torch.nn.Module):
    """Compares an image with its upsampled top left quarter, at any size, odd or even."""

    def __init__(self, ops=ti):
        super().__init__()
        self.ops = ops
        self.floor = torch.nn.Parameter(torch.tensor([0.2, 0.5, 0.9]).view(3, 1, 1))
        self.gain = torch.nn.Parameter(torch.tensor([0.5, 1.0, 2.0]).view(3, 1, 1))

    def forward(self, x):
        height, width = x.shape[-2], x.shape[-1]
        corner = x[..., : (height + 1) // 2, : (width + 1) // 2]
        up = self.ops.pyr_up(corner * self.gain, (height, width))
        band = self.ops.maximum(self.ops.absdiff(x, up), self.floor)
        return self.ops.absdiff(self.ops.fmin(band, x), 0.25)


class Restorer(torch.nn.Module):
    """Rescales the bands of an image, and scores the result against its mirror image, thrice."""

    def __init__(self, ops=ti):
        super().__init__()
        self.ops = ops
        self.gain = torch.nn.Parameter(torch.tensor([0.5, 1.5, 2.0]).view(3, 1, 1))

    def forward(self, x):
        band, *rest = self.ops.laplacian_pyramid(x, 3)
        image = self.ops.collapse_pyramid([band * self.gain, *rest])
        loss, target, known = self.ops.laplacian_loss, x.flip(-1), x.detach()[:, :1]
        each = loss(
            image, target, 2, mask=known > 0, penalty="charbonnier", eps=0.5, reduction="none"
        )
        weighted = loss(image, target, 2, mask=known.abs(), mask_mode="sampled")
        return loss(image, target, 3, weights=(1, 2, 0.5)) + each.square().mean() + weighted


class Change(torch.nn.Module):
    """Scores each image against its mirror image and a learned colour."""

    def __init__(self, ops=ti):
        super().__init__()
        self.ops = ops
        self.colour = torch.nn.Parameter(torch.tensor([0.2, 0.5, 0.9]).view(3, 1, 1))

    def forward(self, x):
        ops = self.ops
        peaks = ops.absdiff_max(x, self.colour, 1)
        spread = ops.amax(peaks, (1, 2)) - ops.amin(x)
        means = ops.absdiff_mean(x, x.flip(-1), (-2, -1), keepdim=True)
        moving = ops.absdiff_count(x, 0.5, 1.0, (1, 2, 3))
        return spread + ops.absdiff_sum(means, self.colour, (1, 2, 3)) / (1 + moving)


class Collage(torch.nn.Module):
    """Blends each image with its filtered mirror image, and merges the batch by learned weights."""

    def __init__(self, ops=ti):
        super().__init__()
        self.ops = ops
        self.gain = torch.nn.Parameter(torch.tensor([0.5, 1.5, 2.0]).view(3, 1, 1))

    def forward(self, x):
        sharp = self.ops.scale_bands(x.flip(-1), self.gain[1:] / 2)
        joined = self.ops.blend(x, sharp, x[0, 0].sigmoid(), 3)
        return self.ops.blend_stack(joined, (x * self.gain).sigmoid() + 0.5, 2)


class AllModels(torch.nn.Module):
    """For tests that spend most of their time on starting a compiler or a process."""

    def __init__(self):
        super().__init__()
        self.parts = torch.nn.ModuleList([Bands(), Restorer(), Change(), Collage()])

    def forward(self, x):
        return [part(x) for part in self.parts]


def value_and_gradients(model, x, call=None):
    x = x.detach().requires_grad_()
    result = (model if call is None else call)(x)
    gradients = torch.autograd.grad(result.square().sum(), [x, *model.parameters()])
    return result.detach(), *gradients
