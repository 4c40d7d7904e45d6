"""Traced Python functions as functions that Python, and users' Numba code, can call.

Nothing is cached on disk. A formula compiles in some hundredths of a second, and Numba's cache can run another
function's code, or stale or damaged code, without a sign.
"""

from __future__ import annotations

import operator
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numba
from llvmlite import ir
from numba.core.errors import TypingError
from numba.extending import intrinsic

from emu.jit import fpenv, native
from emu.jit.flow import call_at
from emu.jit.pointers import POINTER, Pointer, Variable, as_index
from emu.jit.values import I64, U64, Kind, Value, builder, call_llvm, const, recording


@dataclass(frozen=True)
class Array:
    """A routine's parameter that is a flat, contiguous array."""

    kind: Kind
    written: bool = False


def _numba_type(parameter: Kind | Array) -> numba.types.Type:
    if isinstance(parameter, Array):
        return numba.types.Array(_numba_type(parameter.kind), 1, "C", readonly=not parameter.written, aligned=False)
    return getattr(numba, {"u": "uint", "i": "int", "f": "float"}[parameter.letter] + str(parameter.bits))


def _numba_function(
    generate: Callable[..., ir.Value], result: numba.types.Type, check: Callable[[Any], None], **options: bool
) -> Any:
    """A lazy Numba function of any arguments. `generate` takes Numba's context and (type, LLVM value) pairs."""

    @intrinsic
    def traced(typing_context: Any, packed: Any) -> Any:
        check(packed)

        def lower(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
            with recording(emit), fpenv.default_mode():
                return generate(context, [(t, emit.extract_value(arguments[0], i)) for i, t in enumerate(packed)])

        return result(packed), lower

    def function(*arguments: Any) -> Any:
        return traced(arguments)

    function.__qualname__ = _unique_symbol()
    fpenv.mode_swapper()
    return numba.njit(fastmath=False, nogil=True, no_cfunc_wrapper=True, **options)(function)


def _unique_symbol() -> str:
    """A user's cached function holds a copy of ours, which must not meet a namesake."""
    return f"emu_{uuid.uuid4().hex}"


@cache
def _caller(parameters: tuple[Kind | Array, ...]) -> Callable[..., int]:
    """Numba's part of a routine: it checks the arguments, releases the GIL and calls the address that comes first."""

    def generate(context: Any, arguments: list[tuple[Any, ir.Value]]) -> ir.Value:
        (_, address), *given = arguments
        passed: list[Value | Pointer] = []
        for parameter, (numba_type, llvm) in zip(parameters, given, strict=True):
            if isinstance(parameter, Array):
                array = context.make_array(numba_type)(context, builder(), llvm)
                passed += [Pointer(parameter.kind, array.data), Value(I64, array.nitems)]
            else:
                passed.append(Value(parameter, llvm))
        return call_at(Value(U64, address), *passed).llvm

    function = _numba_function(generate, numba.int64, lambda packed: None, _nrt=False)
    function.compile((numba.types.StarArgTuple.from_types([_numba_type(p) for p in (U64, *parameters)]),))
    function.disable_compile()
    return function


class _Routine(partial):
    """Keeps the code alive for as long as it can be called."""

    code: native.MachineCode


def routine(body: Callable[..., Value | None], *parameters: Kind | Array) -> Callable[..., int]:
    """Compile `body`, which gets a `Pointer` for each array and a `Value` for each number.

    The result releases the GIL, runs in the default floating-point mode and returns the body's integer, or 0.
    """

    def received(parameter: Kind | Array, parts: Iterator[ir.Value]) -> Value | Pointer:
        if isinstance(parameter, Array):
            return Pointer(parameter.kind, next(parts), Value(I64, next(parts)))
        return Value(parameter, next(parts))

    def entry(*arguments: ir.Value) -> ir.Value:
        parts = iter(arguments)
        result = fpenv.in_default_mode(body, *(received(each, parts) for each in parameters))
        return (const(I64, 0) if result is None else result.to(I64)).llvm

    shapes = [part for x in parameters for part in ((POINTER, I64.llvm()) if isinstance(x, Array) else (x.llvm(),))]
    code = native.MachineCode(I64.llvm(), shapes, entry)
    compiled = _Routine(_caller(parameters), code.address)
    compiled.code = code
    return compiled


def address_of_routine(compiled: Callable[..., object]) -> int:
    assert isinstance(compiled, _Routine)
    return compiled.code.address


def call_routine(address: Value, *arguments: Pointer | Value | int) -> Value:
    """From compiled code. Nothing checks the arguments, and a number is an i64."""
    parts = [part for x in arguments for part in ((x, x.size) if isinstance(x, Pointer) else (as_index(x),))]
    return call_at(address, *parts).signed


def scalar_module(name: str, formula: Callable[..., Value], inputs: Sequence[Kind], output: Kind) -> ir.Module:
    """A function of single bit patterns that is right in any floating-point mode."""

    def body(*arguments: ir.Value) -> ir.Value:
        builder().function.attributes.add("alwaysinline")
        words, result = list(map(Value, inputs, arguments)), Variable(const(output, 0))
        with builder().if_else(fpenv.mode_is_default().llvm, likely=True) as (usual, switched):
            with usual:
                result.set(formula(*words))
            with switched:
                result.set(fpenv.in_default_mode(formula, *words))
        return result.get().llvm

    return native.traced(name, output.llvm(), [kind.llvm() for kind in inputs], body)


def scalar_function(formula: Callable[..., Value], inputs: Sequence[Kind], output: Kind) -> Callable[..., int]:
    """A Numba function of one integer bit pattern for each operand, for Python and for users' compiled code."""

    def check(packed: Any) -> None:
        if len(packed) != len(inputs) or not all(isinstance(t, numba.types.Integer) for t in packed):
            raise TypingError(f"op.scalar takes {len(inputs)} integer bit pattern(s), not {tuple(packed)}")

    def generate(context: Any, arguments: list[tuple[Any, ir.Value]]) -> ir.Value:
        words = [
            Value(Kind("i" if t.signed else "u", t.bitwidth), llvm).to(kind).llvm
            for (t, llvm), kind in zip(arguments, inputs, strict=True)
        ]
        name = _unique_symbol()
        module = scalar_module(name, formula, inputs, output)
        context.active_code_library.add_llvm_module(native.for_numba(module))
        return call_llvm(name, output.llvm(), *words)

    return _Scalar(_numba_function(generate, _numba_type(output), check), inputs)


class _Scalar:
    """Compiled code calls the Numba function itself. Python comes through here, since Numba takes any int as int64."""

    def __init__(self, function: Any, inputs: Sequence[Kind]) -> None:
        self._function, self._inputs = function, inputs
        self._numba_type_ = numba.typeof(function)

    def __call__(self, *words: int) -> int:
        if len(words) != len(self._inputs):
            raise TypeError(f"this instruction takes {len(self._inputs)} bit pattern(s), not {len(words)}")
        signed = []
        for word, kind in zip(map(operator.index, words), self._inputs, strict=False):
            if not (-1 << (kind.bits - 1)) <= word < (1 << kind.bits):
                raise ValueError(f"{word:#x} is no {kind.bits}-bit pattern")
            signed.append(word - ((word >> 63) > 0) * 2**64)
        return self._function(*signed)
