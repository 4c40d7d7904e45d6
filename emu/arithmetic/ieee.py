"""IEEE 754 arithmetic on bit patterns, in every rounding mode.

The host rounds f32 and f64 to nearest, and the sign of its exact error gives the other modes. Narrower formats are
computed in a wider host type, exactly or rounded to odd, and then narrowed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from emu.arithmetic import doubles, floats
from emu.arithmetic.doubles import two_sum
from emu.arithmetic.floats import HOST_FORMATS, HOST_KINDS, power_of_two
from emu.arithmetic.formats import F16, F64, Format
from emu.arithmetic.rounding import FloatRules, error_direction, narrow, round_to_integral, round_to_odd, step
from emu.jit.directed import fused_directed
from emu.jit.flow import rarely
from emu.jit.lanes import is_wide_vector
from emu.jit.values import DOUBLE, FLOAT, I32, I64, Value, clip, const, fused, lanewise, maximum, minimum, two_to, where


def add(fmt: Format, a: Value, b: Value, rules: FloatRules) -> Value:
    return rules.nans.settle(fmt, _rounded_sum(fmt, a, b, rules), a, b)


def sub(fmt: Format, a: Value, b: Value, rules: FloatRules) -> Value:
    negated = b ^ fmt.sign_bit
    difference = _rounded_sum(fmt, a, negated, rules)
    return rules.nans.settle(fmt, difference, a, negated if rules.nans.subtraction_negates else b)


def mul(fmt: Format, a: Value, b: Value, rules: FloatRules) -> Value:
    x, y = _values(fmt, (a, b), rules)
    x = _zero_if_flushed(fmt, x, floats.magnitude(fmt, a) < fmt.one - floats.magnitude(fmt, b), rules)

    def on_host(factor: float) -> Value:
        product = x * factor * y
        lift = _lift(product)
        error = fused(x * factor * lift, y, -(product * lift))
        vanished = (product == 0) & (x != 0) & (y != 0)
        return _directed(product, where(vanished, lanewise("copysign", 1.0, product), error), rules)

    result = _flushed(fmt, on_host, rules) if fmt in HOST_KINDS else narrow(fmt, x * y, rules)
    return rules.nans.settle(fmt, result, a, b)


def div(fmt: Format, a: Value, b: Value, rules: FloatRules) -> Value:
    x, y = _values(fmt, (a, b), rules)
    x = _zero_if_flushed(fmt, x, floats.magnitude(fmt, a) < floats.magnitude(fmt, b) - fmt.one, rules)

    def on_host(factor: float) -> Value:
        quotient, lift = x * factor / y, _lift(x)
        shortfall = fused(-(abs(quotient) * lift), abs(y), abs(x) * factor * lift)
        return step(fmt, quotient.view(fmt.word), shortfall < 0, shortfall > 0, rules)

    # An inexact quotient is never so close to a narrower number that the wider type rounds onto it; nor is a root.
    result = _flushed(fmt, on_host, rules) if fmt in HOST_KINDS else narrow(fmt, x / y, rules)
    return rules.nans.settle(fmt, result, a, b)


def rcp(fmt: Format, a: Value, rules: FloatRules) -> Value:
    return div(fmt, const(fmt.word, fmt.one), a, rules)


def sqrt(fmt: Format, a: Value, rules: FloatRules) -> Value:
    (x,) = _values(fmt, (a,), rules)
    root, lift = lanewise("sqrt", x), _lift(x)
    if fmt in HOST_KINDS:
        shortfall = fused(-(root * lift), root, x * lift)
        return rules.nans.settle(fmt, _directed(root, shortfall, rules), a)
    return rules.nans.settle(fmt, narrow(fmt, root, rules), a)


def fma(fmt: Format, a: Value, b: Value, c: Value, rules: FloatRules, scale: Value | None = None) -> Value:
    """(a * b + c) * 2**scale, rounded once. `scale` is a signed integer within half the format's exponent range."""
    x, y, z = _values(fmt, (a, b, c), rules)
    if fmt in HOST_KINDS and scale is None and (rules.rounding == "rn" or any(map(is_wide_vector, (x, y, z)))):
        on_host = fused if rules.rounding == "rn" else partial(fused_directed, rounding=rules.rounding)
        result = _flushed(fmt, lambda factor: on_host(x * factor, y, z * factor).view(fmt.word), rules)
    elif fmt is F64:
        nearest, error, exponent = doubles.unpacked_fma(x, y, z)
        exponent += 0 if scale is None else scale.to(I64)
        result = doubles.pack(_zero_signed(nearest, x * y, z, rules), error, exponent, rules)
    else:
        total = odd_sum(_wider(fmt, x) * _wider(fmt, y), _wider(fmt, z), rules)
        result = narrow(fmt, total if scale is None else total * power_of_two(total.kind, scale), rules)
    if rules.nans.invalid_product_wins:
        c = where(x * y != x * y, 0, c)
    return rules.nans.settle(fmt, result, a, b, c)


def ldexp(fmt: Format, a: Value, exponent: Value, rules: FloatRules) -> Value:
    """a * 2**exponent, for any signed integer exponent."""
    if fmt not in HOST_KINDS:
        return _scaled_by_any_power(fmt, a, exponent, rules)
    exponent = exponent.to(I32)
    product = mul(fmt, a, power_of_two(HOST_KINDS[fmt], exponent).view(fmt.word), rules)
    is_far = ~floats.is_within(exponent, 1 - fmt.bias, fmt.bias + 1)  # the power is no normal number
    return rarely(is_far, lambda: _scaled_by_any_power(fmt, a, exponent, rules), product)


def _scaled_by_any_power(fmt: Format, a: Value, exponent: Value, rules: FloatRules) -> Value:
    reach = 2 * (fmt.bias + fmt.fraction_bits + 1)  # from the smallest number to overflow
    exponent = clip(exponent.to(I32), -reach, reach)
    x = _wider(fmt, *_values(fmt, (a,), rules))
    if fmt is F64:
        x, x_exponent = doubles.unpack(x)
        result = doubles.pack(x, const(DOUBLE, 0), x_exponent + exponent.to(I64), rules)
    else:
        result = narrow(fmt, x * power_of_two(x.kind, exponent), rules)
    return rules.nans.settle(fmt, result, a)


def integral(fmt: Format, a: Value, rules: FloatRules) -> Value:
    """The whole number that `rules.rounding` picks, in the same format."""
    whole = round_to_integral(floats.widen(fmt, rules.read(fmt, a), HOST_KINDS.get(fmt, FLOAT)), rules.rounding)
    return rules.nans.settle(fmt, whole.view(fmt.word) if fmt in HOST_KINDS else narrow(fmt, whole), a)


def extreme(fmt: Format, a: Value, b: Value, largest: bool) -> Value:
    """The smaller or larger operand, with -0 below +0. A NaN loses to a number; two NaNs give `b`."""
    return where(floats.is_nan(fmt, a), b, where(floats.is_nan(fmt, b), a, extreme_number(fmt, a, b, largest)))


def extreme_number(fmt: Format, a: Value, b: Value, largest: bool) -> Value:
    """The same where neither is a NaN."""
    if fmt not in HOST_KINDS:
        x, y = (where(floats.is_negative(v), v ^ fmt.magnitude_mask, v).signed for v in (a, b))
        return where(x > y if largest else x < y, a, b)
    x, y, choose = a.view(HOST_KINDS[fmt]), b.view(HOST_KINDS[fmt]), maximum if largest else minimum
    first, second = choose(x, y).view(fmt.word), choose(y, x).view(fmt.word)  # they differ only for two zeros
    return first & second if largest else first | second


def clamp_to_unit(fmt: Format, a: Value) -> Value:
    """Limit to [+0, 1]. NaN gives +0."""
    return where(floats.is_nan(fmt, a), 0, minimum(maximum(a.signed, 0), fmt.one).unsigned)


def _rounded_sum(fmt: Format, a: Value, b: Value, rules: FloatRules) -> Value:
    """Its NaN is yet to be settled."""
    x, y = _values(fmt, (a, b), rules)
    if fmt in HOST_KINDS:
        total, error = two_sum(x, y)
        result = _directed(_zero_signed(total, x, y, rules), error, rules)
        return floats.flush(fmt, result) if rules.flush_outputs else result  # a subnormal sum is exact
    if rules.rounding == "rn" and not rules.saturate_overflow:
        # f32 has more than twice the precision, so rounding twice does no harm.
        return narrow(fmt, x.to(FLOAT) + y.to(FLOAT), rules)
    return narrow(fmt, odd_sum(x, y, rules), rules)


def _zero_signed(total: Value, x: Value, y: Value, rules: FloatRules) -> Value:
    """Rounding down, terms that cancel give -0."""
    if rules.rounding != "rm":
        return total
    fmt = HOST_FORMATS[total.kind]
    return where(total == 0, floats.sign(fmt, x.view(fmt.word) | y.view(fmt.word)).view(total.kind), total)


def odd_sum(x: Value, y: Value, rules: FloatRules) -> Value:
    """The sum of two host floats, rounded to odd for a later `narrow`."""
    total, error = two_sum(x, y)
    return round_to_odd(_zero_signed(total, x, y, rules), error)


def _wider(fmt: Format, x: Value) -> Value:
    """In a host type that holds the format's products exactly, if there is one."""
    return x.to(FLOAT if fmt is F16 else DOUBLE)


def _values(fmt: Format, operands: Sequence[Value], rules: FloatRules) -> list[Value]:
    """The operands as host floats: f32 and f64 as they are, and narrower formats `_wider`."""
    values = [floats.widen(fmt, rules.read(fmt, x), HOST_KINDS.get(fmt, FLOAT)) for x in operands]
    return values if fmt in HOST_KINDS else [_wider(fmt, x) for x in values]


def _lift(x: Value) -> Value:
    """A factor that keeps an error term, which may be two precisions below x, from underflowing."""
    fmt = HOST_FORMATS[x.kind]
    reach = 2 * (fmt.fraction_bits + 2)
    return where(abs(x) < two_to(1 - fmt.bias - fmt.fraction_bits + reach), const(x.kind, two_to(reach)), 1.0)


def _directed(nearest: Value, error: Value, rules: FloatRules) -> Value:
    fmt = HOST_FORMATS[nearest.kind]
    return step(fmt, nearest.view(fmt.word), *error_direction(nearest, error), rules)


def _zero_if_flushed(fmt: Format, x: Value, underflows: Value, rules: FloatRules) -> Value:
    """Hosts are slow to make a subnormal, so a result that will flush anyway gets a zero factor.

    Bit patterns are nearly logarithms, so their sum or difference tells a result well below the smallest normal number.
    """
    if not (rules.flush_outputs and fmt in HOST_KINDS):
        return x
    return where(underflows, floats.sign(fmt, x.view(fmt.word)).view(x.kind), x)


def _flushed(fmt: Format, rounded: Callable[[float], Value], rules: FloatRules) -> Value:
    """`rounded(f)` rounds f times the exact result. Twice a tiny result is rounded as with an unbounded exponent."""
    result = rounded(1.0)
    if not rules.flush_outputs:
        return result

    def checked() -> Value:
        return where(floats.magnitude(fmt, rounded(2.0)) < 2 * fmt.min_normal, floats.sign(fmt, result), result)

    # Only the smallest normal number can have been rounded up from a value that flushes.
    return rarely(floats.magnitude(fmt, result) == fmt.min_normal, checked, floats.flush(fmt, result))
