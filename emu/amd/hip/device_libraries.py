"""AMD's device libraries, OCML and OCKL: where they are, and the constants that must be linked with them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path

from emu.core.targets import AmdTarget

TRIPLE = "amdgcn-amd-amdhsa"
HOW_TO_INSTALL = "install emu-gpu with its [hip] extra (1.4 GB), or set ROCM_PATH to a ROCm folder"
#: In ROCm, in conda's packages of it, and in Triton's back end.
_BITCODE_FOLDERS = ("amdgcn/bitcode", "lib/amdgcn/bitcode", "lib/llvm/amdgcn/bitcode", "lib")
_RELEASE = re.compile(rb"roc-(\d+\.\d+\.\d+)")
_BUILDER = re.compile(rb"clang version \d+\.\d+\.\d+")
_CODE_OBJECT_VERSION = 500


@cache
def package_folder(name: str) -> Path | None:
    """Without importing it."""
    spec = find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


def default_roots() -> list[Path]:
    """The folders that may hold parts of ROCm. Triton's comes first, so that the extra gives the same bits anywhere."""
    return [*_roots(package_folder("triton"), os.path.abspath(os.environ.get("ROCM_PATH") or "/opt/rocm"))]


@lru_cache(16)
def _roots(triton: Path | None, rocm: str) -> tuple[Path, ...]:
    """Making the paths would take most of a small call of `emu.hip`."""
    return (triton / "backends" / "amd", Path(rocm)) if triton else (Path(rocm),)


@dataclass(frozen=True)
class DeviceLibraries:
    folder: Path

    @staticmethod
    def folder_in(roots: list[Path]) -> Path | None:
        folders = (root / each for root in roots for each in _BITCODE_FOLDERS)
        return next((folder for folder in folders if (folder / "ocml.bc").is_file()), None)

    @classmethod
    def found_in(cls, roots: list[Path]) -> DeviceLibraries:
        if not (folder := cls.folder_in(roots)):
            raise ImportError(f"AMD's math library, ocml.bc, is missing: {HOW_TO_INSTALL}")
        return cls(folder)

    @property
    def files(self) -> tuple[Path, Path]:
        """Link them in this order, and `control_constants` last."""
        return self.folder / "ocml.bc", self.folder / "ockl.bc"

    @cached_property
    def title(self) -> str:
        """For evidence, such as 'OCML 7.1.0'. Only AMD's own builds state their release."""
        bitcode = self.files[0].read_bytes()
        if release := _RELEASE.search(bitcode):
            return f"OCML {release[1].decode()}"
        return f"the OCML that {builder[0].decode()} built" if (builder := _BUILDER.search(bitcode)) else "OCML"


def control_constants(
    target: AmdTarget,
    lanes: int,
    *,
    is_finite: bool = False,
    is_unsafe: bool = False,
    flushes: bool = False,
    rounds_sqrt: bool = True,
) -> str:
    """A module of LLVM IR. The libraries choose their code by these, which clang's driver sets from its options."""
    minor, stepping = (int(digit, 16) for digit in target.name[-2:])
    constants = {
        "ISA_version": ("i32", 1000 * target.generation + 100 * minor + stepping),
        "ABI_version": ("i32", _CODE_OBJECT_VERSION),
        "wavefrontsize64": ("i8", lanes == 64),
        "wavefrontsize_log2": ("i32", lanes.bit_length() - 1),
        "finite_only_opt": ("i8", is_finite),
        "unsafe_math_opt": ("i8", is_unsafe),
        "daz_opt": ("i8", flushes),
        "correctly_rounded_sqrt32": ("i8", rounds_sqrt),
    }
    return f'target triple = "{TRIPLE}"\n' + "".join(
        f"@__oclc_{name} = weak_odr hidden addrspace(4) constant {kind} {int(value)}\n"
        for name, (kind, value) in constants.items()
    )
