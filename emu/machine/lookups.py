"""Loads from a module's tables, as steps of a function's formula. They read the memory as it is at the call."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from emu.jit.pointers import pointer_at
from emu.jit.tables import gathered
from emu.jit.tiles.marking import whole
from emu.jit.values import I32, U64, Kind, Value, const, where
from emu.machine.regions import Span


@dataclass(frozen=True)
class Lookup:
    """A plain load of `count` items."""

    bits: int
    count: int
    #: In bytes, and no less than an item.
    alignment: int

    def fits(self, table: Span) -> bool:
        return self._last_offset(table) >= 0

    def _last_offset(self, table: Span) -> int:
        return table.stop - table.start - self.count * self.bits // 8

    def read(self, table: Span, offset: Value) -> tuple[Sequence[Value], Value]:
        """The items, and whether a lane strays. That one gets the table's first items, and is left to the machine."""
        strays = (offset > self._last_offset(table)) | ((offset & (self.alignment - 1)) != 0)
        index = (where(strays, 0, offset) // (self.bits // 8)).to(I32)
        kind = Kind("u", self.bits)

        def load(index: Value) -> list[Value]:
            return gathered(pointer_at(kind, const(U64, table.start)), index, self.count)

        return whole(load, [kind] * self.count, index), strays
