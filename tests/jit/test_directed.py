"""The fma that rounds in a direction: AVX-512's instruction where the host has it, and the formula for all others."""

import numpy as np
import pytest

import emu
from emu.arithmetic.formats import as_format
from emu.jit import native
from emu.jit.loops import Loop, TiledLoop
from emu.jit.values import const
from reference import ptx as reference
from tests.support.common import random_words
from tests.support.cpus import runnable_cpus


@pytest.mark.parametrize("kind", [Loop, TiledLoop])
@pytest.mark.parametrize("name", ["fma.rm.f32", "fma.rp.ftz.f32", "fma.rp.f64", "fma.rz.f64"])
def test_negations_and_constants_leave_the_direction_alone(name, kind):
    """To nearest, LLVM may fold a negation of the result into the operands."""
    op, fmt = emu.op(name), as_format(name[-3:])
    third = int(emu.bits(1 / 3, dtype=fmt))
    words = emu.bits(np.random.default_rng(0).standard_normal((2, 100)), dtype=fmt)
    words[:, ::4] = random_words((2, 25), fmt.bits)

    def negated(fma, x, y, constant):
        return [fma(x ^ fmt.sign_bit, y, constant) ^ fmt.sign_bit, fma(constant, x, y ^ fmt.sign_bit)]

    expected = [negated(lambda *abc: reference.evaluate(name, *abc), x, y, third) for x, y in words.T.tolist()]
    for cpu in runnable_cpus()[-2:]:
        with native.compiling_for(cpu):
            loop = kind(lambda x, y: negated(op.formula, x, y, const(fmt.word, third)), [fmt.word] * 2, [fmt.word] * 2)
        assert np.transpose(loop(*words)).tolist() == expected
