"""LLVM's masked vpternlog, read from the assembly, so that no host needs AVX-512 to show it."""

import itertools

import numpy as np
import pytest
from llvmlite import binding

from emu.jit import native
from emu.jit.loops import Loop
from emu.jit.miscompiles import has_masked_ternary, shielded
from emu.jit.pointers import POINTER, Pointer
from emu.jit.values import FLOAT, U32, U64, const, where
from tests.support.common import run_python
from tests.support.cpus import AVX512, IS_X86, masked_ternaries

pytestmark = pytest.mark.skipif(not IS_X86, reason="the fault is x86's")
SIGN = 1 << 31
TRICKS = {
    "masks": (U32, lambda x, y: where(x.view(FLOAT) <= 1, (y & (SIGN - 1)) | (x & SIGN), y)),
    "wide masks": (U64, lambda x, y: where(x < y, (y & 0xFFF) | (x & ~0xFFF), y)),
}


def traced(kind, formula, bits=512):
    def body(address):
        items, lanes = Pointer(kind, address), bits // kind.bits
        items.store(0, formula(items.load(0, lanes), items.load(lanes, lanes)))
        return const(U32, 0).llvm

    return native.traced("f", U32.llvm(), [POINTER], body)


@pytest.mark.parametrize("bits", [128, 256, 512, 2048])
@pytest.mark.parametrize("name", TRICKS)
def test_no_masked_ternary_is_left(name, bits):
    unshielded, final = masked_ternaries(traced(*TRICKS[name], bits))
    assert unshielded and not final


def test_other_code_is_compiled_once():
    assert masked_ternaries(traced(U32, lambda x, y: where(x < y, x * y, y) ^ (x & 0xFFF))) == [[]]


def test_ternaries_in_machine_code():
    binding.initialize_native_asmparser()

    def is_found(line):
        module = binding.parse_assembly(f'module asm "{line}"')
        return has_masked_ternary(AVX512.target_machine().emit_object(module))

    sources = ["%Rmm1", "%Rmm31", "(%rax)", "0x62(%r13,%r9,8)", "98(%rip)"]
    for size, register, source, mask in itertools.product("dq", "xyz", sources, (1, 2, 7)):
        ternary = f"vpternlog{size} $0xE4, {source}, %Rmm{4 * mask}, %Rmm{3 * mask}".replace("R", register)
        assert is_found(f"{ternary} {{%k{mask}}}")
        assert not is_found(f"{ternary}; {ternary} {{%k{mask}}} {{z}}")
    assert is_found(".byte 0x62; vpternlogd $1, (%rax){1to16}, %zmm1, %zmm2 {%k3}")
    assert not is_found("vpmovsxdq %ymm1, %zmm2 {%k3}")  # the same opcode in another map


def test_shielded_code_gives_the_same_bits(monkeypatch):
    x, y = np.random.default_rng(0).integers(0, 1 << 32, (2, 1000), np.uint32)
    monkeypatch.setattr(native.Cpu, "may_have_avx512", True)
    monkeypatch.setattr(native, "has_masked_ternary", lambda code: True)
    (got,) = Loop(TRICKS["masks"][1], [U32, U32], [U32])(x, y)
    with np.errstate(invalid="ignore"):
        assert (got == np.where(x.view("f4") <= 1, (y & (SIGN - 1)) | (x & SIGN), y)).all()


def test_constants_and_conditions_are_left_alone():
    text = """define <2 x i32> @f(<2 x i1> %c, <2 x i32> %a) {
  %r = select <2 x i1> %c, <2 x i32> <i32 1, i32 2>, <2 x i32> %a
  ret <2 x i32> %r
}
"""
    module = shielded(binding.parse_assembly(text), scalars_too=True)
    module.verify()
    assert "select <2 x i1> %c, <2 x i32> <i32 1, i32 2>, <2 x i32> %shield0\n" in str(module)


def test_a_users_loop_around_a_scalar_is_vectorised_without_it():
    code = """
import numba
from emu.jit.compiling import scalar_function
from emu.jit.values import FLOAT, U32, where
from emu.jit import fpenv
fpenv.mode_swapper()
trick = scalar_function(lambda x, y: where(x.view(FLOAT) <= 1, (y & 0x7FFFFFFF) | (x & (1 << 31)), y), [U32] * 2, U32)
@numba.njit("void(uint32[::1], uint32[::1], uint32[::1])")
def users(x, y, out):
    for i in range(len(out)):
        out[i] = trick(x[i], y[i])
print(users.inspect_asm(users.signatures[0]))
"""
    lines = run_python(code, NUMBA_CPU_NAME=AVX512.name, NUMBA_CPU_FEATURES="").splitlines()
    ternaries = [line for line in lines if "vpternlog" in line and "mm" in line]
    assert ternaries and not any("{%k" in line for line in ternaries)
