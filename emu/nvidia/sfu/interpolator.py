"""The quadratic interpolator at the heart of NVIDIA's special function unit (MUFU). See docs/nvidia.md."""

from __future__ import annotations

import csv
from dataclasses import dataclass
from functools import cache, partial
from importlib import resources

import numpy as np

from emu.jit.tables import Table
from emu.jit.tiles.marking import whole
from emu.jit.values import U16, U32, Value, const

OFFSET_BITS = 17  # the squarer's input
_DROPPED_BITS = 19  # the squarer leaves out every partial product below 2**19
_UPPER_FRACTION_BITS = 29  # as many of the sum as a 32-bit lane has room for


@dataclass(frozen=True)
class Interpolator:
    """sum = c0 * 2**c0_shift + c1 * k + c2 * square(k) * 2**c2_shift + bias, in units of 2**-fraction_bits."""

    name: str
    rows: int
    low_bits: int
    c0_shift: int
    c2_shift: int
    bias: int
    fraction_bits: int
    c1_step: int = 1
    c2_step: int = 1


RCP = Interpolator("rcp", 128, 16, 13, 0, 0x47E7, 39)
RSQ = Interpolator("rsq", 128, 17, 14, 2, 0x7FFF, 40)
SQRT = Interpolator("sqrt", 128, 17, 15, 1, 0xFFFF, 40)
EX2 = Interpolator("ex2", 64, 17, 13, 0, 0x77E2, 38)
LG2 = Interpolator("lg2", 64, 17, 12, 1, 0x3345, 38)
SIN = Interpolator("sin", 64, 17, 11, 0, 0, 37)
TANH = Interpolator("tanh", 51, 17, 26, 0, 0, 50, c1_step=1 << 11, c2_step=1 << 12)
UNITS = (RCP, RSQ, SQRT, EX2, LG2, SIN, TANH)


def truncated_square(k: Value) -> Value:
    """About k**2 / 2**19, for a 17-bit k: each partial product below 2**19 is dropped before adding."""
    # Bits 10 to 16 keep all their products with each other, and bits 0 and 1 keep none.
    short = (k >> 2).to(U16)
    high = short >> 8
    # In a product of every second bit, the dropped columns are too sparse to carry into the kept ones.
    (high_even, high_odd), (low_even, low_odd) = (high & 0x55, high & 0xAA), (short & 0x55, short & 0xAA)
    even_columns = ((high_even * low_even) >> 6) + ((high_odd * low_odd) >> 6)
    odd_columns = ((high_even * low_odd) >> 7) + ((high_odd * low_even) >> 7)
    return (even_columns + 2 * (odd_columns + high * high)).to(U32)


def shipped_rows(unit: Interpolator) -> np.ndarray:
    """The rows (c0, c1, c2) that `emu.nvidia.sfu.fit` derived."""
    lines = resources.files(__package__).joinpath("unit_rows.csv").read_text().splitlines()
    return np.array([row[2:] for row in csv.reader(lines) if row[0] == unit.name], np.int64)


@cache
def _packed_rows(unit: Interpolator) -> tuple[Table, list[tuple[int, int, int]]]:
    """Each row as one word, for one look-up per element; and each field's (position, width, signed factor).

    c0 is at the bottom, and c1 and c2 at the top, so that most fields lie within one half of the word.
    """
    rows, steps = shipped_rows(unit), np.array([1, unit.c1_step, unit.c2_step])
    sizes = (np.abs(rows) // steps).astype(np.uint64)
    widths = [int(x).bit_length() for x in sizes.max(axis=0)]
    positions = [0, 64 - widths[2] - widths[1], 64 - widths[2]]
    factors = np.where(rows.min(axis=0) < 0, -steps, steps) << [unit.c0_shift, 0, unit.c2_shift]
    words = np.bitwise_or.reduce(sizes << np.array(positions, np.uint64), axis=1)
    return Table(words), list(zip(positions, widths, factors.tolist(), strict=True))


def _halves_of_row(table: Table, number: Value) -> list[Value]:
    """32-bit steps take half the registers. As one `whole`, no stage of a tile joins the halves for the next."""
    row = table[number]
    return [row.to(U32), (row >> 32).to(U32)]


def _field(low: Value, high: Value, position: int, width: int) -> Value:
    if position >= 32:
        return (high >> (position - 32)) & ((1 << width) - 1)
    return ((low >> position) | (high << (32 - position)) if position else low) & ((1 << width) - 1)


def interpolate(unit: Interpolator, argument: Value, fraction_bits: int) -> tuple[Value, Value]:
    """The unit's sum for a 32-bit argument, whose high bits pick the row.

    It comes as two words: the sum chopped to `fraction_bits`, and the bits that follow, from the word's top down.
    """
    table, fields = _packed_rows(unit)
    low, high = whole(partial(_halves_of_row, table), [U32, U32], argument >> unit.low_bits)
    k = argument & ((1 << unit.low_bits) - 1)
    square = truncated_square(k << (OFFSET_BITS - unit.low_bits))
    # The sum is upper * 2**split + lower, in steps of c1_step, which divides every term.
    split = unit.fraction_bits - _UPPER_FRACTION_BITS - (unit.c1_step.bit_length() - 1)
    upper, lower = const(U32, 0), const(U32, unit.bias)
    powers = (const(U32, 1), 0), (k, unit.low_bits), (square, 2 * OFFSET_BITS - _DROPPED_BITS)
    for (position, width, factor), (power, power_bits) in zip(fields, powers, strict=True):
        coefficient, factor = _field(low, high, position, width), factor // unit.c1_step
        if abs(factor) >= (1 << split):
            upper += coefficient * power * (factor >> split)
        elif (abs(factor) << (width + power_bits)) < (1 << 30):
            lower += coefficient * power * factor
        else:
            upper += coefficient * (power >> split) * factor
            lower += coefficient * (power & ((1 << split) - 1)) * factor
    spare = _UPPER_FRACTION_BITS - fraction_bits
    return (upper + (lower.signed >> split).unsigned) >> spare, ((upper << split) + lower) << (32 - spare - split)
