"""The order in memory of a result's axes."""

from collections.abc import Sequence

from .symbolic import are_plain, is_certainly


def memory_order(shape: Sequence[int], *strides: Sequence[int]) -> list[int]:
    """Return the axes from the fastest to the slowest, as the operands' ``strides`` order them.

    As in torch, the first operand that tells two axes apart decides; a zero stride tells nothing.
    """
    first = strides[0]
    if are_plain(*first, *shape) and 0 not in first:
        if len(set(first)) == len(first):  # the usual case is a plain sort, and far quicker
            return sorted(range(len(first)), key=first.__getitem__)
        if len(strides) == 1:
            return sorted(range(len(first) - 1, -1, -1), key=lambda i: (first[i], shape[i]))

    def is_slower(axis: int, than: int) -> "bool | None":  # torch 2.9 cannot trace a union
        for steps in strides:
            if is_certainly(steps[axis] == 0) or is_certainly(steps[than] == 0):
                continue
            if not is_certainly(steps[axis] == steps[than]):
                return is_certainly(steps[axis] > steps[than])
            if is_certainly(shape[axis] > shape[than]):
                return True
        return None

    order = list(reversed(range(len(shape))))
    for start in range(1, len(order)):
        moving = start
        for earlier in reversed(range(start)):
            slower = is_slower(order[earlier], order[moving])
            if slower:
                order[earlier], order[moving] = order[moving], order[earlier]
                moving = earlier
            elif slower is not None:
                break
    return order


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 1
    for axis in order:
        strides[axis] = step
        step = step * shape[axis]
    return tuple(strides)
