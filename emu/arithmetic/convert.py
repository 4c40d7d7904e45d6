"""Conversions among float and integer formats, on bit patterns."""

from __future__ import annotations

from collections.abc import Sequence

from emu.arithmetic import floats
from emu.arithmetic.doubles import two_sum
from emu.arithmetic.floats import HOST_KINDS
from emu.arithmetic.formats import F64, Format
from emu.arithmetic.rounding import NEAREST, FloatRules, error_direction, narrow, round_to_integral, round_to_odd, step
from emu.jit.flow import rarely
from emu.jit.values import DOUBLE, FLOAT, I32, U32, Kind, Value, clip, const, two_to, where


def convert(source: Format, result: Format, x: Value, rules: FloatRules = NEAREST) -> Value:
    """Any format to any other. Floats saturate as they become integers, and NaN gives 0; integers wrap."""
    if source.is_float:
        return (_float_to_float if result.is_float else _float_to_integer)(source, result, x, rules)
    number = integer_of(source, x)
    return _integer_to_float(result, number, rules) if result.is_float else _integer_word(result, number)


def integer_of(fmt: Format, x: Value) -> Value:
    """The number in an integer's word. The bits above a narrow one do not count."""
    spare = x.kind.bits - fmt.bits
    number = x.signed if fmt.is_signed else x
    return (number << spare) >> spare if spare > 0 else number


def _integer_word(fmt: Format, number: Value) -> Value:
    return number.to(fmt.word) & ((1 << fmt.bits) - 1)


def convert_each(sources: Sequence[Format], results: Sequence[Format], words: Sequence[Value]) -> list[Value]:
    """Operands as `dtype=` converts them. One that has its format already keeps its bits, a NaN's too."""
    return [x if a is b else convert(a, b, x) for a, b, x in zip(sources, results, words, strict=True)]


def saturate_integer(source: Format, result: Format, x: Value) -> Value:
    """Convert an integer to the nearest one that `result` holds."""
    low, high = max(source.integers[0], result.integers[0]), min(source.integers[-1], result.integers[-1])
    return clip(x.signed if source.is_signed else x, low, high).to(result.word)


def _float_to_float(source: Format, result: Format, x: Value, rules: FloatRules) -> Value:
    value = floats.widen(source, rules.read(source, x), DOUBLE if F64 in (source, result) else FLOAT)
    if HOST_KINDS.get(result) == value.kind:
        word = value.view(result.word)
        word = floats.flush(result, word) if rules.flush_outputs else word
    else:
        word = narrow(result, value, rules)
    if source in HOST_KINDS and result in HOST_KINDS:  # the NaN costs more than the host's conversion
        return rarely(floats.is_nan(source, x), lambda: _converted_nan(source, result, x, rules), word)
    return where(floats.is_nan(source, x), _converted_nan(source, result, x, rules), word)


def _converted_nan(source: Format, result: Format, x: Value, rules: FloatRules) -> Value:
    """Where NaNs keep payloads, the sign and the leading payload bits carry over."""
    # A format passes payloads to and from f64 even where its own arithmetic keeps none.
    width = 64 if F64 in (source, result) else min(source.bits, result.bits)
    if width < rules.nans.canonical_below or not (source.quiet_bit and result.quiet_bit):
        return const(result.word, rules.nans.default(result))
    kind = Kind("u", max(source.bits, result.bits))
    aligned = (x & (source.min_normal - 1)).to(kind) << (kind.bits - source.min_normal.bit_length() + 1)
    payload = (aligned >> (kind.bits - result.fraction_bits)).to(result.word) << result.padding
    payload = where(rules.nans.quiets or (payload == 0), payload | result.quiet_bit, payload)
    return where(floats.is_negative(x), payload | result.sign_bit, payload) | result.infinity


def _float_to_integer(source: Format, result: Format, x: Value, rules: FloatRules) -> Value:
    value = floats.widen(source, rules.read(source, x), HOST_KINDS.get(source, FLOAT))
    whole = round_to_integral(value, rules.rounding)
    kind = I32 if result.bits < 32 else Kind("i" if result.is_signed else "u", result.bits)
    low, past = result.integers.start, result.integers.stop
    number = where(whole >= past, past - 1, where(whole <= low, low, whole.to(kind)))
    return _integer_word(result, where(value != value, 0, number))


def _integer_to_float(result: Format, number: Value, rules: FloatRules) -> Value:
    if number.kind.bits < 64:
        exact = number.to(FLOAT if number.kind.bits < 32 and result is not F64 else DOUBLE)
        return exact.view(result.word) if HOST_KINDS.get(result) == exact.kind else narrow(result, exact, rules)
    high = (number >> 32).to(Kind(number.kind.letter, 32)).to(DOUBLE) * two_to(32)
    nearest, error = two_sum(high, number.to(U32).to(DOUBLE))
    if result is F64:
        return step(F64, nearest.view(F64.word), *error_direction(nearest, error), rules)
    return narrow(result, round_to_odd(nearest, error), rules)
