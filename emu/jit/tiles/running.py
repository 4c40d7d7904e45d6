"""The code of a formula's stages and detours, with the buffers between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from emu.jit.flow import loop, when
from emu.jit.pointers import ALIGNMENT, Pointer, choose_pointer, stack
from emu.jit.tiles.graph import FormulaGraph, FormulaNode
from emu.jit.tiles.marking import Whole
from emu.jit.tiles.selections import Selection
from emu.jit.tiles.stages import Detour, Part, TileStage, plan
from emu.jit.values import BOOL, I32, U8, U16, U32, Kind, Value, const, minimum, spelled, where

#: Its buffers should stay in the first cache.
TILE_ITEMS = 384
_SPARE_ITEMS = 32  # the widest vector

#: Takes the index of a vector's first element.
Reader = Callable[[Value], Value]


def _stored_kind(kind: Kind) -> Kind:
    return U32 if kind == BOOL else Kind("u", kind.bits)


def _store(buffer: Pointer, first: Value, x: Value) -> None:
    word = where(x, const(I32, -1), 0) if x.kind == BOOL else x
    buffer.store(first, word.view(buffer.kind))


def _load(buffer: Pointer, node: FormulaNode, first: Value) -> Value:
    word = buffer.load(first, node.lanes)
    return word.signed < 0 if node.kind == BOOL else word.view(node.kind)


class _Buffers:
    """One that is free again is taken before a new one, so that all stay in the cache."""

    def __init__(self) -> None:
        self._free: dict[Kind, list[Pointer]] = defaultdict(list)

    def take(self, kind: Kind) -> Pointer:
        free = self._free[kind := _stored_kind(kind)]
        return free.pop() if free else stack(kind, TILE_ITEMS + _SPARE_ITEMS)

    def release(self, *buffers: Pointer) -> None:
        for buffer in buffers:
            self._free[buffer.kind].append(buffer)


class _Vector:
    """The values of one vector of elements in one stage."""

    def __init__(self, readers: Mapping[FormulaNode, Reader], first: Value, nodes: Sequence[FormulaNode]) -> None:
        self._readers, self._first = readers, first
        self._values: dict[FormulaNode, Value] = {}
        self._wholes: dict[tuple[object, ...], Sequence[Value]] = {}
        for node in nodes:  # in their order, so that nothing recurses far
            self[node]

    def __getitem__(self, node: FormulaNode) -> Value:
        if node not in self._values:
            self._values[node] = self._readers[node](self._first) if node in self._readers else self._computed(node)
        return self._values[node]

    def _computed(self, node: FormulaNode) -> Value:
        operands, mark = [self[x] for x in node.operands], node.mark
        if not isinstance(mark, Whole):
            for text in node.texts:
                result = spelled(node.kind.llvm(node.lanes), text, *(x.llvm for x in operands), has_types=True)
                operands = [Value(node.kind, result)]
            return operands[0]
        if (call := (mark.body, *node.operands)) not in self._wholes:
            self._wholes[call] = mark.body(*map(Value.view, operands, mark.kinds))
        return self._wholes[call][mark.position]


class _BranchTracer:
    """For `count` elements, in whole vectors. `readers` give the values that come from outside."""

    def __init__(
        self,
        buffers: _Buffers,
        lanes: int,
        count: Value,
        readers: Mapping[FormulaNode, Reader],
        selection: Selection | None,
    ) -> None:
        self._buffers, self._lanes, self._count, self._selection = buffers, lanes, count, selection
        self._readers = dict(readers)
        self._held: dict[FormulaNode, Pointer] = {}

    def hold(self, buffers: Mapping[FormulaNode, Pointer]) -> None:
        self._held |= buffers
        self._readers |= {node: partial(_load, buffer, node) for node, buffer in buffers.items()}

    def trace(self, parts: Sequence[Part], results: Sequence[Pointer]) -> None:
        last_reader = {x: i for i, part in enumerate(parts) for x in part.reads}
        own: dict[FormulaNode, Pointer] = {}
        chosen = None
        for i, part in enumerate(parts):
            is_detour = isinstance(part, Detour)
            kept = {x: self._buffers.take(x.kind) for x in part.nodes if is_detour or last_reader.get(x, 0) > i}
            if isinstance(part, Detour):
                assert chosen
                self._detour(part, chosen, kept)
            else:
                chosen = self._stage(part, kept, results if i == len(parts) - 1 else ())
            self.hold(kept)
            own |= kept
            self._buffers.release(*map(own.pop, [x for x in own if last_reader.get(x, 0) <= i]))

    def _stage(
        self, stage: TileStage, kept: Mapping[FormulaNode, Pointer], results: Sequence[Pointer]
    ) -> Selection | None:
        """Gives the elements for the detour that follows, if one does."""
        chosen = None
        if stage.ends and not results:
            chosen = Selection(self._selection, self._buffers.take(U8), self._buffers.take(U16), self._lanes)
        for first in loop(0, self._count, self._lanes):
            vector = _Vector(self._readers, first, stage.nodes)
            for node, buffer in [*kept.items(), *zip(stage.ends, results, strict=False)]:
                _store(buffer, first, vector[node])
            if chosen:
                chosen.note(first, vector[stage.ends[0]])
        return chosen

    def _detour(self, detour: Detour, chosen: Selection, exits: Mapping[FormulaNode, Pointer]) -> None:
        """Unless its elements are packed, it runs for all, on this branch's own buffers."""
        inputs = [(self._held[x], self._buffers.take(x.kind)) for x in detour.reads]
        outputs = [(buffer, self._buffers.take(x.kind)) for x, buffer in exits.items()]
        with when(chosen.count != 0):
            with when(is_packed := chosen.gains_by_packing(self._count, detour.cost, len(inputs) + len(outputs))):
                chosen.pack(self._count, inputs)
            given, results = ([choose_pointer(is_packed, packed, own) for own, packed in x] for x in (inputs, outputs))
            inner = _BranchTracer(self._buffers, self._lanes, where(is_packed, chosen.count, self._count), {}, chosen)
            inner.hold(dict(zip(detour.entries, given, strict=True)))
            inner.trace(detour.parts, results)
            with when(is_packed):
                chosen.unpack(outputs)
        self._buffers.release(*chosen.buffers, *(packed for _, packed in (*inputs, *outputs)))


def trace_tiles(graph: FormulaGraph, count: Value, inputs: Sequence[Pointer], outputs: Sequence[Pointer]) -> None:
    """For a whole number of vectors."""
    for start in loop(0, count, TILE_ITEMS):
        for array in (*inputs, *outputs):  # else only the first stage and the last would keep the memory busy
            for first in loop(start + TILE_ITEMS, start + 2 * TILE_ITEMS, 8 * ALIGNMENT // array.kind.bits):
                array.prefetch(array.broadcast(first))
        readers = {x: partial(_read, array, start, x.lanes) for x, array in zip(graph.parameters, inputs, strict=True)}
        tracer = _BranchTracer(_Buffers(), graph.lanes, minimum(count - start, TILE_ITEMS), readers, None)
        tracer.trace(plan(graph), [output + start for output in outputs])


def _read(array: Pointer, start: Value, lanes: int, first: Value) -> Value:
    return array.load(array.broadcast(start + first), lanes)
