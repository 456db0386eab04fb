"""Writes what users can store with a release, and the results that the release gave for it.

Run it once for each format version, with that release first on the path and the oldest torch
that is supported, whose files every later torch reads. Add what is new in that release first.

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
COMPARISONS = ["absdiff_sum", "absdiff_mean", "absdiff_max"]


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


def whole_jobs(x, y):
    return (
        ti.blend(x, y, y[:, :1] > 0, 3),
        ti.blend_stack(x, y.sigmoid(), 2, out_dtype=torch.float64),
        ti.collapse_pyramid(
            [40 * band for band in ti.laplacian_pyramid(x, 2)], out_dtype=torch.int8
        ),
        ti.laplacian_loss(x, y, 3, penalty="charbonnier", eps=0.5, reduction="none"),
        *(getattr(ti, name)(x, other, (1, 3)) for name in COMPARISONS for other in (y, 0.25)),
        *(ti.absdiff_count(x, other, 0.5, 1) for other in (y, 0.25)),
        ti.amax(x, 0),
        ti.amin(x, (2, 3), keepdim=True),
    )


def masked_losses(x, y, loss=ti.laplacian_loss):
    known = y.detach()[:, :1]
    return (
        loss(x, y, 3, mask=known > 0),
        loss(x, y, 2, weights=(1, 0.5), mask=known.relu(), penalty="l2", reduction="none"),
    )


def other_filters(x, y):
    options = {"border": ("circular", "symmetric"), "center": 0.4}
    return (
        ti.scale_bands(x, (2, 0.5, 1)),
        ti.scale_bands(x, y[0, 0, 0, :2], **options),
        ti.fill_holes(x, y[:, :1] > 0),
        ti.pyr_up(ti.pyr_down(x, **options), border="replicate"),
        ti.collapse_pyramid(ti.laplacian_pyramid(x, 3, **options)),
        ti.blend(y, x, x.sigmoid(), 3, **options),
        ti.laplacian_loss(x, y, 3, mask=5 * y.detach().relu(), **options),
        ti.laplacian_loss(x, y, 3, mask=5 * y.detach().relu(), mask_mode="sampled"),
    )


def stitched(x, y):
    return (ti.stitch([x, y], [(0, 0), (2, 8)], 2),)


def gradient(function, x, y):
    x = x.detach().requires_grad_()
    results = [z for z in function(x, y) if z.requires_grad]
    return torch.autograd.grad(sum(z.square().sum() for z in results), x)


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, y):
        return self.function(x, y)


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
    programs, traces = {}, {}
    for prefix, exported, traced in [
        ("", with_out, every_function),
        ("jobs-", whole_jobs, whole_jobs),
        ("masked-", masked_losses, masked_losses),
        ("filters-", other_filters, other_filters),
    ]:
        plain = torch.export.export(Model(exported), inputs, dynamic_shapes=any_size)
        backward = make_fx(lambda x, y: gradient(traced, x, y))(*inputs)  # noqa: B023
        programs[f"{prefix}plain"] = plain
        programs[f"{prefix}decomposed"] = plain.run_decompositions()
        programs[f"{prefix}backward"] = torch.export.export(backward, inputs)
        traces[f"{prefix}fx"] = torch.fx.symbolic_trace(Model(traced)), inputs
    programs["stitch"] = torch.export.export(Model(stitched), inputs)
    programs["stitch-decomposed"] = programs["stitch"].run_decompositions()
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
        "masked-module": (ti.nn.LaplacianLoss(3, penalty="l2"), (x, y, y[:, :1] > 0)),
        "transforms.RandomBandGain": (transforms.RandomBandGain((1.5, 1.5), 3), (pixels,)),
        "per_sample": (transforms.RandomBandGain((1.5, 1.5), 3, per_sample=True), (x,)),
        "border": (ti.nn.PyrDown(border=("reflect", "circular"), center=0.5), (x,)),
        "sampled-module": (ti.nn.LaplacianLoss(3, mask_mode="sampled"), (x, y, y.relu())),
        "scale_bands": (ti.scale_bands, (pixels, (2, 1))),
        "fill_holes": (ti.fill_holes, (x, y > 0)),
        "stitch": (ti.stitch, ([pixels, pixels], [(0, 0), (0, 0)], 2)),
        "blend": (ti.blend, (x, y, y > 0, 3)),
        "blend_stack": (ti.blend_stack, (x, y.sigmoid(), 3)),
        **{name: (getattr(ti, name), inputs) for name in COMPARISONS},
        "absdiff_count": (ti.absdiff_count, (x, y, 0.5)),
        **{name: (getattr(ti, name), (pixels, 0)) for name in ("amax", "amin")},
        **traces,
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
