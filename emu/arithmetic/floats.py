"""Reading bit patterns inside a formula: signs, classes and exact values."""

from __future__ import annotations

from emu.arithmetic.formats import F16, F32, F64, Format
from emu.jit import halves
from emu.jit.values import BOOL, DOUBLE, FLOAT, I32, U32, Kind, Value, const, two_to, where

HOST_KINDS = {F32: FLOAT, F64: DOUBLE}
HOST_FORMATS = {FLOAT: F32, DOUBLE: F64}


def magnitude(fmt: Format, x: Value) -> Value:
    """The bits without the sign, as a signed integer: SIMD units compare those faster. e8m0 needs all its bits."""
    return x if fmt.is_exponent_only else (x & fmt.magnitude_mask).signed


def sign(fmt: Format, x: Value) -> Value:
    return x & fmt.sign_bit


def is_negative(x: Value) -> Value:
    """Whether the top bit is set."""
    return x.signed < 0


def is_nan(fmt: Format, x: Value) -> Value:
    if fmt in HOST_KINDS:
        return x.view(HOST_KINDS[fmt]) != x.view(HOST_KINDS[fmt])
    if fmt.specials == "fnuz":
        return x == fmt.sign_bit
    return magnitude(fmt, x) > fmt.infinity - (fmt.specials == "fn")


def is_infinite(fmt: Format, x: Value) -> Value:
    """For formats that have infinities."""
    return magnitude(fmt, x) == fmt.infinity


def is_finite(fmt: Format, x: Value) -> Value:
    return ~is_nan(fmt, x) if fmt.specials == "fnuz" else magnitude(fmt, x) < fmt.infinity


def is_zero(fmt: Format, x: Value) -> Value:
    if fmt.is_exponent_only:
        return const(BOOL, 0).spread(x.lanes)
    return x == 0 if fmt.specials == "fnuz" else magnitude(fmt, x) == 0


def is_tiny(fmt: Format, x: Value) -> Value:
    """Zero or subnormal."""
    return is_zero(fmt, x) if fmt.is_exponent_only else magnitude(fmt, x) < fmt.min_normal


def is_within(x: Value, start: int, stop: int) -> Value:
    """Whether start <= x < stop, as bit patterns, by one signed comparison."""
    top = 1 << (x.kind.bits - 1)
    return (x.unsigned + (top - start)).signed < stop - start - top


def is_normal(fmt: Format, x: Value) -> Value:
    """For formats that have infinities."""
    return is_within(magnitude(fmt, x), fmt.min_normal, fmt.infinity)


def flush(fmt: Format, x: Value) -> Value:
    """A subnormal becomes a zero of its sign."""
    return where(is_tiny(fmt, x), sign(fmt, x), x)


def exponent_field(fmt: Format, x: Value) -> Value:
    """The biased exponent, as a signed integer of the word's width."""
    return magnitude(fmt, x) >> (fmt.fraction_bits + fmt.padding)


def power_of_two(kind: Kind, exponent: Value) -> Value:
    """2**exponent as a host float, for an exponent in the normal range."""
    fmt = HOST_FORMATS[kind]
    return ((exponent + fmt.bias).to(fmt.word) << fmt.fraction_bits).view(kind)


def widen(fmt: Format, x: Value, kind: Kind = FLOAT) -> Value:
    """The exact value as a host float. A NaN becomes some NaN."""
    if fmt is F64:
        return x.view(DOUBLE).to(kind)
    if fmt.is_exponent_only:  # its least number is subnormal in f32, and that bit also makes its greatest code a NaN
        top_fraction_bit = where((x == 0) | is_nan(fmt, x), const(U32, F32.quiet_bit), 0)
        return ((x.to(U32) << F32.fraction_bits) | top_fraction_bit).view(FLOAT).to(kind)
    if fmt.exponent_bits == F32.exponent_bits:
        return (x.to(U32) << (32 - fmt.bits)).view(FLOAT).to(kind)
    if fmt is F16 and halves.host_converts(x):
        return halves.widened(x).to(kind)
    word = x.to(U32)
    size = (word & fmt.magnitude_mask).view(I32)
    normal = (size << (F32.fraction_bits - fmt.fraction_bits)) + (F32.bias - fmt.bias) * F32.min_normal
    subnormal = size.to(FLOAT) * two_to(1 - fmt.bias - fmt.fraction_bits)
    wide = where(size < fmt.min_normal, subnormal.view(I32), normal)
    if fmt.specials == "ieee":
        wide = where(size >= fmt.infinity, normal | F32.infinity, wide)
    else:
        wide = where(is_nan(fmt, x), F32.magnitude_mask, wide)
    return (wide.unsigned | (sign(fmt, word) << (32 - fmt.bits))).view(FLOAT).to(kind)
