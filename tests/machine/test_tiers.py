"""A function's faster ways must give the bits of its program, which takes each instruction on its own."""

import random
import re

import numpy as np
import pytest

import emu
from emu.jit.loops import WIDE_ITEMS
from emu.machine import tiers
from emu.nvidia.cuda.corpus import LIBRARY
from emu.study.boundaries import boundary_words
from emu.testing import assert_bits_equal
from tests.support.common import needs, random_words
from tests.support.tiers import FAST_WAYS, elements_of, run_as

pytestmark = pytest.mark.filterwarnings("ignore::emu.EvidenceWarning")
slow = pytest.mark.slow
READERS = [
    pytest.param(emu.cuda, id="cuda", marks=needs("nvidia-cuda-nvrtc")),
    pytest.param(emu.hip, id="hip", marks=needs("ziglang")),
]


def operands(op):
    """Stretches that take one branch, that take several, and that are full of special values."""
    for seed, fmt in enumerate(op.inputs):
        rng = np.random.default_rng(seed)
        numbers = [rng.uniform(0.1, 0.3, 500), rng.normal(size=2000), rng.normal(size=1000) * 9]
        specials = rng.choice(np.array(boundary_words(fmt), fmt.word_dtype), 500), random_words(999, fmt.bits, seed)
        yield np.concatenate([emu.bits(np.concatenate(numbers), dtype=fmt), *specials]).view(fmt.dtype)


def check_ways(op, launches):
    given = list(operands(op))
    expected = run_as("program", op, *given)
    for way in FAST_WAYS:
        launches.clear()
        assert_bits_equal(run_as(way, op, *given), expected)
        assert elements_of(launches) < len(expected)


def random_branches(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "(x * y + 1)", "erff(x)", "logf(y)", "sqrtf(x)", "(y / x)", "sinf(y)"])
    forms = ["($ < 0.5f ? $ : $)", "(x > y && $ > 0 ? $ : y)", "($ - $)", "tanhf($)", "(x < -1 || y > 2 ? 0.f : $)"]
    return re.sub(r"\$", lambda _: random_branches(rng, rng.randrange(depth)), rng.choice(forms))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(x, marks=slow) for x in range(1, 6))])
def test_random_branches(reader, seed, launches):
    check_ways(reader(random_branches(random.Random(seed), 3)).typed("f32"), launches)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("expression", "dtype"),
    [pytest.param(*x, marks=pytest.mark.exhaustive if i % 16 else slow) for i, x in enumerate(LIBRARY)],
)
def test_the_library(reader, expression, dtype, launches):
    check_ways(reader(expression).typed(dtype), launches)


@needs("ziglang")
@pytest.mark.parametrize("expression", ["acoshf(x) * 3", pytest.param("powf(x, 1.5f)", marks=slow)])
def test_an_element_outside_the_domain_stays_in_its_tile(expression, launches):
    x = np.linspace(-0.9, -0.1, 999, dtype=np.float32)
    assert np.isnan(run_as("tiles", emu.hip(expression).typed("f32"), x)).all() and not launches


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(("expression", "dtype"), [("erff(x) * logf(x)", "f32"), ("hexp(x) * x", "f16")])
def test_whichever_way_wins_a_race_gives_the_same_bits(reader, expression, dtype, monkeypatch):
    op, raced = reader(expression).typed(dtype), []
    (x,) = operands(op)
    expected = np.resize(run_as("program", op, x), WIDE_ITEMS)
    monkeypatch.setattr(tiers, "_ELEMENTS_BETWEEN_RACES", 0)
    monkeypatch.setattr(tiers, "_trial", lambda loop, _: raced.append(loop) or (0, 1))
    op(np.resize(x, WIDE_ITEMS))
    rivals = list(raced)
    assert len(set(rivals)) > 1
    for winner in rivals:
        monkeypatch.setattr(tiers, "_trial", lambda loop, _, winner=winner: (loop is not winner, 1))
        in_place = np.resize(x, (WIDE_ITEMS, 2))[:, 0]
        in_place[:] = np.resize(x, WIDE_ITEMS)
        assert_bits_equal(op(in_place, out=in_place), expected)
