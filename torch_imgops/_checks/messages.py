"""Shows a wrong argument in an error message."""

import reprlib
from typing import Any


class _Brief(reprlib.Repr):
    def repr1(self, x: Any, level: int) -> str:
        if isinstance(shape := getattr(x, "shape", None), tuple) and shape:
            return f"{type(x).__name__} of shape {tuple(shape)}"
        return super().repr1(x, level)


def shown(value: Any) -> str:
    """Return its repr, cut short. A tensor or an array shows its shape in place of its values."""
    return _Brief().repr(value)
