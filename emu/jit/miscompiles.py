"""A way round a fault of LLVM's code generator for AVX-512 (llvm-project issue 157929).

LLVM 20 to 22 merge a select and two bitwise operations into one masked vpternlog, and give it the wrong truth table if
an operand is in memory. Adding a zero that LLVM cannot see through keeps the select apart from them. That costs about
a tenth of the speed, so it is for code that has such an instruction. It comes after the optimiser, which makes selects.
"""

from __future__ import annotations

import itertools
import re

from llvmlite import binding

#: The EVEX prefix, its three bytes, and the opcode. Data may look the same, and is then shielded for nothing.
_TERNARY = re.compile(rb"\x62(?=(...)\x25)", re.DOTALL)
_OPCODE_MAP, _MANDATORY_PREFIX, _ZEROING = 3, 1, 0x80
_ZEROS = "@emu.zeros0", "@emu.zeros1"  # one for each choice, or the optimiser of a user's loop would factor it out
_SELECT = re.compile(r"^  \S+ = select .*$", re.MULTILINE)
_CHOICE = re.compile(r', (?P<type>(?:<(?P<lanes>\d+) x )?(?P<element>i32|i64|float|double)>?) (?P<name>%[-\w.$"]+)')
_NEVER_BITWISE = re.compile(r"^  (\S+) = (?:load|phi|fadd|fsub|fmul|fdiv) ", re.MULTILINE)
_FUNCTION = re.compile(r"^define .*?^}$", re.MULTILINE | re.DOTALL)
_INTEGERS = {"i32": "i32", "i64": "i64", "float": "i32", "double": "i64"}


def has_masked_ternary(code: bytes) -> bool:
    """Whether machine code has a vpternlog that leaves some lanes as they were. A later pass may hoist its load."""
    return any(
        (first & 7) == _OPCODE_MAP and (second & 3) == _MANDATORY_PREFIX and (mask & 7) and not (mask & _ZEROING)
        for first, second, mask in _TERNARY.findall(code)
    )


def _zeros(name: str, source: str, word: str, lanes: str | None) -> str:
    """One word, in each lane: a wide value then needs only one register for them."""
    load = f"load {word}, ptr {source}, align 8, !invariant.load !{{}}"
    if not lanes:
        return f"  {name} = {load}\n"
    words = f"<{lanes} x {word}>"
    return (
        f"  {name}.word = {load}\n"
        f"  {name}.first = insertelement {words} poison, {word} {name}.word, i32 0\n"
        f"  {name} = shufflevector {words} {name}.first, {words} poison, <{lanes} x i32> zeroinitializer\n"
    )


def shielded(module: binding.ModuleRef, scalars_too: bool) -> binding.ModuleRef:
    """A copy in which no select of 32- or 64-bit lanes has a choice that could become a bitwise operation."""
    numbers = itertools.count()

    def in_function(function: re.Match[str]) -> str:
        safe = set(_NEVER_BITWISE.findall(function[0]))
        return _SELECT.sub(lambda select: in_select(select[0], safe), function[0])

    def in_select(line: str, safe: set[str]) -> str:
        before: list[str] = []

        def with_zero(choice: re.Match[str]) -> str:
            if choice["name"] in safe or not (choice["lanes"] or scalars_too):
                return choice[0]
            own, new = choice["type"], f"%shield{next(numbers)}"
            word = _INTEGERS[choice["element"]]
            words = own.replace(choice["element"], word)
            before.append(
                _zeros(f"{new}.zero", _ZEROS[len(before)], word, choice["lanes"])
                + f"  {new}.bits = bitcast {own} {choice['name']} to {words}\n"
                f"  {new}.sum = add {words} {new}.bits, {new}.zero\n"
                f"  {new} = bitcast {words} {new}.sum to {own}\n"
            )
            return f", {own} {new}"

        line = _CHOICE.sub(with_zero, line)
        return "".join(before) + line

    zeros = " = internal externally_initialized global i64 0, align 8\n"
    return binding.parse_assembly(_FUNCTION.sub(in_function, str(module)) + "".join(name + zeros for name in _ZEROS))
