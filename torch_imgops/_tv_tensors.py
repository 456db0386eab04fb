"""Lets the public functions take torchvision's tensors, and give images back as such.

torchvision refuses a call with two kinds of them, and gives plain tensors for one. Its transforms
then skip such a result in silence. It is never imported here: a program that has none needs none.
"""

import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn import Parameter

_MODULE = "torchvision.tv_tensors"
_VIDEO_AXES = 4
_KEEPS_KINDS = torch.__version__ < "2.14"


def _is_any(value: Any, *kinds: str) -> bool:
    # Once Dynamo has seen a module missing, every import makes it compile the caller again.
    if not isinstance(value, Tensor) or type(value) is Parameter:
        return False
    module = sys.modules.get(_MODULE)
    return module is not None and isinstance(value, tuple([getattr(module, x, ()) for x in kinds]))


def plain(value: Any) -> Any:
    """Return a tv_tensor as a plain tensor, and anything else as it is."""
    if type(value) is Tensor or not _is_any(value, "TVTensor"):
        return value
    # Dynamo refuses the usual way, but any op on a tv_tensor gives a plain one too.
    return value[...] if is_dynamo_compiling() else value.as_subclass(Tensor)


def plain_beside(leader: Any, value: Any) -> Any:
    """Return `plain` of a value that goes into one op with the ``leader``, which may be written to.

    Before torch 2.14 a compiled graph gives an op its inputs as they came, and torchvision refuses
    two kinds. So there another kind than the leader's, or else than an image, is copied.
    """
    if type(value) is Tensor or not (_KEEPS_KINDS and is_dynamo_compiling()):
        return plain(value)
    kind = type(leader).__name__ if _is_any(leader, "TVTensor") else "Image"
    if not _is_any(value, "TVTensor") or _is_any(value, kind):
        return plain(value)
    return plain(value)[None].flip(-1).flip(-1)[0]  # Inductor would drop a clone


def _image_among(arguments: Iterable[Any]) -> Tensor | None:
    """Return the image or video with the most axes."""
    image = None
    for x in arguments:
        if type(x) is not Tensor and _is_any(x, "Image", "Video"):
            image = x if image is None or x.dim() > image.dim() else image
    return image


def like(result: Tensor, *arguments: Any) -> Tensor:
    """Return ``result`` as an image or a video, if one of the arguments is."""
    if (image := _image_among(arguments)) is None:
        return result
    if result.dim() < _VIDEO_AXES and _is_any(image, "Video"):  # its frames were merged
        kind: type[Tensor] = sys.modules[_MODULE].Image
        return result.as_subclass(kind)
    return as_kind_of(image, result)


def as_kind_of(model: Tensor, values: Tensor) -> Tensor:
    """Return ``values`` in the class of a tv_tensor, without its attributes."""
    kind = type(model)
    if is_dynamo_compiling():  # it takes only a class that it can look up again
        kind = getattr(sys.modules[kind.__module__], kind.__name__, kind)
    return values.as_subclass(kind)


def like_if_pixels_stay(result: Tensor, dim: Any, *arguments: Any) -> Tensor:
    """Return a reduction's result as an image, if it leaves the last two axes."""
    if _image_among(arguments) is None or not dim:
        return result
    rank = max([x.dim() for x in arguments if isinstance(x, Tensor)])
    return like(result, *arguments) if max([axis % rank for axis in dim]) < rank - 2 else result
