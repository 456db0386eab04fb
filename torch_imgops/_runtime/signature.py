"""Turns the dispatcher's arguments into an op's record, and back."""

import dataclasses
import re
from collections.abc import Callable, Collection
from operator import attrgetter
from typing import Any, Generic, TypeVar

from .._core.calls import Call
from .torch_private import Operator, arguments_of

CallT = TypeVar("CallT", bound=Call)


class Signature(Generic[CallT]):
    """``numbers`` names the floats, and lists of them, whose values no plan depends on."""

    def __init__(self, op: Operator, kind: type[CallT], numbers: Collection[str] = ()) -> None:
        self.kind, self.names = kind, [x.name for x in dataclasses.fields(kind)]  # type: ignore[arg-type]
        # This is strict, so an option that only one of the two has fails the import.
        arguments = dict(zip(self.names, arguments_of(op), strict=True))
        self._positional = [name for name, x in arguments.items() if not x.kwarg_only]
        self._defaults = tuple(arguments[name].default_value for name in self._positional)
        self._keywords = {x.name: x.default_value for x in arguments.values() if x.kwarg_only}
        operands = [
            name
            for name, x in arguments.items()
            if name in numbers or re.search("Tensor|number", str(x.type))
        ]
        self.operands = _getter(operands)
        self.options = _getter([name for name in self.names if name not in operands])

    def bind(self, *args: Any, **options: Any) -> CallT:
        """The dispatcher leaves out the arguments that have their default values."""
        return self.kind(*args, *self._defaults[len(args) :], **self._keywords | options)

    def unbind(self, function: Callable[..., Any], call: CallT) -> Any:
        """Call a function that takes the schema's arguments."""
        options = {name: getattr(call, name) for name in self._keywords}
        return function(*[getattr(call, name) for name in self._positional], **options)

    def bound(self, function: Callable[[CallT], Any]) -> Callable[..., Any]:
        """A function of the record, as one of the schema's arguments."""
        return lambda *args, **options: function(self.bind(*args, **options))


def _getter(names: list[str]) -> Callable[[Call], tuple[Any, ...]]:
    if len(names) > 1:
        return attrgetter(*names)
    return (lambda call: (getattr(call, names[0]),)) if names else lambda _: ()
