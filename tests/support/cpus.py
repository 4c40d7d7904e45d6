"""The code generators that tests hold against each other."""

import platform
import re
from unittest import mock

from llvmlite import binding

from emu.jit import native
from emu.jit.native import Cpu

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
PLAIN = Cpu("generic", "-avx512f" * IS_X86, optimisation=0)
AVX512 = Cpu("x86-64-v4", "")

_LEVELS = {"x86-64": "sse2", "x86-64-v2": "sse4.2 popcnt", "x86-64-v3": "avx2 fma bmi2 f16c"}
_MASKED_TERNARY = re.compile(r"vpternlog[dq]\s.*\{%k\d\}(?! \{z\}).*")


def runnable_cpus():
    """Each instruction-set level that the host has. The host itself stands for its highest."""
    has = binding.get_host_cpu_features()
    levels = [Cpu(name, "-avx512f") for name, needs in _LEVELS.items() if all(map(has.get, needs.split()))]
    has_avx512 = all(has.get(f"avx512{part}") for part in ("f", "bw", "cd", "dq", "vl"))
    return [*(levels if has_avx512 else levels[:-1]), native.host_cpu()]


def masked_ternaries(traced):
    """The instructions of the kind that LLVM gets wrong, in the assembly of each try that emu makes for AVX-512."""
    tries, emit_object = [], binding.TargetMachine.emit_object

    def also_as_assembly(machine, module):
        tries.append(_MASKED_TERNARY.findall(machine.emit_assembly(module.clone())))
        return emit_object(machine, module)

    with mock.patch.object(binding.TargetMachine, "emit_object", also_as_assembly):
        native.object_code(traced, AVX512)
    return tries
