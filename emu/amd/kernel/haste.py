"""Arithmetic that leaves a NaN's bits open. Choosing them costs more than the arithmetic, and is seldom needed.

Each word comes with the lanes in which it is in doubt. An element needs another way only if a doubt reaches its result.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial, reduce
from typing import NamedTuple

from emu.amd.isa.alu import Alu
from emu.amd.kernel.emitter import joined
from emu.amd.kernel.vector import OnWords, word_count
from emu.arithmetic import floats
from emu.arithmetic.formats import F32, Format
from emu.arithmetic.rounding import AnyNan, NanRule
from emu.jit.tiles.marking import Body, deferring, is_constant, undeferred
from emu.jit.values import BOOL, Value, const, where

#: Each gives a NaN if any floating-point operand is one.
_PASSES_NANS = re.compile(r"v_(pk_)?(add|sub|subrev|mul|fma|fmac|fmaak|fmamk|ldexp|rndne|trunc|floor|ceil)_f(32|64)")
#: To these, one NaN is as good as another.
_IGNORES_PAYLOADS = re.compile(r"v_(cmp_(?!class)[a-z]+|cvt_[iu]32)_f(32|64)")
_COPIES, _SELECTS = re.compile(r"v_mov_b(32|64)"), re.compile("v_cndmask_b32")
_MOST_REDONE = 3  # operations, for a result that gets its NaN after all


class _HastyAlu(Alu):
    @property
    def nans(self) -> NanRule:
        return AnyNan()


def _is_plain(opcodes: re.Pattern[str], formula: object) -> bool:
    if not isinstance(formula, OnWords):
        return False
    return not formula.form.changes_result and bool(opcodes.fullmatch(formula.form.opcode.name))


def passes_nans(formula: object) -> bool:
    return _is_plain(_PASSES_NANS, formula)


@lru_cache(4096)
def _hasty(formula: OnWords) -> OnWords:
    alu = formula.form.alu
    return OnWords(replace(formula.form, alu=_HastyAlu(alu.target, alu.mode)))


class Doubt(NamedTuple):
    lanes: Value = const(BOOL, 0)
    #: So that one which is met twice costs nothing.
    causes: frozenset[object] = frozenset()

    @staticmethod
    def where(lanes: Value) -> Doubt:
        return Doubt(lanes, frozenset([object()]))

    def __or__(self, other: Doubt) -> Doubt:
        if other.causes <= self.causes:
            return self
        return other if self.causes <= other.causes else Doubt(self.lanes | other.lanes, self.causes | other.causes)


@dataclass(eq=False)
class _Open:
    """A number that is right unless it is a NaN: the words `part` of what `formula` gives for `operands`."""

    format: Format
    values: Sequence[Value]
    formula: OnWords
    operands: Sequence[Word]
    part: slice
    #: With those that gave its open operands.
    operations: int

    @cached_property
    def doubt(self) -> Doubt:
        return Doubt.where(floats.is_nan(self.format, joined(self.values)))


class Word(NamedTuple):
    value: Value
    doubt: Doubt = Doubt()
    #: The open number that it is a part of, and which.
    open: tuple[_Open, int] | None = None

    @property
    def doubt_of_bits(self) -> Doubt:
        return self.doubt | self.open[0].doubt if self.open else self.doubt


def doubt_of_bits(words: Iterable[Word]) -> Doubt:
    return reduce(Doubt.__or__, (x.doubt_of_bits for x in words), Doubt())


def _numbers(formats: Iterable[Format]) -> Iterator[tuple[Format, slice]]:
    """Each, with its place among the words."""
    first = 0
    for fmt in (x for each in formats for x in ([each.lane] * 2 if each.lane else [each])):
        yield fmt, slice(first, first := first + word_count(fmt))


def _doubt_of_numbers(formula: OnWords, words: Sequence[Word]) -> Doubt:
    """An open number that is read as just that adds none."""
    doubt = Doubt()
    for fmt, part in _numbers(formula.form.sources):
        own, (number, _) = words[part], words[part.start].open or (None, 0)
        is_whole = number and number.format is fmt and all(x.open == (number, i) for i, x in enumerate(own))
        doubt |= own[0].doubt if is_whole else doubt_of_bits(own)
    return doubt


def _computed(formula: Body, words: Sequence[Word], doubt: Doubt) -> list[Word]:
    results, deferred = deferring(partial(formula, *(x.value for x in words)))
    doubt |= Doubt() if is_constant(deferred) else Doubt.where(deferred)
    return [Word(x, doubt) for x in results]


def exactly(formula: Body, words: Sequence[Word]) -> list[Word]:
    return _computed(formula, words, doubt_of_bits(words))


def _opened(fmt: Format, results: list[Word], formula: OnWords, words: Sequence[Word]) -> list[Word]:
    operations = 1 + sum(number.operations for number in {x.open[0] for x in words if x.open})
    for own, part in _numbers([fmt]):
        number = _Open(own, [x.value for x in results[part]], formula, words, part, min(operations, _MOST_REDONE + 1))
        results[part] = [x._replace(open=(number, i)) for i, x in enumerate(results[part])]
    return results


def _is_constant_nan(x: Value) -> bool:
    bits = getattr(x.llvm, "constant", None)
    return isinstance(bits, int) and (bits & F32.magnitude_mask) > F32.infinity


def _stays_open(choices: Sequence[Word]) -> bool:
    """Whether to look for a NaN only after the selection. A constant one is an answer, and must not be in doubt."""
    formats = {x.open[0].format for x in choices if x.open}
    return formats == {F32} and not any(_is_constant_nan(x.value) for x in choices)


def _selected(formula: OnWords, words: Sequence[Word]) -> list[Word]:
    """A library function computes outside its domain too, and drops that at its end."""
    *choices, mask = words
    stays_open = _stays_open(choices)
    if_clear, doubt = ((x.doubt if stays_open else x.doubt_of_bits) | mask.doubt_of_bits for x in choices)
    if if_clear.causes != doubt.causes:
        doubt = Doubt.where(where(mask.value, doubt.lanes, if_clear.lanes))
    results = _computed(formula, words, doubt)
    return _opened(F32, results, formula, words) if stays_open else results


def _left_open(formula: OnWords, words: Sequence[Word]) -> list[Word]:
    results = _computed(_hasty(formula), words, _doubt_of_numbers(formula, words))
    return _opened(formula.form.opcode.result, results, formula, words)


def hastily(formula: Body, words: Sequence[Word]) -> Sequence[Word]:
    if isinstance(formula, OnWords):
        if passes_nans(formula):
            return _left_open(formula, words)
        if _is_plain(_IGNORES_PAYLOADS, formula):
            return _computed(formula, words, _doubt_of_numbers(formula, words))
        if _is_plain(_SELECTS, formula):
            return _selected(formula, words)
        if _is_plain(_COPIES, formula) and not formula.form.modifiers.changes_values:
            return words
    return exactly(formula, words)


def settled(word: Word) -> Word:
    """With its NaN chosen, if that takes few operations."""
    if not word.open or word.open[0].operations > _MOST_REDONE:
        return word
    number, index = word.open
    operands = list(map(settled, number.operands))
    if _is_plain(_SELECTS, number.formula):
        return _selected(number.formula, operands)[0]
    results = undeferred(partial(number.formula, *(x.value for x in operands)))
    return Word(results[number.part][index], doubt_of_bits(operands))
