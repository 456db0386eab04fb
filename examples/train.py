"""Train a small network to remove noise from photographs, with a masked Laplacian loss."""

import argparse

import skimage.data
import torch
from torch import Tensor, nn
from tqdm import trange

import torch_imgops as ti

PATCH = 45  # odd sizes need no padding
NOISE = 0.15


class Denoiser(nn.Module):
    """Estimates the noise from the image and from features at half its size."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.ReLU())
        self.coarse = nn.Sequential(
            ti.nn.PyrDown(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU()
        )
        self.noise = nn.Conv2d(width, 3, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features = self.fine(image - 0.5)
        features = features + ti.pyr_up(self.coarse(features), image.shape[-2:])
        result: Tensor = image - self.noise(features)
        return result


def patches(photo: Tensor) -> Tensor:
    """From uint8 (H, W, 3) to float (N, 3, PATCH, PATCH)."""
    return photo.unfold(0, PATCH, PATCH).unfold(1, PATCH, PATCH).flatten(0, 1) / 255


def noisy(images: Tensor) -> Tensor:
    return images + NOISE * torch.randn_like(images)


def unclipped(images: Tensor) -> Tensor:
    """A bool (N, 1, H, W) mask. Where a channel is clipped, the photograph shows no true value."""
    return ((images > 0) & (images < 1)).all(1, keepdim=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.train", description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()

    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    photos = skimage.data.astronaut(), skimage.data.chelsea()
    training, unseen = (patches(torch.from_numpy(photo).to(device)) for photo in photos)
    model, criterion = Denoiser().to(device), ti.nn.LaplacianLoss(levels=4)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)

    with trange(options.steps, unit="step") as progress:
        for _ in progress:
            clean = training[torch.randint(len(training), (8,))]
            loss = criterion(model(noisy(clean)), clean, unclipped(clean))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            progress.set_postfix(loss=f"{loss.item():.4f}", refresh=False)

    with torch.no_grad():
        test, mask = noisy(unseen), unclipped(unseen)
        before, after = criterion(test, unseen, mask), criterion(model(test), unseen, mask)
    print(f"Loss on an unseen photograph: {before:.4f} with the noise, {after:.4f} denoised")


if __name__ == "__main__":
    main()
