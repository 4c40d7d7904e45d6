"""x86's conversions between f16 and f32. They are assembly, so that LLVM learns of no f16 arithmetic to rewrite."""

from __future__ import annotations

from llvmlite import binding, ir

from emu.jit.directed import ROUNDING_FIELDS
from emu.jit.lanes import PIECE_LANES, is_whole_pieces, joined, pieces
from emu.jit.native import current_cpu
from emu.jit.tiles.marking import whole
from emu.jit.values import FLOAT, U16, Kind, Value, builder


def host_converts(x: Value) -> bool:
    return is_whole_pieces(x) and current_cpu().has("avx", "f16c")


def _converted(instruction: str, x: Value, kind: Kind) -> Value:
    binding.initialize_native_asmparser()
    shape = ir.FunctionType(kind.llvm(PIECE_LANES), [x.kind.llvm(PIECE_LANES)])
    assembly = ir.InlineAsm(shape, instruction, "=x,x")

    def by_pieces(x: Value) -> list[Value]:
        calls = [builder().call(assembly, [piece.llvm], attrs=("nounwind", "readnone")) for piece in pieces(x)]
        return [joined([Value(kind, call) for call in calls])]

    return whole(by_pieces, [kind], x)[0]


def widened(words: Value) -> Value:
    return _converted("vcvtph2ps $1, $0", words.to(U16), FLOAT)


def narrowed(x: Value, rounding: str) -> Value:
    return _converted(f"vcvtps2ph $${ROUNDING_FIELDS[rounding]}, $1, $0", x, U16)
