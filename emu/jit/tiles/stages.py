"""Cuts each branch of a graph into stages. A stage is a loop over a tile, and hands its values on through memory.

A formula is mostly one long chain, of which the host sees too little at once to overlap it with the next vector's.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from emu.jit.tiles.graph import FormulaGraph, FormulaNode
from emu.jit.tiles.marking import BranchEntry, BranchExit, MarkedBranch, Whole

#: A stage of this cost loses as much by waiting as the store and the load of one value cost.
_FAIR_COST = 20
_MOST_NODES = 120
_WHOLE_COST = 3


@dataclass(eq=False)
class TileStage:
    nodes: list[FormulaNode] = field(default_factory=list)
    #: What it ends with: the condition of the detour that follows it, or else the branch's results.
    ends: Sequence[FormulaNode] = ()

    @property
    def reads(self) -> list[FormulaNode]:
        return [x.source for x in (*(operand for node in self.nodes for operand in node.operands), *self.ends)]


@dataclass(eq=False)
class Detour:
    """A branch, as its parent runs it."""

    entries: list[FormulaNode]
    #: Its exits.
    nodes: list[FormulaNode] = field(default_factory=list)
    parts: Sequence[Part] = ()

    @property
    def reads(self) -> list[FormulaNode]:
        return [x.operands[0].source for x in self.entries]

    @property
    def cost(self) -> int:
        """Without the detours inside it."""
        return sum(_cost(node) for part in self.parts if isinstance(part, TileStage) for node in part.nodes)


Part = TileStage | Detour


def _cost(node: FormulaNode) -> int:
    """In operations on a register."""
    return (_WHOLE_COST if node.mark else 1) * max(node.kind.bits // 32, 1)


def _needed(graph: FormulaGraph) -> list[FormulaNode]:
    needed = set(graph.results)
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(node.operands)
    return [x for x in graph.nodes if x in needed and x.branch and not x.is_cast]


def _is_one_whole(first: FormulaNode, second: FormulaNode) -> bool:
    return isinstance(first.mark, Whole) and isinstance(second.mark, Whole) and first.mark.body is second.mark.body


def _cut(stage: TileStage, lasting: set[FormulaNode]) -> list[TileStage]:
    """Where the stores, and the waiting in what is left between them, cost least. `lasting` are stored anyway."""
    nodes = stage.nodes
    last_reader = {x.source: i for i, node in enumerate(nodes) for x in node.operands}
    last_reader |= {x.source: len(nodes) - 1 for x in stage.ends}
    costs = [0, *accumulate(map(_cost, nodes))]
    best = [(0.0, 0)]  # for each stop, the least loss up to it, and the start of the last stage
    for stop in range(1, len(nodes) + 1):
        choices, stores = [], 0
        for start in reversed(range(max(stop - _MOST_NODES, 0), stop)):
            stores += nodes[start] not in lasting and last_reader.get(nodes[start], 0) >= stop
            if not (start and _is_one_whole(nodes[start - 1], nodes[start])):
                waiting = ((costs[stop] - costs[start]) / _FAIR_COST) ** 2
                choices.append((best[start][0] + 1 + stores + waiting, start))
        best.append(min(choices))
    cuts = [len(nodes), best[-1][1]]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    stages = [TileStage(nodes[start:stop]) for start, stop in pairwise(reversed(cuts))]
    stages[-1].ends = stage.ends
    return stages


def _all_cut(parts: Sequence[Part], results: Sequence[FormulaNode]) -> Iterator[Part]:
    assert isinstance(parts[-1], TileStage)
    parts[-1].ends = results
    for i, part in enumerate(parts):
        yield from (
            _cut(part, {x for later in parts[i + 1 :] for x in later.reads}) if isinstance(part, TileStage) else [part]
        )


def plan(graph: FormulaGraph) -> list[Part]:
    """A stage comes before each detour, and at each branch's end."""
    uncut: dict[MarkedBranch | None, list[Part]] = defaultdict(lambda: [TileStage()])
    entries: dict[MarkedBranch, list[FormulaNode]] = defaultdict(list)
    detours: dict[MarkedBranch, Detour] = {}
    for node in _needed(graph):
        mark, parts = node.mark, uncut[node.branch]
        stage = parts[-1]
        assert isinstance(stage, TileStage)
        if isinstance(mark, BranchEntry):
            entries[mark.branch].append(node)
        elif isinstance(mark, BranchExit):
            if mark.branch not in detours:
                detours[mark.branch], stage.ends = Detour(entries[mark.branch]), node.operands[:1]
                parts += [detours[mark.branch], TileStage()]
            detours[mark.branch].nodes.append(node)
        else:
            stage.nodes.append(node)
    for branch, detour in detours.items():
        detour.parts = list(_all_cut(uncut[branch], [x.operands[1] for x in detour.nodes]))
    return list(_all_cut(uncut[graph.root], graph.results))
