"""The filters in ONNX Runtime, beside convolutions. All are exported with dynamic sizes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor

import torch_imgops as ti

from .. import peers
from ..workload import OURS
from .timing import Row, timed

SIZE = 720, 1280
_TAPS = (torch.tensor([1.0, 4, 6, 4, 1]) / 16).repeat(3, 1, 1, 1)


class _Call(torch.nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


def _separable_pyr_down(x: Tensor) -> Tensor:
    rows = F.conv2d(F.pad(x, (2, 2, 2, 2), mode="reflect"), _TAPS.mT, stride=(2, 1), groups=3)
    return F.conv2d(rows, _TAPS, stride=(1, 2), groups=3)


def _transposed_pyr_up(x: Tensor) -> Tensor:
    padded = F.pad(F.pad(x, (1, 0, 1, 0), mode="reflect"), (0, 1, 0, 1), mode="replicate")
    weight = 4 * _TAPS * _TAPS.mT
    return F.conv_transpose2d(padded, weight, stride=2, padding=4, output_padding=1, groups=3)


def _in_runtime(function: Callable[[Tensor], Tensor], x: Tensor) -> Callable[[], Any]:
    sizes = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),)
    example = (torch.rand(2, 3, 20, 30),)
    program = torch.onnx.export(
        _Call(function).eval(), example, dynamic_shapes=sizes, verbose=False
    )
    assert program
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    return partial(session.run, None, {"x": x.numpy()})


def filters(seconds: float) -> Iterator[Row]:
    x = torch.rand(1, 3, *SIZE)
    convolutions = {
        "pyr_up": {
            "one convolution: shuffled": peers.shuffle_pyr_up(x),
            "one convolution: transposed": _transposed_pyr_up,
        },
        "pyr_down": {
            "one convolution": peers.conv_pyr_down(x),
            "one for each axis": _separable_pyr_down,
        },
    }
    for op, forms in convolutions.items():
        calls = {OURS: _in_runtime(getattr(ti, op), x)}
        calls |= {name: _in_runtime(f, x) for name, f in forms.items()}
        for call in calls.values():
            torch.testing.assert_close(torch.from_numpy(call()[0]), getattr(ti, op)(x))
        yield timed(op, x.dtype, calls, seconds)
