"""Writes what users can store with a release, and the results that the release gave for it.

Run it once for each format version, with that release first on the path and the oldest torch
that is supported, whose files every later torch reads:

    PYTHONPATH=RELEASE python tests/stored/write.py tests/stored/COMMIT
"""

import pickle
import sys
from pathlib import Path

import torch
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

import torch_imgops as ti
from torch_imgops import transforms

POINTWISE = ["absdiff", "maximum", "minimum", "fmax", "fmin"]


def every_function(x, y):
    band, *rest = ti.laplacian_pyramid(x, 3)
    return (
        *(getattr(ti, name)(x, other) for name in POINTWISE for other in (y, 0.25)),
        ti.absdiff(x, y, out_dtype=torch.float64),
        ti.pyr_up(ti.pyr_down(x), x.shape[-2:]),
        ti.pyr_up(x, dim=(1, 3), rounding="half_even"),
        ti.gaussian_pyramid(x, 3)[-1],
        ti.collapse_pyramid([2 * band, *rest]),
        ti.laplacian_loss(x, y, 3, weights=(1, 2, 0.5)),
    )


def with_out(x, y):
    written = (
        getattr(ti, name)(x, other, out=torch.empty_like(x))
        for name in POINTWISE
        for other in (y, 0.25)
    )
    return *every_function(x, y), *written


def gradient(x, y):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(sum(z.square().sum() for z in every_function(x, y)), x)


class Model(torch.nn.Module):
    def forward(self, x, y):
        return with_out(x, y)


def save_program(program, path):
    for node in program.graph.nodes:
        for key in ("stack_trace", "from_node"):  # they name the writer's folders
            node.meta.pop(key, None)
    torch.export.save(program, path)


def main(folder):
    folder.mkdir()
    torch.manual_seed(0)
    x, y = inputs = tuple(torch.randn(shape) for shape in [(2, 2, 9, 12)] * 2)
    pixels = torch.randint(256, (3, 7, 10), dtype=torch.uint8)

    any_size = [{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}] * 2
    plain = torch.export.export(Model(), inputs, dynamic_shapes=any_size)
    programs = {
        "plain": plain,
        "decomposed": plain.run_decompositions(),
        "backward": torch.export.export(make_fx(gradient)(*inputs), inputs),
    }
    calls = {f"{name}.pt2": (inputs, p.module()(*inputs)) for name, p in programs.items()}
    for name, program in programs.items():
        save_program(program, folder / f"{name}.pt2")

    pickled = {
        "nn.PyrUp": (ti.nn.PyrUp((3, 25), dim=(1, 3), rounding="half_even"), (x,)),
        "nn.PyrDown": (ti.nn.PyrDown(dim=(1, 2), rounding="half_even"), (pixels,)),
        "nn.LaplacianLoss": (ti.nn.LaplacianLoss(3, weights=(1, 2, 0), dim=(3, 2)), inputs),
        "transforms.PyrUp": (transforms.PyrUp(rounding="half_even"), (pixels,)),
        "transforms.PyrDown": (transforms.PyrDown(), (pixels,)),
        "gaussian_pyramid": (ti.gaussian_pyramid, (pixels, 3)),
        "laplacian_pyramid": (ti.laplacian_pyramid, (pixels, 3)),
        "collapse_pyramid": (ti.collapse_pyramid, (ti.laplacian_pyramid(pixels, 3),)),
        "laplacian_loss": (ti.laplacian_loss, inputs),
        "fx": (torch.fx.symbolic_trace(every_function), inputs),
    }
    for prefix, module in {"": ti, "reference.": ti.reference}.items():
        pickled |= {prefix + name: (getattr(module, name), (x, y)) for name in POINTWISE}
        pickled |= {prefix + n: (getattr(module, n), (pixels,)) for n in ("pyr_up", "pyr_down")}
    calls |= {name: (args, function(*args)) for name, (function, args) in pickled.items()}
    pickles = {name: pickle.dumps(function) for name, (function, _) in pickled.items()}
    (folder / "pickles.pkl").write_bytes(pickle.dumps(pickles))
    torch.save(calls, folder / "calls.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
