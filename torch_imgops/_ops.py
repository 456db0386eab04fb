"""Registers the ops with the dispatcher. Users' saved programs depend on these schemas."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import _autograd, _run
from ._rules import pointwise, pyramid

POINTWISE = ("absdiff", "maximum", "minimum", "fmax", "fmin")

_library = torch.library.Library("torch_imgops", "DEF")
ops = torch.ops.torch_imgops


def _register(
    schema: str, run: Callable[..., Any], fake: Callable[..., Any], autograd: Callable[..., Any]
) -> None:
    name = schema.partition("(")[0]
    packet, _, overload = name.partition(".")
    _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(getattr(ops, packet), overload or "default")
    _library.impl(name, run, "CompositeExplicitAutograd")
    _library.impl(name, partial(autograd, op), "Autograd")
    torch.library.register_fake(op, fake, lib=_library)


def _register_pointwise(name: str) -> None:
    def fake(input: Tensor, other: Tensor | float, out_dtype: torch.dtype | None = None) -> Tensor:
        return pointwise.prepare(name, input, other, out_dtype).out

    def run_out(input: Tensor, other: Tensor | float, out: Tensor) -> None:
        _run.pointwise(name, input, other, out)

    def fake_out(input: Tensor, other: Tensor | float, out: Tensor) -> None:
        pointwise.prepare(name, input, other, out=out)

    options = ", *, ScalarType? out_dtype=None" if name == "absdiff" else ""
    for overload, other in (("", "Tensor other"), (".Scalar", "Scalar other")):
        _register(
            f"{name}{overload}(Tensor input, {other}{options}) -> Tensor",
            partial(_run.pointwise, name),
            fake,
            _autograd.functional,
        )
        # It returns nothing because torch.compile cannot trace a custom op that returns its `out`.
        _register(
            f"_{name}_out{overload}(Tensor input, {other}, Tensor(a!) out) -> ()",
            run_out,
            fake_out,
            partial(_autograd.writing_out, name),
        )


for _name in POINTWISE:
    _register_pointwise(_name)

_register(
    'pyr_up(Tensor input, SymInt[]? size=None, *, int[] dim=[-2, -1], str rounding="half_up")'
    " -> Tensor",
    _run.pyr_up,
    lambda *args, **options: pyramid.prepare_pyr_up(*args, **options).out,
    _autograd.functional,
)
