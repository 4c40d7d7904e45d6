"""The elements of a tile that take a branch. Where they are few, they are packed together for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from emu.jit.flow import loop
from emu.jit.lanes import lane_bits
from emu.jit.pointers import Pointer, Variable
from emu.jit.tables import Table
from emu.jit.values import I64, U8, U16, Kind, Value, const, lanewise

_BYTE = 8
_BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
#: For each byte, the positions of its ones, and then those of its zeros.
_POSITIONS = Table(np.argsort(1 - _BITS_OF_BYTES, stable=True).astype(np.uint16))
_MOVES_AT_ONCE = 4

#: For an element, against one operation of a stage: finding its place, and moving one of its values.
_FINDING_COST, _MOVING_COST = 6, 12


class Selection:
    """It is made among the elements of `outer`. `bits` and `places` have room for a tile and one more vector."""

    def __init__(self, outer: Selection | None, bits: Pointer, places: Pointer, lanes: int) -> None:
        self.buffers = self._bits, self._places = bits, places
        self._outer, self._lanes, self._count = outer, lanes, Variable(const(I64, 0))

    def _word(self, first: Value) -> Pointer:
        return (self._bits + (first >> 3)).view(Kind("u", self._lanes))

    def note(self, first: Value, condition: Value) -> None:
        bits = lane_bits(condition, Kind("u", self._lanes))
        if self._outer:
            bits &= self._outer._word(first).load()
        self._word(first).store(0, bits)
        self._count.set(self._count.get() + lanewise("ctpop", bits).to(I64))

    @property
    def count(self) -> Value:
        """In whole vectors."""
        return (self._count.get() + (self._lanes - 1)) & -self._lanes

    def gains_by_packing(self, among: Value, cost: int, buffers: int) -> Value:
        return self.count * (cost + _MOVING_COST * buffers) < among * (cost - _FINDING_COST)

    def pack(self, among: Value, pairs: Sequence[tuple[Pointer, Pointer]]) -> None:
        """From each buffer of the tile to its packed one. The first element fills up the last vector."""
        found = Variable(const(I64, 0))
        for first in loop(0, among, _BYTE):
            byte = self._bits.load(first >> 3)
            self._bits.store(first >> 3, const(U8, 0xFF))  # for the selections inside this one
            self._places.store(found.get(), _POSITIONS.in_memory().load(byte.to(I64) * _BYTE, _BYTE) + first.to(U16))
            found.set(found.get() + lanewise("ctpop", byte).to(I64))
        self._places.store(found.get(), self._places.load().spread(self._lanes))
        for index, place in self._moves():
            for spread, packed in pairs:
                packed.store(index, spread.load(place))

    def unpack(self, pairs: Sequence[tuple[Pointer, Pointer]]) -> None:
        for index, place in self._moves():
            for spread, packed in pairs:
                spread.store(place, packed.load(index))

    def _moves(self) -> Iterator[tuple[Value, Value]]:
        for first in loop(0, self.count, _MOVES_AT_ONCE):
            yield from ((first + i, self._places.load(first + i)) for i in range(_MOVES_AT_ONCE))
