"""A function's formula follows EXEC and NaNs for one lane. The machine takes the lines as they are, in whole waves."""

import random

import numpy as np
import pytest

import emu
from emu.arithmetic.formats import F32
from emu.study.boundaries import boundary_words
from tests.support.common import random_words
from tests.support.tiers import FAST_WAYS, elements_of, run_as

pytestmark = pytest.mark.filterwarnings("ignore::emu.EvidenceWarning")
X, Y = random_words((2, 1000)) % 40


def function_of(text, count=2, target="gfx942"):
    listing = "f:\n" + text.replace(";", "\n") + "\ns_setpc_b64 s[30:31]"
    return emu.amd.load(listing, target=target)["f"].typed(*["u32"] * count, returns="u32")


MASKS = {
    "else, with no jumps": (
        """v_cmp_lt_u32 vcc, v0, v1; s_and_saveexec_b64 s[0:1], vcc; s_xor_b64 s[0:1], exec, s[0:1]
        v_add_u32 v0, 7, v0; s_andn2_saveexec_b64 s[0:1], s[0:1]; v_mul_lo_u32 v0, v0, v1
        s_or_b64 exec, exec, s[0:1]; v_xor_b32 v0, 1, v0""",
        np.where(X < Y, X + 7, X * Y) ^ 1,
    ),
    "a comparison that a lane sits out gives 0": (
        """s_mov_b64 s[2:3], -1; v_cmp_lt_u32 vcc, 20, v0; s_and_saveexec_b64 s[0:1], vcc; v_cmp_lt_u32 s[2:3], 9, v1
        s_mov_b64 exec, s[0:1]; v_cndmask_b32 v0, v0, v1, s[2:3]""",
        np.where((X > 20) & (Y > 9), Y, X),
    ),
    "a flag that outlives its branch": (
        """s_mov_b64 s[2:3], 0; v_cmp_lt_u32 vcc, 20, v0; s_and_saveexec_b64 s[0:1], vcc; s_cbranch_execz .L1
        v_cmp_lt_u32 vcc, 9, v1; s_and_b64 s[2:3], vcc, exec; v_add_u32 v0, 100, v0
        .L1: s_or_b64 exec, exec, s[0:1]; s_and_saveexec_b64 s[0:1], s[2:3]; v_sub_u32 v0, v0, v1
        s_or_b64 exec, exec, s[0:1]""",
        np.where(X > 20, np.where(Y > 9, X + 100 - Y, X + 100), X),
    ),
    "cmpx": (
        "s_mov_b64 s[0:1], exec; v_cmpx_lt_u32 vcc, v0, v1; v_mov_b32 v0, v1; s_mov_b64 exec, s[0:1]",
        np.maximum(X, Y),
    ),
    "a short loop on constants": (
        "s_mov_b32 s0, 5; .L1: v_add_u32 v0, s0, v0; s_sub_u32 s0, s0, 1; s_cmp_eq_u32 s0, 0; s_cbranch_scc0 .L1",
        X + 15,
    ),
}


@pytest.mark.parametrize("way", FAST_WAYS)
@pytest.mark.parametrize("name", MASKS)
def test_masks_need_no_machine(name, way, launches):
    text, expected = MASKS[name]
    assert np.array_equal(run_as(way, function_of(text), X, Y), expected) and not launches


@pytest.mark.parametrize("way", FAST_WAYS)
def test_only_the_elements_that_stay_in_a_loop_go_to_the_machine(way, launches):
    text = """s_mov_b64 s[0:1], exec; .L1: v_lshrrev_b32 v1, 5, v1; v_add_u32 v0, 1, v0; v_cmp_ne_u32 vcc, 0, v1
        s_and_b64 exec, exec, vcc; s_cbranch_execnz .L1; s_mov_b64 exec, s[0:1]"""
    assert np.array_equal(run_as(way, function_of(text), X, Y), X + 1 + (Y > 31))
    assert elements_of(launches) == np.count_nonzero(Y > 31)


def test_a_long_loop_on_constants_and_very_many_masks_go_to_the_machine(launches):
    counting = MASKS["a short loop on constants"][0].replace("s0, 5", "s0, 5000")
    assert np.array_equal(function_of(counting)(X, Y), X + 5000 * 5001 // 2)
    masking = ";".join([MASKS["cmpx"][0]] * 2000)
    assert np.array_equal(function_of(masking)(X, Y), np.maximum(X, Y))
    assert elements_of(launches) == 2 * len(X)


LINES = """
    v_add_f32 $, -$, $; v_sub_f32 $, $, |$|; v_mul_f32 $, $, $; v_fma_f32 $, $, -$, $; v_fmac_f32 $, $, $
    v_rndne_f32 $, $; v_ldexp_f32 $, $, $; v_add_f32 $, $, $ clamp; v_max_f32 $, $, $; v_log_f32 $, $; v_rcp_f32 $, $
    v_add_f64 @, -@, @; v_fma_f64 @, @, @, -@; v_ldexp_f64 @, @, $; v_cvt_f32_f64 $, @; v_frexp_mant_f32 $, $
    v_pk_add_f32 @, @, @ op_sel:[1,0] neg_hi:[0,1]; v_pk_fma_f32 @, @, @, @ op_sel_hi:[0,1,0]
    v_cmp_lt_f32 vcc, $, $; v_cmp_u_f64 vcc, @, @; v_cmp_class_f32 vcc, $, 1; v_cmp_lt_i32 vcc, $, $; v_cvt_i32_f32 $, $
    v_cndmask_b32 $, $, $, vcc; v_cndmask_b32 $, 1.0, -$, vcc; v_mov_b32 $, $; v_mov_b64 @, @; v_xor_b32 $, $, $
"""


def random_lines(seed):
    rng, forms = random.Random(seed), [x.strip() for line in LINES.split("\n") for x in line.split(";") if x.strip()]
    text = ";".join(["v_cmp_lt_u32 vcc, v0, v1", *rng.choices(forms, k=10)])
    text += rng.choice([";v_xor_b32 v0, v0, v1;v_xor_b32 v0, v0, v2;v_xor_b32 v0, v0, v3", ";v_sub_f32 v0, $, $"])
    registers = {"$": ["v0", "v1", "v2", "v3"], "@": ["v[0:1]", "v[2:3]"]}
    return "".join(rng.choice(registers.get(letter, [letter])) for letter in text)


def check_nans(text, seed=0):
    rng = np.random.default_rng(seed)
    nans = random_words((4, 3000), seed=seed) | np.uint32(rng.choice([0x7F800000, 0x7FF00000], (4, 3000)))
    others = rng.choice(np.uint32(boundary_words(F32)), nans.shape), emu.bits(rng.normal(size=nans.shape), dtype="f32")
    words = np.choose(rng.choice(3, nans.shape, p=[0.2, 0.2, 0.6]), [nans, *others])
    expected = run_as("program", function := function_of(text, 4), *words)
    for way in FAST_WAYS:
        assert np.array_equal(run_as(way, function, *words), expected), text


@pytest.mark.parametrize("seed", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 16))])
def test_random_arithmetic_keeps_the_bits_of_its_nans(seed):
    check_nans(random_lines(seed), seed)


# A subtraction flips a NaN's sign, as the host's does not. And LLVM drops a product with 1, which would quiet one.
FLIPPED = "v_sub_f32 v2, 1.0, v0; " + "v_add_f32 v2, 0.5, v2; " * 4


@pytest.mark.parametrize(
    "text",
    [
        FLIPPED + "v_cmp_lt_i32 vcc, 0, v1; v_cndmask_b32 v0, v1, v2, vcc",
        FLIPPED + "v_cmp_lt_i32 vcc, 0, v1; v_cndmask_b32 v0, v2, v1, vcc",
        FLIPPED + "v_cmp_lt_i32 vcc, 0, v2; v_cndmask_b32 v0, 1, 2, vcc",
        FLIPPED + "v_cmp_lt_i32 vcc, 0, v1; v_cndmask_b32 v0, -v2, v1, vcc; v_cvt_f32_u32 v0, v0",
        "v_sub_f32 v2, 1.0, v0; v_cmp_lt_i32 vcc, 0, v1; v_cndmask_b32 v0, v1, -v2, vcc",
        FLIPPED + "v_cmpx_lt_i32 vcc, 0, v2; v_mov_b32 v0, 1; s_mov_b64 exec, -1",
        FLIPPED + "v_mov_b32 v3, v2; v_ldexp_f32 v0, 2.0, v3",
        FLIPPED + "v_mov_b32 v3, 0x40000000; v_add_f64 v[0:1], v[2:3], v[2:3]",
        FLIPPED + "v_mul_f32 v0, 2.0, v2",
        "v_sub_f32 v2, 1.0, v0; v_mul_f32 v0, 2.0, v2",
        "v_mul_f32 v2, 1.0, v0; v_cmp_class_f32 vcc, v2, 1; v_cndmask_b32 v0, 1, 2, vcc",
        "v_add_f64 v[2:3], 1.0, -v[0:1]; v_mov_b32 v2, v3; v_mov_b32 v3, 0x40000000; v_mul_f64 v[0:1], 2.0, v[2:3]",
    ],
    ids=lambda text: text.removeprefix(FLIPPED),
)
def test_a_nan_of_the_hosts_never_shows(text):
    check_nans(text)


def test_a_constant_nan_outside_a_domain_needs_no_other_way(launches):
    text = FLIPPED + "v_mov_b32 v1, 0x7fc00000; v_cmp_lt_f32 vcc, 0, v0; v_cndmask_b32 v0, v1, v2, vcc"
    x = np.arange(-50, 50, dtype=np.float32)
    got = run_as("tiles", function_of(text, 1), emu.bits(x))
    assert np.array_equal(got, np.where(x > 0, emu.bits(3 - x), 0x7FC00000)) and not launches
