"""The values that formulas compute with.

A formula is a plain Python function. It runs once, on `Value`s that record each
operation. So integers keep their width, every Python-level choice (format, modifier, target) is settled before the
code exists, and one function serves a single number and a whole SIMD register alike.

Integers wrap. Mixing kinds is an error: convert with `to`, reinterpret with `view`. Python numbers take the kind of the
value beside them. There is no `if` on a value: use `where`, or `flow.rarely`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir


@dataclass(frozen=True)
class Kind:
    """A machine type. `letter` is NumPy's: b, u, i or f."""

    letter: str
    bits: int

    @property
    def is_float(self) -> bool:
        return self.letter == "f"

    def llvm(self, lanes: int = 1) -> Any:
        element = {32: ir.FloatType(), 64: ir.DoubleType()}[self.bits] if self.is_float else ir.IntType(self.bits)
        return element if lanes == 1 else ir.VectorType(element, lanes)

    def __repr__(self) -> str:
        return f"{self.letter}{self.bits}"


BOOL = Kind("b", 1)
U8, U16, U32, U64 = (Kind("u", bits) for bits in (8, 16, 32, 64))
I8, I16, I32, I64 = (Kind("i", bits) for bits in (8, 16, 32, 64))
FLOAT, DOUBLE = Kind("f", 32), Kind("f", 64)

Operand: TypeAlias = "Value | int | float"

_builder: ContextVar[Any] = ContextVar("builder")
builder = _builder.get


@contextmanager
def recording(into: Any) -> Iterator[None]:
    """Send the operations on values to an llvmlite builder."""
    token = _builder.set(into)
    try:
        yield
    finally:
        _builder.reset(token)


class _Spelled(ir.Instruction):
    def __init__(self, result: Any, template: str, operands: Sequence[Any], has_types: bool) -> None:
        super().__init__(builder().block, result, template, operands)
        self._has_types = has_types

    def descr(self, text: list[str]) -> None:
        operands = (x.get_reference() if self._has_types else f"{x.type} {x.get_reference()}" for x in self.operands)
        text.append(self.opname.format(*operands) + "\n")


def spelled(result: Any, template: str, *operands: Any, has_types: bool = False) -> Any:
    """Emit an LLVM instruction that llvmlite has no method for. A `{}` gets an operand's type too, unless it has it."""
    instruction = _Spelled(result, template, operands, has_types)
    builder()._insert(instruction)
    return instruction


def call_llvm(name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic by its full name."""
    module = builder().module
    function = module.globals.get(name) or ir.Function(
        module, ir.FunctionType(result, [x.type for x in arguments]), name
    )
    return builder().call(function, arguments)


class Value:
    """One number per lane. A one-lane value beside a wider one is repeated."""

    __slots__ = ("kind", "llvm")

    def __init__(self, kind: Kind, llvm: Any) -> None:
        self.kind = kind
        self.llvm = llvm

    @property
    def lanes(self) -> int:
        return getattr(self.llvm.type, "count", 1)

    @property
    def suffix(self) -> str:
        """The type as the names of LLVM's intrinsics spell it."""
        return f"{f'v{self.lanes}' if self.lanes > 1 else ''}{'f' if self.kind.is_float else 'i'}{self.kind.bits}"

    def spread(self, lanes: int) -> Value:
        """Repeat a one-lane value."""
        if self.lanes == lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"{self.lanes} lanes cannot become {lanes}")
        vector = self.kind.llvm(lanes)
        if isinstance(self.llvm, ir.Constant):
            repeated = ir.FormattedConstant(self.llvm.type, f"splat ({self.llvm})")
            repeated.type = vector  # llvmlite would spell out every lane
            return Value(self.kind, repeated)
        first = builder().insert_element(vector(None), self.llvm, I32.llvm()(0))
        return Value(self.kind, builder().shuffle_vector(first, first, I32.llvm(lanes)([0] * lanes)))

    def view(self, kind: Kind) -> Value:
        """The same bits as another kind of the same width."""
        return Value(kind, builder().bitcast(self.llvm, kind.llvm(self.lanes)))

    @property
    def signed(self) -> Value:
        return self.view(Kind("i", self.kind.bits))

    @property
    def unsigned(self) -> Value:
        return self.view(Kind("u", self.kind.bits))

    def to(self, kind: Kind) -> Value:
        """Convert as C does. A float outside an integer kind's range gives an arbitrary integer."""
        emit, result, widens = builder(), kind.llvm(self.lanes), kind.bits > self.kind.bits
        if self.kind.is_float and not kind.is_float:
            whole = (emit.fptosi if kind.letter == "i" else emit.fptoui)(self.llvm, result)
            return Value(kind, spelled(result, "freeze {}", whole))
        if self.kind.is_float:
            convert = emit.fpext if widens else emit.fptrunc
        elif kind.is_float:
            convert = emit.sitofp if self.kind.letter == "i" else emit.uitofp
        else:
            convert = (emit.sext if self.kind.letter == "i" else emit.zext) if widens else emit.trunc
        return Value(kind, convert(self.llvm, result))

    def __add__(self, other: Operand) -> Value:
        return _binary(self, other, "add", "add", "fadd")

    def __sub__(self, other: Operand) -> Value:
        return _binary(self, other, "sub", "sub", "fsub")

    def __rsub__(self, other: Operand) -> Value:
        return _binary(other, self, "sub", "sub", "fsub")

    def __mul__(self, other: Operand) -> Value:
        return _binary(self, other, "mul", "mul", "fmul")

    def __truediv__(self, other: Operand) -> Value:
        return _binary(self, other, None, None, "fdiv")

    def __rtruediv__(self, other: Operand) -> Value:
        return _binary(other, self, None, None, "fdiv")

    def __floordiv__(self, other: Operand) -> Value:
        """Unsigned only. The divisor must not be zero in any lane."""
        return _binary(self, other, "udiv", None, None)

    def __mod__(self, other: Operand) -> Value:
        return _binary(self, other, "urem", None, None)

    def __and__(self, other: Operand) -> Value:
        return _binary(self, other, "and_", "and_", None)

    def __or__(self, other: Operand) -> Value:
        return _binary(self, other, "or_", "or_", None)

    def __xor__(self, other: Operand) -> Value:
        return _binary(self, other, "xor", "xor", None)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __lshift__(self, count: Value | int) -> Value:
        return _shift(self, count, "shl")

    def __rlshift__(self, number: int) -> Value:
        return const(self.kind, number) << self

    def __rshift__(self, count: Value | int) -> Value:
        return _shift(self, count, "ashr" if self.kind.letter == "i" else "lshr")

    def __rrshift__(self, number: int) -> Value:
        return const(self.kind, number) >> self

    def __invert__(self) -> Value:
        return self ^ ((1 << self.kind.bits) - 1)

    def __neg__(self) -> Value:
        return Value(self.kind, builder().fneg(self.llvm)) if self.kind.is_float else 0 - self

    def __abs__(self) -> Value:
        return lanewise("fabs", self) if self.kind.is_float else maximum(self, -self)

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return _compare("==", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: Operand) -> Value:
        return _compare("<", self, other)

    def __le__(self, other: Operand) -> Value:
        return _compare("<=", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _compare(">", self, other)

    def __ge__(self, other: Operand) -> Value:
        return _compare(">=", self, other)

    def __bool__(self) -> bool:
        raise TypeError("a formula's value is not known yet: use where(), & and |")


def const(kind: Kind, number: int | float) -> Value:
    if kind.is_float:
        return Value(kind, kind.llvm()(float(number)))
    if not isinstance(number, int) or not -(1 << (kind.bits - 1)) <= number < (1 << kind.bits):
        raise TypeError(f"{number!r} is no {kind}")
    return Value(kind, kind.llvm()(number & ((1 << kind.bits) - 1)))


def two_to(exponent: int) -> float:
    """Exact in any rounding mode. Python's float power is not, and it is folded as a module is imported."""
    return math.ldexp(1, exponent)


def alike(*operands: Operand, lanes: int = 1) -> list[Value]:
    """The operands as values of one kind and one number of lanes."""
    values = [x for x in operands if isinstance(x, Value)]
    kinds = {x.kind for x in values}
    if len(kinds) != 1:
        raise TypeError(f"operands need exactly one kind, not {kinds or 'none'}")
    lanes = max(lanes, *(x.lanes for x in values))
    return [(x if isinstance(x, Value) else const(values[0].kind, x)).spread(lanes) for x in operands]


def _binary(left: Operand, right: Operand, unsigned: str | None, signed: str | None, floating: str | None) -> Value:
    a, b = alike(left, right)
    method = {"i": signed, "f": floating}.get(a.kind.letter, unsigned)
    if method is None:
        raise TypeError(f"{a.kind} has no {unsigned or floating}")
    return Value(a.kind, getattr(builder(), method)(a.llvm, b.llvm))


def _shift(value: Value, count: Value | int, method: str) -> Value:
    """A count at or past the width shifts everything out; a negative one counts as huge."""
    last = value.kind.bits - 1
    if isinstance(count, int):
        if not 0 <= count <= last:
            raise ValueError(f"cannot shift {value.kind} by {count}")
        return _binary(value, count, method, method, None)
    count = count.unsigned
    if method == "ashr":
        return _binary(value, minimum(count, last).to(value.kind), method, method, None)
    return where(count <= last, _binary(value, count.to(value.kind), method, method, None), 0)


def _compare(relation: str, left: Operand, right: Operand) -> Value:
    a, b = alike(left, right)
    method = {"i": "icmp_signed", "f": "fcmp_ordered"}.get(a.kind.letter, "icmp_unsigned")
    return Value(BOOL, getattr(builder(), method)(relation, a.llvm, b.llvm))


def where(condition: Value | bool, if_true: Operand, if_false: Operand) -> Value:
    """Choose lane by lane. At least one choice must be a `Value`, to give the kind."""
    if not isinstance(condition, Value):
        return alike(if_true, if_false)[0 if condition else 1]
    a, b = alike(if_true, if_false, lanes=condition.lanes)
    return Value(a.kind, builder().select(condition.llvm, a.llvm, b.llvm))


def minimum(a: Operand, b: Operand) -> Value:
    """The smaller operand; `b` if either is NaN."""
    a, b = alike(a, b)
    return where(a < b, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    """The larger operand; `b` if either is NaN."""
    a, b = alike(a, b)
    return where(a > b, a, b)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(x, low), high)


def signed_divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """For signed kinds that hold no negative number."""
    return (x.unsigned // y.unsigned).signed, (x.unsigned % y.unsigned).signed


def lanewise(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose result has its operands' type. Use only exact or correctly rounded ones."""
    values = alike(*operands)
    first = values[0]
    return Value(first.kind, call_llvm(f"llvm.{name}.{first.suffix}", first.llvm.type, *(x.llvm for x in values)))


def fused(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once."""
    return lanewise("fma", a, b, c)


def leading_zeros(x: Value) -> Value:
    return Value(x.kind, call_llvm(f"llvm.ctlz.{x.suffix}", x.llvm.type, x.llvm, BOOL.llvm()(0)))


def any_lane(condition: Value) -> Value:
    if condition.lanes == 1:
        return condition
    return Value(BOOL, call_llvm(f"llvm.vector.reduce.or.{condition.suffix}", BOOL.llvm(), condition.llvm))
