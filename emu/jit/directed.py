"""AVX-512's fma, which takes its rounding from the instruction and not from the thread's mode."""

from __future__ import annotations

from emu.jit.lanes import WIDE_BITS, joined, pick_lanes, pieces
from emu.jit.tiles.marking import whole
from emu.jit.values import FLOAT, I32, Value, alike, call_llvm

ROUNDING_FIELDS = {"rn": 0, "rm": 1, "rp": 2, "rz": 3}
_NO_EXCEPTIONS = 8  # an instruction with its own rounding must say so


def fused_directed(a: Value, b: Value, c: Value, rounding: str) -> Value:
    """a * b + c, rounded once, where `is_wide_vector` holds."""
    name = f"llvm.x86.avx512.vfmadd.{'ps' if a.kind == FLOAT else 'pd'}.{WIDE_BITS}"
    control = I32.llvm()(ROUNDING_FIELDS[rounding] | _NO_EXCEPTIONS)

    def in_register(*operands: Value) -> Value:
        return Value(a.kind, call_llvm(name, operands[0].llvm.type, *(x.llvm for x in operands), control))

    def by_pieces(*operands: Value) -> list[Value]:
        results = list(map(in_register, *(pieces(x, WIDE_BITS // x.kind.bits) for x in operands)))
        return [pick_lanes(joined(results), range(operands[0].lanes))]

    return whole(by_pieces, [a.kind], *alike(a, b, c))[0]
