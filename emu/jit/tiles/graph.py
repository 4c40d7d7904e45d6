"""A marked formula after LLVM's optimiser: its instructions, and the branch that each belongs to."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from emu.jit import native
from emu.jit.tiles.marking import BranchEntry, Mark, MarkedBranch, Marking, Whole
from emu.jit.values import BOOL, DOUBLE, FLOAT, Kind, Value, builder

_NAME = re.compile(r"%[-\w.]+")
_INSTRUCTION = re.compile(r"^  (%\S+) = (.*?)(?: #\d+)?$", re.MULTILINE)
_MARK = re.compile(r"@(mark\.\d+)\(")
_TYPE = re.compile(r"(?:<(\d+) x )?(\w+)>?")
_KINDS = {"float": FLOAT, "double": DOUBLE, "i1": BOOL}
_RESULT = "result"


@dataclass(eq=False)
class FormulaNode:
    """An instruction. A parameter has neither texts nor a mark."""

    kind: Kind
    lanes: int
    #: None where all elements have one value. Such a node is repeated wherever it is read.
    branch: MarkedBranch | None
    operands: Sequence[FormulaNode] = ()
    #: LLVM's, with a `{}` for each operand. A second one takes the result of the first.
    texts: Sequence[str] = ()
    mark: Mark | None = None

    @property
    def is_cast(self) -> bool:
        """It is the bits of its operand, and so is repeated too."""
        return any(x.startswith("bitcast") for x in self.texts) and [x.lanes for x in self.operands] == [self.lanes]

    @property
    def source(self) -> FormulaNode:
        return self.operands[0].source if self.is_cast else self


def _shape(llvm_type: Any) -> tuple[Kind, int]:
    match = _TYPE.fullmatch(str(llvm_type))
    assert match
    return _KINDS.get(match[2]) or Kind("u", int(match[2][1:])), int(match[1] or 1)


class FormulaGraph:
    def __init__(self, formula: Callable[..., Sequence[Value]], inputs: Sequence[Kind], lanes: int) -> None:
        self._marking = Marking(lanes)
        self.lanes, self.root = lanes, self._marking.root
        self.parameters = [FormulaNode(kind, lanes, self.root) for kind in inputs]
        #: Each comes after its operands.
        self.nodes = list(self.parameters)
        self.results: list[FormulaNode] = []

        def body(*arguments: ir.Value) -> ir.Value:
            with self._marking.active():
                results = [x.spread(lanes).llvm for x in formula(*map(Value, inputs, arguments))]
            shape = ir.FunctionType(ir.IntType(1), [x.type for x in results])
            return builder().call(ir.Function(builder().module, shape, _RESULT), results)

        module = native.traced("formula", ir.IntType(1), [kind.llvm(lanes) for kind in inputs], body)
        self._read(native.optimised(module, native.current_cpu()).get_function("formula"))

    def _read(self, function: Any) -> None:
        (block,) = function.blocks
        named = {f"%{x.name}": node for x, node in zip(function.arguments, self.parameters, strict=True)}
        #: No buffer holds a structure, such as a product with its overflow. Each of its fields makes it anew.
        structures: dict[str, tuple[str, list[FormulaNode]]] = {}
        for (name, text), instruction in zip(_INSTRUCTION.findall(str(function)), block.instructions, strict=False):
            names, template = _NAME.findall(text), _NAME.sub("{}", text.replace("{", "{{").replace("}", "}}"))
            if instruction.opcode == "extractvalue":
                making, operands = structures[names[0]]
                named[name] = self._added(instruction, _branch_of(operands), operands, [making, template])
                continue
            operands = [named[x] for x in names]
            if instruction.type.is_struct:
                structures[name] = template, operands
            elif f"@{_RESULT}(" in text:
                self.results = _with_constants(instruction, operands)
            elif mark := _MARK.search(text):
                named[name] = self._marked(instruction, self._marking.marks[mark[1]], operands)
            else:
                named[name] = self._added(instruction, _branch_of(operands), operands, [template])

    def _marked(self, call: Any, mark: Mark, named: list[FormulaNode]) -> FormulaNode:
        operands = _with_constants(call, named)
        if isinstance(mark, Whole):
            branch = _branch_of(operands)
        elif not operands[-1].branch:
            return operands[-1]
        else:
            branch = mark.branch if isinstance(mark, BranchEntry) else mark.branch.parent
        return self._added(call, branch, operands, (), mark)

    def _added(self, instruction: Any, *fields: Any) -> FormulaNode:
        node = FormulaNode(*_shape(instruction.type), *fields)
        assert not node.branch or node.lanes == self.lanes, "code that moves lanes must be traced by whole()"
        self.nodes.append(node)
        return node


def _branch_of(operands: Sequence[FormulaNode]) -> MarkedBranch | None:
    """Values pass between branches by marks alone, so all that vary have the same."""
    return next((x.branch for x in operands if x.branch), None)


def _constant(x: Any) -> FormulaNode:
    return FormulaNode(*_shape(x.type), None, texts=[f"bitcast {x} to {x.type}"])


def _with_constants(call: Any, named: Sequence[FormulaNode]) -> list[FormulaNode]:
    """All the arguments of a call, given those that have names."""
    left, (*arguments, _callee) = iter(named), call.operands
    return [_constant(x) if x.is_constant else next(left) for x in arguments]
