"""Arithmetic that leaves a NaN's bits open. Choosing them costs more than the arithmetic, and is seldom needed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from emu.amd.isa.alu import Alu
from emu.amd.kernel.emitter import joined
from emu.amd.kernel.vector import OnWords, word_count
from emu.arithmetic import floats
from emu.arithmetic.formats import Format
from emu.arithmetic.rounding import AnyNan, NanRule
from emu.jit.values import BOOL, Value, const

#: Each gives a NaN if any floating-point operand is one.
_PASSES_NANS = re.compile(r"v_(pk_)?(add|sub|subrev|mul|fma|fmac|fmaak|fmamk|ldexp|rndne|trunc|floor|ceil)_f(32|64)")
#: To these, one NaN is as good as another.
_IGNORES_PAYLOADS = re.compile(r"v_(cmp_(?!class)[a-z]+|cvt_[iu]32)_f(32|64)")
_COPIES = re.compile(r"v_mov_b(32|64)")


class _HastyAlu(Alu):
    @property
    def nans(self) -> NanRule:
        return AnyNan()


def _is_plain(opcodes: re.Pattern[str], formula: object) -> bool:
    if not isinstance(formula, OnWords):
        return False
    form = formula.form
    changes_result = form.picks_fields or form.modifiers.clamp or form.modifiers.omod != 1
    return not changes_result and bool(opcodes.fullmatch(form.opcode.name))


def passes_nans(formula: object) -> bool:
    return _is_plain(_PASSES_NANS, formula)


@lru_cache(4096)
def _hasty(formula: OnWords) -> OnWords:
    alu = formula.form.alu
    return OnWords(replace(formula.form, alu=_HastyAlu(alu.target, alu.mode)))


class _Number(NamedTuple):
    format: Format
    words: Sequence[Value]

    @property
    def identity(self) -> tuple[object, ...]:
        return self.format, *map(id, self.words)


def _numbers(formats: Iterable[Format], words: Sequence[Value]) -> Iterator[_Number]:
    left = iter(words)
    for fmt in (x for each in formats for x in ([each.lane] * 2 if each.lane else [each])):
        yield _Number(fmt, [next(left) for _ in range(word_count(fmt))])


class OpenNans:
    """Every result is right unless it is a NaN. So a result needs a look only where its bits are read as they are."""

    def __init__(self) -> None:
        #: Whether a look has found a NaN.
        self.met_any = const(BOOL, 0)
        #: By the identity of each of its words.
        self._open: dict[int, _Number] = {}

    def look_at(self, words: Iterable[Value]) -> None:
        for word in words:
            if number := self._open.get(id(word)):
                self.met_any |= floats.is_nan(number.format, joined(number.words))
                for each in number.words:
                    del self._open[id(each)]

    def apply(self, formula: Callable[..., Sequence[Value]], words: Sequence[Value]) -> Sequence[Value]:
        if not isinstance(formula, OnWords) or not any(
            _is_plain(x, formula) for x in (_PASSES_NANS, _IGNORES_PAYLOADS, _COPIES)
        ):
            self.look_at(words)
            return formula(*words)
        if _is_plain(_COPIES, formula) and not formula.form.modifiers.changes_values:
            return words
        for operand in _numbers(formula.form.sources, words):
            if operand.identity != self._open.get(id(operand.words[0]), _Number(operand.format, ())).identity:
                self.look_at(operand.words)
        if not passes_nans(formula):
            return formula(*words)
        results = _hasty(formula)(*words)
        self._open |= {
            id(x): number for number in _numbers([formula.form.opcode.result], results) for x in number.words
        }
        return results
