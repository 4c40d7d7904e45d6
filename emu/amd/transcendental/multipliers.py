"""Products of integers that are too wide for a 32-bit lane, rounded as the unit rounds them.

f32 holds the factors exactly, and an fma sees their whole product.
"""

from __future__ import annotations

from emu.arithmetic.floats import power_of_two
from emu.jit.values import FLOAT, I32, U32, Value, const, fused, lanewise, two_to, where

_NO_FRACTION = two_to(23)  # from here on, an f32 is a whole number
_MIDDLE_ANCHOR = 1.5 * _NO_FRACTION


def scaled(x: Value, shift: Value | int) -> Value:
    """x / 2**shift as an f32."""
    return x.to(FLOAT) * (two_to(-shift) if isinstance(shift, int) else power_of_two(FLOAT, -shift))


def multiplied(x: Value, y: Value) -> Value:
    """The whole f32 that is nearest to x * y, which is not negative."""
    anchor = where(x * y < _NO_FRACTION, const(FLOAT, _NO_FRACTION), 0.0)
    return fused(x, y, anchor) - anchor


def small_product_nearest(x: Value, y: Value) -> Value:
    """The same for a product of either sign that is below 2**22 in size."""
    return fused(x, y, _MIDDLE_ANCHOR) - _MIDDLE_ANCHOR


def raised_product_down(x: Value, y: Value, carry: Value) -> Value:
    """The floor of x * y + carry, as an f32, for a product below 2**24 that has at most 22 bits after the point."""
    whole = lanewise("floor", x * y)
    return whole + lanewise("floor", fused(x, y, -whole) + carry)


def short_square(a: Value, shift: int) -> Value:
    """((a * a) >> shift) / 2**23 as an f32, for a square that has 24 bits after the shift."""
    dropped = (a * a) & ((1 << shift) - 1)
    return fused(a.to(FLOAT), a.to(FLOAT), -dropped.to(FLOAT)) * two_to(-shift - 23)


def sum_nearest(c: Value, a: Value, b: Value, shift: Value | int) -> Value:
    """c + a * b / 2**shift, to the nearest whole number. The second term is below 2**22 in size."""
    anchor = const(FLOAT, _MIDDLE_ANCHOR).view(I32) | (c & 1)  # as odd as c, so that ties go the same way
    return c + (fused(scaled(a, shift), b.to(FLOAT), anchor.view(FLOAT)).view(I32) - anchor)


def product_down(a: Value, b: Value, shift: Value | int) -> Value:
    """(a * b) >> shift, for a product below 2**52 in size. f32 comes close, and the low word mends that."""
    estimate = (scaled(a, shift) * b.to(FLOAT)).to(I32)
    shift = shift & 31  # changes nothing, but tells LLVM that the shifts are in range
    return estimate + ((a * b - (estimate << shift)) >> shift)


def truncated(x: Value, shift: Value | int) -> Value:
    """The f32 bits of x / 2**shift, which is not negative, toward zero."""
    return scaled(x & ~(x >> 24), shift).view(U32)  # the top bit clears the one that would round up


def rounded_down(x: Value, shift: Value | int) -> Value:
    """The same for either sign, toward minus infinity. A negative number's top bit is its first zero."""
    return scaled(x & ~((x >> 24) ^ (x >> 31)), shift).view(U32)
