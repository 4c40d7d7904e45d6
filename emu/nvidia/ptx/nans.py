"""The values of a stretch's registers, with the choice of a NaN's bits put off until something looks at them.

That choice costs several times the arithmetic. A polynomial needs it only at its end, and only if that is a NaN.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from emu.arithmetic import ieee
from emu.arithmetic.floats import HOST_KINDS, is_nan
from emu.arithmetic.formats import F64, Format
from emu.arithmetic.rounding import AnyNan
from emu.jit.flow import rarely
from emu.jit.values import Value, where
from emu.nvidia.isa.ptx_table import rules_of
from emu.nvidia.ptx.operations import Compute, Constant, Input
from emu.nvidia.ptx.syntax import Register
from emu.nvidia.sfu.approximate import NANS

_ARITHMETIC: dict[str, Callable[..., Value]] = {"add": ieee.add, "sub": ieee.sub, "mul": ieee.mul, "fma": ieee.fma}
_MOST_CHOICES = 12  # each value that is looked at repeats those of its sources


@dataclass(frozen=True)
class _Unsettled:
    """The right bits, unless they are a NaN's. That is then the NaN of an operation on `sources`."""

    fmt: Format
    word: Value
    sources: tuple[Input, ...]
    #: How many choices that takes, with those of the sources.
    choices: int


class Results:
    def __init__(self, fetch: Callable[[Input], Value]) -> None:
        self._fetch = fetch
        self._exact: dict[Input, Value] = {}
        self._unsettled: dict[Input, _Unsettled] = {}

    def __getitem__(self, x: Input) -> Value:
        if x not in self._exact:
            found = self._unsettled.get(x)
            if not found:
                self._exact[x] = self._fetch(x)
            elif found.sources:
                self._exact[x] = rarely(is_nan(found.fmt, found.word), lambda: self._chosen(x), found.word)
            else:
                self._exact[x] = self._chosen(x)
        return self._exact[x]

    def _chosen(self, x: Input) -> Value:
        """Nothing is kept, since this may be inside a branch."""
        if x in self._exact:
            return self._exact[x]
        found = self._unsettled[x]
        nan = NANS.choose(found.fmt, *map(self._chosen, found.sources))
        return where(is_nan(found.fmt, found.word), nan, found.word)

    def _choices(self, sources: Sequence[Input]) -> int:
        return 1 + sum(self._unsettled[x].choices for x in sources if x not in self._exact)

    def define(self, registers: Sequence[Register], values: Sequence[Value]) -> None:
        self._exact.update(zip(registers, values, strict=True))

    def compute(self, action: Compute, outputs: Sequence[Register], inputs: Sequence[Input]) -> None:
        form = action.form
        if not form or form.opcode not in _ARITHMETIC or form.types[-1] not in HOST_KINDS or "sat" in form:
            self.define(outputs, action.apply(*(self[x] for x in inputs)))
            return
        fmt = form.types[0]
        words = [self._unsettled[x].word if x in self._unsettled else self[x] for x in inputs]
        word = _ARITHMETIC[form.opcode](fmt, *words, replace(rules_of(form), nans=AnyNan()))
        sources = self._sources(inputs) if fmt is F64 else ()
        if self._choices(sources) > _MOST_CHOICES:
            for x in sources:
                self[x]
        self._unsettled[outputs[0]] = _Unsettled(fmt, word, sources, self._choices(sources))

    def _sources(self, inputs: Sequence[Input]) -> tuple[Input, ...]:
        """The first NaN operand wins. If the first operand is a NaN whenever another is, it alone decides."""
        operands = [
            x for x in inputs if not (isinstance(x, Constant) and (x.word & F64.magnitude_mask) <= F64.infinity)
        ]
        origins = [self._unsettled[x].sources if x in self._unsettled else (x,) for x in operands]
        if origins and all(set(each) <= set(origins[0]) for each in origins):
            return origins[0]
        return tuple(dict.fromkeys(operands))
