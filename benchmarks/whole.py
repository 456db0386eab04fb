"""Whole work, of which our ops are a part: two networks' training steps, and an augmentation.

Each has two cases. In the first nothing is compiled, and in the second our side is compiled too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_imgops as ti

from . import bands, blends, peers
from .workload import OURS, Cases, Contenders, Random, Workload, channels_last

Loss = Callable[[Tensor, Tensor], Tensor]
_CROP, _GAINS = 256, 4


def _training_step(model: nn.Module, loss: Loss, like: Tensor, *, compiled: bool = False) -> Any:
    """Return a step in mixed precision, which gives the loss and the last layer's gradient."""
    model.to(like.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    forward: Any = peers.compiled(model, tuned=False) if compiled else model
    # A rate of 0 does the same work, and keeps the results fit to be checked.
    optimizer = torch.optim.SGD(model.parameters(), lr=0, momentum=0.9, fused=True)
    last = [*model.parameters()][-2]

    def step(input: Tensor, target: Tensor) -> list[Any]:
        optimizer.zero_grad()
        with torch.autocast(input.device.type, torch.bfloat16):
            prediction = forward(input)
        (value := loss(prediction.float(), target)).backward()
        optimizer.step()
        return [value.detach(), last.grad]

    return step


def _workload(inputs: tuple[Tensor, ...], contenders: Contenders, others: Contenders) -> Workload:
    return Workload(
        inputs, contenders, others, relative_error=0.05, calls_in_a_row=10, has_floor=False
    )


def _resnet(random: Random, *, compiled: bool) -> Workload:
    """Return ImageNet's batch, and timm's ResNet-50 with each blurring layer or with none."""
    # These take seconds, which the other benchmarks need not spend.
    import timm
    from timm.layers.blur_pool import BlurPool2d

    def step(layer: Any, *, compiled: bool) -> Any:
        torch.manual_seed(0)
        model = timm.create_model("resnet50", aa_layer=layer)
        # At timm's 0 the branches would go unchecked. At 1, bfloat16's rounding alone would move
        # the gradient by a quarter. At 0.1 that moves it by 1%, and a wrong filter by over 10%.
        for name, weight in model.named_parameters():
            if name.endswith("bn3.weight"):
                nn.init.constant_(weight, 0.1)
        return _training_step(model, F.cross_entropy, images, compiled=compiled)

    images = channels_last(random((256, 3, 224, 224)))
    labels = torch.randint(1000, (len(images),), device=images.device)
    contenders = {
        OURS: step(ti.nn.BlurPool2d, compiled=compiled),
        "eager": step(BlurPool2d, compiled=False),
    }
    if compiled:
        contenders["compiled"] = step(BlurPool2d, compiled=True)
    others = {} if compiled else {"no blur": step(None, compiled=False)}
    return _workload((images, labels), contenders, others)


def _block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class _Matting(nn.Module):
    """A U-Net of 158,000 weights, from a photograph and its trimap to alpha."""

    def __init__(self) -> None:
        super().__init__()
        widths = [4, 16, 32, 64, 96]
        self.encoder = nn.ModuleList(map(partial(_block, stride=2), widths, widths[1:]))
        self.decoder = nn.ModuleList(map(_block, widths[:1:-1], widths[-2:0:-1]))
        self.head = nn.Conv2d(widths[1], 4, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x := block(x) for block in self.encoder]
        for block, skip in zip(self.decoder, skips[-2::-1], strict=True):
            x = skip + F.interpolate(block(x), skip.shape[-2:])
        return F.pixel_shuffle(self.head(x), 2).sigmoid()


def _matting(random: Random, *, compiled: bool) -> Workload:
    """Return the network under the five-band loss, which every contender takes in float32."""

    def step(loss: Loss, *, compiled: bool) -> Any:
        torch.manual_seed(0)
        return _training_step(_Matting(), loss, images, compiled=compiled)

    images = channels_last(random((32, 4, 512, 512)))
    alpha, form = torch.rand_like(images[:, :1]).contiguous(), peers.LossForm()
    losses = {
        "recipe": peers.conv_loss(alpha, form),
        "one pyramid": peers.one_pyramid_loss(alpha, form),
    }
    contenders = {OURS: step(ti.nn.LaplacianLoss(6, weights=(1, 1, 1, 1, 1, 0)), compiled=compiled)}
    for name, loss in losses.items():
        contenders[f"eager: {name}"] = step(loss, compiled=False)
        if compiled:
            contenders[f"compiled: {name}"] = step(peers.compiled(loss, tuned=False), compiled=True)
    others = {} if compiled else {"F.l1_loss": step(F.l1_loss, compiled=False)}
    return _workload((images, alpha), contenders, others)


def _augmented(scale: Any, paste: Any, photos: Tensor, *draws: Tensor) -> Tensor:
    """Return a batch that is cropped, flipped, sharpened or softened, mixed and normalised."""
    flips, gains, boxes = draws
    crops = photos[..., -_CROP:, -_CROP:]
    crops = scale(crops.flip(-1).where(flips, crops), gains)
    mixed: Tensor = paste(crops, crops.roll(1, 0), boxes)
    return mixed.bfloat16().sub_(114).div_(58)


def _by_pyramids(to_scale: blends.Pyramids, to_paste: blends.Pyramids, *inputs: Tensor) -> Tensor:
    def paste(a: Tensor, b: Tensor, boxes: Tensor) -> Tensor:
        return blends.by_difference(to_paste, a, b, boxes.float())

    return _augmented(partial(bands.scaled, to_scale), paste, *inputs)


def _augmentation(random: Random, *, compiled: bool) -> Workload:
    """Return a batch of bytes with its random draws. A box has half of each side."""
    photos = random((256, 3, 292, 292))
    draw = partial(torch.rand, len(photos), 1, 1, 1, device=photos.device)
    places = torch.linspace(0, 1, min(_CROP, photos.shape[-1]), device=photos.device)
    rows, columns = ((x - draw() / 2 - 0.25).abs() < 0.25 for x in (places[:, None], places))
    gains = torch.stack([*(0.5 + draw() for _ in range(_GAINS - 1)), torch.ones_like(draw())])
    ours = partial(_augmented, ti.scale_bands, partial(ti.blend, levels=blends.BLEND_LEVELS))
    contenders: Contenders = {OURS: peers.compiled(ours) if compiled else ours}
    # A convolution's Gaussian pyramid is made for the channels of the image, or of the mask.
    to_scale, to_paste = (blends.eager_pyramids(photos, x[:1].float()) for x in (photos, rows))
    contenders |= {
        name: partial(_by_pyramids, ops, to_paste[name]) for name, ops in to_scale.items()
    }
    if compiled:
        gathered = partial(_by_pyramids, blends.GATHERED, blends.GATHERED)
        contenders["compiled"] = peers.compiled(gathered, flat=True)
    plain = partial(_augmented, lambda x, _: x, lambda a, b, boxes: b.where(boxes, a))
    others: Contenders = {} if compiled else {"no pyramids": plain}
    return _workload((photos, draw() < 0.5, gains, rows & columns), contenders, others)


_WORK: dict[str, tuple[Callable[..., Workload], torch.dtype]] = {
    "ResNet-50 step": (_resnet, torch.float32),
    "matting step": (_matting, torch.float32),
    "augmentation": (_augmentation, torch.uint8),
}
CASES: Cases = {
    f"{name}{title}": partial(build, compiled=bool(title))
    for name, (build, _) in _WORK.items()
    for title in ("", ", compiled")
}


def dtypes_of(case: str) -> tuple[torch.dtype, ...]:
    return (_WORK[case.partition(",")[0]][1],)
