"""Join two photographs band by band, so that the seam is as wide as each band's detail."""

import argparse

import skimage.data
import torch
from matplotlib.image import imsave
from torch import Tensor

import torch_imgops as ti

from .options import add_output

HWC = (0, 1)


def blend(first: Tensor, second: Tensor, mask: Tensor, levels: int = 7) -> Tensor:
    """Two uint8 (H, W, 3) images. The (H, W, 1) mask is 0 for the first and 1 for the second."""
    bands = [ti.laplacian_pyramid(image.float(), levels, dim=HWC) for image in (first, second)]
    masks = ti.gaussian_pyramid(mask.float(), levels, dim=HWC)
    mixed = [a.lerp(b, weight) for a, b, weight in zip(*bands, masks, strict=True)]
    return ti.collapse_pyramid(mixed, dim=HWC, out_dtype=torch.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.blend", description=__doc__)
    add_output(parser, "blend.png")
    options = parser.parse_args()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    cat = torch.from_numpy(skimage.data.chelsea()).to(device)
    height, width, _ = cat.shape
    coffee = torch.from_numpy(skimage.data.coffee()).to(device)[:height, 60 : 60 + width]
    mask = (torch.arange(width, device=device) > width // 2).view(width, 1).expand(height, -1, -1)

    picture = torch.cat([torch.where(mask, coffee, cat), blend(cat, coffee, mask)], 1)
    imsave(options.output, picture.cpu().numpy())
    print(f"Wrote {options.output}: a plain cut on the left, the blend on the right")


if __name__ == "__main__":
    main()
