"""Instructions that only compute, as one formula. Branches that only go forward become selections."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache, partial

from emu.arithmetic.floats import HOST_KINDS
from emu.jit.values import BOOL, Value, const
from emu.machine.composing import End, Paths, Piece, PieceOutcome, Registers
from emu.nvidia.ptx.blocks import Block
from emu.nvidia.ptx.nans import Results
from emu.nvidia.ptx.operations import Access, Compute, Constant, Effect, Input, Location, PtxStep
from emu.nvidia.ptx.slots import loop_bounds
from emu.nvidia.ptx.syntax import Register, word_kind
from emu.nvidia.ptx.tables import Tables

LONG_COST = 16
_ALWAYS = Constant(1, 1)


@lru_cache(4096)
def cost_of(action: Compute) -> int:
    """About the length of its code, which decides both how long it runs and how long it takes to compile."""
    form = action.form
    if form is None:
        return LONG_COST if action.is_long or action.name.startswith(("div", "rem")) else 1
    is_emulated = form.opcode in ("add", "sub", "mul", "fma") and (form.types[0] not in HOST_KINDS or "rn" not in form)
    return LONG_COST if "approx" in form or (is_emulated and form.types[0].name != "f32") else 1


def _results(fetch: Callable[[Input], Value]) -> Results:
    return Results(lambda x: const(word_kind(x.bits), x.word) if isinstance(x, Constant) else fetch(x))


def compose_run(
    instructions: Sequence[PtxStep], outputs: Sequence[Register], inputs: Sequence[Input], *words: Value
) -> list[Value]:
    """`inputs` are all that the run reads from outside, but for constants."""
    results = _results(dict(zip(inputs, words, strict=True)).__getitem__)
    for each in instructions:
        assert isinstance(each.action, Compute)
        results.compute(each.action, each.outputs, each.inputs)
    return [results[x] for x in outputs]


def _composable(blocks: Sequence[Block], tables: Tables) -> list[Block]:
    reached, found = {blocks[0]}, []
    for block, loop in zip(blocks, loop_bounds(blocks), strict=True):
        effects = [each.action for each in block.instructions if isinstance(each.action, Effect)]
        if block in reached and not loop and all(map(tables.serve, effects)):
            found.append(block)
            reached.update(filter(None, block.targets))
    return found


def _run_block(block: Block, tables: Tables, registers: Registers, needed: Collection[Hashable]) -> PieceOutcome:
    def fetch(x: Input) -> Value:
        if isinstance(x, Register):
            return registers[x]
        return const(word_kind(x.bits), tables.address(x) if isinstance(x, Location) else 0)

    results, leaves = _results(fetch), const(BOOL, 0)
    for each in block.instructions:
        if isinstance(each.action, Compute):
            results.compute(each.action, each.outputs, each.inputs)
        elif isinstance(each.action, Access):
            items, strays = tables.read(each.action, results[each.inputs[0]])
            results.define(each.outputs, items)
            leaves |= strays & results[each.guard or _ALWAYS]
    written = {x: results[y] for x, y in block.exports.items() if x in needed}
    return PieceOutcome(written, results[block.condition or _ALWAYS], leaves)


def _piece(block: Block, tables: Tables) -> Piece:
    own = {x for each in block.instructions for x in each.outputs}
    reads = [*(x for each in block.instructions for x in each.reads), *block.final_reads]
    cost = sum(cost_of(each.action) if isinstance(each.action, Compute) else LONG_COST for each in block.instructions)
    earlier = [x for x in reads if isinstance(x, Register) and x not in own]
    return Piece(partial(_run_block, block, tables), earlier, block.exports, cost)


def paths_of(blocks: Sequence[Block], tables: Tables, result: Register) -> Paths:
    """What a thread can run of a function before it meets a loop, or memory other than `tables`."""
    pieces = {block: _piece(block, tables) for block in _composable(blocks, tables)}
    for block, piece in pieces.items():
        piece.targets = [pieces.get(x, End.ELSEWHERE) if x else End.RETURN for x in block.targets]
    return Paths(list(pieces.values()), [result])
