"""Formulas in stages on tiles, against NumPy."""

import numpy as np
import pytest

from emu.jit import loops, native
from emu.jit.flow import only_where, rarely, sometimes
from emu.jit.loops import Loop, TiledLoop
from emu.jit.tables import Table
from emu.jit.tiles import running
from emu.jit.tiles.graph import FormulaGraph
from emu.jit.tiles.marking import deferring
from emu.jit.tiles.running import TILE_ITEMS
from emu.jit.tiles.stages import Detour, plan
from emu.jit.values import U8, U32, U64, const, where
from tests.support.common import random_words
from tests.support.cpus import IS_X86, masked_ternaries, runnable_cpus

ROWS = random_words((32, 4))
TABLE = Table(ROWS)


def stirred(x, rounds):
    """Of values or of arrays: a long chain that LLVM cannot shorten."""
    for i in range(rounds):
        x = (x ^ (x >> 7)) * 0x9E3779B1 + i
    return x


def branching(x, y):
    """y's bytes say which branches an element takes."""

    def outer(x, y):
        first = stirred(x, 20)
        (second,) = only_where((y & 0xFF00) != 0, lambda x: [stirred(x + TABLE.row(x)[3], 25)], first)
        return [where((y & 0xFF00) != 0, second, first) + TABLE.row(y)[1], first < x, x, const(U32, 5)]

    takes = (y & 0xFF) != 0
    word, is_less, same, five = only_where(takes, outer, x, y)
    return [stirred(where(takes, word + same * five, y), 12), (takes & is_less).to(U8)]


def branching_in_numpy(x, y):
    first, takes = stirred(x, 20), (y & 0xFF) != 0
    word = np.where(y & 0xFF00, stirred(first + ROWS[first % 32, 3], 25), first) + ROWS[y % 32, 1]
    return [stirred(np.where(takes, word + x * 5, y), 12), takes & (first < x)]


def choices(count, outer_share, inner_share):
    outer, inner = np.random.default_rng(count).random((2, count))
    return random_words(count) & ((outer < outer_share) * 0xFF + (inner < inner_share) * 0xFF00).astype(np.uint32)


def check_branching(loop):
    for count in (0, 1, 17, TILE_ITEMS, 3 * TILE_ITEMS + 41):
        for shares in [(a, b) for a in (0, 0.01, 0.4, 0.95, 1) for b in (0, 0.02, 0.5, 1)]:
            x, y = random_words(count, seed=1), choices(count, *shares)
            assert all(map(np.array_equal, loop(x, y), branching_in_numpy(x, y))), (count, shares)


@pytest.mark.parametrize("kind", [Loop, TiledLoop])
def test_nested_branches_that_any_share_of_the_elements_take(kind):
    for cpu in runnable_cpus()[-2:]:
        with native.compiling_for(cpu):
            check_branching(kind(branching, [U32, U32], [U32, U8]))


def test_the_widest_vectors(monkeypatch):
    monkeypatch.setattr(TiledLoop, "_step_bits", [2 * loops._STEP_BITS])
    check_branching(TiledLoop(branching, [U32, U32], [U32, U8]))


@pytest.mark.skipif(not IS_X86, reason="the fault is x86's")
def test_the_final_code_is_shielded(monkeypatch):
    def trick(x, y):
        return [where(x < y, (y & 0xFFF) | (x & ~0xFFF), y)]

    modules, optimised = [], native.optimised
    monkeypatch.setattr(native, "optimised", lambda module, cpu: modules.append(module) or optimised(module, cpu))
    TiledLoop(trick, [U64, U64], [U64])
    unshielded, final = masked_ternaries(modules[-1])
    assert unshielded and not final


def test_single_items_and_views():
    loop, x = TiledLoop(branching, [U32, U32], [U32, U8]), random_words(2000)
    for operands in ((x, np.array(0x0101, np.uint32)), (np.uint32([9]), x), (x[::-2, None], choices(7, 0.5, 0.5))):
        assert all(map(np.array_equal, loop(*operands), branching_in_numpy(*np.broadcast_arrays(*operands))))


def test_a_branch_becomes_a_detour_and_a_chain_several_stages():
    parts = plan(FormulaGraph(branching, [U32, U32], 16))
    (detour,) = (x for x in parts if isinstance(x, Detour))
    assert (len(detour.entries), len(detour.nodes)) == (2, 2)  # an operand and a constant need not come back
    (inner,) = (x for x in detour.parts if isinstance(x, Detour))
    assert len(inner.parts) > 2


def test_buffers_are_used_again(monkeypatch):
    made, stack = [], running.stack
    monkeypatch.setattr(running, "stack", lambda *shape: made.append(1) or stack(*shape))
    x = random_words(999)
    assert np.array_equal(TiledLoop(lambda x: [stirred(x, 400)], [U32], [U32])(x)[0], stirred(x, 400))
    assert 0 < len(made) < 5


def test_one_table_read_twice_in_a_stage():
    table, (x, y) = Table(ROWS[:, 0].copy()), random_words((2, 999))
    (got,) = TiledLoop(lambda x, y: [table[x] - table[y]], [U32, U32], [U32])(x, y)
    assert np.array_equal(got, ROWS[x % 32, 0] - ROWS[y % 32, 0])


def test_a_test_for_overflow_which_llvm_makes_a_structure_of():
    x, y = random_words((2, 999)) >> 15
    (got,) = TiledLoop(lambda x, y: [(const(U32, -1) // (x | 1) < y).to(U8)], [U32, U32], [U8])(x, y)
    assert np.array_equal(got, (x | 1).astype(np.uint64) * y >= 2**32)


def test_only_a_rare_case_inside_deferring_is_left_out():
    def cases(x):
        return sometimes(x < 9, lambda x: rarely(x == 3, lambda: x + 30, x + 10), x, rarely(x > 90, lambda: x * 0, x))

    def formula(x):
        result, deferred = deferring(lambda: cases(x))
        return [result, deferred.to(U8), cases(x)]

    x = np.arange(100, dtype=np.uint32)
    expected = np.select([x == 3, x < 9, x > 90], [x + 30, x + 10, x * 0], x)
    hasty, deferred, complete = TiledLoop(formula, [U32], [U32, U8, U32])(x)
    assert np.array_equal(deferred, x > 90) and np.array_equal(hasty[:91], expected[:91])
    assert np.array_equal(complete, expected)
