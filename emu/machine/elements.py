"""A function of numbers, with loops or memory, as an array loop: each element is one thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from emu.jit.flow import when
from emu.jit.loops import Loop
from emu.jit.pointers import Pointer, pointer_at
from emu.jit.values import U64, Kind, Value
from emu.machine.handlers import Handler
from emu.machine.regions import RegionField, Window, row_at, table_of
from emu.machine.state import BlockField, WarpField
from emu.machine.warp import Warp, each_lane

BLOCK_THREADS = 256


def _first_element(warp: Warp, index: Value, kind: Kind) -> tuple[Pointer, Value]:
    """The warp's part of an array, and the step from lane to lane: 1, or 0 for an array of one item."""
    arguments = row_at(table_of(warp.block, writes=False)[0], int(Window.ARGUMENTS))
    array = pointer_at(U64, arguments[RegionField.HOST]) + 2 * index
    first = warp.block[BlockField.NUMBER] * BLOCK_THREADS + warp[WarpField.FIRST_THREAD]
    return pointer_at(kind, array.load(0)) + first * array.load(1), array.load(1)


@cache
def moving_elements(lanes: int, bits: int, is_store: bool) -> Handler:
    """Between a slot and the array of this number. The guard leaves out live lanes that have no element."""
    kind = Kind("u", bits)

    def body(warp: Warp, guard: Value, slot: Value, index: Value) -> None:
        (items, step), register = _first_element(warp, index, kind), warp.source(slot).view(kind)
        source, target = (register, items) if is_store else (items, register)
        mask = warp.guarded(guard)
        with when((mask == warp.every_lane) & (step == 1), likely=True):
            target.store(0, source.load(0, lanes))
            warp.proceed()
        if not is_store:
            with when(step == 0):
                warp.write([slot], [items.load()])
                warp.proceed()
        for lane in each_lane(mask):
            target.store(lane, source.load(lane))

    return Handler(lanes, 3, body)


class MachineLoop(Loop):
    """`launch` takes the parameters that `moving_elements` reads, the number of blocks and the last one's threads."""

    #: The machine has threads of its own, which Ctrl-C stops sooner.
    task_items = 1 << 62

    def __init__(self, launch: Callable[[bytes, int, int], None], inputs: Sequence[Kind], output: Kind) -> None:
        self._describe(inputs, [output])

        def flat(*arrays: np.ndarray) -> None:
            parameters = np.array([(x.ctypes.data, x.size > 1) for x in arrays], np.uint64)
            last_block, last_thread = divmod(arrays[-1].size - 1, BLOCK_THREADS)
            launch(parameters.tobytes(), last_block + 1, last_thread + 1)

        self.flat = self._wide = flat
