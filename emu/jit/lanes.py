"""Operations across the lanes of a value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import SupportsInt

from emu.jit.native import current_cpu
from emu.jit.values import BOOL, I32, U32, Kind, Value, builder, call_llvm, where

PIECE_LANES = 8
WIDE_BITS = 512  # of a register of AVX-512
_WIDE_LANES = WIDE_BITS // 32


def constants(kind: Kind, numbers: Iterable[SupportsInt]) -> Value:
    """An integer for each lane."""
    listed = list(map(int, numbers))
    return Value(kind, kind.llvm(len(listed))(listed))


def lane_numbers(kind: Kind, lanes: int) -> Value:
    return constants(kind, range(lanes))


def lane_bits(condition: Value, kind: Kind = U32) -> Value:
    """Bit i is the condition in lane i."""
    packed = Kind("u", condition.lanes)
    return Value(packed, builder().bitcast(condition.llvm, packed.llvm())).to(kind)


def from_lane_bits(mask: Value, lanes: int) -> Value:
    """The condition in lane i is bit i."""
    return Value(BOOL, builder().bitcast(mask.to(Kind("u", lanes)).llvm, BOOL.llvm(lanes)))


def lane(x: Value, number: int) -> Value:
    return Value(x.kind, builder().extract_element(x.llvm, I32.llvm()(number)))


def pick_lanes(x: Value, numbers: Sequence[int], more: Value | None = None) -> Value:
    """The lanes of `more` follow those of `x`."""
    second = x if more is None else more
    return Value(x.kind, builder().shuffle_vector(x.llvm, second.llvm, I32.llvm(len(numbers))(list(numbers))))


def joined(values: Sequence[Value]) -> Value:
    """The lanes of the first, then those of the second, and so on. Their number is a power of two."""
    if len(values) == 1:
        return values[0]
    low, high = joined(values[: len(values) // 2]), joined(values[len(values) // 2 :])
    return pick_lanes(low, range(2 * low.lanes), high)


def pieces(x: Value, lanes: int = PIECE_LANES) -> list[Value]:
    """A value with fewer lanes is repeated."""
    return [pick_lanes(x, [(first + i) % x.lanes for i in range(lanes)]) for first in range(0, x.lanes, lanes)]


def is_whole_pieces(x: Value) -> bool:
    return x.lanes >= PIECE_LANES and x.lanes.bit_count() == 1


def is_wide_vector(x: Value) -> bool:
    """Whether AVX-512's own instructions can take it."""
    return is_whole_pieces(x) and current_cpu().has("avx512f")


def has_permutes(count: int, numbers: Value) -> bool:
    """Whether `permuted` picks among so many words faster than loads would."""
    if is_wide_vector(numbers):
        return count <= 8 * _WIDE_LANES
    return count <= PIECE_LANES and is_whole_pieces(numbers) and current_cpu().has("avx2")


def _narrow_permute(x: Value, numbers: Value) -> Value:
    """LLVM makes one instruction of this."""
    result, numbers = x.llvm.type(None), numbers & (PIECE_LANES - 1)
    for i in range(PIECE_LANES):
        picked = builder().extract_element(x.llvm, lane(numbers, i).llvm)
        result = builder().insert_element(result, picked, I32.llvm()(i))
    return Value(x.kind, result)


def _wide_permute(x: Value, numbers: Value) -> Value:
    low, high = (each.llvm for each in pieces(x, _WIDE_LANES))
    return Value(x.kind, call_llvm("llvm.x86.avx512.vpermi2var.d.512", low.type, low, numbers.llvm, high))


def permuted(x: Value, numbers: Value) -> Value:
    """Each lane takes the lane of `x` that it names, modulo their count. `x` has 8 or more 32-bit integers."""
    if is_wide_vector(numbers):
        permute, width, reach = _wide_permute, _WIDE_LANES, 2 * _WIDE_LANES
    else:
        permute, width, reach = _narrow_permute, PIECE_LANES, PIECE_LANES
    results = []
    for wanted in pieces(numbers, width):
        choices, bit = [permute(piece, wanted) for piece in pieces(x, reach)], reach
        while len(choices) > 1:
            choices = [where((wanted & bit) != 0, b, a) for a, b in zip(choices[::2], choices[1::2], strict=True)]
            bit *= 2
        results.append(choices[0])
    return pick_lanes(joined(results), range(numbers.lanes))


def interleaved(values: Sequence[Value]) -> Value:
    """The first lanes of all, then their second lanes, and so on. Their number is a power of two."""
    if len(values) == 1:
        return values[0]
    even, odd = interleaved(values[::2]), interleaved(values[1::2])
    return pick_lanes(even, [i // 2 + i % 2 * even.lanes for i in range(2 * even.lanes)], odd)


def transposed(rows: Sequence[Value]) -> list[Value]:
    """The first lanes of all as one value, then their second lanes, and so on. Their number is a power of two."""
    width = rows[0].lanes
    if (width, rows[0].kind.bits) != (4, 32) or len(rows) < PIECE_LANES:
        together = joined(rows)
        return [pick_lanes(together, range(i, together.lanes, width)) for i in range(width)]
    blocks = [_transposed_piece(rows[first : first + PIECE_LANES]) for first in range(0, len(rows), PIECE_LANES)]
    return [joined(column) for column in zip(*blocks, strict=True)]


def _transposed_piece(rows: Sequence[Value]) -> list[Value]:
    """Eight rows of four words. LLVM's own shuffles would cross the halves of a register, which is slow."""

    def shuffled(first: Value, second: Value, picks: tuple[int, ...]) -> Value:
        return pick_lanes(first, [*picks, *(i + 4 for i in picks)], second)

    a, b, c, d = (joined([rows[i], rows[i + 4]]) for i in range(4))
    pairs = [(shuffled(a, b, picks), shuffled(c, d, picks)) for picks in ((0, 8, 1, 9), (2, 10, 3, 11))]
    return [shuffled(*pair, picks) for pair in pairs for picks in ((0, 1, 8, 9), (2, 3, 10, 11))]


def least_lane(x: Value) -> Value:
    return Value(x.kind, call_llvm(f"llvm.vector.reduce.umin.{x.suffix}", x.kind.llvm(), x.llvm))


def greatest_lane(x: Value) -> Value:
    return Value(x.kind, call_llvm(f"llvm.vector.reduce.umax.{x.suffix}", x.kind.llvm(), x.llvm))


def sum_of_lanes(x: Value) -> Value:
    return Value(x.kind, call_llvm(f"llvm.vector.reduce.add.{x.suffix}", x.kind.llvm(), x.llvm))


def union_of_lanes(x: Value) -> Value:
    return Value(x.kind, call_llvm(f"llvm.vector.reduce.or.{x.suffix}", x.kind.llvm(), x.llvm))


def lowest_bit(x: Value) -> Value:
    """The position of the lowest bit that is set."""
    return Value(x.kind, call_llvm(f"llvm.cttz.{x.suffix}", x.llvm.type, x.llvm, BOOL.llvm()(0)))
