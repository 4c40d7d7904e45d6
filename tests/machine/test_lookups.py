"""A function reads its module's tables in its formula. Only an element that reads elsewhere goes to the machine."""

from functools import partial

import numpy as np
import pytest

import emu
from tests.support.common import random_words
from tests.support.ptx import HEADER
from tests.support.tiers import FAST_WAYS, run_as

TABLE = random_words(24)
LISTED = ", ".join(map(str, TABLE))
OFFSETS = np.random.default_rng(0).integers(0, 12, 1000, np.uint32) * 8
PAIR_SUMS = TABLE[OFFSETS // 4] + 3 * TABLE[OFFSETS // 4 + 1]


def ptx_module(space):
    """`f` reads nothing for an odd offset."""
    return emu.ptx.load(f"""{HEADER}.{space} .align 8 .u32 table[24] = {{{LISTED}}};
        .func (.reg .u32 y) f(.reg .u32 offset) {{
            .reg .b64 place, wide; .reg .b32 a, b, odd; .reg .pred is_even;
            mov.u64 place, table; cvt.s64.s32 wide, offset; add.s64 place, place, wide; add.s64 place, place, 40;
            and.b32 odd, offset, 1; setp.eq.u32 is_even, odd, 0; mov.b32 a, 7; mov.b32 b, 0;
            @is_even ld.{space}.v2.u32 {{a, b}}, [place+-40]; mad.lo.u32 y, b, 3, a; }}
        .entry clear() {{ {"st.global.u32 [table], 0;" * (space == "global")} ret; }}""")


def amd_reading(load):
    return emu.amd.load(
        f"""f:
            s_getpc_b64 s[4:5]
            s_add_u32 s4, s4, table@rel32@lo+4
            s_addc_u32 s5, s5, table@rel32@hi+12
            {load}
            v_mul_lo_u32 v3, v3, 3
            v_add_u32 v0, v2, v3
            s_setpc_b64 s[30:31]
        .section .rodata
        table:
            .long {LISTED}""",
        target="gfx942",
    )["f"].typed("u32", returns="u32")


FUNCTIONS = {
    "global": lambda: ptx_module("global")["f"],
    "const": lambda: ptx_module("const")["f"],
    "amd": lambda: amd_reading("global_load_dwordx2 v[2:3], v0, s[4:5]"),
}


@pytest.mark.parametrize("way", FAST_WAYS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_table_needs_no_launch_and_a_stray_load_still_faults(name, way, launches):
    function = FUNCTIONS[name]()
    function = partial(run_as, way, function if name == "amd" else function.typed("u32"))
    assert np.array_equal(function(OFFSETS), PAIR_SUMS) and not launches
    for stray in (96, 92, 2**32 - 8, 1 << 31):
        with pytest.raises(IndexError, match="a load of 8"):
            function(np.uint32([0, stray, 8]))


@pytest.mark.parametrize("space", ["global", "const"])
def test_a_misaligned_ptx_load_faults_unless_its_guard_fails(space, launches):
    function = FUNCTIONS[space]()
    assert function(np.uint32([1, 1001])).tolist() == [7, 7] and not launches
    with pytest.raises(IndexError, match="align"):
        function(np.uint32([4]))


def test_a_misaligned_amd_load_gives_those_bytes():
    offsets = np.arange(89, dtype=np.uint32)
    pairs = np.array([TABLE.view(np.uint8)[at : at + 8] for at in offsets]).view(np.uint32)
    assert np.array_equal(FUNCTIONS["amd"]()(offsets), pairs[:, 0] + 3 * pairs[:, 1])


def test_a_scalar_load_reads_the_table_too(launches):
    lines = "s_load_dwordx2 s[6:7], s[4:5], {}\nv_add_u32 v2, s6, v0\nv_mov_b32 v3, s7"
    assert np.array_equal(amd_reading(lines.format(16))(OFFSETS), TABLE[4:5] + 3 * TABLE[5:6] + OFFSETS)
    assert not launches
    with pytest.raises(IndexError, match="a load of 8"):
        amd_reading(lines.format(96))(OFFSETS)


def test_a_function_sees_what_a_kernel_has_stored_since_its_last_call():
    module, first = ptx_module("global"), np.uint32([0])
    assert module["f"](first) == TABLE[:1] + 3 * TABLE[1:2]
    module["clear"].launch(block=1)
    assert module["f"](first) == 3 * TABLE[1:2]
