"""Branches, loops and calls inside a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from llvmlite import ir

from emu.jit.pointers import POINTER, Pointer, Variable, as_index
from emu.jit.tiles.marking import Body, current_marking, is_constant, undeferred
from emu.jit.values import U64, Value, any_lane, builder, recording, where


def when(condition: Value, likely: bool | None = None) -> AbstractContextManager[Any]:
    """`with when(condition):` runs its block if the condition holds in any lane."""
    return builder().if_then(any_lane(condition).llvm, likely=likely)


def rarely(condition: Value, slow: Callable[[], Value], usual: Value) -> Value:
    """`where(condition, slow(), usual)`, which skips `slow` when no lane needs it."""
    if marking := current_marking():
        if marking.deferred is None:
            return where(condition, slow(), usual)
        marking.deferred |= condition
        return usual
    result = Variable(usual.spread(max(usual.lanes, condition.lanes)))
    with when(condition, likely=False):
        result.set(where(condition, slow(), usual))
    return result.get()


def sometimes(condition: Value, slow: Callable[[Value], Value], operand: Value, usual: Value) -> Value:
    """The same for a case that is too frequent to be left to another loop."""
    (result,) = only_where(condition, lambda x: [undeferred(lambda: slow(x))], operand)
    return where(condition, result, usual)


def only_where(condition: Value, body: Body, *operands: Value) -> list[Value]:
    """`body(*operands)` in the lanes of `condition`, and anything in the others. It must read no other values."""
    if marking := current_marking():
        return marking.branch(condition, body, operands)
    skipped_from = builder().block
    with when(condition):
        results, done_in = body(*operands), builder().block
    merged = {id(x): x for x in operands}
    for x in results:
        if id(x) not in merged and not is_constant(x):
            merged[id(x)] = Value(x.kind, phi := builder().phi(x.llvm.type))
            phi.add_incoming(x.llvm, done_in)
            phi.add_incoming(x.llvm.type(None), skipped_from)
    return [merged.get(id(x), x) for x in results]


def loop(start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
    """`for index in loop(...)` is a loop in the compiled code, where `range` would repeat the body's code."""
    counter, stop, step = Variable(as_index(start)), as_index(stop), as_index(step)
    for _ in loop_while(lambda: counter.get() < stop):
        index = counter.get()
        yield index
        counter.set(index + step)


def loop_while(condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in loop_while(...)` is a while loop in the compiled code."""
    emit = builder()
    test, body, done = (emit.append_basic_block() for _ in range(3))
    emit.branch(test)
    emit.position_at_end(test)
    emit.cbranch(condition().llvm, body, done)
    emit.position_at_end(body)
    yield
    emit.branch(test)
    emit.position_at_end(done)


def leave(result: Value) -> None:
    """Return from the function at hand. Whatever is traced next on this path never runs."""
    emit = builder()
    emit.function.ftype.return_type = emit.function.return_value.type = result.llvm.type
    emit.ret(result.llvm)
    emit.position_at_end(emit.append_basic_block())


def call_at(address: Value, *arguments: Value | Pointer, is_tail: bool = False, convention: str | None = None) -> Value:
    """Call compiled code that gives a u64. A tail call takes the caller's place, and `leave` must follow it."""
    passed = [x.llvm for x in arguments]
    shape = ir.FunctionType(U64.llvm(), [x.type for x in passed])
    function = builder().inttoptr(address.llvm, shape.as_pointer())
    return Value(U64, builder().call(function, passed, cconv=convention, tail="musttail" if is_tail else False))


class Subroutine:
    """A function of values and pointers that is compiled once and never inlined. It returns a value or nothing.

    The body must take all its values as arguments. `attributes` are LLVM's function attributes.
    """

    def __init__(self, body: Callable[..., Value | None], *attributes: str) -> None:
        self._body = body
        self._attributes = ("noinline", "nounwind", *attributes)
        self._defined: tuple[Any, Any] | None = None

    def __call__(self, *arguments: Value | Pointer) -> Any:
        if self._defined is None:
            self._defined = self._define(arguments)
        function, kind = self._defined
        flat = [part for x in arguments for part in _parts(x)]
        result = builder().call(function, flat)
        return None if kind is None else Value(kind, result)

    def _define(self, arguments: tuple[Value | Pointer, ...]) -> tuple[Any, Any]:
        module = builder().module
        shapes = [part.type for x in arguments for part in _parts(x)]
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), shapes), module.get_unique_name("subroutine"))
        function.linkage = "internal"
        function.attributes.alignstack = 64  # or spilled vectors straddle cache lines
        for attribute in self._attributes:
            function.attributes.add(attribute)
        received = iter(function.args)
        with recording(ir.IRBuilder(function.append_basic_block())):
            result = self._body(*(_rebuilt(x, received) for x in arguments))
            if result is None:
                builder().ret_void()
                return function, None
            # Only the traced body tells the result's type.
            function.ftype.return_type = function.return_value.type = result.llvm.type
            builder().ret(result.llvm)
        return function, result.kind


def _parts(argument: Value | Pointer) -> list[Any]:
    if isinstance(argument, Pointer):
        return [builder().bitcast(argument.llvm, POINTER), argument.size.llvm]
    return [argument.llvm]


def _rebuilt(like: Value | Pointer, received: Iterator[Any]) -> Value | Pointer:
    if isinstance(like, Pointer):
        return Pointer(like.kind, next(received), Value(like.size.kind, next(received)))
    return Value(like.kind, next(received))
