"""emu.cuda and emu.ptx.load, beside NumPy's own functions, which give other bits; and emu.hip beside emu.cuda."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import emu
from benchmarks.timing import DATA_KINDS, LARGE, Timing, best_time, sample

_FIXTURES = Path(__file__).parents[1] / "tests/fixtures/triton"
_SIZES = (1, 1000, LARGE)
_COLUMNS = 256
_EXPRESSIONS = (
    ("expf(x)", "f32", np.exp),
    ("tanhf(x)", "f32", np.tanh),
    ("sinf(x)", "f32", np.sin),
    ("hexp(x)", "f16", np.exp),
    ("exp(x)", "f64", np.exp),
    ("sin(x)", "f64", np.sin),
)
_TWINS = {
    "x * y + z": "f32",
    "x / y": "f32",
    "erff(x) * y": "f32",
    "x / (1 + expf(-x))": "f32",
    "0.5f * x * (1 + tanhf(0.7978846f * (x + 0.044715f * x * x * x)))": "f32",
    "fmaxf(x, y) + log1pf(expf(-fabsf(x - y)))": "f32",
    "x * rsqrtf(y * y + 1e-5f)": "f32",
    "sqrtf(x * x + y * y)": "f32",
    "__float2half(x * y)": "f32",
    "sqrtf(-2 * logf(x)) * cospif(2 * y)": "f32",
    "exp(-x * x) * cos(y)": "f64",
    "log(x) * y": "f64",
    "hexp(x) * y": "f16",
}


def _expressions() -> Iterator[Timing]:
    for expression, dtype, peer in _EXPRESSIONS:
        cases = {f"{size:,} normal": sample(dtype, size) for size in _SIZES[:-1]}
        cases |= {f"{LARGE:,} {kind}": sample(dtype, LARGE, kind) for kind in DATA_KINDS}
        cases[f"{LARGE:,} strided"] = sample(dtype, 2 * LARGE)[::2]
        for case, x in cases.items():
            seconds, peer_seconds = (best_time(partial(each, x)) for each in (emu.cuda(expression), peer))
            yield Timing(f"cuda('{expression}') {dtype}", case, x.size, seconds, f"np.{peer.__name__}", peer_seconds)


def _twins() -> Iterator[Timing]:
    """Each vendor's code for one expression. Some operands are outside a logarithm's domain."""
    for expression, dtype in _TWINS.items() if sys.platform == "linux" else ():
        hip, cuda = emu.hip(expression), emu.cuda(expression)
        for size, kind in [*((size, "normal") for size in _SIZES), (LARGE, "random bits")]:
            operands = [sample(dtype, size, kind, seed=i) for i in range(len(hip.names))]
            seconds, peer_seconds = (best_time(partial(each, *operands)) for each in (hip, cuda))
            name = f"hip('{expression:.30}') {dtype}"
            yield Timing(name, f"{size:,} {kind}", size, seconds, "emu.cuda", peer_seconds)


def _silu(x: np.ndarray) -> np.ndarray:
    wide = x.astype(np.float32)
    return wide / (1 + np.exp(-wide))


def _softmax(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - x.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)


def _kernels() -> Iterator[Timing]:
    kernels = {name: emu.ptx.load(_FIXTURES / f"{name}.ptx")[name] for name in ("divide", "silu", "softmax")}
    for size, kind in [*((size, "normal") for size in _SIZES[:-1]), *((LARGE, kind) for kind in DATA_KINDS)]:
        whole = -(-size // 16) * 16  # silu and softmax were compiled for multiples of 16
        a, b, half = sample("f32", size, kind), sample("f32", size, kind, seed=1), sample("f16", whole, kind)
        rows = sample("f32", (-(-size // _COLUMNS), _COLUMNS), kind)
        out = np.zeros(rows.size, np.float32)
        launches = {
            "divide": ((a, b, out, size), -(-size // 256), partial(np.divide, a, b)),
            "silu": ((half, out, whole), -(-whole // 1024), partial(_silu, half)),
            "softmax": ((rows, out, _COLUMNS), len(rows), partial(_softmax, rows)),
        }
        for name, (arguments, grid, peer) in launches.items():
            seconds, items = best_time(partial(kernels[name].launch, *arguments, grid=grid)), arguments[0].size
            yield Timing(f"ptx.load: Triton's {name}", f"{items:,} {kind}", items, seconds, "NumPy", best_time(peer))


def _process_time(code: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - start


def _first_calls() -> Iterator[Timing]:
    """Whole new processes, from the start of Python to the result."""
    peer = _process_time("import numba, numpy; numba.njit(lambda x: numpy.exp(x))(numpy.ones(1))")
    for expression, dtype in (("expf(x)", "f32"), ("tanhf(x)", "f32"), ("sin(x)", "f64"), ("pow(x, x)", "f64")):
        seconds = _process_time(f"import emu; emu.cuda('{expression}')(1.0, dtype='{dtype}')")
        yield Timing(f"cuda('{expression}') {dtype}", "first call of a process", 1, seconds, "numba.njit", peer)


def timings() -> Iterator[Timing]:
    yield from _expressions()
    yield from _twins()
    yield from _kernels()
    yield from _first_calls()
