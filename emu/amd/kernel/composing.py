"""Stretches that only compute, as one formula. Each element is the first and only lane of a wave of its own.

So a scalar register has a value for each element, and a lane mask is its lowest bit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from operator import or_

from emu.amd.kernel import haste
from emu.amd.kernel.computing import cost_of
from emu.amd.kernel.emitter import joined
from emu.amd.kernel.flow import Stretch
from emu.amd.kernel.haste import Word
from emu.amd.kernel.idioms import Idioms
from emu.amd.kernel.one_lane import LaneView, Leg
from emu.amd.kernel.operations import Cell, Computation, Operation, lanes_cell, scalar_cell, scalar_cells
from emu.amd.kernel.unit import EntryCode
from emu.amd.kernel.vector import OnWords
from emu.jit.values import BOOL, U32, Kind, Value, const
from emu.machine.composing import End, Paths, Piece, PieceOutcome, Registers
from emu.machine.regions import Span

_MOST_STRETCHES, _FEWEST_HASTY = 300, 4
#: Not 0 once a load has read outside the constants.
_STRAYED = lanes_cell("strayed")


def _looking_up(operation: Operation, table: Span) -> Operation:
    """A load as a computation on the listing's constants. An element that reads elsewhere gets a mark."""
    if isinstance(operation, Computation) or not operation.table_load or not operation.table_load.lookup.fits(table):
        return operation
    (lookup, address, guard), shift = operation.table_load, (operation.displacement - table.start) % (1 << 64)

    def formula(mark: Value, *words: Value) -> Sequence[Value]:
        items, strays = lookup.read(table, joined(words) + shift)
        return [mark | strays.to(U32), *items]

    return Computation(formula, [_STRAYED, *operation.outputs], [_STRAYED, *address], guard)


def _register(cell: Cell) -> Cell:
    return scalar_cell(str(cell.name)) if cell.shape == "mask" else cell


def _cost(computation: Computation, is_in_idiom: bool) -> int:
    is_move = isinstance(computation.formula, OnWords) and computation.formula.form.opcode.is_move
    return 0 if is_move or not computation.guard else 1 if is_in_idiom else cost_of(computation)


class _LegTracer:
    def __init__(self, registers: Registers, wave_lanes: int, is_hasty: bool) -> None:
        self._wave_lanes, self._compute = wave_lanes, haste.hastily if is_hasty else haste.exactly
        self._words = {cell: Word(x) for cell, x in registers.items()} | {_STRAYED: Word(const(U32, 0))}

    def _read(self, cell: Cell) -> Word:
        if isinstance(cell.name, int):
            return Word(const(BOOL, cell.name & 1) if cell.shape == "mask" else const(Kind("u", cell.bits), cell.name))
        word = self._words[_register(cell)]
        return word._replace(value=(word.value & 1) != 0) if cell.shape == "mask" else word

    def _write(self, cell: Cell, word: Word) -> None:
        if cell.shape == "mask":
            halves = word._replace(value=word.value.to(U32)), Word(const(U32, 0))
            self._words |= zip(scalar_cells(cell, self._wave_lanes), halves, strict=False)
        else:
            self._words[cell] = word

    def run(self, leg: Leg, needed: Collection[Cell]) -> PieceOutcome:
        idioms = Idioms(leg.computations, self._wave_lanes)
        for step, (formula, outputs, inputs, _) in enumerate(leg.computations):
            formula = partial(idioms.apply, step) if step in idioms.steps else formula
            for cell, x in zip(outputs, self._compute(formula, list(map(self._read, inputs))), strict=True):
                self._write(cell, x)
        kept = {cell: self._words[cell] for cell in needed}
        if End.RETURN in leg.targets:
            kept = {cell: haste.settled(x) for cell, x in kept.items()}
        tested, strayed = list(map(self._read, leg.condition)), self._words[_STRAYED]
        condition = reduce(or_, (x.value != 0 for x in tested)) if tested else const(BOOL, 1)
        leaves = haste.doubt_of_bits([*kept.values(), *tested, strayed]).lanes | (strayed.value != 0)
        return PieceOutcome({cell: x.value for cell, x in kept.items()}, condition, leaves)


class ShortWay:
    """What an element can run of a function before a loop, a call, or memory other than the listing's constants.

    `first` sets up its wave.
    """

    def __init__(self, entry: EntryCode, first: Stretch) -> None:
        self._lanes, source = entry.lanes, entry.unit.source
        start = entry.position._replace(statement=-1)
        stretches = {start: replace(first, operations=[x for x in first.operations if isinstance(x[1], Computation)])}
        self._legs: list[Leg] = []
        if len(entry.stretches) <= _MOST_STRETCHES:
            for position, stretch in entry.stretches.items():
                operations = [(line, _looking_up(x, source.constants.span)) for line, x in stretch.operations]
                stretches[position] = replace(stretch, operations=operations)
            self._legs = LaneView(stretches, entry.lanes, source.last_index).legs(start)
        self._idiom_steps = {leg: Idioms(leg.computations, self._lanes).steps for leg in self._legs}
        self._any_paths = self._paths([], False)

    def _piece(self, leg: Leg, is_hasty: bool) -> Piece:
        reads: list[Cell] = []
        writes = {_STRAYED}

        def earlier(cells: Sequence[Cell]) -> Iterator[Cell]:
            registers = (_register(x) for x in cells if isinstance(x.name, str))
            return (x for x in registers if x not in writes)

        for each in leg.computations:
            reads += earlier(each.inputs)
            writes.update(x for cell in each.outputs for x in scalar_cells(cell, self._lanes) or [cell])
        reads += earlier(leg.condition)

        def run(registers: Registers, needed: Collection[Cell]) -> PieceOutcome:
            return _LegTracer(registers, self._lanes, is_hasty).run(leg, needed)

        costs = (_cost(x, step in self._idiom_steps[leg]) for step, x in enumerate(leg.computations))
        return Piece(run, reads, writes, sum(costs))

    def _paths(self, results: Sequence[Cell], is_hasty: bool) -> Paths:
        pieces = {leg: self._piece(leg, is_hasty) for leg in self._legs}
        for leg, piece in pieces.items():
            piece.targets = [pieces[x] if isinstance(x, Leg) else x for x in leg.targets]
        return Paths(list(pieces.values()), results)

    @property
    def cost(self) -> int:
        return self._any_paths.cost

    @property
    def returns(self) -> bool:
        return bool(self._any_paths.pieces)

    @cached_property
    def is_whole(self) -> bool:
        """Whether every element returns on it."""
        can_stray = any(_STRAYED in each.outputs for leg in self._legs for each in leg.computations)
        return self._any_paths.always_return and not can_stray

    @property
    def gains_by_haste(self) -> bool:
        count = 0
        for leg, in_idioms in self._idiom_steps.items():
            others = (x for step, x in enumerate(leg.computations) if step not in in_idioms)
            count += sum(haste.passes_nans(x.formula) for x in others)
        return count >= _FEWEST_HASTY

    def trace(
        self, operands: Mapping[Cell, Value], results: Sequence[Cell], is_hasty: bool
    ) -> tuple[list[Value], Value]:
        """The registers `results`, and whether the element has left the short way, as it does at a hasty NaN."""
        paths = self._paths(results, is_hasty)
        return paths.trace(lambda x: operands[x] if x in operands else const(Kind("u", x.bits), 0))
