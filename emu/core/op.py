"""An element-wise instruction with all its modifiers fixed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from typing import Any, TypeVar

import numpy as np

from emu.arithmetic.convert import convert_each
from emu.arithmetic.formats import F32, Format, FormatLike, as_format
from emu.core import operands as rules
from emu.core.evidence import Evidence, warn_if_guessed
from emu.core.instruction import Instruction
from emu.core.operands import Out, Result
from emu.core.targets import Target
from emu.jit.compiling import scalar_function
from emu.jit.loops import Formula, Loop
from emu.jit.values import Kind, Value

_SMALL = 1 << 14  # elements, of which a copy costs nothing to speak of


@dataclass(eq=False, repr=False)
class Op(Instruction):
    """One element-wise instruction on one target. Call it on arrays; `scalar` is the same on single bit patterns.

    >>> op = emu.op('div.rz.ftz.f32')
    >>> op(11.0, 7.0), op.name, op.target, op.inputs
    (np.float32(1.5714285), 'div.rz.ftz.f32', sm_90, (f32, f32))
    """

    name: str
    target: Target
    inputs: tuple[Format, ...]
    output: Format
    #: Bit patterns to a bit pattern, on the values of `emu.jit.values`.
    formula: Formula
    evidence: Evidence
    exact: str | None = None
    _recipe: tuple[Any, ...] = field(default=(), init=False)
    _loops: dict[tuple[Format, ...], Loop] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return f"<emu.Op {self.name} on {self.target}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe

    def __call__(self, *operands: Any, out: Out = None, dtype: FormatLike = None) -> Result:
        """Run on arrays, with broadcasting. `dtype` converts operands of other formats, to nearest even."""
        if len(operands) != len(self.inputs):
            raise TypeError(f"{self.name} takes {len(self.inputs)} operand(s), not {len(operands)}")
        if out is None and dtype is None and (result := self._run_small(operands)) is not None:
            return result
        converts = None if dtype is None else as_format(dtype)
        if converts and not any(converts in (fmt, fmt.lane) for fmt in self.inputs):
            raise TypeError(f"{self.name} takes {self.inputs[0]}, so dtype cannot be {converts}")
        words, sources = [], []
        for x, fmt in zip(operands, self.inputs, strict=False):
            if converts and converts is fmt.lane:
                rules.refuse_raw_bits(x, converts)
            array, found = rules.read(x, fmt, converts is not None and converts in (fmt, fmt.lane))
            words.append(array)
            sources.append(found)
        loop = self.loop(tuple(sources))
        if self.output.lane:
            return self._run_packed(loop, words, operands, out)
        if out is None:
            return rules.present(loop(*words)[0], self.output, operands)
        loop(*words, out=[rules.view_words(rules.output_array(out, self.output), self.output)])
        return rules.written(out)

    def _run_small(self, operands: Sequence[Any]) -> Result | None:
        """A short way for the usual small call: plain arrays of one shape, and Python numbers. Otherwise None."""
        if self.output.lane and not all(fmt.lane for fmt in self.inputs):
            return None
        shape, words = None, []
        for x, fmt in zip(operands, self.inputs, strict=False):
            if type(x) is np.ndarray and x.dtype is fmt.dtype and x.size <= _SMALL and shape in (None, x.shape):
                shape = x.shape
                words.append(x.ravel().view(fmt.word_dtype))
            elif type(x) in (float, int) and fmt.is_float and fmt.bits > rules.WIDEST_DISPUTED:
                words.append(rules.number_words(x, fmt).ravel())
            else:
                return None
        if not (flat := self.loop().flat_for_few()):
            return None
        result = np.empty(shape or (), self.output.dtype)
        flat(*words, result.ravel().view(self.output.word_dtype))
        return result if shape else result[()]

    def _run_packed(self, loop: Loop, words: list[np.ndarray], operands: Sequence[Any], out: Out) -> Result:
        """The result is raw registers if `out`, or else every operand, is; otherwise lanes along a last axis."""
        lane = self.output.lane
        assert lane is not None
        is_raw = all(map(rules.holds_raw_bits, operands if out is None else [out]))
        if out is None:
            result = loop(*words)[0]
            if is_raw:
                return rules.present(result, self.output, operands)
            return rules.present(rules.lane_words(result, lane), lane, operands)
        array = rules.output_array(out, self.output if is_raw else lane)
        registers, _ = rules.read(array, self.output)
        loop(*words, out=[registers])
        if not np.may_share_memory(registers, array):  # its lanes were not adjacent
            rules.view_words(array, lane)[...] = rules.lane_words(registers, lane)
        return rules.written(out)

    def loop(self, sources: tuple[Format, ...] | None = None) -> Loop:
        """The compiled array loop on bit patterns. Operands in other `sources` formats are converted on the way."""
        sources = sources or self.inputs
        if sources not in self._loops:
            warn_if_guessed(self.evidence, self.name, self.target)

            def formula(*words: Value) -> Value:
                return self.formula(*convert_each(sources, self.inputs, words))

            self._loops[sources] = Loop(formula, [fmt.word for fmt in sources], [self.output.word])
        return self._loops[sources]

    @cached_property
    def scalar(self) -> Callable[..., int]:
        """Bit patterns in and out, one at a time; also callable inside a `numba.njit` function.

        >>> hex(emu.op('rcp.approx.f32').scalar(0x42140000))
        '0x3cdd67c8'
        """
        warn_if_guessed(self.evidence, self.name, self.target)
        return scalar_function(self.formula, [fmt.word for fmt in self.inputs], self.output.word)


@dataclass(eq=False, repr=False)
class UntypedOp(Instruction):
    """A name without a type, such as rocdl.log: the operand's format picks the instruction."""

    name: str
    #: Gives the instruction for a format. It must pickle.
    typed: Callable[[Format], Op]

    def __repr__(self) -> str:
        return f"<emu.Op {self.name}, typed by its operand>"

    def __call__(self, *operands: Any, out: Out = None, dtype: FormatLike = None) -> Result:
        return self.typed(rules.float_format(operands, dtype))(*operands, out=out, dtype=dtype)

    @property
    def scalar(self) -> Callable[..., int]:
        return self.typed(F32).scalar

    def __getattr__(self, attribute: str) -> Any:
        """`evidence` and the rest are those of the f32 form, as for Python numbers."""
        if attribute.startswith("_") or attribute == "typed":
            raise AttributeError(attribute)
        return getattr(self.typed(F32), attribute)


Factory = TypeVar("Factory", bound=Callable[..., Op])


def op_factory(build: Factory) -> Factory:
    """Decorate a module-level function that makes ops from positional, hashable arguments that pickle.

    Equal arguments then give the same op, compiled once, and an op pickles as the call that made it.
    """

    @lru_cache(None)
    @wraps(build)
    def cached(*arguments: Any) -> Op:
        op = build(*arguments)
        op._recipe = op._recipe or (cached, arguments)
        return op

    return cached  # type: ignore[return-value]


def on_both_halves(formula: Formula, source: Format, result: Format) -> Formula:
    """A formula on registers of two `source` values, lane by lane."""

    def packed(*registers: Value) -> Value:
        low, high = (formula(*((x >> shift).to(source.word) for x in registers)) for shift in (0, source.bits))
        return pack_pair(result, low, high)

    return packed


def pack_pair(lane: Format, low: Value, high: Value) -> Value:
    word = Kind("u", 2 * lane.bits)
    return low.to(word) | (high.to(word) << lane.bits)
