"""Memory inside a formula: arrays, stack space and constant tables."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir

from emu.jit.values import BOOL, I32, I64, U8, U64, Kind, Operand, Value, alike, builder, call_llvm, const, spelled

POINTER = ir.PointerType()
ALIGNMENT = 64  # a cache line, and the widest vector


def as_index(index: Value | int) -> Value:
    return index.to(I64) if isinstance(index, Value) else const(I64, index)


@dataclass(frozen=True, eq=False)
class Pointer:
    """Items of one kind, at any alignment. Nothing checks an index. `size` is known for a routine's arrays."""

    kind: Kind
    llvm: Any
    size: Value = field(default_factory=lambda: const(I64, 0))

    def _address(self, index: Value | int) -> Any:
        # A 32-bit index stays narrow, which halves the cost of a gather.
        index = index if isinstance(index, Value) and index.kind == I32 else as_index(index)
        result = POINTER if index.lanes == 1 else ir.VectorType(POINTER, index.lanes)
        return spelled(result, f"getelementptr {self.kind.llvm()}, {{}}, {{}}", self.llvm, index.llvm)

    def __add__(self, index: Value | int) -> Pointer:
        return Pointer(self.kind, self._address(index))

    def broadcast(self, index: Value) -> Value:
        """The index at which to read an input, whose single item stands for all."""
        return index & -(self.size != 1).to(I64)

    def view(self, kind: Kind) -> Pointer:
        return Pointer(kind, self.llvm)

    def load(self, index: Value | int = 0, lanes: int = 1, is_volatile: bool = False) -> Value:
        """`lanes` consecutive items."""
        result = self.kind.llvm(lanes)
        template = f"load {'volatile ' * is_volatile}{result}, {{}}, align 1"
        return Value(self.kind, spelled(result, template, self._address(index)))

    def store(self, index: Value | int, value: Value) -> None:
        if value.kind != self.kind:
            raise TypeError(f"cannot store {value.kind} as {self.kind}")
        spelled(ir.VoidType(), "store {}, {}, align 1", value.llvm, self._address(index))

    def gather(self, indices: Value) -> Value:
        """One item per lane."""
        if indices.lanes == 1:
            return self.load(indices)
        zeros = const(self.kind, 0).spread(indices.lanes)
        mask = const(BOOL, 1).spread(indices.lanes)
        name = f"llvm.masked.gather.{zeros.suffix}.v{indices.lanes}p0"
        return Value(
            self.kind, call_llvm(name, zeros.llvm.type, self._address(indices), I32.llvm()(1), mask.llvm, zeros.llvm)
        )

    def prefetch(self, index: Value) -> None:
        """Starts to bring an item into the cache. It need not exist."""
        for_reading, into_first_cache, as_data = map(I32.llvm(), (0, 3, 1))
        call_llvm("llvm.prefetch.p0", ir.VoidType(), self._address(index), for_reading, into_first_cache, as_data)

    def load_shared(self, ordering: str = "seq_cst") -> Value:
        """The first item, which is aligned and which other threads write."""
        item = self.kind.llvm()
        return Value(
            self.kind, spelled(item, f"load atomic {item}, {{}} {ordering}, align {self.kind.bits // 8}", self.llvm)
        )

    def store_shared(self, value: Value) -> None:
        spelled(ir.VoidType(), f"store atomic {{}}, {{}} seq_cst, align {self.kind.bits // 8}", value.llvm, self.llvm)

    def add_shared(self, value: Value) -> Value:
        """Gives the item as it was."""
        return Value(self.kind, spelled(self.kind.llvm(), "atomicrmw add {}, {} seq_cst", self.llvm, value.llvm))

    def fill_with_zeros(self, count: Value) -> None:
        size = count * (self.kind.bits // 8)
        call_llvm("llvm.memset.p0.i64", ir.VoidType(), self.llvm, U8.llvm()(0), size.llvm, BOOL.llvm()(0))

    def copy_from(self, source: Pointer, count: Value) -> None:
        size = count * (self.kind.bits // 8)
        call_llvm("llvm.memcpy.p0.p0.i64", ir.VoidType(), self.llvm, source.llvm, size.llvm, BOOL.llvm()(0))


def _allocate(item: Any, count: int) -> Any:
    function = builder().function
    with builder().goto_block(function.entry_basic_block):
        builder().position_at_start(function.entry_basic_block)
        return spelled(POINTER, f"alloca {item}, i64 {count}, align {ALIGNMENT}")


def stack(kind: Kind, count: int) -> Pointer:
    """Uninitialised space that lasts as long as the running routine."""
    return Pointer(kind, _allocate(kind.llvm(), count))


class Variable:
    """A value that loops and branches may change. Its kind and lanes are those of the first value."""

    def __init__(self, first: Value) -> None:
        self._first = first
        self._slot = _allocate(first.llvm.type, 1)
        self.set(first)

    def get(self) -> Value:
        shape = self._first.llvm.type
        return Value(self._first.kind, spelled(shape, f"load {shape}, {{}}", self._slot))

    def set(self, value: Operand) -> None:
        spelled(ir.VoidType(), "store {}, {}", alike(value, self._first)[0].llvm, self._slot)


def pointer_at(kind: Kind, address: Value) -> Pointer:
    return Pointer(kind, spelled(POINTER, "inttoptr {} to ptr", address.llvm))


def opaque(pointer: Pointer) -> Pointer:
    """The same, though LLVM cannot tell. So it reads memory again, unless nothing needs what it would read."""
    template = 'call ptr asm "", "=r,0"({}) nounwind willreturn memory(none)'
    return Pointer(pointer.kind, spelled(POINTER, template, pointer.llvm))


def address_of(pointer: Pointer) -> Value:
    return Value(U64, spelled(U64.llvm(), "ptrtoint {} to i64", pointer.llvm))


def choose_pointer(condition: Value, if_true: Pointer, if_false: Pointer) -> Pointer:
    return Pointer(if_true.kind, builder().select(condition.llvm, (if_true + 0).llvm, (if_false + 0).llvm))
