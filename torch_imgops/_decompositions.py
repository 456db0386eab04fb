"""The public `decompositions`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ._core.symbolic import lowering
from ._runtime.op import DEFINITIONS
from ._runtime.torch_private import trace_for_any_size


def decompositions() -> Any:
    """Return torch's default table for ``run_decompositions``, with an entry for each of our ops.

    A program that is lowered by it holds only core ATen operators and keeps its dynamic sizes. So
    it runs without this package, as from C++ or ExecuTorch, but many times as slowly. Integer
    pyramids keep every bit. For `fill_holes`, a dynamic side needs a bound.

    Example:
        >>> import torch_imgops as ti
        >>> program = torch.export.export(ti.nn.PyrUp(), (torch.ones(1, 2, 2),))
        >>> "torch_imgops" in str(program.run_decompositions(decompositions()).graph)
        False
    """
    table = torch.export.default_decompositions()
    for op, definition in DEFINITIONS.items():
        table[op] = partial(_lowered, str(op), definition)
    return table


def _lowered(name: str, definition: Callable[..., Any] | None, *args: Any, **options: Any) -> Any:
    if definition is None:
        raise NotImplementedError(
            f"decompositions: {name} belongs to a backward pass, which has no form in core ATen; "
            "export the forward alone"
        )
    with lowering():
        return trace_for_any_size(definition, *args, **options)
