"""An opcode with its modifiers on an ALU: from registers to sources, through the formula, and back into a register."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from emu.amd.isa.alu import Alu
from emu.amd.isa.modifiers import SELECTORS, Flags, Modifiers, has_op_sel, is_byte, is_set
from emu.amd.isa.opcode import MASK, Opcode
from emu.arithmetic import floats, ieee
from emu.arithmetic.formats import F32, Format
from emu.jit.values import Value, const, where


def _read_field(register: Value, selector: str, is_signed: bool) -> Value:
    lowest, width = SELECTORS[selector]
    top = register << (32 - lowest - width)
    return ((top.signed if is_signed else top) >> (32 - width)).unsigned


def _write_field(result: Value, old: Value, selector: str, unused: str) -> Value:
    lowest, width = SELECTORS[selector]
    top = result.to(old.kind) << (32 - width)
    field = ((top.signed if unused == "UNUSED_SEXT" else top) >> (32 - width)).unsigned << lowest
    if unused != "UNUSED_PRESERVE":
        return field
    field_mask = ((1 << width) - 1) << lowest
    return field | (old & (0xFFFFFFFF ^ field_mask))


@dataclass(frozen=True)
class ValuForm:
    opcode: Opcode
    modifiers: Modifiers
    alu: Alu

    def __str__(self) -> str:
        modifiers = self.modifiers
        if modifiers.op_sel_hi == (self.opcode.swizzles,) * len(self.opcode.sources):
            modifiers = replace(modifiers, op_sel_hi=())
        return f"{self.opcode.name}{'_sdwa' * modifiers.is_sdwa} {modifiers}".strip()

    @property
    def sources(self) -> tuple[Format, ...]:
        if not self.opcode.mixes:
            return self.opcode.sources
        return tuple(self.opcode.mixes if is_half else F32 for is_half in self.modifiers.op_sel_hi)

    @property
    def picks_fields(self) -> bool:
        """Whether it has a meaning on whole registers only."""
        modifiers = self.modifiers
        return modifiers.is_sdwa or bool(modifiers.byte_sel) or (bool(modifiers.op_sel) and not self.opcode.swizzles)

    @property
    def changes_result(self) -> bool:
        """Whether its modifiers do more than abs and neg."""
        return self.picks_fields or self.modifiers.clamp or self.modifiers.omod != 1

    @property
    def _controls(self) -> dict[str, Any]:
        return {name: getattr(self.modifiers, name) for name in self.opcode.controls}

    def on_values(self, *sources: Value) -> Sequence[Value]:
        """The result, and then the lane mask's bit if the opcode writes one as well."""
        opcode, modifiers = self.opcode, self.modifiers
        if opcode.is_packed:
            lane = opcode.lane
            low = self._packed_half(lane, sources, modifiers.op_sel, modifiers.neg_lo)
            high = self._packed_half(lane, sources, modifiers.op_sel_hi, modifiers.neg_hi)
            return [low | (high << lane.bits)]
        # An omod that acts makes the operation itself flush, which it judges before rounding to a denormal.
        alu = self.alu.flushing_results(opcode.result) if self._omod_acts else self.alu
        results = opcode.formula(opcode.sources[0], alu, *self.modified(sources), **self._controls)
        result, *flag = results if opcode.syntax == "flag" else [results]
        scaled = self._scaled(opcode.result, result) if self._omod_acts else result
        return [self._clamped(opcode.result, scaled), *flag]

    def modified(self, sources: Sequence[Value]) -> Iterator[Value]:
        """After abs and neg."""
        for i, (x, fmt) in enumerate(zip(sources, self.sources, strict=True)):
            x = x & fmt.magnitude_mask if is_set(self.modifiers.abs, i) else x
            yield x ^ fmt.sign_bit if is_set(self.modifiers.neg, i) else x

    def _packed_half(self, lane: Format, registers: Sequence[Value], is_high: Flags, is_negated: Flags) -> Value:
        halves = (
            (x >> (lane.bits * is_set(is_high, i))).to(lane.word) ^ (lane.sign_bit * is_set(is_negated, i))
            for i, x in enumerate(registers)
        )
        result = self.opcode.formula(lane, self.alu, *halves, **self._controls)
        return self._clamped(lane, result).to(registers[0].kind)

    @property
    def _omod_acts(self) -> bool:
        opcode, alu = self.opcode, self.alu
        if self.modifiers.omod == 1 or alu.is_ieee or opcode.ignores_clamp_and_omod:
            return False
        return alu.rules(opcode.result).flush_outputs or alu.target.generation in opcode.omod_with_denormals

    def _scaled(self, fmt: Format, x: Value) -> Value:
        """omod, which first turns a denormal or -0 into +0."""
        rules = replace(self.alu.rules(fmt), flush_inputs=False, flush_outputs=True)
        rules = replace(rules, rounding="rn") if self.opcode.is_unit else rules
        factor = fmt.one + {0.5: -1, 2.0: 1, 4.0: 2}[self.modifiers.omod] * fmt.min_normal
        return ieee.mul(fmt, where(floats.is_tiny(fmt, x), 0, x), const(fmt.word, factor), rules)

    def _clamped(self, fmt: Format, x: Value) -> Value:
        if not self.modifiers.clamp or self.opcode.ignores_clamp_and_omod or not fmt.is_float:
            return x
        clamped = ieee.clamp_to_unit(fmt, x)
        return clamped if self.alu.clamps_nan else where(floats.is_nan(fmt, x), x, clamped)

    def _byte(self, first_flag: int) -> str:
        """The byte that byte_sel names, or else two flags of op_sel."""
        low, high = (is_set(self.modifiers.op_sel, first_flag + i) for i in range(2))
        return f"BYTE_{self.modifiers.byte_sel or low + 2 * high}"

    def source_selector(self, index: int) -> str:
        if sdwa := (self.modifiers.src0_sel, self.modifiers.src1_sel, None)[index]:
            return sdwa
        if is_byte(self.sources[index]):
            return self._byte(0)
        is_half = self.sources[index].bits == 16 or self.opcode.reads_half(index)
        return "WORD_1" if is_half and is_set(self.modifiers.op_sel, index) else "DWORD"

    @property
    def destination(self) -> tuple[str, str]:
        """The field that gets the result, and what becomes of the register's other bits."""
        opcode, modifiers, target = self.opcode, self.modifiers, self.alu.target
        if modifiers.dst_sel and modifiers.dst_unused:
            return modifiers.dst_sel, modifiers.dst_unused
        if is_byte(opcode.result):
            return self._byte(2), "UNUSED_PRESERVE"
        if opcode.result.bits != 16 or opcode.is_scalar:
            return "DWORD", "UNUSED_PAD"
        is_high = opcode.writes_high_half or is_set(modifiers.op_sel, sum(fmt is not MASK for fmt in opcode.sources))
        # gfx9 keeps the other half only in its mac forms and in the opcodes that have op_sel.
        keeps = target.generation > 9 or has_op_sel(opcode, target) or opcode.syntax != "plain"
        return "WORD_1" if is_high else "WORD_0", "UNUSED_PRESERVE" if keeps and target.generation > 8 else "UNUSED_PAD"

    def on_registers(self, registers: Sequence[Value], old: Value) -> Sequence[Value]:
        """`on_values` for whole 32-bit registers. 64-bit operands and lane masks pass as they are."""
        sources = [
            x if x.kind.bits != 32 else _read_field(x, self.source_selector(i), is_set(self.modifiers.sext, i))
            for i, x in enumerate(registers)
        ]
        result, *flag = self.on_values(*(x.to(fmt.word) for x, fmt in zip(sources, self.sources, strict=True)))
        is_narrow = self.opcode.result.bits <= 32 and self.opcode.result is not MASK
        return [_write_field(result, old, *self.destination) if is_narrow else result, *flag]
