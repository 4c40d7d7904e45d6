"""The formulas of the ordinary floating-point instructions. Each takes its format, the ALU and its sources."""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

from emu.amd.isa.alu import Alu
from emu.amd.isa.conversions import cvt
from emu.amd.isa.opcode import OpcodeFormula
from emu.arithmetic import doubles, floats, ieee
from emu.arithmetic.floats import HOST_KINDS
from emu.arithmetic.formats import F16, F64, Format
from emu.arithmetic.rounding import FloatRules, Rounding, narrow
from emu.core.op import on_both_halves
from emu.jit.flow import rarely
from emu.jit.values import BOOL, DOUBLE, FLOAT, U8, Kind, Value, const, fused, where

#: The outcomes of a comparison.
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8


def add(fmt: Format, alu: Alu, a: Value, b: Value) -> Value:
    return ieee.add(fmt, a, b, alu.rules(fmt))


def sub(fmt: Format, alu: Alu, a: Value, b: Value) -> Value:
    return ieee.sub(fmt, a, b, alu.rules(fmt))


def subrev(fmt: Format, alu: Alu, a: Value, b: Value) -> Value:
    """b - a. The operands keep their places, so a's NaN still wins, with its sign flipped."""
    return add(fmt, alu, a ^ fmt.sign_bit, b)


def mul(fmt: Format, alu: Alu, a: Value, b: Value) -> Value:
    return ieee.mul(fmt, a, b, alu.rules(fmt))


def fma(fmt: Format, alu: Alu, a: Value, b: Value, c: Value) -> Value:
    return ieee.fma(fmt, a, b, c, alu.rules(fmt))


def mad(fmt: Format, alu: Alu, a: Value, b: Value, c: Value) -> Value:
    """Two roundings, and no denormal survives, whatever MODE says."""
    flushing = alu.flushing_everything()
    return add(fmt, flushing, mul(fmt, flushing, a, b), c)


def legacy(operation: OpcodeFormula, fmt: Format, alu: Alu, a: Value, b: Value, *addend: Value) -> Value:
    """Direct3D 9's rule: if either factor is a zero then both are +0, even beside a NaN or an infinity."""
    rules = alu.rules(fmt)
    has_zero = floats.is_zero(fmt, rules.read(fmt, a)) | floats.is_zero(fmt, rules.read(fmt, b))
    return operation(fmt, alu, where(has_zero, 0, a), where(has_zero, 0, b), *addend)


def legacy_mad(fmt: Format, alu: Alu, a: Value, b: Value, c: Value) -> Value:
    return legacy(mad, fmt, alu.flushing_everything(), a, b, c)


def fma_on_halves(pair: Format, alu: Alu, a: Value, b: Value, c: Value) -> Value:
    return on_both_halves(partial(fma, F16, alu), F16, F16)(a, b, c)


def _widened(half: Format, fmt: Format, alu: Alu, sources: tuple[Value, ...]) -> list[Value]:
    return [cvt(fmt, half, alu, x) if x.kind == half.word else x for x in sources]


def mad_mix(result: Format, fmt: Format, alu: Alu, *sources: Value) -> Value:
    """An f32 `mad` of f32 and f16 sources. It flushes f16 denormals too, in and out."""
    flushing = alu.flushing_everything()
    total = mad(fmt, flushing, *_widened(F16, fmt, flushing, sources))
    return total if result is fmt else cvt(result, fmt, flushing, total)


def fma_mix(result: Format, half: Format, fmt: Format, alu: Alu, *sources: Value) -> Value:
    """An fma of f32 and 16-bit sources. A 16-bit result is rounded once, from the exact sum."""
    a, b, c = _widened(half, fmt, alu, sources)
    if result is fmt:
        return fma(fmt, alu, a, b, c)
    x, y, z = (floats.widen(fmt, alu.rules(fmt).read(fmt, each)) for each in (a, b, c))
    rules, nearest = alu.rules(result), fused(x, y, z)

    def rounded_once() -> Value:
        total = ieee.odd_sum(x.to(DOUBLE) * y.to(DOUBLE), z.to(DOUBLE), rules)
        return where(total != total, cvt(result, fmt, alu, fma(fmt, alu, a, b, c)), narrow(result, total, rules))

    # Rounding to f32 first does harm only if that lands on a tie or, for a directed rounding, on a narrow number.
    rounded_twice = narrow(result, nearest, rules)
    is_on_edge = (nearest.view(fmt.word) & ((1 << (fmt.fraction_bits - result.fraction_bits - 1)) - 1)) == 0
    if rules.rounding == "rn":
        is_on_edge &= nearest != floats.widen(result, rounded_twice)
    return rarely(is_on_edge | ~floats.is_finite(fmt, nearest.view(fmt.word)), rounded_once, rounded_twice)


def integral(rounding: Rounding, fmt: Format, alu: Alu, x: Value) -> Value:
    return ieee.integral(fmt, x, replace(alu.rules(fmt), rounding=rounding))


def fract(fmt: Format, alu: Alu, x: Value) -> Value:
    """x - floor(x), which never rounds up to 1, and is +0 for a whole number in every rounding mode."""
    difference = sub(fmt, alu, x, integral("rm", fmt, alu, x))
    if alu.rules(fmt).rounding == "rm":
        difference = where(difference == fmt.sign_bit, 0, difference)
    return where(difference == fmt.one, fmt.one - 1, difference)


def ldexp(fmt: Format, alu: Alu, x: Value, exponent: Value) -> Value:
    return ieee.ldexp(fmt, x, exponent.signed, alu.rules(fmt))


def _unpacked(fmt: Format, alu: Alu, x: Value) -> tuple[Value, Value, Value]:
    """Whether x is finite and not zero, and then the fraction of its normalised significand, and its exponent."""
    value = floats.widen(fmt, alu.rules(fmt).read(fmt, x), DOUBLE)
    significand, exponent = doubles.unpack(value)
    aligned = significand.view(F64.word) >> (F64.fraction_bits - fmt.fraction_bits)
    return doubles.is_ordinary(value), aligned.to(fmt.word), exponent


def frexp_mant(fmt: Format, alu: Alu, x: Value) -> Value:
    """The significand in [0.5, 1)."""

    def with_fraction(word: Value) -> Value:
        return floats.sign(fmt, x) | (fmt.one - fmt.min_normal) | (word & (fmt.min_normal - 1))

    def of_any() -> Value:
        is_ordinary, fraction, _ = _unpacked(fmt, alu, x)
        return where(is_ordinary, with_fraction(fraction), alu.passed(fmt, x))

    return rarely(~floats.is_normal(fmt, x), of_any, with_fraction(x))


def frexp_exp(fmt: Format, alu: Alu, x: Value) -> Value:
    kind = Kind("u", min(fmt.bits, 32))

    def of_any() -> Value:
        is_ordinary, _, exponent = _unpacked(fmt, alu, x)
        return where(is_ordinary, exponent + 1, 0).to(kind)

    return rarely(~floats.is_normal(fmt, x), of_any, floats.exponent_field(fmt, x).to(kind) - (fmt.bias - 1))


def _is_signalling(fmt: Format, x: Value) -> Value:
    return floats.is_nan(fmt, x) & ((x & fmt.quiet_bit) == 0)


def _extreme(wants_largest: bool, fmt: Format, alu: Alu, *sources: Value) -> Value:
    """A NaN loses to a number, except a signalling one in IEEE mode. Only inputs flush, and on gfx8 not even those."""
    rules = alu.rules(fmt) if alu.target.generation >= 9 else FloatRules()

    def with_nans(a: Value, b: Value) -> Value:
        result = alu.nans.settle(fmt, ieee.extreme(fmt, rules.read(fmt, a), rules.read(fmt, b), wants_largest), a)
        if alu.is_ieee:
            for x in (b, a):
                result = where(_is_signalling(fmt, x), x | fmt.quiet_bit, result)
        return result

    def of_two(a: Value, b: Value) -> Value:
        if fmt not in HOST_KINDS:  # a narrow format's NaNs are too many for a branch
            return with_nans(a, b)
        usual = ieee.extreme_number(fmt, rules.read(fmt, a), rules.read(fmt, b), wants_largest)
        return rarely(floats.is_nan(fmt, a) | floats.is_nan(fmt, b), partial(with_nans, a, b), usual)

    return reduce(of_two, sources)


smallest, largest = partial(_extreme, False), partial(_extreme, True)


def _extreme_or_nan(wants_largest: bool, fmt: Format, alu: Alu, *sources: Value) -> Value:
    """IEEE 754-2019's minimum and maximum: the first NaN wins, and is quieted. Only inputs flush."""

    def of_two(a: Value, b: Value) -> Value:
        result = ieee.extreme(fmt, a, b, wants_largest)
        for x in (b, a):
            result = where(floats.is_nan(fmt, x), x | fmt.quiet_bit, result)
        return result

    return reduce(of_two, (alu.rules(fmt).read(fmt, x) for x in sources))


minimum, maximum = partial(_extreme_or_nan, False), partial(_extreme_or_nan, True)


def nested(inner: OpcodeFormula, outer: OpcodeFormula, fmt: Format, alu: Alu, a: Value, b: Value, c: Value) -> Value:
    return outer(fmt, alu, inner(fmt, alu, a, b), c)


def median(fmt: Format, alu: Alu, a: Value, b: Value, c: Value) -> Value:
    """With a NaN among the three, their minimum."""
    low, high = smallest(fmt, alu, a, b), largest(fmt, alu, a, b)
    middle = largest(fmt, alu, low, smallest(fmt, alu, high, c))
    has_nan = floats.is_nan(fmt, a) | floats.is_nan(fmt, b) | floats.is_nan(fmt, c)
    return where(has_nan, smallest(fmt, alu, low, c), middle)


def compare(outcomes: int, fmt: Format, alu: Alu, a: Value, b: Value) -> Value:
    """Whether the comparison has one of these outcomes."""
    if fmt.is_float:
        a, b = (floats.widen(fmt, alu.rules(fmt).read(fmt, x), HOST_KINDS.get(fmt, FLOAT)) for x in (a, b))
    elif fmt.is_signed:
        a, b = a.signed, b.signed
    holds = {LESS: a < b, EQUAL: a == b, GREATER: a > b, UNORDERED: (a != a) | (b != b)}
    return reduce(Value.__or__, (x for outcome, x in holds.items() if outcome & outcomes), const(BOOL, 0)).to(U8)


def has_class(fmt: Format, alu: Alu, x: Value, classes: Value) -> Value:
    """Bits 0 to 9 of `classes`: signalling NaN, quiet NaN, then from -inf up to +inf by way of both zeros."""
    size, found = floats.magnitude(fmt, x), const(BOOL, 0)
    wanted = [(classes & (1 << bit)) != 0 for bit in range(10)]  # mostly constants, which leave a test or two
    bounds = [0, 1, fmt.min_normal, fmt.infinity, fmt.infinity + 1, fmt.infinity | fmt.quiet_bit, fmt.sign_bit]
    by_sign = [where(floats.is_negative(x), wanted[5 - i], wanted[6 + i]) for i in range(4)]
    for (start, stop), is_wanted in zip(pairwise(bounds), [*by_sign, *wanted[:2]], strict=True):
        found |= is_wanted & (size >= start) & (size <= stop - 1)
    return found.to(U8)
