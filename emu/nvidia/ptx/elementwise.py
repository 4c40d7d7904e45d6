"""A PTX function of numbers as an instruction: a formula if it is short and only computes, or else a program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any

from emu.arithmetic.convert import convert_each
from emu.arithmetic.formats import Format
from emu.core.evidence import Evidence, warn_if_guessed
from emu.core.op import Op
from emu.jit.loops import Loop
from emu.jit.values import Value, const
from emu.machine import dispatch, divergence
from emu.machine.composing import Paths
from emu.machine.elements import BLOCK_THREADS, MachineLoop, moving_elements
from emu.machine.frames import Launch
from emu.machine.handlers import Reach
from emu.machine.tiers import Composed, fitting_loop
from emu.machine.tracing.watches import Plan, current_plan, per_plan
from emu.nvidia.ptx.blocks import Block
from emu.nvidia.ptx.composing import paths_of
from emu.nvidia.ptx.lowering import lower
from emu.nvidia.ptx.operations import Access, Compute, Effect, PtxStep, resize
from emu.nvidia.ptx.syntax import WARP, Register, Special, word_kind
from emu.nvidia.ptx.tables import Tables
from emu.nvidia.ptx.unit import Assembled


def _as_parameter(fmt: Format, word: Value, bits: int) -> Value:
    """A narrow integer is passed in a wider register."""
    return (word.signed if fmt.is_signed and not fmt.is_float else word).to(word_kind(bits))


@lru_cache(1024)
def _passing(source: Format, fmt: Format, bits: int) -> Compute:
    return Compute(
        [word_kind(bits)], [source.word], lambda x: _as_parameter(fmt, convert_each([source], [fmt], [x])[0], bits)
    )


def needs_other_threads(assembled: Assembled) -> bool:
    def is_shared(action: object) -> bool:
        if isinstance(action, Access):
            return action.space == "shared" or action.handler.reach is not Reach.WARP
        return isinstance(action, Effect) and action.handler is not divergence.trap(WARP)

    has_specials = any(isinstance(x, Special) for x in assembled.invariants)
    return has_specials or bool(assembled.sizes["shared"]) or any(is_shared(x.action) for x in assembled.instructions)


@dataclass(eq=False, repr=False)
class FunctionOp(Op):
    """The function has one register for each operand, and one for its result."""

    assembled: Assembled = field(kw_only=True)

    @classmethod
    def of(
        cls,
        assembled: Assembled,
        name: str,
        inputs: tuple[Format, ...],
        output: Format,
        evidence: Evidence,
        **more: Any,
    ) -> FunctionOp:
        if needs_other_threads(assembled):
            raise ValueError(
                f"{name} depends on other threads, which an element-wise expression or function cannot; launch a kernel"
            )

        def formula(*words: Value) -> Value:
            if not op._only_computes:
                raise NotImplementedError(f"{name} has loops or tables, so it is no formula of single bit patterns")
            return op._composed(*words)[0]

        op = cls(name, assembled.unit.target, inputs, output, formula, evidence, assembled=assembled, **more)
        return op

    @cached_property
    def _paths(self) -> Paths:
        return paths_of(self.assembled.blocks, Tables(self.assembled), self.assembled.code.results[0])

    @cached_property
    def _only_computes(self) -> bool:
        assembled = self.assembled
        uses_memory = assembled.used or any(isinstance(each.action, Effect) for each in assembled.instructions)
        return not uses_memory and self._paths.always_return

    def _composed(self, *words: Value) -> tuple[Value, Value]:
        parameters = self.assembled.code.parameters
        passed = dict(
            zip(parameters, map(_as_parameter, self.inputs, words, (x.bits for x in parameters)), strict=True)
        )
        (result,), has_left = self._paths.trace(lambda x: passed[x] if x in passed else const(word_kind(x.bits), 0))
        return result.to(self.output.word), has_left

    def loop(self, sources: tuple[Format, ...] | None = None) -> Loop:
        sources = sources or self.inputs
        if plan := current_plan():
            return self._watched(sources, plan)
        if sources not in self._loops:
            self.assembled.warn_of_doubts(self.name)
            warn_if_guessed(self.evidence, self.name, self.target)
            self._loops[sources] = self._new_loop(sources)
        return self._loops[sources]

    @cached_property
    def _watched(self) -> Callable[[tuple[Format, ...], Plan], Loop]:
        unit, name = self.assembled.unit, self.assembled.code.function.name
        return per_plan(lambda sources, plan: self._on_machine(sources, Assembled(unit, name, plan)))

    def _new_loop(self, sources: tuple[Format, ...]) -> Loop:
        program = partial(self._on_machine, sources, self.assembled)
        if not self._paths.pieces:
            return program()

        def shortcut(*words: Value) -> tuple[Value, Value]:
            return self._composed(*convert_each(sources, self.inputs, words))

        complete = (lambda *words: shortcut(*words)[0]) if self._only_computes else None
        function = Composed(shortcut, complete, False, self._paths.cost, program)
        return fitting_loop(function, [fmt.word for fmt in sources], self.output.word)

    @cached_property
    def scalar(self) -> Any:
        if not self._only_computes:
            raise NotImplementedError(
                f"{self.name} has loops or tables, whose errors a scalar function could not raise"
            )
        self.assembled.warn_of_doubts(self.name)
        return super().scalar

    def _on_machine(self, sources: Sequence[Format], assembled: Assembled) -> Loop:
        code, unit, origin = assembled.code, assembled.unit, assembled.code.function.origin
        before, after = Block(origin, targets=[assembled.blocks[0]]), Block(origin)
        for i, (source, fmt, parameter) in enumerate(zip(sources, self.inputs, code.parameters, strict=True)):
            word = Register(source.bits)
            before.instructions.append(
                PtxStep(origin, Effect(moving_elements(WARP, word.bits, False), (i,)), [word], [])
            )
            if source is not fmt or fmt.bits != parameter.bits:
                passing = _passing(source, fmt, parameter.bits)
                before.instructions.append(PtxStep(origin, passing, [passed := Register(parameter.bits)], [word]))
                word = passed
            before.exports[parameter] = word
        result = code.results[0]
        if result.bits != self.output.bits:
            narrowing = resize(word_kind(result.bits), self.output.bits)
            after.instructions.append(PtxStep(origin, narrowing, [narrow := Register(self.output.bits)], [result]))
            result = narrow
        storing = Effect(moving_elements(WARP, result.bits, True), (len(sources),))
        after.instructions.append(PtxStep(origin, storing, [], [result]))
        program, wording = lower(assembled, before, after), unit.wording(self.name, is_elementwise=True)
        read_only = [x._replace(is_writable=False) for x in unit.memory.globals]  # the elements would race for it

        def launch(arrays: bytes, blocks: int, last_threads: int) -> None:
            grid, block = (blocks, 1, 1), (BLOCK_THREADS, 1, 1)
            memory = arrays, unit.memory.constants, read_only, 0, assembled.sizes["local"]
            dispatch.run(Launch(program, grid, block, *memory, dispatch.MOST_STEPS, last_threads), wording)

        return MachineLoop(launch, [fmt.word for fmt in sources], self.output.word)
