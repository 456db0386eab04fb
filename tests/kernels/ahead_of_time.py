"""Compiles the kernels of sample calls for one GPU, which need not be present.

Run as a program, since a process that interprets Triton cannot compile it. Prints, as JSON, what
the machine code of each call does.
"""

import json
import re
import sys
from functools import partial

import torch
from triton.backends.compiler import GPUTarget

import torch_imgops as ti
from tests.ranges import in_range
from tests.support import FLOATS, leaf, short
from torch_imgops import triton_kernels
from torch_imgops._runtime import selection
from torch_imgops.triton_kernels.driver import size_of_parameters
from torch_imgops.triton_kernels.launch import Launch

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "sm_100": GPUTarget("cuda", 100, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}


def image(dtype, channels=1, width=64):
    return torch.empty(2, 16, width, channels, dtype=dtype).permute(0, 3, 1, 2)


FORMS = [
    {"mask": image(torch.bool, 1, 16), "penalty": "charbonnier", "mask_mode": "sampled"},
    {"mask": image(torch.int64, 1, 16), "reduction": "none", "mask_mode": "sampled"},
    {"penalty": "l2", "reduction": "none"},
    {"mask": image(torch.bool, 1, 16)},
]


def backward(op, *inputs):
    result = op(*map(leaf, inputs))
    result.backward(torch.empty_like(result))


def sample_calls():
    """Of each call, the last kernel is compiled. "dense" ones should have wide accesses."""
    for dtype in [torch.float16, torch.float32]:
        x, kind = image(dtype), short(dtype)
        yield f"dense absdiff gradients {kind}", backward, ti.absdiff, x, x
        yield f"dense planar adjoint {kind}", backward, ti.pyr_up, x
        yield f"dense interleaved adjoint {kind}", backward, ti.pyr_up, image(dtype, 3)
        yield f"dense features adjoint {kind}", backward, ti.pyr_up, image(dtype, 32)
    yield "dense planar spread", backward, ti.pyr_down, image(torch.float32)
    yield "dense planar down", ti.pyr_down, image(torch.uint8)
    yield "dense features down", ti.pyr_down, image(torch.bfloat16, 32)
    yield "odd down", ti.pyr_down, image(torch.int32, 3, 5)
    x, rgb = image(torch.uint8), image(torch.float32, 3)
    yield "dense levels", ti.laplacian_pyramid, image(torch.float16), 2
    yield "dense RGB levels", ti.laplacian_pyramid, rgb, 2
    yield "dense collapsed levels", ti.collapse_pyramid, [x.short(), x[..., ::2, ::2].short()]
    yield "dense loss gradient", backward, ti.laplacian_loss, rgb, rgb
    for kind in (torch.bool, torch.float32):
        masked = partial(ti.laplacian_loss, mask=image(kind), reduction="none", mask_mode="sampled")
        yield f"dense loss gradient, {short(kind)} mask", backward, masked, rgb, rgb
    yield "dense blended levels", ti.blend, x, x, image(torch.float32), 2
    yield "dense merged levels", ti.blend_stack, rgb, image(torch.bool), 2
    yield "dense scaled levels", ti.scale_bands, x, (2, 1)
    yield "dense filled levels", ti.fill_holes, x, image(torch.bool)
    fill = partial(ti.fill_holes, valid=image(torch.bool))
    yield "dense filled levels' gradient", backward, fill, rgb
    yield "holes' gradient of half RGB", backward, fill, image(torch.half, 3)
    ring = {"border": "circular"}
    yield "dense planar down, circular", partial(ti.pyr_down, **ring), x
    yield "dense levels, circular", partial(ti.laplacian_pyramid, **ring), rgb, 2
    yield "odd spread, circular", backward, partial(ti.pyr_down, **ring), image(torch.half, 1, 5)
    odd = image(torch.float32, 1, 21)
    yield "odd loss gradient, circular", backward, partial(ti.laplacian_loss, **ring), odd, odd
    yield "odd down, symmetric", partial(ti.pyr_down, border="symmetric", center=0.4), odd
    for op in (ti.pyr_down, ti.pyr_up):
        yield f"dense planar {op.__name__}, zeros", partial(op, border="zeros"), x
    yield "word down, zeros", partial(ti.pyr_down, border="zeros"), image(torch.uint8, 1, 21)
    blur = partial(ti.pyr_down, border="zeros", center=0.5)
    yield "dense features spread, tent", backward, blur, image(torch.bfloat16, 32)
    yield "word levels", ti.laplacian_pyramid, image(torch.int16, 1, 21), 2
    yield "word blend", ti.blend, *[image(torch.half, 1, 21)] * 2, image(torch.bool, 1, 21), 2
    yield "dense two levels", ti.scale_bands, rgb, (2, 1, 1)
    yield "two levels by words", ti.scale_bands, image(torch.int8, 3, 21), (2, 1, 1)
    yield "feature levels", ti.laplacian_pyramid, image(torch.bfloat16, 8), 2
    yield "odd levels", ti.laplacian_pyramid, image(torch.float64, 5, 7), 2
    yield (
        "rounded levels",
        partial(ti.collapse_pyramid, out_dtype=torch.uint64),
        [rgb, rgb[..., ::2, ::2]],
    )
    yield "odd adjoint", backward, ti.pyr_up, image(torch.float64, 1, 5), (33, 9)
    yield "minimum gradient", backward, ti.minimum, image(torch.bfloat16), 0.5
    yield "fmin gradients", backward, ti.fmin, image(torch.float64), image(torch.bfloat16)[0]
    for dtype in [torch.uint8, torch.float16, torch.float32]:
        x, kind = image(dtype), short(dtype)
        yield f"dense absdiff {kind}", ti.absdiff, x, x
        yield f"dense maximum {kind}", ti.maximum, x.flatten()[:-1], x.flatten()[:-1]
        yield f"dense rows {kind}", ti.fmin, x[..., 16:48], x[..., :32]
        yield f"dense planar {kind}", ti.pyr_up, x
        yield f"dense interleaved {kind}", ti.pyr_up, image(dtype, 3)
        yield f"dense features {kind}", ti.pyr_up, image(dtype, 32)
    for dtype in [torch.bool, torch.int8, torch.uint16, torch.int32, torch.uint64, *FLOATS]:
        x, kind = image(dtype, 3, 131), short(dtype)
        yield f"crop {kind}", ti.absdiff, x[..., 1:], x[..., :-1]
        yield f"per channel {kind}", ti.fmax, x, x[0, :, :1, :1]
        yield f"number {kind}", ti.minimum, x, 3
    for dtype in [torch.int8, torch.uint16, torch.int32, torch.bfloat16, torch.float64]:
        yield f"odd {short(dtype)}", ti.pyr_up, image(dtype, 1, 5), (33, 9)
    yield "five channels", lambda x: ti.pyr_up(x, rounding="half_even"), image(torch.int16, 5)
    yield "integer beside bfloat16", ti.absdiff, image(torch.int32), image(torch.bfloat16)
    yield "65 bits", lambda x: ti.absdiff(x, 2**63, out_dtype=torch.half), image(torch.int64)
    yield from reductions()
    far = torch.empty_strided((2, 4, 128), (2**31, 128, 1), dtype=torch.uint8)
    yield "64-bit pyr_up", ti.pyr_up, far
    yield "64-bit levels", ti.laplacian_pyramid, far, 3
    yield "64-bit collapse", ti.collapse_pyramid, [far[..., :8], far[:, :2, :4]]
    yield "64-bit absdiff", ti.absdiff, far, 0.5
    yield "64-bit count", ti.absdiff_count, far, 2**64 - 1, 9


def reductions():
    """Those that are "shuffled" must combine lanes without going through memory one by one."""
    for dtype in [torch.uint8, torch.float16, torch.float32]:
        x, rgb, kind = image(dtype), image(dtype, 3), short(dtype)
        yield f"dense reduction, shuffled sum {kind}", ti.absdiff_mean, x, x, (1, 2, 3)
        yield f"dense reduction, shuffled count {kind}", ti.absdiff_count, x, 1, 2, (1, 2, 3)
        yield f"dense reduction, shuffled extreme {kind}", ti.amin, x
        yield f"dense reduction over channels {kind}", ti.absdiff_max, rgb, rgb, 1
        yield f"dense reduction over frames {kind}", ti.amax, x, 0
        yield f"shuffled total {kind}", ti.absdiff_sum, rgb, rgb, (2, 3)
    for dtype in [
        torch.bool,
        torch.int8,
        torch.uint32,
        torch.uint64,
        torch.bfloat16,
        torch.float64,
    ]:
        x, kind = image(dtype, 1, 131), short(dtype)
        yield f"extreme of crops {kind}", ti.absdiff_max, x[..., 1:], x[..., :-1], 3
        yield f"extreme of short rows {kind}", ti.amin, x[..., :5], 2
    x = image(torch.uint8, 4)
    yield "dense reduction, shuffled by channel", ti.absdiff_sum, x, x, (2, 3)


def few_calls():
    """One cheap variant of each kernel."""
    x = image(torch.float32, 8)
    yield "flat", ti.absdiff, x, x
    yield "rows", ti.fmin, x[..., 16:48], x[..., :32]
    yield "gradient", backward, ti.maximum, x, x
    for op in (ti.pyr_up, ti.pyr_down):
        yield op.__name__, op, x
        yield f"{op.__name__} adjoint", backward, op, x
    yield "gaussian", ti.gaussian_pyramid, image(torch.float32), 2
    yield "laplacian", ti.laplacian_pyramid, x, 2
    yield "by words", ti.gaussian_pyramid, image(torch.uint8, 1, 21), 2
    yield "collapse", ti.collapse_pyramid, [x, x[..., ::2, ::2]]
    yield "band", partial(torch.ops.torch_imgops._pyr_up_add, x[..., ::2, ::2], x, (2, 3), True)
    yield "blend", ti.blend, x, x, x, 2
    yield "two levels", ti.blend, *[image(torch.uint8, 1, 21)] * 2, image(torch.bool, 1, 21), 3
    yield "blend_stack", ti.blend_stack, x, x, 2
    yield "scale_bands", ti.scale_bands, x, torch.ones(2, 8, 1, 1)
    yield "fill_holes", ti.fill_holes, x, x > 0
    yield "holes' gradient", backward, partial(ti.fill_holes, valid=x > 0), x
    yield "image gradients", backward, lambda a: ti.blend(a, x, x, 1), x
    yield "band dots", backward, lambda m: ti.blend(x, x, m, 1), x[:, :1]
    yield "weights' gradient", backward, lambda w: ti.blend_stack(x, w, 1), x[:, :1]
    yield "scaled gradient", backward, lambda a: ti.scale_bands(a, (2, 1)), x
    yield "gains' gradient", backward, partial(ti.scale_bands, x), torch.ones(2)
    gradient = torch.ops.torch_imgops._pyramid_backward
    yield "laplacian gradient", gradient, [x, x[..., ::2, ::2]], (2, 3), True
    tiny = x[..., :2, :2]
    yield "collapse gradient", torch.ops.torch_imgops._collapse_backward, tiny, 2, (2, 3)
    yield "loss", ti.laplacian_loss, x, x
    yield "reduction", ti.absdiff_sum, x[0, 0], 1
    yield "means", partial(ti.laplacian_loss, reduction="none"), x, x


def access_widths(ptx, instruction):
    accesses = re.findall(rf"\b{instruction}\.global\S*?(?:\.v(\d))?\.[bfsu](\d+)\s", ptx)
    return sorted({int(count or 1) * int(bits) // 8 for count, bits in accesses})


def describe(kernel, target):
    compiled = kernel.variant.compile(target)
    ptx = compiled.asm.get("ptx", "")
    return {
        "name": compiled.name,
        "binary bytes": len(compiled.kernel),
        "parameter bytes": size_of_parameters(ptx, "".join(kernel.codes.values())),
        "loads": access_widths(ptx, "ld"),
        "stores": access_widths(ptx, "st"),
        # Triton 3.5 flushes in a root, but Charbonnier's adds a normal number to a square first.
        "flushes subnormals": ".ftz" in ptx.replace("sqrt.rn.ftz", ""),
        "skips float32": bool(re.search(r"cvt\.rn\.b?f16\.[su](32|64)", ptx)),
        "atomics": bool(re.search(r"\b(atom|red)\.", ptx)),
        "warp operations": sorted({*re.findall(r"\b(shfl|redux)\.sync", ptx)}),
    }


def main(target, *, few):
    kernels = []
    limits = triton_kernels.Limits(large_image=2**7, small_level=2**7)  # to reach every kernel
    selection.for_device = lambda device: triton_kernels.TritonBackend(limits)
    Launch.bind = lambda launch, device: lambda *data: kernels.append(launch.kernel)
    if target.backend == "hip":
        torch.version.hip = "any"
    report = {}
    for name, function, *arguments in few_calls() if few else sample_calls():
        function(*arguments)
        report[name] = describe(kernels.pop(), target)
    kernels.clear()
    backward(ti.laplacian_loss, image(torch.float16, 1, 16), image(torch.float32, 1, 16), 3)
    if not few:
        x = image(torch.float32, 1, 16)
        for form in FORMS:
            backward(partial(ti.laplacian_loss, **form), x, x, 3)
        backward(partial(ti.laplacian_loss, **FORMS[0]), x.double(), x, 3)
    tiny = image(torch.float64, 1, 5)
    ti.blend_stack(tiny, tiny[0], 3)
    if not few:  # Triton 3.6's LLVM has aborted on such pixels
        rgb, across = image(torch.float16, 3), torch.empty(2, 1, 64, 16).mT
        backward(partial(ti.blend, levels=2), rgb, rgb, across)
        backward(partial(ti.blend_stack, levels=2), rgb, across)
        backward(ti.scale_bands, rgb, torch.ones(2, 2, 1, 1, 1))
    stitch = partial(ti.stitch, offsets=[(0, 0), (3, 60)], levels=3)
    backward(stitch, torch.empty(2, 96, 96))
    in_range(image(torch.float16), [2.0, 1.0, 1.0])
    if not few:
        stitch(image(torch.uint8, 3), valid=image(torch.bool))
        backward(partial(stitch, levels=1), image(torch.float64, 5))
    for i, kernel in enumerate(dict.fromkeys(kernels)):
        report[f"step {i} of the whole jobs"] = describe(kernel, target)
    print(json.dumps(report))


if __name__ == "__main__":
    main(TARGETS[sys.argv[1]], few="--few" in sys.argv)
