"""A vector type for Numba, which LLVM splits into the registers of whatever CPU it finds.

Left to vectorise a stride by itself, LLVM gathers on some CPUs, and takes twice OpenCV's time.
An operator keeps its left operand's dtype, so integers wrap, and its right one may be a number.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .tables import LANES

Vector = Any  # what a loop calls an instance of `VectorType`
DType = Any  # one of Numba's number types


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: DType, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.kind = "f" if dtype in types.real_domain else "s" if dtype.signed else "u"
        super().__init__(f"torch_imgops.Vector({dtype}, {count})")


@register_model(VectorType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _call(builder: Any, name: str, vector: VectorType, *values: Any) -> Any:
    suffix = f"v{vector.count}{'f' if vector.kind == 'f' else 'i'}{vector.dtype.bitwidth}"
    prototype = ir.FunctionType(values[0].type, [x.type for x in values])
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _shuffled(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    pattern = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(first, second, pattern)


def convert(context: Any, builder: Any, value: Any, source: Any, target: VectorType) -> Any:
    """Return the value converted as C would. A number is repeated in every lane."""
    result = context.get_value_type(target)
    if not isinstance(source, VectorType):
        number = context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(result(ir.Undefined), number, ir.IntType(32)(0))
        return _shuffled(builder, first, first, [0] * target.count)
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    if source.kind == target.kind == "f":
        name = "fpext" if widens else "fptrunc"
    elif "f" in (source.kind, target.kind):
        name = f"fpto{target.kind}i" if source.kind == "f" else f"{source.kind}itofp"
    else:
        name = "trunc" if not widens else "sext" if source.kind == "s" else "zext"
    return getattr(builder, name)(value, result)  # the builder skips a cast that changes nothing


def _binary(function: Any, build: Callable[[Any, VectorType, Any, Any], Any]) -> Any:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, VectorType) else None

    @lower_builtin(function, VectorType, types.Any)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = signature.args
        return build(builder, left, values[0], convert(context, builder, values[1], right, left))

    return function


def _instruction(**by_kind: str) -> Any:
    return lambda builder, vector, a, b: getattr(builder, by_kind[vector.kind])(a, b)


def _compared(builder: Any, vector: VectorType, how: str, a: Any, b: Any) -> Any:
    compare = {"f": builder.fcmp_ordered, "s": builder.icmp_signed, "u": builder.icmp_unsigned}
    return compare[vector.kind](how, a, b)


def _extreme(how: str) -> Any:
    def build(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
        best = builder.select(_compared(builder, vector, how, a, b), a, b)
        is_float = vector.kind == "f"
        return builder.select(builder.fcmp_unordered("uno", a, a), a, best) if is_float else best

    return build


def _above(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    ones, zeros = (a.type([x] * vector.count) for x in (1, 0))
    return builder.select(_compared(builder, vector, ">", a, b), ones, zeros)


def _distance(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    if vector.kind == "f":
        return _call(builder, "fabs", vector, builder.fsub(a, b))
    return builder.sub(*(_extreme(how)(builder, vector, a, b) for how in "><"))


def _unless_zero(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
    zeros = a.type(None)
    return builder.select(builder.fcmp_ordered("==", b, zeros), zeros, a)


def unless_zero(a: Vector, b: Vector) -> Vector:
    """Return ``a``, or 0 where ``b`` is."""


def distance(a: Vector, b: Vector) -> Vector:
    """Return ``|a - b|``. For signed integers, the bits are those of the unsigned distance."""


_binary(operator.add, _instruction(f="fadd", s="add", u="add"))
_binary(operator.sub, _instruction(f="fsub", s="sub", u="sub"))
_binary(operator.mul, _instruction(f="fmul", s="mul", u="mul"))
_binary(operator.truediv, _instruction(f="fdiv"))
_binary(operator.rshift, _instruction(s="ashr", u="lshr"))
_binary(operator.and_, _instruction(s="and_", u="and_"))
_binary(operator.gt, _above)  # 1 or 0 in each lane
_binary(max, _extreme(">"))  # NaN wins
_binary(min, _extreme("<"))
_binary(distance, _distance)
_binary(unless_zero, _unless_zero)


@intrinsic
def to(_: Any, vector: Any, dtype: Any) -> Any:
    result = VectorType(dtype.instance_type, vector.count)
    return result(vector, dtype), lambda c, builder, _, x: convert(c, builder, x[0], vector, result)


@intrinsic(prefer_literal=True)
def full(_: Any, number: Any, dtype: Any, count: Any) -> Any:
    result = VectorType(dtype.instance_type, count.literal_value)
    signature = result(number, dtype, count)
    return signature, lambda c, builder, _, x: convert(c, builder, x[0], number, result)


@intrinsic
def where_equal(_: Any, vector: Any, number: Any, chosen: Any, other: Any) -> Any:
    """Return ``chosen`` in the lanes where ``vector`` holds the number, and ``other`` elsewhere."""

    def build(context: Any, builder: Any, _: Any, x: Any) -> Any:
        numbers = convert(context, builder, x[1], number, vector)
        return builder.select(_compared(builder, vector, "==", x[0], numbers), x[2], x[3])

    return chosen(vector, number, chosen, other), build


@intrinsic
def nearest(_: Any, vector: Any) -> Any:
    """Return the nearest whole numbers, with ties to even and 0 for NaN."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        whole = _call(builder, "rint", vector, *values)
        return builder.select(builder.fcmp_ordered("ord", whole, whole), whole, whole.type(None))

    return vector(vector), build


@intrinsic(prefer_literal=True)
def even_pixels(_: Any, vector: Any, channels: Any) -> Any:
    """Return the even pixels, in half as many lanes. Lanes past the last whole pixel are junk."""
    half, n = vector.count // 2, channels.literal_value
    lanes = [min(i + i // n * n, vector.count - 1) for i in range(half)]
    signature = VectorType(vector.dtype, half)(vector, channels)
    return signature, lambda _, builder, __, x: _shuffled(builder, x[0], x[0], lanes)


@intrinsic(prefer_literal=True)
def alternate_pixels(_: Any, even: Any, odd: Any, channels: Any) -> Any:
    count, n = even.count, channels.literal_value
    lanes = [
        min(i // (2 * n) * n + i % n, count - 1) + i // n % 2 * count for i in range(2 * count)
    ]
    signature = VectorType(even.dtype, 2 * count)(even, odd, channels)
    return signature, lambda _, builder, __, x: _shuffled(builder, x[0], x[1], lanes)


@intrinsic(prefer_literal=True)
def each_channel(_: Any, vector: Any, channels: Any) -> Any:
    """Return a vector for each channel of the first `LANES` pixels."""
    n = channels.literal_value
    result = types.UniTuple(VectorType(vector.dtype, LANES), n)

    def build(context: Any, builder: Any, _: Any, x: Any) -> Any:
        parts = [_shuffled(builder, x[0], x[0], [*range(i, n * LANES, n)]) for i in range(n)]
        return context.make_tuple(builder, result, parts)

    return result(vector, channels), build
