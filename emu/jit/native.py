"""From traced code to machine code. Every routine and every handler passes through here."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

import numba
from llvmlite import binding, ir
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock

from emu.jit import fpenv
from emu.jit.miscompiles import has_masked_ternary, shielded
from emu.jit.values import builder, recording

# A child forked in the middle of another thread's compilation would wait for the lock for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


@dataclass(frozen=True)
class Cpu:
    """What code is generated for. `features` are LLVM's, such as '+avx2,-avx512f'."""

    name: str
    features: str
    #: LLVM's level, from 0 to 3.
    optimisation: int = 3

    @property
    def may_have_avx512(self) -> bool:
        return platform.machine().lower() in ("x86_64", "amd64") and "-avx512f" not in self.features.split(",")

    def has(self, *features: str) -> bool:
        return {f"+{name}" for name in features} <= {*self.features.split(",")}

    def target_machine(self) -> binding.TargetMachine:
        target = binding.Target.from_triple(binding.get_process_triple())
        return target.create_target_machine(self.name, self.features, self.optimisation, jit=True)


@cache
def host_cpu() -> Cpu:
    """The one that Numba compiles for, so that NUMBA_CPU_NAME holds for emu too."""
    name, features = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return Cpu(name or binding.get_host_cpu_name(), get_host_cpu_features() if features is None else features)


_chosen: ContextVar[Cpu | None] = ContextVar("cpu", default=None)


def current_cpu() -> Cpu:
    return _chosen.get() or host_cpu()


@contextmanager
def compiling_for(cpu: Cpu) -> Iterator[None]:
    """Tests use this to hold one code generator against another."""
    token = _chosen.set(cpu)
    try:
        yield
    finally:
        _chosen.reset(token)


def traced(name: str, result: ir.Type, parameters: Sequence[ir.Type], body: Callable[..., ir.Value]) -> ir.Module:
    """A module with one function. `body` takes LLVM's values and gives the one to return."""
    module = ir.Module()
    module.triple = binding.get_process_triple()
    function = ir.Function(module, ir.FunctionType(result, parameters), name)
    function.attributes.add("nounwind")
    with global_compiler_lock, fpenv.default_mode(), recording(ir.IRBuilder(function.append_basic_block())):
        returned = body(*function.args)
        builder().ret(returned)
    return module


def optimised(module: ir.Module, cpu: Cpu) -> binding.ModuleRef:
    with global_compiler_lock, fpenv.default_mode():  # LLVM folds constants
        machine, parsed = cpu.target_machine(), binding.parse_assembly(str(module))
        parsed.data_layout = str(machine.target_data)
        parsed.verify()
        if not cpu.optimisation:
            return parsed
        options = binding.create_pipeline_tuning_options(cpu.optimisation)
        options.loop_vectorization = options.slp_vectorization = False  # formulas have their lanes already
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(parsed, passes)
        return parsed


def for_numba(module: ir.Module) -> binding.ModuleRef:
    """Scalar code that joins a user's loop. Numba may vectorise that, and emu never sees its machine code."""
    parsed = optimised(module, host_cpu())
    return shielded(parsed, scalars_too=True) if host_cpu().may_have_avx512 else parsed


def object_code(module: ir.Module, cpu: Cpu) -> bytes:
    with global_compiler_lock, fpenv.default_mode():
        code: bytes = cpu.target_machine().emit_object(optimised(module, cpu))
        if cpu.may_have_avx512 and has_masked_ternary(code):  # emitting has changed the module, so start again
            code = cpu.target_machine().emit_object(shielded(optimised(module, cpu), scalars_too=False))
        return code


class MachineCode:
    """One compiled function at `address`. Its memory is freed with this object."""

    _NAME = "entry"

    def __init__(self, result: ir.Type, parameters: Sequence[ir.Type], body: Callable[..., ir.Value]) -> None:
        cpu = current_cpu()
        code = object_code(traced(self._NAME, result, parameters, body), cpu)
        with global_compiler_lock:
            self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), cpu.target_machine())
            self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address(self._NAME)
