"""The datapaths of AMD's transcendental unit: piecewise cubics that round each product. See docs/amd.md.

The hardware works on integers of up to 48 bits. Here all stay in 32-bit lanes, which take half the time.
"""

from __future__ import annotations

import csv
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np

from emu.amd.transcendental.multipliers import (
    multiplied,
    product_down,
    raised_product_down,
    rounded_down,
    scaled,
    short_square,
    small_product_nearest,
    sum_nearest,
    truncated,
)
from emu.arithmetic import floats
from emu.arithmetic.formats import F32
from emu.jit.tables import Table
from emu.jit.values import DOUBLE, FLOAT, I32, Value, const, fused, maximum, minimum, two_to, where

OFFSET_BITS = 24  # of the argument within a row, and of each multiplier
_OFFSET_MASK = (1 << OFFSET_BITS) - 1
ARGUMENT_BITS = 29  # a row's number and the offset
_COSINE_ROWS = 16  # they follow as many sine rows
_FLAT_COSINE = 46592  # phases this close to a peak give exactly 1
_EXP_LIFT = two_to(19)  # brings every curvature of exp into the binade in which f32 has only whole numbers


@cache
def _table(names: str, shifts: tuple[int | None, ...]) -> Table:
    lines = resources.files(__package__).joinpath("unit_rows.csv").read_text().splitlines()
    rows = np.array([row[2:] for name in names.split() for row in csv.reader(lines) if row[0] == name], np.int32)
    for column, shift in zip(rows.T, shifts, strict=True):
        if shift is not None:
            column[:] = np.ldexp(column.astype(np.float32), -shift).view(np.int32)
    return Table(rows)


def _coefficients(row: Value, names: str, *shifts: int | None) -> list[Value]:
    """c0 to c3: each an integer or, with a shift, an f32 over 2**shift. Rows are numbered through all named tables."""
    words = _table(names, shifts).row(row)
    return [x if shift is None else x.view(FLOAT) for x, shift in zip(words, shifts, strict=True)]


def _leading_nibbles(x: Value, width: int) -> Value:
    """The shift, a multiple of 4, that brings a small integer's top bit closest to the top of `width` bits."""
    length = floats.exponent_field(F32, (x | 1).to(FLOAT).view(F32.word)) - (F32.bias - 1)
    return maximum(width - length, 0) & 0b11100


class UnitSum(NamedTuple):
    """The unit's result before it is rounded: a line of up to 30 bits, and a small curve with finer steps."""

    #: An integer, in units of 2**-line_bits.
    line: Value
    line_bits: int
    #: A whole f32 that is not negative, in units of `curve_unit`.
    curve: Value
    curve_unit: float

    def exact(self) -> Value:
        """As a double."""
        return fused(self.line.to(DOUBLE), two_to(-self.line_bits), (self.curve * self.curve_unit).to(DOUBLE))

    def nearest(self) -> Value:
        """As f32 bits. The line's last six bits join the curve, against its sign, so that both parts are exact."""
        low = self.line | -64 if self.curve_unit > 0 else self.line & 63
        total = (self.line - low).to(FLOAT) + fused(self.curve, self.curve_unit * two_to(self.line_bits), low.to(FLOAT))
        return total.view(I32) - (self.line_bits << F32.fraction_bits)


@dataclass(frozen=True)
class Root:
    """rcp, rsq or sqrt. One datapath serves f32, which rounds its sum, and f64, which adds a bias and keeps it all."""

    table: str
    #: Bits of the fraction that choose a row. rsq and sqrt have a second bank of rows for odd exponents.
    row_bits: int
    #: The curve is in units of 2**-fraction_bits.
    fraction_bits: int
    c1_shift: int
    c2_shift: int
    c3_shift: int
    #: The linear product keeps one more bit while it is below 2**small_bits, and so rounds differently.
    small_bits: int
    #: What a small product, and a large one, gains before it is cut short. None rounds to nearest.
    carries: tuple[int, int | None]
    unbiased_segment: int = 0

    def argument(self, fraction: Value, fraction_bits: int) -> Value:
        """The leading bits of a float's fraction that the unit reads."""
        spare = fraction_bits - self.row_bits - OFFSET_BITS
        return (fraction >> spare if spare > 0 else fraction << -spare).to(I32)

    def _linear(self, c1: Value, t: Value) -> Value:
        if_small, if_large = (const(FLOAT, (x or 0) * two_to(-self.c1_shift)) for x in self.carries)
        is_small = c1 * t < two_to(self.small_bits - self.c1_shift)
        if self.carries[1] is None:
            return where(is_small, raised_product_down(c1, t, if_small), c1 * t).to(I32)
        return raised_product_down(c1, t, where(is_small, if_small, if_large)).to(I32)

    def sum(self, argument: Value, exponent: Value, with_bias: bool) -> UnitSum:
        """The function of 1.argument, or of twice that where a root's exponent is odd."""
        segment, t = argument >> OFFSET_BITS, argument & _OFFSET_MASK
        row = segment if self is RCP else segment | ((exponent.to(I32) & 1) << self.row_bits)
        c0, c1, c2, c3 = _coefficients(row, self.table, None, self.c1_shift, -self.c2_shift, self.c3_shift)
        curvature = c2 + small_product_nearest(c3, (~(t >> 4)).to(FLOAT))  # c2 is even, so ties go the same way
        curve = multiplied(curvature, short_square(t >> 7, 10))
        linear = self._linear(c1, (where(segment == 31, t & ~0x30, t) if self is RSQ else t).to(FLOAT))
        line_bits, sign = (28, -1) if self is SQRT else (29, 1)
        line = (1 << line_bits) + 8 * c0 + linear if self is SQRT else 8 * c0 - linear
        if with_bias:
            line = where(segment == self.unbiased_segment, line, line + 4)
        return UnitSum(line, line_bits, curve, sign * two_to(-self.fraction_bits))


RCP = Root("rcp", 5, 35, c1_shift=21, c2_shift=8, c3_shift=12, small_bits=44, carries=(0x17FFFF, None))
RSQ = Root("rsq", 5, 36, c1_shift=21, c2_shift=9, c3_shift=11, small_bits=43, carries=(0x1BFFFF, 0x17FFFF))
SQRT = Root(
    "sqrt", 4, 35, c1_shift=22, c2_shift=8, c3_shift=11, small_bits=45, carries=(0x100000, None), unbiased_segment=15
)


def exp2(fraction: Value) -> UnitSum:
    """2**(fraction / 2**29)."""
    t = fraction & _OFFSET_MASK
    c0, c1, c2, c3 = _coefficients(fraction >> OFFSET_BITS, "exp", None, 23, 0, 7)
    curvature = fused(c3, (t >> 6).to(FLOAT), c2 + _EXP_LIFT) - _EXP_LIFT
    curve = multiplied(curvature, short_square(t >> 6, 12))
    return UnitSum(c0 + (multiplied(c1, t.to(FLOAT)).to(I32) >> 1), 28, curve, two_to(-36))


def _log_coefficients(row: Value, name: str, offset: Value) -> tuple[Value, Value, Value]:
    """c0, c1 and the curvature, whose product is odd in its last place, and so never a tie."""
    c0, c1, c2, c3 = _coefficients(row, name, None, None, 0, 22)
    return c0, c1, c2 + small_product_nearest(c3, (~(2 * offset)).to(FLOAT))


def log2(x: Value) -> Value:
    """f32 bits to f32 bits, for a positive normal number away from 1."""
    row, t = (x.signed >> 18) & 31, x.signed & ((1 << 18) - 1)
    row = where(((x >> 17) & 63) == 3, 32, row)  # the upper half of row 1 has a row of its own
    c0, c1, curvature = _log_coefficients(row, "log", t)
    curve = multiplied(curvature, short_square(t, 12)).to(I32)
    fraction = c0 + product_down(c1, t, 16) + (-curve >> 5)
    # A result above 1 in size needs only 23 of the 30 fraction bits, which leaves room for the exponent.
    exponent = floats.exponent_field(F32, x) - F32.bias
    kept = where((exponent + 1).unsigned <= 1, const(I32, 30), 23)
    return rounded_down((exponent << kept) + (fraction >> (30 - kept)), kept)


def log2_above_one(steps: Value) -> Value:
    """The f32 bits of log2 of the number that lies 1 to 2**18 - 1 steps above 1."""
    c0, c1, curvature = _log_coefficients(minimum(steps >> 16, 2), "log_above_one", steps)
    n = _leading_nibbles(steps, 18)
    curve = multiplied(curvature, scaled(product_down(steps << n, steps, 12), 23)).to(I32)
    return truncated(c0 + 4 * product_down(c1, steps << n, 13) - curve, 35 + n) + 1


def log2_below_one(steps: Value) -> Value:
    """The f32 bits of log2 of the number that lies 1 to 2**18 steps below 1."""
    c0, c1, c2, c3 = _coefficients(minimum(steps >> 17, 1), "log_below_one", None, None, None, None)
    n = _leading_nibbles(steps, 18)
    curve = product_down(-sum_nearest(c2, c3, steps - 1, 22), product_down(steps << n, steps, 12), 26)
    return rounded_down((c0 << n) - product_down(c1, steps << n, 13) + curve, 34 + n)


def sine(phase: Value) -> Value:
    """The f32 bits of |sin|, for a phase in units of 2**-31 turns."""
    is_mirrored = (phase & (1 << 28)) != 0  # the second eighth of a quadrant runs backwards from its end
    is_cosine = ((phase & (1 << 29)) != 0) ^ is_mirrored
    folded = where(is_mirrored, ~phase, phase) & ((1 << 28) - 1)
    place = folded | where(is_cosine, const(I32, _COSINE_ROWS << OFFSET_BITS), 0)
    row, g = place >> OFFSET_BITS, place & _OFFSET_MASK
    c0, c1, c2, c3 = _coefficients(row, "sin cos", None, None, None, None)
    inner = -sum_nearest(c2 << 7, c3, (g & -64) + where(is_cosine, const(I32, 64), 0), 17)

    # The first two sine rows keep more bits, and row 0 shifts small offsets up to keep still more.
    is_first, f = row < 2, place + is_mirrored.to(I32)
    n = _leading_nibbles(f, 24)
    square, shift = product_down((g >> 7) << n, g >> 7, 10), where(is_first, const(I32, 23), 29)
    curve = sum_nearest(const(I32, 0), inner, square, shift)

    borrows = is_mirrored & (((f << n) & ((1 << 20) - 1)) == 0)
    further = where((f << n) < (1 << 21), const(I32, 4), 0)  # the linear term's offset has 25 bits
    offset = where(row == 0, ((f << n) << further) - borrows.to(I32), _rounded_offset(g, 2))
    linear = product_down(c1, offset, where(row == 0, 18 + further, 20))
    fine_sum = (c0 << 8) + (linear << where(row == 0, const(I32, 2), 4)) - curve

    slack = where(curve < (1 << 18), const(I32, 1 << 22), 1 << 23)
    curve += (inner * square - (curve << 29) > slack).to(I32)
    linear = multiplied(scaled(abs(c1), 21), _rounded_offset(g, 4).to(FLOAT)).to(I32)
    usual_sum = 8 * c0 + where(is_cosine, -linear, linear) - 2 * curve
    result = truncated(where(is_first, fine_sum, usual_sum), where(is_first, 34 + n, 29))
    return where(is_cosine & (folded < _FLAT_COSINE), F32.one, result)


def _rounded_offset(g: Value, bits: int) -> Value:
    """Round half up to a multiple of 2**bits, unless that would carry out of the next 20 bits."""
    return minimum(g + (1 << (bits - 1)), g | ((1 << (bits + 20)) - 1)) & (-1 << bits)
