"""A function of a loaded listing, called on arrays. Each element is a lane."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial

from emu.amd.isa.mode import Mode
from emu.amd.kernel import descriptor
from emu.amd.kernel.composing import ShortWay
from emu.amd.kernel.control import address_words
from emu.amd.kernel.emitter import WaveEmitter, joined, same, words_of
from emu.amd.kernel.kernel import NO_CONSTANTS
from emu.amd.kernel.operations import EXEC, Cell, lanes_cell, mask_cell
from emu.amd.kernel.signatures import ARGUMENT_REGISTERS, Signature
from emu.amd.kernel.unit import AmdUnit, EntryCode
from emu.arithmetic.convert import convert_each
from emu.arithmetic.formats import Format
from emu.core.evidence import Evidence
from emu.core.op import Op
from emu.jit.loops import Loop
from emu.jit.values import Kind, Value
from emu.machine import dispatch
from emu.machine.elements import BLOCK_THREADS, MachineLoop, moving_elements
from emu.machine.frames import Launch
from emu.machine.functions import Formal, NumberFunction
from emu.machine.modules import demangled
from emu.machine.state import rounded_up
from emu.machine.tiers import Composed, fitting_loop
from emu.machine.tracing.watches import Plan, current_plan, per_plan

_PRESENT, _RETURN_ADDRESS = mask_cell("present"), 30
_DEEP_STACK = ("has_recursion", "has_dyn_sized_stack", "has_indirect_call")


def _registers(first: int, fmt: Format) -> list[Cell]:
    return [lanes_cell(f"v{first + i}") for i in range(-(-fmt.bits // 32))]


@lru_cache(1024)
def _passing(source: Format, fmt: Format) -> Callable[..., Sequence[Value]]:
    """A narrow integer fills its register."""

    def formula(item: Value) -> Sequence[Value]:
        (word,) = convert_each([source], [fmt], [item])
        return words_of((word.signed if fmt.is_signed and not fmt.is_float else word).to(Kind("u", max(fmt.bits, 32))))

    return formula


@lru_cache(64)
def _returning(fmt: Format) -> Callable[..., Sequence[Value]]:
    return lambda *words: [joined(words).to(fmt.word)]


def _set_up_wave(code: WaveEmitter) -> None:
    descriptor.start_wave(code)
    code.compute(same, [_PRESENT], [EXEC])
    descriptor.set_scalars(code, 0, descriptor.SCRATCH_DESCRIPTOR)
    descriptor.set_scalars(code, _RETURN_ADDRESS, address_words(code.source.last_index))


def _operand_registers(inputs: Sequence[Format]) -> list[list[Cell]]:
    found: list[list[Cell]] = []
    for fmt in inputs:
        found.append(_registers(sum(map(len, found)), fmt))
    if sum(map(len, found)) > ARGUMENT_REGISTERS:
        raise NotImplementedError(f"emu passes operands in {ARGUMENT_REGISTERS} registers at most")
    return found


def _pass_operands(sources: Sequence[Format], inputs: Sequence[Format], code: WaveEmitter) -> None:
    _set_up_wave(code)
    for i, (source, fmt, cells) in enumerate(zip(sources, inputs, _operand_registers(inputs), strict=True)):
        item = lanes_cell(f"item_{source.bits}", source.bits)
        code.call(moving_elements(code.lanes, source.bits, False), EXEC, [item], i)
        code.compute(_passing(source, fmt), cells, [item])


def _take_result(output: Format, position: int, code: WaveEmitter) -> None:
    item = lanes_cell(f"item_{output.bits}", output.bits)
    code.compute(_returning(output), [item], _registers(0, output), _PRESENT)
    code.call(moving_elements(code.lanes, output.bits, True), _PRESENT, [], item, position)


@dataclass(eq=False, repr=False)
class AmdFunctionOp(Op):
    """A formula if the function is short and only computes, or else a program."""

    new_loop: Callable[[Sequence[Format], Op, Plan | None], Loop] = field(kw_only=True)

    def loop(self, sources: tuple[Format, ...] | None = None) -> Loop:
        sources = sources or self.inputs
        if plan := current_plan():
            return self._watched(sources, self, plan)
        if sources not in self._loops:
            self._loops[sources] = self.new_loop(sources, self, None)
        return self._loops[sources]

    @cached_property
    def _watched(self) -> Callable[[Sequence[Format], Op, Plan], Loop]:
        return per_plan(self.new_loop)


class AmdFunction(NumberFunction):
    """One function of numbers. Call it on arrays, as any instruction.

    >>> module = emu.amd.load('third: v_mul_f32 v0, 0x3eaaaaab, v0 \\n s_setpc_b64 s[30:31]', target='gfx942')
    >>> module['third']([1.0, 3.0])
    array([0.33333334, 1.        ], dtype=float32)
    """

    def __init__(self, module: Mapping[str, object], unit: AmdUnit, name: str, lanes: int, mode: Mode) -> None:
        super().__init__(module, name)
        self._unit, self._entry = unit, EntryCode(unit, name, lanes, mode, True, (unit.source.last_index,))
        if self._entry.code.is_cooperative:
            raise NotImplementedError(
                "it depends on other lanes, which an element-wise function cannot; launch a kernel"
            )

    @classmethod
    def as_called_by(cls, kernel: str, unit: AmdUnit, name: str) -> AmdFunction:
        """With that kernel's wave size and MODE."""
        caller = descriptor.Descriptor(unit.source, unit.target, kernel)
        try:
            return cls({}, unit, name, caller.lanes, caller.mode)
        except (ValueError, NotImplementedError) as error:
            raise unit.at_source(error) from None

    def __repr__(self) -> str:
        return f"<emu.amd.Function {demangled(self.name)} on {self._unit.target}>"

    @property
    def evidence(self) -> Evidence:
        """What stands behind the bits."""
        return self._entry.evidence

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.name, self._entry)

    @cached_property
    def _stack_bytes(self) -> int:
        """As the compiler counted, if it could."""
        source = self._unit.source
        for prefix in (f".L{self.name}", self.name):
            with suppress(ValueError):
                size, *flags = (source.number(f'"{prefix}.{x}"') for x in ("private_seg_size", *_DEEP_STACK))
                return rounded_up(min(max(size, 0), descriptor.MOST_PRIVATE_BYTES), 4) + descriptor.STACK_BYTES * any(
                    flags
                )
        return descriptor.STACK_BYTES * self._entry.code.uses_scratch

    def _formals(self, operands: Sequence[Format | None], returns: Format | None) -> list[Formal]:
        formals = self._signature.operands(operands)
        result = self._signature.result(formals, operands)
        return [*formals, Formal(returns.bits, returns, True) if returns and not result.is_stated else result]

    def _op(self, inputs: tuple[Format, ...], output: Format) -> Op:
        return self.op(AmdFunctionOp, demangled(self.name), inputs, output, self.evidence)

    def op(
        self, kind: type[AmdFunctionOp], name: str, inputs: tuple[Format, ...], output: Format, evidence: Evidence
    ) -> Op:
        """For a reader of source, which knows the formats."""

        def formula(*words: Value) -> Value:
            if not self._short_way.is_whole:
                raise NotImplementedError(f"{name} has loops or tables, so it is no formula of single bit patterns")
            return self._composed(inputs, inputs, output, False, *words)[0]

        return kind(name, self._unit.target, inputs, output, formula, evidence, new_loop=self._loop)

    @cached_property
    def _short_way(self) -> ShortWay:
        return ShortWay(self._entry, self._entry.added(_set_up_wave, self._entry.position))

    def _composed(
        self, sources: Sequence[Format], inputs: Sequence[Format], output: Format, is_hasty: bool, *items: Value
    ) -> tuple[Value, Value]:
        operands: dict[Cell, Value] = {}
        for source, fmt, cells, item in zip(sources, inputs, _operand_registers(inputs), items, strict=True):
            operands.update(zip(cells, _passing(source, fmt)(item), strict=True))
        words, has_left = self._short_way.trace(operands, _registers(0, output), is_hasty)
        return _returning(output)(*words)[0], has_left

    def _loop(self, sources: Sequence[Format], op: Op, plan: Plan | None) -> Loop:
        program = partial(self._on_machine, sources, op, plan)
        if plan or not (way := self._short_way).returns:
            return program()
        self._entry.warn_of_guesses()
        composed = partial(self._composed, sources, op.inputs, op.output)
        complete = (lambda *items: composed(False, *items)[0]) if way.is_whole else None
        function = Composed(partial(composed, True), complete, way.gains_by_haste, way.cost, program)
        return fitting_loop(function, [fmt.word for fmt in sources], op.output.word)

    def _on_machine(self, sources: Sequence[Format], op: Op, plan: Plan | None) -> Loop:
        unit = self._unit.for_plan(plan)
        twin = (
            self
            if unit is self._unit
            else AmdFunction({}, unit, self.name, self._entry.lanes, self._entry.position.mode)
        )
        return twin._own_loop(sources, op, plan)

    def _own_loop(self, sources: Sequence[Format], op: Op, plan: Plan | None) -> Loop:
        entry, source = self._entry, self._unit.source
        first = entry.added(partial(_pass_operands, sources, op.inputs), entry.position)
        program = entry.lower(first, entry.added(partial(_take_result, op.output, len(sources)), None), plan)
        read_only = [x._replace(is_writable=False) for x in source.spans]  # the elements would race for them
        wording = self._unit.wording(op.name, is_elementwise=True)

        def launch(arrays: bytes, blocks: int, last_threads: int) -> None:
            grid, block = (blocks, 1, 1), (BLOCK_THREADS, 1, 1)
            memory = arrays, NO_CONSTANTS, read_only, 0, self._stack_bytes
            dispatch.run(Launch(program, grid, block, *memory, dispatch.MOST_STEPS, last_threads), wording)

        return MachineLoop(launch, [fmt.word for fmt in sources], op.output.word)
