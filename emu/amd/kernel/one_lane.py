"""A function's code as one lane sees it: a change of EXEC is a branch, and what the lane sits out is not there.

Each element is the first and only lane of a wave of its own. Its saved masks are then constants on each path, and paths
meet again where the masks in which they differ are no longer needed. A leg is a path from one branch to the next.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from emu.amd.kernel.emitter import same
from emu.amd.kernel.flow import Stretch
from emu.amd.kernel.operations import EXEC, Branch, Cell, Computation, Position, Switch, scalar_cell, scalar_cells
from emu.jit.loops import one_at_a_time
from emu.jit.values import U32, Value
from emu.machine.composing import End

#: Of one stretch, as when a loop on constants is unrolled; and in all. Other paths lead elsewhere.
_MOST_COPIES, _MOST_LEGS = 16, 1000
_MOST_CASES = 16
_OFF, _ON, _EITHER = frozenset([0]), frozenset([1]), frozenset([0, 1])
_EXEC_WORD = scalar_cell("exec")

#: The few values that scalars may have.
_Known = dict[Cell, frozenset[int]]


class _Place(NamedTuple):
    position: Position
    #: Of the next operation in that stretch.
    step: int
    #: Of the scalars that decide the path.
    known: frozenset[tuple[Cell, frozenset[int]]]


@dataclass(eq=False)
class Leg:
    """Computations that the lane takes part in. With two targets, the first is for when `condition` has a bit set."""

    computations: list[Computation] = field(default_factory=list)
    condition: Sequence[Cell] = ()
    targets: list[Leg | End] = field(default_factory=list)


@lru_cache(256)
def _on_numbers(formula: Callable[..., Sequence[Value]], inputs: int, outputs: int) -> Callable[..., Sequence[int]]:
    return (lambda *words: words) if formula is same else one_at_a_time(formula, [U32] * inputs, [U32] * outputs)


def _possible(cell: Cell, known: _Known) -> frozenset[int]:
    """Empty if it could be anything."""
    return frozenset([cell.name]) if isinstance(cell.name, int) else known.get(cell, frozenset())


def _possible_results(computation: Computation, known: _Known) -> _Known:
    choices = [_possible(x, known) for x in computation.inputs]
    if not 0 < math.prod(map(len, choices)) <= _MOST_CASES:
        return {}
    evaluate = _on_numbers(computation.formula, len(computation.inputs), len(computation.outputs))
    cases = itertools.starmap(evaluate, itertools.product(*choices))
    return dict(zip(computation.outputs, map(frozenset, zip(*cases, strict=True)), strict=True))


def _setting(cells: Iterable[Cell], known: _Known) -> Iterator[Computation]:
    """Those that can have one value only."""
    return (Computation(same, [x], [scalar_cell(*known[x])], None) for x in cells if len(known[x]) == 1)


def _is_of_one_lane(computation: Computation) -> bool:
    return computation.guard in (None, EXEC) and not any(isinstance(x.name, tuple) for x in computation.inputs)


def _lowest_bit(word: Value) -> Sequence[Value]:
    return [word & 1]


def _tested(way_on: Branch | Switch) -> Sequence[Cell]:
    return way_on.condition if isinstance(way_on, Branch) else [way_on.number]


class LaneView:
    """A jump to the statement `returns_to` is the function's return."""

    def __init__(self, stretches: dict[Position, Stretch], lanes: int, returns_to: int) -> None:
        self._stretches, self._lanes, self._returns_to = stretches, lanes, returns_to
        self._exec_words = frozenset(scalar_cells(EXEC, lanes))
        #: Before each operation of each stretch and at its end, the scalars on which EXEC or a branch depends.
        self._deciding: dict[Position, list[frozenset[Cell]]] = {}
        while [x for x in reversed(stretches) if self._finds_more_deciding(x)]:
            pass

    def _written(self, computation: Computation) -> list[Cell]:
        return [x for cell in computation.outputs for x in scalar_cells(cell, self._lanes)]

    def _finds_more_deciding(self, position: Position) -> bool:
        stretch, before = self._stretches[position], self._deciding.get(position)
        targets = stretch.way_on[:2] if isinstance(stretch.way_on, Branch) else ()
        later = (x for target in targets if target in self._deciding for x in self._deciding[target][0])
        found = [self._exec_words.union(later, _tested(stretch.way_on))]
        for _, each in reversed(stretch.operations):
            cells = found[-1]
            if isinstance(each, Computation) and not cells.isdisjoint(written := self._written(each)):
                cells = cells.difference(written).union(() if each.guard else each.inputs, self._exec_words)
            found.append(cells)
        self._deciding[position] = found[::-1]
        return not before or before[0] != found[-1]

    def _place(self, position: Position, step: int, known: _Known) -> _Place:
        deciding = self._deciding[position][step]
        return _Place(position, step, frozenset(item for item in known.items() if item[0] in deciding))

    def legs(self, start: Position) -> list[Leg]:
        """Each comes after all that lead to it. A loop leads elsewhere."""
        zeros = {x: _OFF for x in self._deciding[start][0] if x.shape == "scalar" and isinstance(x.name, str)}
        first = self._place(start, 0, zeros | {_EXEC_WORD: _ON})
        finished: dict[_Place, Leg] = {}
        path = {first: self._leg(first)}
        copies: Counter[tuple[Position, int]] = Counter()

        def is_followed(way: _Place) -> bool:
            has_room = copies[way[:2]] < _MOST_COPIES and len(finished) + len(path) < _MOST_LEGS
            return has_room and way not in finished and way not in path

        while path:
            place, (leg, ways) = next(reversed(path.items()))
            if not ways:
                finished[place] = path.pop(place)[0]
            elif isinstance(way := ways[0], _Place) and is_followed(way):
                path[way] = self._leg(way)
                copies[way[:2]] += 1
            else:
                leg.targets.append(way if isinstance(way, End) else finished.get(way, End.ELSEWHERE))
                del ways[0]
        return list(reversed(finished.values()))

    def _leg(self, place: _Place) -> tuple[Leg, list[_Place | End]]:
        """Up to the next change of EXEC, or the stretch's end."""
        stretch, known = self._stretches[place.position], dict(place.known)
        leg = Leg(list(_setting(known, known)))
        for step, (_, each) in enumerate(stretch.operations[place.step :], place.step + 1):
            if not (isinstance(each, Computation) and _is_of_one_lane(each)):
                return leg, [End.ELSEWHERE]
            leg.computations += self._taken(each, known, self._deciding[place.position][step])
            if not self._exec_words.isdisjoint(self._written(each)):
                bits = sorted({x & 1 for x in known.get(_EXEC_WORD, _EITHER)}, reverse=True)
                leg.computations.append(Computation(_lowest_bit, [_EXEC_WORD], [_EXEC_WORD], None))
                leg.condition = [_EXEC_WORD] * (len(bits) - 1)
                known |= dict.fromkeys(self._exec_words, _OFF)  # no other lane is there
                return leg, [self._place(place.position, step, known | {_EXEC_WORD: frozenset([x])}) for x in bits]
        ways = self._ways_on(stretch.way_on, known)
        leg.condition = _tested(stretch.way_on) if len(ways) > 1 else ()
        return leg, ways

    def _taken(self, computation: Computation, known: _Known, deciding: frozenset[Cell]) -> Iterator[Computation]:
        """What is left of it for this lane. `known` is brought up to date."""
        written = self._written(computation)
        if computation.guard and known[_EXEC_WORD] == _OFF:
            known |= dict.fromkeys(written, _OFF)
            yield from _setting(written, known)
            return
        found = {} if computation.guard or deciding.isdisjoint(written) else _possible_results(computation, known)
        for cell in computation.outputs:
            if cell.shape == "mask":
                found |= zip(scalar_cells(cell, self._lanes), (_EITHER, _OFF), strict=False)
        for cell in written:
            known.pop(cell, None)
        known |= found
        yield computation

    def _ways_on(self, way_on: Branch | Switch, known: _Known) -> list[_Place | End]:
        words = [_possible(x, known) for x in _tested(way_on)]
        if isinstance(way_on, Switch):
            return [End.RETURN if way_on.mode and words == [{self._returns_to}] else End.ELSEWHERE]
        may_be_set, may_be_zero = any(x != _OFF for x in words), all(not x or 0 in x for x in words)
        targets = [way_on.if_set] * may_be_set + [way_on.if_zero] * may_be_zero
        return [self._place(x, 0, known) if x else End.ELSEWHERE for x in targets]
