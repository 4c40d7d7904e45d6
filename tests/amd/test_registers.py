"""SDWA, packed and mixed forms and the upper-half rule, against the scalar register model."""

import contextlib
import itertools
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import emu
from emu.amd.isa import catalog, minifloat_opcodes
from emu.amd.isa.modifiers import SELECTORS, UNUSED
from emu.amd.isa.opcode import MASK
from emu.arithmetic.formats import F16X2, UINT16, UINT32, Format, as_format
from reference import amd_registers as model
from reference.amd import Lane
from tests.support.amd import MODES, assert_equals_model, lane_of, operand_words

pytestmark = pytest.mark.filterwarnings("ignore::emu.EvidenceWarning")

INTEGER_HALVES = Format("u16x2", 32, "uint32", lane=UINT16)
REGISTERS = emu.testing.bit_patterns("f16x2") | emu.testing.bit_patterns("f32") | emu.testing.bit_patterns("u32")


def sdwa_forms():
    """Each instruction that has the form, on the last of these targets that has it."""
    for name in catalog.opcodes().keys() - {opcode.name for opcode in minifloat_opcodes.OPCODES}:
        for target in ("gfx803", "gfx950", "gfx1036"):
            with contextlib.suppress(ValueError, NotImplementedError):
                yield name, emu.op(f"{name}_sdwa", target).target


SDWA_FORMS = dict(sorted(sdwa_forms(), key=lambda pair: pair[0]))


def check_sdwa(data, name, target):
    opcode = catalog.find(name, target)
    sources = opcode.written_sources

    def flags(eligible):
        return tuple(data.draw(st.booleans()) and fits for fits in eligible)

    keywords = {f"src{i}_sel": data.draw(st.sampled_from([*SELECTORS])) for i in range(len(sources))}
    keywords |= {modifier: flags(fmt.is_float for fmt in sources) for modifier in ("abs", "neg")}
    keywords["sext"] = flags(not fmt.is_float for fmt in sources)
    if opcode.result is not MASK and opcode.syntax != "mac":
        keywords["dst_sel"] = data.draw(st.sampled_from([*SELECTORS]))
        keywords["dst_unused"] = data.draw(st.sampled_from(UNUSED))
    if opcode.result.is_float or "clamp" in opcode.controls:
        keywords["clamp"] = data.draw(st.booleans())
    if opcode.result.is_float:
        keywords["omod"] = data.draw(st.sampled_from([1, 2, 4, 0.5])) if target.generation > 8 else 1
    mode, count = data.draw(st.sampled_from(MODES)), len(opcode.sources) - (opcode.syntax == "mac")
    drawn = np.array(data.draw(st.lists(st.tuples(*[REGISTERS] * 4), min_size=1, max_size=8)), np.uint32).T
    *columns, old = np.hstack([drawn, operand_words([F16X2] * 4, 40), operand_words([as_format("f32")] * 4, 40)])
    columns = [(x & 1) == 1 if fmt is MASK else x for x, fmt in zip(columns, opcode.sources[:count], strict=False)]
    dst = None if opcode.result is MASK else old
    got = emu.amd.sdwa(name, *columns, dst=dst, target=target, mode=mode, **keywords)
    lane, formats = lane_of(target, mode), [fmt.name for fmt in (opcode.result, *opcode.sources)]
    assert_equals_model(
        got, lambda old, *x: model.sdwa(lane, name, formats, x, old, **keywords), [old, *columns], f"{name} {keywords}"
    )


@given(st.data())
@settings(max_examples=40)
def test_sdwa_equals_the_register_model(data):
    names = [
        f"v_{stem}"
        for stem in ["add_f16", "mul_f32", "sin_f16", "rcp_f32", "mac_f16", "ldexp_f16", "cvt_f16_f32", "cvt_f32_f16"]
    ]
    names += ["v_cvt_f32_i32", "v_or_b32", "v_add_u16", "v_ashrrev_i32", "v_cmp_lt_f16", "v_cndmask_b32"]
    name = data.draw(st.sampled_from(names))
    targets = [target for target in catalog.targets_with(name) if target.has_sdwa]
    check_sdwa(data, name, targets[0] if "mac" in name else data.draw(st.sampled_from(targets)))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "target"), SDWA_FORMS.items())
@given(data=st.data())
@settings(max_examples=2)
def test_sdwa_on_every_instruction_that_has_it(name, target, data):
    check_sdwa(data, name, target)


@given(REGISTERS, REGISTERS)
@settings(max_examples=20)
def test_every_selector_and_every_rule_for_unused_bits(source, old):
    reads = list(itertools.product(SELECTORS, (False, True)))
    writes = list(itertools.product(SELECTORS, UNUSED))
    lines = [
        f"v_mov_b32_sdwa v{i}, {'sext(v100)' if sext else 'v100'} src0_sel:{x}" for i, (x, sext) in enumerate(reads)
    ]
    lines += [f"v_mov_b32_sdwa v{i}, v100 dst_sel:{x} dst_unused:{y}" for i, (x, y) in enumerate(writes, len(reads))]
    registers = {f"v{i}": np.uint32(old) for i in range(len(lines))}
    got = emu.amd.run("\n".join(lines), target="gfx803", v100=np.uint32(source), **registers)
    expected = [model.read_field(source, *x) for x in reads] + [model.write_field(source, old, *x) for x in writes]
    assert [got[name] for name in registers] == expected


def test_sdwa_takes_floats_and_returns_pairs_for_pairs():
    pairs = np.array([[1, 2], [3, 4]], np.float16)
    got = emu.amd.sdwa("V_MUL_F16_sdwa", pairs, pairs, dst=pairs, dst_sel=5, src0_sel="word_1")
    emu.testing.assert_bits_equal(got, np.array([[1, 2], [3, 12]], np.float16))
    assert emu.amd.sdwa("v_cvt_f16_f32", 1.0, dst_sel="WORD_1") == 0x3C000000
    assert emu.amd.sdwa("v_mov_b32", pairs, src0_sel="WORD_1").tolist() == [0x4000, 0x4400]
    assert emu.amd.sdwa("v_mov_b32", np.array([1.0, 2.0]), dtype="f16") == 0x40003C00
    swapped, out = np.array([-2], ">i4"), np.zeros(1, np.uint32)
    assert emu.amd.sdwa("v_not_b32", swapped, out=out) is out
    assert out[0] == 1


PACKED = [name for name, (opcode, *_) in catalog.opcodes().items() if opcode.is_packed]
MOST_USED = ("v_pk_add_f16", "v_pk_fma_f16", "v_pk_max_f16", "v_pk_fma_f32", "v_pk_mul_f32", "v_pk_mad_i16")


@pytest.mark.parametrize("name", [x if x in MOST_USED else pytest.param(x, marks=pytest.mark.slow) for x in PACKED])
@given(data=st.data())
@settings(max_examples=3)
def test_packed_forms_equal_the_register_model(name, data):
    opcode = catalog.opcodes()[name][0]
    count, mode = len(opcode.sources), data.draw(st.sampled_from(MODES))
    keywords = {key: data.draw(st.tuples(*[st.integers(0, 1)] * count)) for key in ("op_sel", "op_sel_hi")}
    if opcode.lane.is_float:
        keywords |= {key: data.draw(st.tuples(*[st.booleans()] * count)) for key in ("neg_lo", "neg_hi")}
    keywords["clamp"] = data.draw(st.booleans()) and (opcode.lane.is_float or "clamp" in opcode.controls)
    op = emu.op(name, mode=mode, **keywords)
    columns, lane = (
        operand_words([fmt if fmt.lane else INTEGER_HALVES for fmt in op.inputs]),
        Lane(op.target.generation, mode),
    )
    assert_equals_model(op(*columns), lambda *x: model.packed(lane, name, x, **keywords), columns, op.name)


@pytest.mark.parametrize("name", [name for name, (opcode, *_) in catalog.opcodes().items() if opcode.mixes])
@pytest.mark.parametrize("modes", [[0x3F0], pytest.param(MODES[1:], marks=pytest.mark.slow)], ids=["default", "others"])
def test_mixed_forms_equal_the_register_model(name, modes):
    target, half = catalog.targets_with(name)[0], "bf16" if "bf16" in name else "f16"
    columns = operand_words([as_format(f"{half}x2"), as_format("f32"), as_format(f"{half}x2"), UINT32], 300)
    text, result = f"{name} v3, -v0, |v1|, v2 op_sel:[1,0,0] op_sel_hi:[1,0,1]", "f32" if "_f32" in name else half

    def expected(lane, a, b, c, old):
        total = lane.mix(name[2:5], result, [half, "f32", half], (a >> 16) ^ 0x8000, b & 0x7FFFFFFF, c & 0xFFFF)
        field = "DWORD" if result == "f32" else f"WORD_{int('hi' in name)}"
        return model.write_field(total, old, field, "UNUSED_PRESERVE")

    for mode in modes:
        got = emu.amd.run(text, target=target, mode=mode, **{f"v{i}": x for i, x in enumerate(columns)})["v3"]
        assert_equals_model(got, partial(expected, Lane(target.generation, mode)), columns, f"{text} in {mode:#x}")


@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize("modes", [[0x3F0], pytest.param([*MODES[1:], 0x8003F0], marks=pytest.mark.slow)], ids=len)
def test_a_mixed_fma_rounds_once_beside_narrow_numbers_and_ties(half, modes):
    name, fmt, rng = f"v_fma_mixlo_{half}", as_format(half), np.random.default_rng(0)
    target, (narrow,) = catalog.targets_with(name)[0], operand_words([fmt], 600)
    with np.errstate(all="ignore"):
        number, following = (emu.from_bits(x, fmt).astype(np.float64) for x in (narrow, narrow + 1))
        c = np.where(rng.random(600) < 0.5, number, (number + following) / 2)
        a, b = np.where(c == 0, 1e-30, c), np.ldexp(rng.normal(size=600), -rng.choice([20, 23, 25, 60], 600))
        a[::50] = b[::50] = 1e30  # finite, but not in f32
        columns = [x.astype(np.float32).view(np.uint32) for x in (a, b, c)]
    for mode in modes:
        registers = {f"v{i}": x for i, x in enumerate(columns)}
        got = emu.amd.run(f"{name} v3, v0, v1, v2", target=target, mode=mode, v3=np.uint32(0), **registers)["v3"]
        expected = partial(Lane(target.generation, mode).mix, "fma", half, ["f32"] * 3)
        assert_equals_model(got, expected, columns, f"{name} in {mode:#x}")


@pytest.mark.parametrize(
    ("target", "text", "expected"),
    [
        ("gfx803", "v_add_f16 v0, v1, v1", 0x00004000),
        ("gfx803", "v_mac_f16 v0, v1, v1", 0x00004400),
        ("gfx803", "v_fma_f16 v0, v1, v1, v1", 0x00004000),
        ("gfx900", "v_add_f16 v0, v1, v1", 0x00004000),
        ("gfx900", "v_mad_legacy_f16 v0, v1, v1, v1", 0x00004000),
        ("gfx900", "v_mac_f16 v0, v1, v1", 0xABCD4400),
        ("gfx900", "v_madak_f16 v0, v1, v1, 0x4000", 0xABCD4200),
        ("gfx942", "v_fma_f16 v0, v1, v1, v1", 0xABCD4000),
        ("gfx942", "v_mad_f16 v0, v1, v1, v1 op_sel:[1,0,0,1]", 0x42004200),
        ("gfx1030", "v_add_f16 v0, v1, v1", 0xABCD4000),
        ("gfx1030", "v_add_f16_sdwa v0, v1, v1", 0x00004000),
        ("gfx1100", "v_add_f16_e32 v0.h, v1.h, v1.l", 0x42004200),
        ("gfx1201", "v_cndmask_b16 v0.h, v1.l, v1.h, vcc_lo", 0x40004200),
    ],
)
def test_what_becomes_of_the_other_half(target, text, expected):
    got = emu.amd.run(text, target=target, v0=np.uint32(0xABCD4200), v1=np.uint32(0x40003C00), vcc=True)
    assert hex(got["v0"]) == hex(expected)


def test_op_sel_makes_an_op_on_registers():
    op = emu.op("v_fma_f16", op_sel=(1, 0, 0, 1))
    emu.testing.assert_bits_equal(op([2.0, 3.0], [5.0, 7.0], [1.0, 0.0], [9.0, 9.0]), np.array([9, 16], np.float16))


X = np.uint32(0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: emu.amd.sdwa("v_add_f16", X, X, target="gfx1100"), ValueError, "no SDWA"),
        (lambda: emu.amd.sdwa("v_fma_f16", X, X, X), ValueError, "no SDWA form"),
        (lambda: emu.amd.sdwa("v_rcp_f64", X), ValueError, "no SDWA form"),
        (lambda: emu.amd.sdwa("v_mac_f16", X, X, target="gfx900"), ValueError, "no SDWA form"),
        (lambda: emu.amd.sdwa("v_mac_f16", X, X, dst_sel="WORD_1"), ValueError, "DWORD"),
        (lambda: emu.amd.sdwa("v_add_f16", X, X, omod=2), ValueError, "gfx900"),
        (lambda: emu.amd.sdwa("v_add_f16", X, X, sext=True), ValueError, "integer operands"),
        (lambda: emu.amd.sdwa("v_add_u16", X, X, neg=(1, 0)), ValueError, "floating-point operands"),
        (lambda: emu.amd.sdwa("v_add_f16", X, X, dst_sel="WORD_2"), ValueError, "WORD_1"),
        (lambda: emu.amd.sdwa("v_sin_f16", X, src1_sel="WORD_1"), ValueError, "src1_sel"),
        (lambda: emu.amd.sdwa("v_add_f16", X), TypeError, "2 source"),
        (lambda: emu.amd.sdwa("v_add_f16", 1, 2), TypeError, "bits or a number"),
        (lambda: emu.amd.sdwa("v_cvt_f32_i32", 3.0), TypeError, "Python float has no format"),
        (lambda: emu.amd.sdwa("v_mov_b32", [1.0, 2.0], src0_sel="WORD_1"), TypeError, "pass dtype="),
        (lambda: emu.amd.sdwa("v_add_f16", X, X, dtype="f16"), TypeError, "raw bits"),
        (lambda: emu.amd.sdwa("v_add_f32", 1.0, 1.0, dst=X, dtype="f32"), TypeError, "raw bits"),
        (lambda: emu.gfx803.hadd2(X, X, dtype="f16"), TypeError, "raw bits"),
        (lambda: emu.amd.sdwa("v_add_f32", np.ones(2, np.float16), X), TypeError, "f16 where f32"),
        (lambda: emu.amd.sdwa("v_cmp_lt_f16", X, X, dst=X), TypeError, "no dst"),
        (lambda: emu.amd.pk_add(X, X, target="gfx803"), ValueError, "gfx900"),
        (lambda: emu.amd.pk_add(X, X, neg=True), ValueError, "neg_lo"),
        (lambda: emu.amd.pk_add(X, X, omod=2), ValueError, "no omod"),
        (lambda: emu.op("v_add_f16", op_sel=(1, 0, 0)), ValueError, "SDWA picks halves"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
