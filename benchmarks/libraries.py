"""Each function of the math library in HIP, beside the same in CUDA. The vendors' algorithms often differ."""

import statistics
from collections.abc import Iterator
from functools import partial

import numpy as np

import emu
from benchmarks.timing import LARGE, Timing, best_time, sample
from emu.nvidia.cuda.corpus import LIBRARY


def _operands(function: emu.Op, dtype: str) -> list[np.ndarray]:
    """The N(0, 1) values that are in its domain."""
    drawn = [sample(dtype, LARGE, seed=i) for i in range(len(function.inputs))]
    is_inside = np.isfinite(function(*drawn))
    return [np.resize(x[is_inside], LARGE) for x in drawn]


def timings() -> Iterator[Timing]:
    ratios = []
    for expression, dtype in LIBRARY:
        hip, cuda = (reader(expression).typed(dtype) for reader in (emu.hip, emu.cuda))
        operands = _operands(cuda, dtype)
        seconds, peer_seconds = (best_time(partial(each, *operands), 0) for each in (hip, cuda))
        ratios.append(peer_seconds / seconds)
        yield Timing(f"hip('{expression}') {dtype}", "normal", LARGE, seconds, "emu.cuda", peer_seconds)
    close = sum(ratio >= 0.5 for ratio in ratios)
    print(f"{close} of {len(ratios)} are within 2 times, and the median is {statistics.median(ratios):.2f}")
