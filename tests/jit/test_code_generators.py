"""Trusts no code generator: each level of the host's instruction set must give the bits of unoptimised generic code."""

import random
import re
from collections import defaultdict
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

import emu
from emu.arithmetic.formats import as_format
from emu.jit import native
from emu.jit.loops import WIDE_ITEMS, Loop
from emu.nvidia.cuda.corpus import CORPUS
from emu.nvidia.isa import integer_table
from emu.nvidia.isa.ptx_table import as_nvidia
from emu.study.boundaries import boundary_words
from tests.support.common import random_words, run_python
from tests.support.cpus import IS_X86, PLAIN, masked_ternaries, runnable_cpus
from tests.support.ptx import compiled

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::emu.EvidenceWarning")]
_COUNT, _BATCH, _PARTS = 509, 12, 4
_TYPES = {"f32": "float", "f64": "double", "f16": "__half", "bf16": "__nv_bfloat16"}


def operands(formats):
    """Boundaries, ordinary numbers and random bits, mixed."""
    for seed, fmt in enumerate(formats):
        rng, words = np.random.default_rng(seed), random_words(_COUNT, fmt.word.bits, seed)
        if fmt.is_float and fmt.bits >= 16:
            words[::3] = emu.bits(rng.normal(size=_COUNT) * 3, dtype=fmt)[::3]
            words[1::3] = rng.choice(np.array(boundary_words(fmt), fmt.word_dtype), _COUNT)[1::3]
        yield (
            words >> rng.integers(0, fmt.word.bits, _COUNT).astype(words.dtype)
            if not (fmt.is_float or fmt.lane)
            else words
        )


def differing(names, new_loop, formats):
    """The names of the outputs that some code generator gets otherwise."""
    with native.compiling_for(PLAIN):
        expected = new_loop()(*(words := list(operands(formats))))
    for cpu in runnable_cpus():
        with native.compiling_for(cpu):
            loop = new_loop()
        for count in (_COUNT, WIDE_ITEMS)[: 1 + cpu.has("avx512f")]:  # a long array gets code of its own
            got = loop(*(np.resize(x, count) for x in words))
            pairs = zip(names, got, expected, strict=True)
            yield from ((cpu.name, count, name) for name, x, y in pairs if (x[:_COUNT] != y).any())


def integer_ops():
    """emu.ops leaves these out. They are thousands, so this is one for each opcode and types."""
    forms = {
        (x.opcode, x.types): each.name
        for name in integer_table.OPCODES
        for x, each in integer_table.declared(name).items()
    }
    for name in forms.values():
        try:
            yield integer_table.instruction(name, as_nvidia("sm_120"))
        except ValueError:  # it runs only in a kernel
            continue


@pytest.mark.parametrize("part", range(_PARTS))
def test_every_instruction(part):
    by_inputs, wrong = defaultdict(list), []
    for op in [*(x for x in emu.ops() if isinstance(x, emu.Op)), *integer_ops()]:
        by_inputs[op.inputs].append(op)
    batches = [ops[first : first + _BATCH] for ops in by_inputs.values() for first in range(0, len(ops), _BATCH)]
    assert len(batches) > 100
    for ops in batches[part::_PARTS]:

        def new_loop(ops=ops):
            kinds = [fmt.word for fmt in ops[0].inputs], [op.output.word for op in ops]
            return Loop(lambda *words: [op.formula(*words) for op in ops], *kinds)

        wrong += differing([op.name for op in ops], new_loop, ops[0].inputs)
    assert wrong == []


def random_expression(rng, depth):
    """Selections, tricks on signs and masks, and conversions, of the floats x, y and z."""
    if not depth:
        return rng.choice(["x", "y", "z", "x", "y", "1.f", "-0.f", "0.5f"])
    forms = [
        "($ < $ ? $ : $)",
        "(fabsf($) <= 1.f ? copysignf($, $) : $)",
        "F((B($) & 0x7fffffff) | (B($) & 0x80000000))",
        "F(B($) < B($) ? (B($) & ~0xfff) | (B($) & 0xfff) : B($))",
        "F(B($) ^ (((int)B($) >> 31) & B($)))",
        "F(isnan($) ? B($) : (~B($) | B($)))",
        "(float)(int)$",
        "(float)(unsigned long long)$",
        "(float)((double)$ * $ + 1e-3)",
        "__half2float(__float2half_rz($))",
        "fminf($, - $)",
        "($ * $ + $)",
    ]
    return re.sub(r"\$", lambda _: random_expression(rng, rng.randrange(depth)), rng.choice(forms))


def functions_of(entries):
    """One compilation serves them all."""
    lines = [
        "#include <cuda_fp16.h>",
        "#include <cuda_bf16.h>",
        "#define F __uint_as_float",
        "#define B __float_as_uint",
    ]
    for i, (expression, dtype) in enumerate(entries):
        parameters = ", ".join(f"{_TYPES[dtype]} {name}" for name in "xyz")
        lines.append(
            f'extern "C" __device__ __attribute__((used)) double f{i}({parameters}) {{ return {expression}; }}'
        )
    module = emu.ptx.load(compiled("\n".join(lines)))
    return [module[f"f{i}"].typed(*[dtype] * 3) for i, (_, dtype) in enumerate(entries)]


def wrong_among(entries):
    for (expression, dtype), op in zip(entries, functions_of(entries), strict=True):
        yield from differing([expression], lambda op=op: replace(op).loop(), [as_format(dtype)] * 3)


@pytest.mark.parametrize("part", range(_PARTS))
def test_the_cuda_corpus(part):
    assert list(wrong_among(CORPUS[part::_PARTS])) == []


def test_random_expressions(monkeypatch):
    object_code, tries = native.object_code, []

    def also_for_avx512(module, cpu):
        """Its code can be read on any x86 host, though not run."""
        tries.extend([masked_ternaries(module)] if cpu is PLAIN and IS_X86 else [])
        return object_code(module, cpu)

    monkeypatch.setattr(native, "object_code", also_for_avx512)
    rng = random.Random(0)
    entries = list(islice(iter(lambda: (random_expression(rng, 2), "f32"), None), 200))
    assert list(wrong_among(entries)) == []
    assert not any(each[-1] for each in tries)
    assert any(each[0] for each in tries) == IS_X86, "no expression reaches the fault"


_MATRIX_RULES = """
import hashlib, warnings, numpy as np, emu
from emu.jit.native import Cpu, compiling_for
from emu.matrix import units
from tests.support.common import random_words
warnings.simplefilter('ignore')
emu.set_num_threads(1)
targets = 'V100', 'B200', 'MI100', 'MI250', 'MI355X', 'gfx1100', 'gfx1201'
forms = [(form, target) for target in map(units.unit_target, targets) for form in units.forms(target)]
plain = [(x, target) for x, target in forms if not (x.sparsity or x.c_format) and (x.a.is_float or x.a.bits == 8)]
with compiling_for({cpu}):
    for form, target in {{(type(units.rule(*x, None)), x[0].d): x for x in plain}}.values():
        for mask in (0x3BBBBBBB3BBB3BBB, -1):  # tame numbers, and any
            a, b = (
                emu.from_bits(random_words((32, 32), x.word.bits, i) & (mask % 2**x.bits), x)
                for i, x in enumerate([form.a, form.b])
            )
            d = emu.matmul(a, b, target=target, instruction=form.name)
            print(form.name, hashlib.sha256(d.tobytes()).hexdigest())
"""


def test_each_kind_of_matrix_rule():
    """In processes of their own, since the routines are kept for good."""
    expected, *others = (run_python(_MATRIX_RULES.format(cpu=cpu)).splitlines() for cpu in (PLAIN, *runnable_cpus()))
    assert len(expected) > 20 and all(each == expected for each in others)
