"""A formula as one straight line, in which opaque calls stand for its branches and its look-ups."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from emu.jit.values import BOOL, Kind, Value, builder, const, spelled

Body = Callable[..., Sequence[Value]]


@dataclass(eq=False)
class MarkedBranch:
    """Code that only some elements need. The formula itself is the one branch with no parent."""

    parent: MarkedBranch | None


@dataclass(frozen=True)
class BranchEntry:
    """Passes its operand into a branch."""

    branch: MarkedBranch


@dataclass(frozen=True)
class BranchExit:
    """Passes its second operand out of a branch, whose condition is the first."""

    branch: MarkedBranch


@dataclass(frozen=True)
class Whole:
    """One of the results of code that is traced later, and never cut."""

    body: Body
    kinds: tuple[Kind, ...]
    position: int


Mark = BranchEntry | BranchExit | Whole


class Marking:
    def __init__(self, lanes: int) -> None:
        self.lanes, self.root = lanes, MarkedBranch(None)
        #: By the name of the function that is called.
        self.marks: dict[str, Mark] = {}
        #: The lanes that have met a rare case, if those are left to another loop.
        self.deferred: Value | None = None
        self._branch, self._builder = self.root, None

    @contextmanager
    def active(self) -> Iterator[None]:
        self._builder, token = builder(), _marking.set(self)
        try:
            yield
        finally:
            _marking.reset(token)

    def _call(self, mark: Mark, kind: Kind, *operands: Value) -> Value:
        self.marks[name := f"mark.{len(self.marks)}"] = mark
        result = kind.llvm(max(x.lanes for x in operands))
        ir.Function(builder().module, ir.FunctionType(result, [x.llvm.type for x in operands]), name)
        slots = ", ".join(["{}"] * len(operands))
        template = f"call {result} @{name}({slots}) nounwind willreturn memory(none)"
        return Value(kind, spelled(result, template, *(x.llvm for x in operands)))

    def whole(self, body: Body, results: Sequence[Kind], operands: Sequence[Value]) -> list[Value]:
        kinds = tuple(x.kind for x in operands)
        return [self._call(Whole(body, kinds, i), kind, *operands) for i, kind in enumerate(results)]

    def branch(self, condition: Value, body: Body, operands: Sequence[Value]) -> list[Value]:
        outer, condition = self._branch, condition.spread(self.lanes)
        self._branch = branch = MarkedBranch(outer)
        entered = [x if _is_uniform(x) else self._call(BranchEntry(branch), x.kind, x) for x in operands]
        results, given = body(*entered), dict(zip(map(id, entered), operands, strict=True))
        self._branch = outer
        for x in results:
            if id(x) not in given:
                given[id(x)] = x if _is_uniform(x) else self._call(BranchExit(branch), x.kind, condition, x)
        return [given[id(x)] for x in results]


_marking: ContextVar[Marking | None] = ContextVar("marking", default=None)


def current_marking() -> Marking | None:
    """None also in a routine that is compiled in the middle of a marked formula, such as one that fills a table."""
    marking = _marking.get()
    return marking if marking and marking._builder is builder() else None


def is_constant(x: Value) -> bool:
    return isinstance(x.llvm, ir.Constant)


def _is_uniform(x: Value) -> bool:
    return x.lanes == 1 or is_constant(x)


def whole(body: Body, results: Sequence[Kind], *operands: Value) -> Sequence[Value]:
    """`body(*operands)`, for code that reads memory or moves lanes. It must take all its values as operands."""
    marking = current_marking()
    return marking.whole(body, results, operands) if marking else body(*operands)


def _with_deferred(first: Value | None, trace: Callable[[], Any]) -> tuple[Any, Value | None]:
    if not (marking := current_marking()):
        return trace(), first
    before, marking.deferred = marking.deferred, first
    result = trace()
    deferred, marking.deferred = marking.deferred, before
    return result, deferred


def deferring(trace: Callable[[], Any]) -> tuple[Any, Value]:
    """What `trace` gives, and the lanes for which that is wrong, as a marked formula leaves out its rare cases."""
    result, deferred = _with_deferred(const(BOOL, 0), trace)
    assert deferred is not None
    return result, deferred


def undeferred(trace: Callable[[], Any]) -> Any:
    """With the rare cases, even inside `deferring`."""
    return _with_deferred(None, trace)[0]
