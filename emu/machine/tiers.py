"""Which way a function of numbers runs: as a program, which is ready soonest; as one formula; in tiles; as a table."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from emu.jit.loops import WIDE_ITEMS, Loop, TiledLoop, tabulated
from emu.jit.values import U8, Kind, Value

#: A formula takes a millisecond or two to compile for each unit of its cost, and tiles take less.
_QUICK_COST, _MOST_COST = 400, 2000
_LEAST_TABULATED_COST, _LEAST_TILED_COST, _MOST_TILED_COST = 4, 24, 4000
#: On so many elements, a long function's program has run for about as long as its formula takes to compile.
WARM_UP_ELEMENTS = 1 << 22
_TRIAL_SHAPE, _ELEMENTS_BETWEEN_RACES = (4, 1 << 14), 1 << 24  # samples, and the elements of each
_LEAVING_SECONDS = 1e-8  # for an element that a shortcut does not finish

LaterLoop = Callable[[], Loop]


def _count(inputs: Sequence[np.ndarray]) -> int:
    return max((x.size for x in inputs), default=1)


def _picked(x: np.ndarray, shape: tuple[int, ...], places: np.ndarray) -> np.ndarray:
    """By their places in the flattened result. NumPy's iterator is slower, but copies no more than those."""
    return x.take(places) if x.shape == shape and x.flags.c_contiguous else np.broadcast_to(x, shape).flat[places]


class _ShortcutLoop(Loop):
    """`shortcut` gives the result, and whether the element needs `rest` instead, as a sine of a huge angle may."""

    def __init__(self, shortcut: Loop, rest: LaterLoop) -> None:
        self.shortcut, self._rest = shortcut, rest

    def __call__(self, *inputs: np.ndarray, out: Sequence[np.ndarray] | None = None) -> Sequence[np.ndarray]:
        if out:
            inputs = tuple(x.copy() if np.may_share_memory(x, out[0]) else x for x in inputs)
        results, has_left = self.shortcut(*inputs, out=out and [out[0], np.empty(out[0].shape, np.uint8)])
        self._finish(inputs, results, has_left)
        return [results]

    def flat_for_few(self) -> Callable[..., object] | None:
        return self._flat

    def _flat(self, *arrays: np.ndarray) -> None:
        self.shortcut.flat(*arrays, has_left := np.empty(arrays[-1].size, np.uint8))
        self._finish(arrays[:-1], arrays[-1], has_left)

    def _finish(self, inputs: Sequence[np.ndarray], results: np.ndarray, has_left: np.ndarray) -> None:
        if np.count_nonzero(has_left):
            places = np.flatnonzero(has_left.view(bool))
            results.put(places, self._rest()(*(_picked(x, has_left.shape, places) for x in inputs))[0])


class _WarmingLoop(Loop):
    def __init__(self, cold: LaterLoop, warm: LaterLoop) -> None:
        self._cold, self._warm, self._elements = cold, cache(warm), 0

    def flat_for_few(self) -> Callable[..., object] | None:
        return self._warm().flat_for_few() if self._elements >= WARM_UP_ELEMENTS else None

    def __call__(self, *inputs: np.ndarray, out: Sequence[np.ndarray] | None = None) -> Sequence[np.ndarray]:
        self._elements += _count(inputs)
        return (self._warm if self._elements >= WARM_UP_ELEMENTS else self._cold)()(*inputs, out=out)


def _trial(loop: Loop, samples: Sequence[Sequence[np.ndarray]]) -> tuple[float, int]:
    """The least seconds for a sample, and how many elements left it. The host would learn one sample's branches."""
    formula, found = loop.shortcut if isinstance(loop, _ShortcutLoop) else loop, []
    for sample in samples:
        start = time.perf_counter()
        _, *has_left = formula(*sample)
        seconds, left = time.perf_counter() - start, sum(map(np.count_nonzero, has_left))
        found.append((seconds + _LEAVING_SECONDS * left, left))
    return min(found)


class _RacingLoop(Loop):
    """Which way is fastest depends on the host, and on how the data falls into branches and NaNs. So they are timed.

    Short arrays take the `usual` way. `complete` runs too only if some elements leave that.
    """

    def __init__(self, usual: Loop, rival: LaterLoop, complete: LaterLoop | None) -> None:
        self._usual = self._fastest = usual
        self._rival, self._complete, self._elements_to_race = cache(rival), complete, 0

    def flat_for_few(self) -> Callable[..., object] | None:
        return self._usual.flat_for_few()

    def _winner(self, inputs: Sequence[np.ndarray]) -> Loop:
        middles = [np.resize(x.flat[x.size // 2 : x.size // 2 + math.prod(_TRIAL_SHAPE)], _TRIAL_SHAPE) for x in inputs]
        samples = list(zip(*middles, strict=True))
        trials = {loop: _trial(loop, samples) for loop in (self._usual, self._rival())}
        if self._complete and trials[self._usual][1]:
            trials[self._complete()] = _trial(self._complete(), samples)
        return min(trials, key=trials.__getitem__)

    def __call__(self, *inputs: np.ndarray, out: Sequence[np.ndarray] | None = None) -> Sequence[np.ndarray]:
        if (count := _count(inputs)) < WIDE_ITEMS:
            return self._usual(*inputs, out=out)
        self._elements_to_race -= count
        if self._elements_to_race <= 0:
            self._elements_to_race, self._fastest = _ELEMENTS_BETWEEN_RACES, self._winner(inputs)
        return self._fastest(*inputs, out=out)


class Composed(NamedTuple):
    """A function's formulas, and the program that runs any element."""

    #: The result, and whether the element needs another way.
    shortcut: Callable[..., tuple[Value, Value]]
    #: If there is one, a formula that finishes every element.
    complete: Callable[..., Value] | None
    #: Whether `shortcut` is the faster of the two even without tiles.
    gains_by_shortcut: bool
    cost: int
    program: LaterLoop


def _once_warm(cost: int, formula: LaterLoop, program: LaterLoop) -> Loop:
    if cost <= _QUICK_COST:
        return formula()
    return _WarmingLoop(program, formula) if cost <= _MOST_COST else program()


def fitting_loop(function: Composed, inputs: Sequence[Kind], output: Kind) -> Loop:
    cost, program = function.cost, cache(function.program)
    rest = program
    if function.complete:
        rest = cache(partial(_once_warm, cost, partial(Loop, function.complete, inputs, [output]), program))

    def shortcut(*words: Value) -> list[Value]:
        result, has_left = function.shortcut(*words)
        return [result, has_left.to(U8)]

    @cache
    def untiled() -> Loop:
        if function.complete and not function.gains_by_shortcut:
            return rest()
        return _once_warm(cost, lambda: _ShortcutLoop(Loop(shortcut, inputs, [output, U8]), rest), program)

    def tiled() -> Loop:
        return _ShortcutLoop(TiledLoop(shortcut, inputs, [output, U8]), untiled)

    if cost > _QUICK_COST:
        return _WarmingLoop(program, tiled) if cost <= _MOST_TILED_COST else program()
    if function.complete and [kind.bits for kind in inputs] in ([8], [16]) and cost >= _LEAST_TABULATED_COST:
        look_up = tabulated(function.complete, inputs[0], output)
        return _RacingLoop(untiled(), partial(Loop, look_up, inputs, [output]), None)
    if cost < _LEAST_TILED_COST:
        return untiled()
    return _RacingLoop(untiled(), tiled, rest if function.complete else None)
