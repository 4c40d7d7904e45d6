"""The sequences that compilers write for an accurate quotient or square root, which the host has as one instruction.

Before its last rounding, each sequence is within 2**-20 ulp of the exact result, if no step leaves the normal range. So
it gives the nearest number unless the exact result is almost a tie. f32 has few enough of those to test them all.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from emu.amd.isa.modifiers import is_set
from emu.amd.kernel.emitter import constant_words, joined, words_of
from emu.amd.kernel.operations import Cell, Computation, scalar_cells
from emu.amd.kernel.vector import OnWords, word_count
from emu.arithmetic import floats, ieee
from emu.arithmetic.formats import F32, F64, Format
from emu.arithmetic.rounding import FloatRules
from emu.jit.flow import rarely
from emu.jit.tiles.marking import undeferred
from emu.jit.values import DOUBLE, U64, Value, const, fused, lanewise, two_to, where

_NEAR_TIE = two_to(-16)  # ulps
_SYNONYMS = {"v_fmac_f32": "v_fma_f32", "v_fmac_f64": "v_fma_f64", "v_add_nc_u32": "v_add_u32"}
_COMMUTING = ("v_fma_", "v_mul_", "v_add_")

#: The sequence's own result: for its operands, or for the bits of another single operand.
InFull = Callable[..., Value]


class _Output(NamedTuple):
    step: int
    position: int


class _Source(NamedTuple):
    #: Each is an `_Output`, a constant, or a cell that no step has written.
    words: tuple[Hashable, ...]
    is_negated: bool = False
    is_absolute: bool = False

    def __neg__(self) -> _Source:
        return self._replace(is_negated=not self.is_negated)


def _number(bits: int, fmt: Format = F32) -> _Source:
    return _Source(tuple(x.name for x in constant_words(bits, word_count(fmt))))


def _key(name: str, guard: Hashable, sources: Sequence[_Source]) -> Hashable:
    name = _SYNONYMS.get(name, name)
    return (
        (name, guard, frozenset(sources[:2]), *sources[2:]) if name.startswith(_COMMUTING) else (name, guard, *sources)
    )


class _Match:
    """Spells a sequence out. A step that the code lacks raises KeyError."""

    def __init__(self, known: dict[Hashable, int], guard: Hashable, fmt: Format) -> None:
        self._known, self._guard, self.format = known, guard, fmt
        self.steps: list[int] = []

    def __call__(self, name: str, *sources: _Source) -> _Source:
        self.steps.append(self._known[_key(name.replace("T", self.format.name), self._guard, sources)])
        return _Source(tuple(_Output(self.steps[-1], i) for i in range(word_count(self.format))))

    def fma(self, *sources: _Source) -> _Source:
        return self("v_fma_T", *sources)


def _division(step: _Match, _: _Source, denominator: _Source, numerator: _Source) -> None:
    fmt = step.format
    below, above = (step("v_div_scale_T", x, denominator, numerator) for x in (denominator, numerator))
    is_scaled = _Source((_Output(step.steps[-1], word_count(fmt)),))
    inverse = step("v_rcp_T", below)
    for _round in range(1 if fmt is F32 else 2):
        inverse = step.fma(step.fma(-below, inverse, _number(fmt.one, fmt)), inverse, inverse)
    quotient = step("v_mul_T", above, inverse)
    if fmt is F32:
        quotient = step.fma(step.fma(-below, quotient, above), inverse, quotient)
    quotient = step("v_div_fmas_T", step.fma(-below, quotient, above), inverse, quotient, is_scaled)
    step("v_div_fixup_T", quotient, denominator, numerator)


def _root_by_neighbours(step: _Match, x: _Source) -> None:
    root = step("v_sqrt_f32", x)
    down, up = (step("v_add_u32", root, _number(bits)) for bits in (0xFFFFFFFF, 1))
    lowered = step("v_cndmask_b32", root, down, step("v_cmp_ge_f32", _number(0), step.fma(-down, root, x)))
    step("v_cndmask_b32", lowered, up, step("v_cmp_lt_f32", _number(0), step.fma(-up, root, x)))


def _root_by_newton(step: _Match, x: _Source) -> None:
    half, inverse = _number(step.format.one - step.format.min_normal, step.format), step("v_rsq_f64", x)
    root, slope = step("v_mul_f64", x, inverse), step("v_mul_f64", inverse, half)
    error = step.fma(-slope, root, half)
    root, slope = step.fma(root, error, root), step.fma(slope, error, slope)
    for _ in range(2):
        root = step.fma(step.fma(-root, root, x), slope, root)


def _is_between_powers(x: Value, least: int, stop: int) -> Value:
    """Whether 2**least <= |x| < 2**stop, for the bits of a double."""
    return floats.is_within(floats.magnitude(F64, x), *(F64.one + power * F64.min_normal for power in (least, stop)))


def _is_clear_of_ties(nearest: Value, residual: Value, slope: Value) -> Value:
    """The exact result is `nearest` + `residual` / `slope`. Below a power of two, doubles are half as far apart."""
    binade = ((nearest.view(U64) - 1) & F64.infinity).view(DOUBLE)
    return abs(residual) < abs(slope) * binade * ((0.5 - _NEAR_TIE) * two_to(-F64.fraction_bits))


def _quotient_f32(rules: FloatRules, in_full: InFull, _: Value, denominator: Value, numerator: Value) -> Value:
    """The scaling keeps every step in range, and a test has every pair of significands that comes near a tie."""
    return ieee.div(F32, numerator, denominator, rules)


def _quotient_f64(rules: FloatRules, in_full: InFull, _: Value, denominator: Value, numerator: Value) -> Value:
    below, above = denominator.view(DOUBLE), numerator.view(DOUBLE)
    is_unscaled = partial(_is_between_powers, least=-380, stop=380)
    quotient = above / below
    is_clear = _is_clear_of_ties(quotient, fused(-quotient, below, above), below)
    is_same = is_unscaled(denominator) & (is_unscaled(numerator) | (above == 0)) & is_clear
    return rarely(~is_same, in_full, quotient.view(U64))


def _root_f32(rules: FloatRules, in_full: InFull, x: Value) -> Value:
    """The sequence decides by residuals, which are exact unless they underflow."""
    is_tiny = floats.is_within(floats.magnitude(F32, x), 1, F32.one - 96 * F32.min_normal)
    return rarely(is_tiny, in_full, ieee.sqrt(F32, x, rules))


def _root_f64(rules: FloatRules, in_full: InFull, word: Value) -> Value:
    x = word.view(DOUBLE)
    root = lanewise("sqrt", x)
    is_same = _is_between_powers(word, -900, 1022) & _is_clear_of_ties(root, fused(-root, root, x), 2 * root)
    result = root.view(U64)
    # A root of zero is common, and that of every negative normal number is one NaN.
    for applies, example in ((word == 0, 0), (x <= -two_to(1 - F64.bias), F64.sign_bit | F64.one)):
        result = where(applies, undeferred(partial(in_full, example)), result)
        is_same |= applies
    return rarely(~is_same, in_full, result)


#: By the opcode whose sources are the operands: the sequence, and a shorter way to its result.
_IDIOMS: dict[str, tuple[Callable[..., None], Callable[..., Value]]] = {
    "v_div_fixup_f32": (_division, _quotient_f32),
    "v_div_fixup_f64": (_division, _quotient_f64),
    "v_sqrt_f32": (_root_by_neighbours, _root_f32),
    "v_rsq_f64": (_root_by_newton, _root_f64),
}


def _is_plain(formula: OnWords) -> bool:
    form = formula.form
    rules = [form.alu.rules(fmt) for fmt in form.sources if fmt.is_float]
    return not form.changes_result and all(x == FloatRules(nans=x.nans) for x in rules)


def _sources(formula: OnWords, words: Sequence[Hashable]) -> Iterator[_Source]:
    left, modifiers = iter(words), formula.form.modifiers
    for i, fmt in enumerate(formula.form.sources):
        own = tuple(next(left) for _ in range(word_count(fmt)))
        yield _Source(own, is_set(modifiers.neg, i), is_set(modifiers.abs, i))


class Idioms:
    """Those of one stretch. All its steps are traced as ever, and LLVM drops those that are then of no use."""

    def __init__(self, computations: Sequence[Computation], lanes: int) -> None:
        self._formulas = [each.formula for each in computations]
        self._origins: list[list[Hashable]] = []
        #: By its last step, an idiom's steps and the one that has its operands.
        self._found: dict[int, tuple[list[int], int]] = {}
        held: dict[Cell, _Output] = {}

        def origin(cell: Cell) -> Hashable:
            register = (scalar_cells(cell, lanes) or [cell])[0]
            return held.get(register, register) if isinstance(cell.name, str) else cell.name

        known: dict[Hashable, int] = {}
        starts = []
        for i, each in enumerate(computations):
            self._origins.append([origin(x) for x in each.inputs])
            if each.guard and isinstance(each.formula, OnWords) and _is_plain(each.formula):
                opcode, guard = each.formula.form.opcode, origin(each.guard)
                sources = list(_sources(each.formula, self._origins[i]))
                known[_key(opcode.name, guard, sources)] = i
                if opcode.name in _IDIOMS:
                    starts.append((i, _IDIOMS[opcode.name][0], _Match(known, guard, opcode.result), sources))
            for position, cell in enumerate(each.outputs):
                for half, register in enumerate(scalar_cells(cell, lanes) or [cell]):
                    held[register] = _Output(i, -1 if half else position)
        for i, spell, match, sources in starts:
            with suppress(KeyError):
                spell(match, *sources)
                self._found[match.steps[-1]] = match.steps, i
        self.steps = {step for steps, _ in self._found.values() for step in steps}
        self._words: dict[int, Sequence[Value]] = {}

    def apply(self, step: int, *words: Value) -> Sequence[Value]:
        """The results of one of `steps`."""
        self._words[step] = words
        if step not in self._found:
            return undeferred(lambda: self._formulas[step](*words))
        steps, start = self._found[step]
        formula = self._formulas[start]
        assert isinstance(formula, OnWords)
        form, fmt = formula.form, formula.form.opcode.result

        def in_full(example: int | None = None) -> Value:
            if example is None:
                return self._run(steps, {})
            source = const(fmt.word, example ^ (fmt.sign_bit * is_set(form.modifiers.neg, 0)))
            return self._run(steps, dict(zip(self._origins[start], words_of(source), strict=True)))

        operands = form.modified(formula.sources(self._words[start]))
        return words_of(_IDIOMS[form.opcode.name][1](form.alu.rules(fmt), in_full, *operands))

    def _run(self, steps: Sequence[int], known: Mapping[Hashable, Value]) -> Value:
        """`known` has other values for some of the sources' words."""
        outputs = dict(known)
        for step in steps:
            words = [outputs.get(x, word) for x, word in zip(self._origins[step], self._words[step], strict=True)]
            results = self._formulas[step](*words)
            outputs |= {_Output(step, i): x for i, x in enumerate(results)}
        return joined(results)
