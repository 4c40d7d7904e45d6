"""Constants that a formula looks up, lane by lane."""

from __future__ import annotations

import numpy as np
from llvmlite import ir

from emu.jit.lanes import PIECE_LANES, constants, has_permutes, permuted, transposed
from emu.jit.pointers import ALIGNMENT, Pointer, opaque, stack
from emu.jit.tiles.marking import whole
from emu.jit.values import I32, U8, U32, U64, Kind, Value, builder


class Table:
    """It is compiled into each formula that reads it. No index can reach outside it."""

    def __init__(self, items: np.ndarray) -> None:
        self._kind = Kind(items.dtype.kind, 8 * items.itemsize)
        rows = items.reshape(len(items), -1)
        self._rows = np.pad(rows, ((0, (1 << (len(rows) - 1).bit_length()) - len(rows)), (0, 0)))

    def __getitem__(self, index: Value) -> Value:
        return self.row(index)[0]

    def row(self, index: Value) -> list[Value]:
        """Of a table of two dimensions."""
        return list(whole(self._row, [self._kind] * self._rows.shape[1], index.to(I32)))

    def _row(self, index: Value) -> list[Value]:
        height, width = self._rows.shape
        if self._kind.bits >= 32 and has_permutes(height, index):
            return [self._from_registers(column.copy(), index) for column in self._rows.T]
        return gathered(self.in_memory(), (index & (height - 1)) * width, width)

    def _from_registers(self, column: np.ndarray, index: Value) -> Value:
        parts = column.view(np.uint32).reshape(len(column), -1).T
        words = [permuted(constants(U32, np.resize(x, max(len(x), PIECE_LANES))), index) for x in parts]
        return (words[0] if len(words) == 1 else words[0].to(U64) | (words[1].to(U64) << 32)).view(self._kind)

    def in_memory(self) -> Pointer:
        module, name = builder().module, f"table.{id(self)}"
        if name not in module.globals:
            contents = ir.Constant(ir.ArrayType(U8.llvm(), self._rows.nbytes), bytearray(self._rows.tobytes()))
            table = ir.GlobalVariable(module, contents.type, name)
            table.initializer, table.global_constant, table.linkage = contents, True, "private"
            table.align = ALIGNMENT
            table.owner = self  # keeps the id in the name from being reused
        return Pointer(self._kind, module.globals[name])


def gathered(items: Pointer, index: Value, count: int) -> list[Value]:
    """So many items from each lane's index on."""
    if index.lanes == 1 or count * items.kind.bits < 64:
        return [items.gather(index + i) for i in range(count)]
    # The indices go through memory: for 64 bits or more, LLVM's gather is slower on hosts without a fast one.
    slots = stack(index.kind, index.lanes)
    slots.store(0, index)
    slots = opaque(slots)
    rows = [items.load(slots.load(lane), count) for lane in range(index.lanes)]
    if count > 1:
        return transposed(rows)
    result = items.kind.llvm(index.lanes)(None)
    for lane, item in enumerate(rows):
        result = builder().insert_element(result, item.llvm, I32.llvm()(lane))
    return [Value(items.kind, result)]
