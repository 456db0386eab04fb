"""Turns the dispatcher's arguments into an op's record, and back."""

import dataclasses
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any, Generic, TypeVar

from .._core.calls import Call
from .torch_private import Operator, arguments_of

CallT = TypeVar("CallT", bound=Call)


class Signature(Generic[CallT]):
    """Maps a schema to its record. ``numbers`` names the floats that no plan depends on."""

    def __init__(self, op: Operator, kind: type[CallT], numbers: Collection[str] = ()) -> None:
        self.kind, self.names = kind, [x.name for x in dataclasses.fields(kind)]  # type: ignore[arg-type]
        # This is strict, so an option that only one of the two has fails the import.
        arguments = dict(zip(self.names, arguments_of(op), strict=True))
        self._positional = [name for name, x in arguments.items() if not x.kwarg_only]
        defaults = {name: _hashable(x.default_value) for name, x in arguments.items()}
        self._defaults = tuple(defaults[name] for name in self._positional)
        self._keywords = {name: defaults[name] for name, x in arguments.items() if x.kwarg_only}
        types = {name: str(x.type) for name, x in arguments.items()}
        tensors = [name for name in self.names if "Tensor" in types[name]]
        others = [name for name in self.names if name in numbers or types[name] == "number"]
        self.operands = _getter([name for name in self.names if name in tensors + others])
        self.options = _getter([name for name in self.names if name not in tensors + others])
        # The operands again: those that are tensors in this call, and the others.
        optional = [name for name in tensors if "Optional" in types[name]]
        fields = self.tensors = _getter(tensors)
        if optional and any(types[name] == "List[Tensor]" for name in tensors):
            self.tensors = kind.tensors
        elif optional:
            self.tensors = lambda call: [x for x in fields(call) if x is not None]
        elif types[tensors[0]] != "Tensor":  # all come in one list
            self.tensors = attrgetter(*tensors)
        self.others = _getter(others + optional) if others + optional else None

    def bind(self, *args: Any, **options: Any) -> CallT:
        """Return the call's record, with the defaults that the dispatcher leaves out."""
        if options:
            return self.kind(*args, *self._defaults[len(args) :], **self._keywords | options)
        return self.kind(*args, *self._defaults[len(args) :], *self._keywords.values())

    def unbind(self, function: Callable[..., Any], call: CallT) -> Any:
        """Call a function that takes the schema's arguments."""
        options = {name: getattr(call, name) for name in self._keywords}
        return function(*[getattr(call, name) for name in self._positional], **options)

    def bound(self, function: Callable[[CallT], Any]) -> Callable[..., Any]:
        """Return a function of the record, as one of the schema's arguments."""
        return lambda *args, **options: function(self.bind(*args, **options))


def _hashable(default: Any) -> Any:
    return tuple(default) if type(default) is list else default


def _getter(names: list[str]) -> Callable[[Call], Any]:
    if len(names) > 1:
        return attrgetter(*names)
    only = attrgetter(*names) if names else None
    return (lambda call: (only(call),)) if only else lambda _: ()
