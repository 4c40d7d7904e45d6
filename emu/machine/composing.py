"""A function whose branches only go forward, as one formula. Each element takes its own path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, NamedTuple

from emu.jit.flow import only_where
from emu.jit.tiles.marking import current_marking, deferring
from emu.jit.values import BOOL, Value, const, where

#: Cheaper code is run for all elements: skipping it would cost more.
_LEAST_SKIPPED, _LEAST_SKIPPED_IN_TILES = 3, 10
_SKIPPING_COST = 4
_DEEPEST = 24  # skips inside skips

Registers = Mapping[Any, Value]


class End(Enum):
    RETURN = 1
    #: At a loop, a call or memory. Another way must run such an element, from its start.
    ELSEWHERE = 2


class PieceOutcome(NamedTuple):
    written: Registers
    #: Whether an element goes to the first of two targets.
    condition: Value
    #: Whether it must go elsewhere after all.
    leaves: Value


@dataclass(eq=False)
class Piece:
    """Code with no branch in it. `reads` are the registers whose earlier values it needs."""

    #: Takes the registers, and those that later code needs.
    run: Callable[[Registers, Collection[Any]], PieceOutcome]
    reads: Collection[Hashable]
    writes: Collection[Hashable]
    cost: int
    targets: Sequence[Piece | End] = ()


class _Arrival(NamedTuple):
    """The elements that have come to a place, and their live registers."""

    here: Value
    registers: Registers


_Arrivals = dict[Piece | End, _Arrival]
_ALL = const(BOOL, 1)


def _returning(pieces: Sequence[Piece]) -> list[Piece]:
    """Those on some path from the first to a return."""
    returns: set[Piece | End] = {End.RETURN}
    for piece in reversed(pieces):
        if not returns.isdisjoint(piece.targets):
            returns.add(piece)
    return [x for x in pieces if x in returns]


class Paths:
    """Each of `pieces` comes after all that lead to it. `results` are the registers that a return needs."""

    def __init__(self, pieces: Sequence[Piece], results: Sequence[Hashable]) -> None:
        self.pieces, self._results = _returning(pieces), results
        self._live: dict[Piece | End, dict[Hashable, None]] = {End.RETURN: dict.fromkeys(results)}
        for piece in reversed(self.pieces):
            later = (x for target in piece.targets for x in self._live.get(target, ()) if x not in piece.writes)
            self._live[piece] = dict.fromkeys([*piece.reads, *later])

    @property
    def cost(self) -> int:
        return sum(x.cost for x in self.pieces)

    @property
    def always_return(self) -> bool:
        return bool(self.pieces) and all(x in self._live for piece in self.pieces for x in piece.targets)

    def trace(self, first_value: Callable[[Any], Value]) -> tuple[list[Value], Value]:
        """The results, and whether the element must go elsewhere for them."""
        start, tracer = self.pieces[0], _Tracer(self.pieces, self._live)
        arrivals, leaves = tracer.through(start, {x: first_value(x) for x in self._live[start]}, 0)
        return [arrivals[End.RETURN].registers[x] for x in self._results], leaves


class _Tracer:
    """`live` has the registers that each piece, and the return, needs."""

    def __init__(self, pieces: Sequence[Piece], live: Mapping[Piece | End, Collection[Hashable]]) -> None:
        self._pieces, self._live = pieces, live
        #: For each, those that every path to it passes, with itself.
        self._passed: dict[Piece, set[Piece]] = {}
        for piece in pieces:
            self._passed[piece] = passed = self._passed.get(piece, set()) | {piece}
            for target in piece.targets:
                if isinstance(target, Piece):
                    self._passed[target] = self._passed.get(target, passed) & passed
        self._skippable = set(self._worth_skipping(_LEAST_SKIPPED_IN_TILES if current_marking() else _LEAST_SKIPPED))

    def _worth_skipping(self, least_cost: int) -> Iterator[Piece]:
        """Each stands for all that only it leads to, but for what is skipped on its own."""
        costs: dict[Piece, int] = defaultdict(int)
        for piece in reversed(self._pieces[1:]):
            parent = max(self._passed[piece] - {piece}, key=lambda x: len(self._passed[x]))
            costs[piece] += piece.cost
            if is_costly := costs[piece] >= least_cost:
                yield piece
            is_optional = piece in parent.targets and len(set(parent.targets) & self._live.keys()) > 1
            costs[parent] += _SKIPPING_COST if is_costly and is_optional else costs[piece]

    def through(self, head: Piece, registers: Registers, depth: int) -> tuple[_Arrivals, Value]:
        """Run all that only `head` leads to."""
        arrivals: _Arrivals = {head: _Arrival(_ALL, registers)}
        leaves = const(BOOL, 0)
        for piece in self._pieces:
            if piece not in arrivals or head not in self._passed[piece]:
                continue
            here, registers = arrivals.pop(piece)
            if not arrivals:  # the others have gone elsewhere, and what they compute is of no matter
                here = _ALL
            if arrivals and piece in self._skippable and depth < _DEEPEST:
                onward, left = self._skipped_unless(here, piece, registers, depth + 1)
            else:
                onward, left = self._step(piece, registers)
            leaves |= here & left
            for target, (goes, live) in onward.items():
                _arrive(arrivals, target, here & goes, live)
        return arrivals, leaves

    def _step(self, piece: Piece, registers: Registers) -> tuple[_Arrivals, Value]:
        needed = [x for target in piece.targets for x in self._live.get(target, ())]
        (written, condition, leaves), deferred = deferring(partial(piece.run, registers, needed))
        after = {**registers, **written}
        arrivals: _Arrivals = {}
        for target, goes in zip(piece.targets, (condition, ~condition), strict=False):
            if target in self._live:
                _arrive(arrivals, target, goes, {x: after[x] for x in self._live[target]})
            else:
                leaves |= goes
        return arrivals, leaves | deferred

    def _skipped_unless(self, here: Value, head: Piece, registers: Registers, depth: int) -> tuple[_Arrivals, Value]:
        inner: _Arrivals = {}

        def body(*values: Value) -> list[Value]:
            arrivals, leaves = self.through(head, dict(zip(registers, values, strict=True)), depth)
            inner.update(arrivals if len(arrivals) > 1 else {x: y._replace(here=_ALL) for x, y in arrivals.items()})
            return [*(x for goes, live in inner.values() for x in (goes, *live.values())), leaves]

        results = iter(only_where(here, body, *registers.values()))
        onward = {x: _Arrival(next(results), {cell: next(results) for cell in y.registers}) for x, y in inner.items()}
        return onward, next(results)


def _arrive(arrivals: _Arrivals, target: Piece | End, here: Value, registers: Registers) -> None:
    if target in arrivals:
        earlier, before = arrivals[target]
        registers = {cell: x if x is before[cell] else where(here, x, before[cell]) for cell, x in registers.items()}
        here |= earlier
    arrivals[target] = _Arrival(here, registers)
