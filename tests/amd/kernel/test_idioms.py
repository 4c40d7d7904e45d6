"""A function's accurate divisions and roots go to the host. `emu.amd.run` takes the same lines one by one."""

import math
import random

import numpy as np
import pytest

import emu
from emu.amd.kernel import idioms
from emu.arithmetic.formats import F32, F64
from emu.testing import assert_bits_equal
from reference import ieee
from reference.floats import decode, encode
from tests.support.amd import operand_words
from tests.support.divisions import DIVISIONS, call

pytestmark = pytest.mark.filterwarnings("ignore::emu.EvidenceWarning")

SEQUENCES = {
    "div.f32": (F32, DIVISIONS[F32].partition("<divide>:")[2].partition("s_setpc")[0]),
    "div.f64": (F64, DIVISIONS[F64]),
    "sqrt.f32": (
        F32,
        """
        v_sqrt_f32 v1, v0
        v_add_u32 v2, -1, v1
        v_fma_f32 v3, -v2, v1, v0
        v_cmp_ge_f32 s[0:1], 0, v3
        v_add_u32 v3, 1, v1
        v_cndmask_b32 v2, v1, v2, s[0:1]
        v_fma_f32 v1, -v3, v1, v0
        v_cmp_lt_f32 s[0:1], 0, v1
        v_cndmask_b32 v0, v2, v3, s[0:1]
        """,
    ),
    "sqrt.f64": (
        F64,
        """
        v_rsq_f64 v[2:3], v[0:1]
        v_mul_f64 v[4:5], v[0:1], v[2:3]
        v_mul_f64 v[2:3], v[2:3], 0.5
        v_fma_f64 v[6:7], -v[2:3], v[4:5], 0.5
        v_fmac_f64 v[4:5], v[4:5], v[6:7]
        v_fma_f64 v[8:9], -v[4:5], v[4:5], v[0:1]
        v_fmac_f64 v[2:3], v[2:3], v[6:7]
        v_fmac_f64 v[4:5], v[8:9], v[2:3]
        v_fma_f64 v[6:7], -v[4:5], v[4:5], v[0:1]
        v_fma_f64 v[0:1], v[6:7], v[2:3], v[4:5]
        """,
    ),
}


@pytest.fixture
def shortened(monkeypatch):
    """Gets an entry for each sequence that is given to the host."""
    found, real = [], idioms.Idioms.apply
    monkeypatch.setattr(idioms.Idioms, "apply", lambda *values: found.append(1) or real(*values))
    return found


def near_ties(name, fmt, count=3000):
    """Operands whose exact result is very close to a tie."""
    rng, bits, found = random.Random(0), fmt.fraction_bits + 1, []
    while len(found) < count:
        miss = rng.randrange(-15, 16, 2)
        if name.startswith("div"):
            below = rng.choice([rng.getrandbits(bits), (1 << bits) - rng.randrange(1, 999)]) | (1 << (bits - 1)) | 1
            tie = (miss * pow(below, -1, 1 << bits)) % (1 << bits) + (1 << bits)
            above = (below * tie - miss) >> bits
            found += [(above, below)] * (above == int(fmt.dtype.type(above)))
        else:
            tie = (1 << bits) + 2 * math.isqrt(rng.randrange(1 << 20) << (bits - 1)) + 1
            found.append((rng.choice([(tie * tie + (1 << bits)) >> (bits + 1), (1 << bits) - rng.randrange(99)]),))
    return [emu.bits(np.array(x, np.float64) / 2**bits, dtype=fmt) for x in zip(*found, strict=True)]


def operands(name, fmt):
    hard = near_ties(name, fmt)
    rng = np.random.default_rng(0)
    spread = [emu.bits(rng.normal(size=9000) * 2.0 ** rng.integers(-50, 50, 9000), dtype=fmt) for _ in hard]
    anywhere = [with_exponent_fields(fmt, x, rng.integers(0, 2 * fmt.bias + 1, (9, x.size))).ravel() for x in hard]
    kinds = hard, anywhere, spread, operand_words([fmt] * len(hard), 9000)
    return [np.concatenate(x) for x in zip(*kinds, strict=True)]


def with_exponent_fields(fmt, words, fields):
    return (words & (fmt.min_normal - 1)) | (fields.astype(fmt.word_dtype) << fmt.fraction_bits)


def as_function(text, fmt, words, **keywords):
    function = emu.amd.load(f"f:\n{text}\ns_setpc_b64 s[30:31]", target="gfx942", **keywords)["f"]
    return emu.bits(function(*(x.view(fmt.dtype) for x in words)))


@pytest.mark.parametrize("name", SEQUENCES)
def test_a_sequence_keeps_its_bits(name, shortened):
    fmt, text = SEQUENCES[name]
    words = operands(name, fmt)
    assert_bits_equal(as_function(text, fmt, words), call(text, fmt, *words))
    assert shortened


@pytest.mark.slow
@pytest.mark.parametrize("name", SEQUENCES)
@pytest.mark.parametrize("switch", ["ieee", "flush_f32_inputs", "flush_f32_outputs", "flush_f16_f64_outputs"])
def test_a_sequence_keeps_its_bits_in_other_modes(name, switch, shortened):
    (fmt, text), mode = SEQUENCES[name], emu.amd.Mode(**{switch: switch != "ieee"})
    words = operands(name, fmt)
    assert_bits_equal(as_function(text, fmt, words, mode=mode), call(text, fmt, *words, mode=mode))
    assert bool(shortened) == (fmt.name not in switch)


@pytest.mark.parametrize("count", [4, pytest.param(400, marks=pytest.mark.slow)])
def test_every_pair_of_exponents_in_f32(count):
    """A quotient of few bits is a tie somewhere among the subnormals."""
    rng, text = np.random.default_rng(0), SEQUENCES["div.f32"][1]
    below, dropped = rng.uniform(1, 2, count).astype(np.float32), rng.integers(1, 24, count)
    short = (rng.integers(1 << 23, 1 << 24, count) >> dropped) | 1
    beside_short = emu.bits(below * short.astype(np.float32)), emu.bits(below)
    above, below = map(np.concatenate, zip(near_ties("div", F32, count), beside_short, strict=True))
    above_fields, below_fields = np.indices((256, 256)).reshape(2, -1, 1)
    words = with_exponent_fields(F32, above, above_fields), with_exponent_fields(F32, below, below_fields)
    assert_bits_equal(as_function(text, F32, words), call(text, F32, *words))


@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
def test_quotients_beside_ties_are_those_of_the_reference(fmt):
    words = near_ties("div", fmt, 300)
    exact = [ieee.div(decode(fmt.name, int(a)), decode(fmt.name, int(b))) for a, b in zip(*words, strict=True)]
    assert as_function(SEQUENCES[f"div.{fmt}"][1], fmt, words).tolist() == [encode(fmt.name, x) for x in exact]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("div.f32", "v6, -v2, v5, v3", "v6, v2, v5, v3"),
        ("div.f32", "v_fma_f32 v2, -v2, v5, v3", "v_mov_b32 v3, 1.0\n v_fma_f32 v2, -v2, v5, v3"),
        ("div.f32", "v_div_fmas", "s_mov_b64 vcc, -1\n v_div_fmas"),
        ("div.f32", "v2, v2, v4, v5", "v2, v2, v4, v5 clamp"),
        ("div.f32", "v0, v2, v1, v0", "v0, v2, -v1, v0"),
        ("div.f32", "v_rcp", "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3\n v_rcp"),
        ("div.f64", "v_mul_f64", "v_mov_b32 v6, 0\n v_mul_f64"),
        ("sqrt.f32", "v_add_u32 v3, 1,", "v_add_u32 v3, 2,"),
        ("sqrt.f64", "v[2:3], 0.5", "v[2:3], 1.0"),
    ],
)
def test_a_changed_sequence_is_run_as_it_stands(name, old, new, shortened):
    fmt, text = SEQUENCES[name]
    changed, words = text.replace(old, new), operands(name, fmt)
    expected = call(changed, fmt, *words)
    assert (expected != call(text, fmt, *words)).any()
    assert_bits_equal(as_function(changed, fmt, words), expected)
    assert not shortened


def test_a_step_that_is_read_again_keeps_its_own_result(shortened):
    text, words = SEQUENCES["div.f32"][1] + "\nv_xor_b32 v0, v0, v4", operands("div", F32)
    assert_bits_equal(as_function(text, F32, words), call(text, F32, *words))
    assert shortened


def pairs_that_miss_a_tie_by(miss):
    """All significands of f32 with above * 2**k - below * tie = miss, for an odd tie of 25 bits and k of 24 or 25."""
    for twos in range((miss & -miss).bit_length()):  # those of `below`, which must divide the miss
        odd = np.arange((1 << (23 - twos)) | 1, 1 << (24 - twos), 2)
        inverse = odd
        for _ in range(4):  # Newton's steps, modulo 2**25
            inverse = (inverse * (2 - odd * inverse % (1 << 25))) % (1 << 25)
        step = 1 << (24 - twos)
        ties = (-(miss >> twos) * inverse) % step + np.arange(1 << 24, 1 << 25, step)[:, None]
        above = ((odd << twos) * ties + miss) >> 24
        is_pair = (ties % 2 == 1) & (above.astype(np.float32) == above)
        yield above[is_pair], np.broadcast_to(odd << twos, above.shape)[is_pair]


@pytest.mark.exhaustive
def test_every_quotient_near_a_tie_in_f32():
    """The distance is |miss| / (2 * below) ulp, so these are all within 2**-20. No quotient of f32 is on a tie."""
    text, count = SEQUENCES["div.f32"][1], 0
    function = emu.amd.load(f"f:\n{text}\ns_setpc_b64 s[30:31]", target="gfx942")["f"]
    for miss in (*range(-32, 0), *range(1, 33)):
        for pair in pairs_that_miss_a_tie_by(miss):
            above, below = (x.astype(np.float32) for x in pair)
            dropped = (pair[0] / pair[1]).view(np.int64) % (1 << 29)  # the bits of a double that f32 has no room for
            assert (abs(dropped - (1 << 28)) <= 1024).all()
            assert np.array_equal(emu.bits(function(above, below)), call(text, F32, emu.bits(above), emu.bits(below)))
            count += above.size
    assert count > (1 << 27)


@pytest.mark.exhaustive
def test_every_root_in_f32():
    text = SEQUENCES["sqrt.f32"][1]
    function = emu.amd.load(f"f:\n{text}\ns_setpc_b64 s[30:31]", target="gfx942")["f"]
    for first in range(0, 1 << 32, 1 << 24):
        words = np.arange(1 << 24, dtype=np.uint32) + first
        assert np.array_equal(emu.bits(function(words.view(np.float32))), call(text, F32, words))
