"""The transcendental instructions in each format: special values, range reduction and scaling around the unit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from emu.amd.isa.alu import Alu
from emu.amd.transcendental import unit
from emu.amd.transcendental.unit import RCP, SQRT, Root, UnitSum
from emu.arithmetic import doubles, floats, ideal, ieee
from emu.arithmetic.convert import convert
from emu.arithmetic.floats import power_of_two
from emu.arithmetic.formats import BF16, F16, F32, F64, Format
from emu.arithmetic.rounding import AnyNan, FloatRules, NanRule, round_to_odd
from emu.jit.flow import rarely, sometimes
from emu.jit.loops import Formula, tabulated
from emu.jit.values import DOUBLE, FLOAT, I32, U64, Value, const, lanewise, two_to, where

_ROOTS = {"rcp": RCP, "rsqrt": unit.RSQ, "sqrt": SQRT}
_EXP_IS_ONE = 0x33800000  # below 2**-24
_LOG_NEAR_ONE = 1 << 18  # steps of the encoding
_SINE_IS_LINEAR = 0x39C00000  # below 1.5 * 2**-12
_SINE_SLOPE = 0x40C90FD5  # six steps below 2 * pi


def _result_exponent(root: Root, exponent: Value) -> Value:
    return -exponent if root is RCP else exponent >> 1 if root is SQRT else -(exponent >> 1)


def _is_usual(root: Root, fmt: Format, x: Value) -> Value:
    """Whether both x and its result are normal numbers, with a binade to spare."""
    size = floats.magnitude(fmt, x) if root is RCP else x
    return floats.is_within(size, fmt.min_normal, fmt.infinity - 2 * fmt.min_normal)


def _with_special_values(root: Root, fmt: Format, x: Value, size: Value, nans: NanRule) -> Value:
    """`size` is right where |x| is finite and not zero."""
    at_zero, at_infinity = (0, fmt.infinity) if root is SQRT else (fmt.infinity, 0)
    result = where(floats.is_zero(fmt, x), at_zero, where(floats.is_infinite(fmt, x), at_infinity, size))
    is_invalid = floats.is_nan(fmt, x) if root is RCP else floats.is_nan(fmt, x) | (x > fmt.sign_bit)
    return where(is_invalid, nans.choose(fmt, x), result | floats.sign(fmt, x))


def _root_f32(root: Root, x: Value, rules: FloatRules) -> Value:
    exponent = floats.exponent_field(F32, x) - F32.bias
    total = root.sum(root.argument(x & (F32.min_normal - 1), F32.fraction_bits), exponent, with_bias=False)
    size = total.nearest() + (_result_exponent(root, exponent) << F32.fraction_bits)

    def special() -> Value:
        flushed = where(size < F32.min_normal, 0, size)
        return _with_special_values(root, F32, floats.flush(F32, x), flushed.unsigned, rules.nans)

    return rarely(~_is_usual(root, F32, x), special, size.unsigned | (floats.sign(F32, x) if root is RCP else 0))


def _root_f64(root: Root, x: Value, rules: FloatRules) -> Value:
    x = rules.read(F64, x)
    is_tiny, unpacked = floats.is_tiny(F64, x), partial(doubles.unpack, x.view(DOUBLE))
    significand = rarely(is_tiny, lambda: unpacked()[0].view(U64), x)
    exponent = rarely(is_tiny, lambda: unpacked()[1], floats.exponent_field(F64, x) - F64.bias)
    fraction = significand & (F64.min_normal - 1)
    argument = root.argument(fraction, F64.fraction_bits)
    total, scale = root.sum(argument, exponent, with_bias=True).exact(), _result_exponent(root, exponent)

    def scaled(number: Value) -> Value:
        """Two steps reach subnormals and overflow. The sum is short enough to lose no bit on the way."""
        return (number * power_of_two(DOUBLE, scale >> 1) * power_of_two(DOUBLE, scale - (scale >> 1))).view(U64)

    def special() -> Value:
        size = scaled(total) if root is RCP else result  # no root leaves the normal range
        if root is not SQRT:
            size -= ((total == 1) & is_off_a_power & (scale <= F64.bias + 1)).to(U64)
        if root is RCP:
            size = where(is_all_ones, scaled(const(DOUBLE, 0.5)) + 1, size)
        return _with_special_values(root, F64, x, floats.flush(F64, size) if rules.flush_outputs else size, rules.nans)

    # The sum is exact at a power of two. Bits that the unit does not read still move the result one step off it.
    is_off_a_power, is_all_ones = (argument == 0) & (fraction != 0), fraction == F64.min_normal - 1
    result = total.view(U64) + (scale.unsigned << F64.fraction_bits)
    if root is RCP:
        is_special, usual = ~_is_usual(RCP, F64, x) | is_all_ones, result | floats.sign(F64, x)
    else:  # negative operands are too common for the branch, which spills many registers
        is_special = ~doubles.is_ordinary(x.view(DOUBLE))
        usual = where(floats.is_negative(x), rules.nans.default(F64), result)
    return rarely(is_special | is_off_a_power, special, usual)


def _exp(x: Value, rules: FloatRules, narrowed: Callable[[UnitSum], Value]) -> Value:
    """`narrowed` gives the bits of an f32."""
    value = where(floats.magnitude(F32, x) < _EXP_IS_ONE, 0, x).view(FLOAT)
    whole = lanewise("trunc", abs(value))
    complement = value.view(I32) >> 31
    argument = ((abs(value) - whole) * two_to(unit.ARGUMENT_BITS)).to(I32)
    fraction = (argument ^ complement) & ((1 << unit.ARGUMENT_BITS) - 1)
    power = (whole.to(I32) ^ complement) << F32.fraction_bits
    result = where(value < -126, 0, narrowed(unit.exp2(fraction)) + power).unsigned
    return rarely(~(value < 128), lambda: where(value >= 128, F32.infinity, rules.nans.choose(F32, x)), result)


def _to_f16_precision(total: UnitSum) -> Value:
    """f16 rounds the wide sum once. Rounding to odd in f32 leaves that later rounding as it would have been."""
    nearest = total.nearest().view(FLOAT)
    return round_to_odd(nearest, (total.exact() - nearest.to(DOUBLE)).to(FLOAT)).view(I32)


def _log_near_one(x: Value) -> Value:
    steps = x.signed - F32.one
    result = rarely(floats.is_within(steps, 1, _LOG_NEAR_ONE), lambda: unit.log2_above_one(steps), const(F32.word, 0))
    return rarely(floats.is_within(~steps, 0, _LOG_NEAR_ONE), lambda: unit.log2_below_one(-steps), result)


def _log(x: Value, rules: FloatRules) -> Value:
    def special() -> Value:
        infinite = where(x == F32.infinity, x, rules.nans.choose(F32, x))
        return where(floats.is_tiny(F32, x), F32.sign_bit | F32.infinity, infinite)

    is_near_one = floats.is_within(x, F32.one - _LOG_NEAR_ONE, F32.one + _LOG_NEAR_ONE)
    result = sometimes(is_near_one, _log_near_one, x, unit.log2(x))
    return rarely(~floats.is_within(x, F32.min_normal, F32.infinity), special, result)


def _sine(is_cosine: bool, domain: float | None, x: Value, rules: FloatRules) -> Value:
    size = abs(floats.flush(F32, x).view(FLOAT))  # too small to reach the phase, and slow on the host
    phase = ((size - lanewise("trunc", size)) * two_to(31)).to(I32) + (1 << 29 if is_cosine else 0)
    result = unit.sine(phase)
    sign = floats.sign(F32, (phase << 1).unsigned ^ (0 if is_cosine else x))
    result = where(result == 0, 0, result | sign)
    if not is_cosine:
        linear = ieee.mul(F32, x, const(F32.word, _SINE_SLOPE), replace(rules, nans=AnyNan()))
        result = where(floats.magnitude(F32, x) < _SINE_IS_LINEAR, linear, result)
    if domain:
        result = where(size > domain, F32.one if is_cosine else 0, result)
    return where(floats.is_finite(F32, x), result, rules.nans.choose(F32, x))


def _in_f32(name: str, domain: float | None, fmt: Format) -> Callable[[Value, FloatRules], Value]:
    """The f32 datapath, for a result that will end in `fmt`."""
    if name in _ROOTS:
        return partial(_root_f32, _ROOTS[name])
    if name == "exp2":
        return partial(_exp, narrowed=_to_f16_precision if fmt is F16 else UnitSum.nearest)
    return _log if name == "log2" else partial(_sine, name == "cos_turns", domain)


@cache
def _in_16_bits(name: str, domain: float | None, fmt: Format, rules: FloatRules) -> Formula:
    def formula(x: Value) -> Value:
        # bf16 has f32's exponents, and flushes where f32 does.
        wide_rules = rules if fmt is BF16 else FloatRules(nans=rules.nans)
        wide = _in_f32(name, domain, fmt)(convert(fmt, F32, x, replace(rules, flush_outputs=False)), wide_rules)
        result = convert(F32, fmt, wide, replace(rules, flush_inputs=False))
        if rules.saturate_overflow:  # at a pole too
            result -= (floats.is_infinite(fmt, result) & floats.is_finite(fmt, x)).to(fmt.word)
        return result

    return tabulated(formula, fmt.word, fmt.word)


def evaluate(name: str, fmt: Format, alu: Alu, x: Value) -> Value:
    """A function, by its name in `exact_functions`. The unit ignores MODE's rounding."""
    rules = replace(alu.rules(fmt), rounding="rn")
    if name == "tanh":
        return ideal.formula("tanh", fmt, rules)(x)
    domain = alu.target.sine_domain if name in ("sin_turns", "cos_turns") else None
    if fmt.bits == 16:
        return _in_16_bits(name, domain, fmt, rules)(x)
    if fmt is F64:
        return _root_f64(_ROOTS[name], x, rules)
    return _in_f32(name, domain, fmt)(x, rules)
