"""NVIDIA's NPP through ctypes. It has no batches, so a batch goes in as one tall image."""

import ctypes
import ctypes.util
import functools
from collections.abc import Callable
from ctypes import c_float, c_int, c_size_t, c_uint, c_void_p

import torch
from torch import Tensor

from .peers import memory_format

_SUFFIXES = {torch.uint8: "8u", torch.float32: "32f"}
_NORM_SUFFIXES = _SUFFIXES | {torch.uint16: "16u"}
_BORDER_MIRROR = 4


class _Pair(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int))


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("device", c_int),
        ("multiprocessors", c_int),
        ("threads_per_multiprocessor", c_int),
        ("threads_per_block", c_int),
        ("shared_memory_per_block", c_size_t),
        ("major", c_int),
        ("minor", c_int),
        ("stream_flags", c_uint),
        ("reserved", c_int),
    )


@functools.cache
def _library(name: str) -> ctypes.CDLL | None:
    path = ctypes.util.find_library(name)
    return ctypes.CDLL(path) if path else None


def supports(x: Tensor) -> bool:
    return x.is_cuda and x.dtype in _SUFFIXES and _library("nppif") is not None


def _function(library: str, name: str) -> Callable[..., None]:
    function = getattr(_library(library), name)
    gpu = torch.cuda.get_device_properties()
    context = _StreamContext(
        torch.cuda.current_stream().cuda_stream,
        torch.cuda.current_device(),
        gpu.multi_processor_count,
        gpu.max_threads_per_multi_processor,
        1024,
        gpu.shared_memory_per_block,
        gpu.major,
        gpu.minor,
    )

    def call(*arguments: object) -> None:
        if status := function(*arguments, context):
            raise RuntimeError(f"{name} returned status {status}")

    return call


def _image(x: Tensor, row_length: int) -> tuple[c_void_p, int]:
    return c_void_p(x.data_ptr()), row_length * x.itemsize


def pyr_up(like: Tensor) -> Callable[[Tensor], Tensor]:
    """GaussPyramidLayerUp, which is not OpenCV's filter."""
    n, c, h, w = like.shape
    channels = 1 if like.is_contiguous() else c
    rows = n * c * h // channels
    name = f"nppiFilterGaussPyramidLayerUpBorder_{_SUFFIXES[like.dtype]}_C{channels}R_Ctx"
    upsample = _function("nppif", name)
    taps = torch.tensor([1, 4, 6, 4, 1], device=like.device) / 16

    def call(x: Tensor) -> Tensor:
        shape = (n, c, 2 * h, 2 * w)
        out = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=memory_format(x))
        source = (*_image(x, w * channels), _Pair(w, rows), _Pair(0, 0))
        target = (*_image(out, 2 * w * channels), _Pair(2 * w, 2 * rows))
        upsample(*source, *target, c_float(2), len(taps), c_void_p(taps.data_ptr()), _BORDER_MIRROR)
        return out

    return call


def absdiff(like: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    subtract = _function("nppial", f"nppiAbsDiff_{_SUFFIXES[like.dtype]}_C1R_Ctx")
    width = like.shape[-1]

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = torch.empty_like(a)
        images = (*_image(a, width), *_image(b, width), *_image(out, width))
        subtract(*images, _Pair(width, a.numel() // width))
        return out

    return call


def has_norms(x: Tensor) -> bool:
    return x.is_cuda and x.dtype in _NORM_SUFFIXES and _library("nppist") is not None


def norm(name: str, like: Tensor, *, per_frame: bool) -> Callable[[Tensor, Tensor], Tensor]:
    """NormDiff, for ``absdiff_sum`` or ``absdiff_max``. Each result takes a call."""
    kind, suffix = "L1" if name == "absdiff_sum" else "Inf", _NORM_SUFFIXES[like.dtype]
    count, width = len(like) if per_frame else 1, like.shape[-1]
    size, scratch_bytes = _Pair(width, like.numel() // count // width), c_size_t()
    ask_for_scratch = _function("nppist", f"nppiNormDiff{kind}GetBufferHostSize_{suffix}_C1R_Ctx")
    ask_for_scratch(size, ctypes.byref(scratch_bytes))
    scratch = torch.empty(scratch_bytes.value, dtype=torch.uint8, device=like.device)
    reduce = _function("nppist", f"nppiNormDiff_{kind}_{suffix}_C1R_Ctx")
    dtype = like.dtype if kind == "Inf" or like.is_floating_point() else torch.int64

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = torch.empty(count, dtype=torch.float64, device=a.device)
        for i in range(count):
            first, second, result = (
                c_void_p(x.data_ptr() + i * x.nbytes // count) for x in (a, b, out)
            )
            step = width * a.itemsize
            reduce(first, step, second, step, size, result, c_void_p(scratch.data_ptr()))
        return (out if per_frame else out[0]).to(dtype)

    return call
