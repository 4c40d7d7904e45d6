"""The one loop builder: from a scalar formula to a function of whole arrays of bit patterns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np

from emu.jit import threads
from emu.jit.compiling import Array, routine
from emu.jit.flow import Subroutine, loop
from emu.jit.native import Cpu, compiling_for, current_cpu
from emu.jit.pointers import Pointer, choose_pointer, stack
from emu.jit.tables import Table
from emu.jit.tiles.graph import FormulaGraph
from emu.jit.tiles.marking import Body
from emu.jit.tiles.running import trace_tiles
from emu.jit.values import U8, Kind, Value, const, where

Formula = Callable[..., Value]

#: Of a step. The first is two registers of AVX2. A formula is one long chain, and with AVX-512 it takes four registers
#: to keep the host busy. That code is slower to compile, so it waits for a long array.
_STEP_BITS, _WIDE_STEP_BITS = 512, 2048
WIDE_ITEMS = 1 << 17
_BUFFER_ITEMS = 1 << 15  # strided operands are copied in pieces that stay in the cache


def _dtype(kind: Kind) -> np.dtype:
    return np.dtype(f"{kind.letter}{kind.bits // 8}")


def _would_be_overwritten(x: np.ndarray, out: np.ndarray) -> bool:
    """Whether writing `out` could change an item of `x` before it is read. The very same items are safe."""
    if not np.may_share_memory(x, out, max_work=1):  # type: ignore[arg-type]
        return False
    return (x.ctypes.data, x.shape, x.strides, x.itemsize) != (out.ctypes.data, out.shape, out.strides, out.itemsize)


class Loop:
    """A formula compiled for arrays. A formula with several outputs returns a sequence of values."""

    #: A few hundred microseconds of work, against tens to wake a thread.
    task_items = 1 << 19

    def __init__(
        self, formula: Callable[..., Value | Sequence[Value]], inputs: Sequence[Kind], outputs: Sequence[Kind]
    ) -> None:
        self._formula, self._cpu = formula, current_cpu()
        self._describe(inputs, outputs)
        self._parameters = [Array(kind) for kind in inputs] + [Array(kind, written=True) for kind in outputs]
        #: Takes flat, contiguous inputs and then outputs, all of one length; an input may have one item instead.
        self.flat: Callable[..., object] = self._compiled(self._step_bits[0])
        self._wide = self.flat if len(self._step_bits) == 1 else None

    @property
    def _step_bits(self) -> Sequence[int]:
        """For short arrays, and then for long ones if that differs."""
        return (_STEP_BITS, _WIDE_STEP_BITS) if self._cpu.has("avx512f") else (_STEP_BITS,)

    def _compiled(self, step_bits: int) -> Callable[..., object]:
        lanes = step_bits // max(32, *(x.kind.bits for x in self._parameters))
        with compiling_for(self._cpu):
            return routine(partial(self._trace, lanes), *self._parameters)

    def flat_for(self, count: int) -> Callable[..., object]:
        """`flat`, or the same for a job of so many items."""
        if count < WIDE_ITEMS:
            return self.flat
        self._wide = self._wide or self._compiled(self._step_bits[-1])
        return self._wide

    def flat_for_few(self) -> Callable[..., object] | None:
        """`flat`, for a caller that has few items and outputs of their own. None if a call has more to do."""
        return self.flat if type(self) is Loop else None

    def _describe(self, inputs: Sequence[Kind], outputs: Sequence[Kind]) -> None:
        self._arity, self._dtypes = len(inputs), [_dtype(kind) for kind in (*inputs, *outputs)]

    def _trace_vectors(self, lanes: int, count: Value, *arrays: Pointer) -> None:
        inputs, outputs = arrays[: self._arity], arrays[self._arity :]
        for index in loop(0, count, lanes):
            results = self._formula(*(x.load(x.broadcast(index), lanes) for x in inputs))
            for output, result in zip(outputs, [results] if isinstance(results, Value) else results, strict=True):
                output.store(index, result.spread(lanes))

    def _trace(self, lanes: int, *arrays: Pointer) -> None:
        """Whole vectors run in place. Single items, and the last few of each array, go through spare vectors."""
        vectors = Subroutine(partial(self._trace_vectors, lanes))
        count = arrays[-1].size
        rest = count & (lanes - 1)
        whole = count - rest
        spares = [stack(x.kind, lanes) for x in arrays]
        sources = list(arrays)
        for i, (array, spare) in enumerate(zip(arrays[: self._arity], spares, strict=False)):
            single = array.size == 1
            spare.store(0, const(array.kind, 0).spread(lanes))
            spare.store(0, choose_pointer(single, array, spare).load().spread(lanes))
            spare.copy_from(array + whole, where(single, 0, rest))
            sources[i] = Pointer(array.kind, choose_pointer(single, spare, array).llvm, array.size)
        vectors(whole, *sources)
        vectors(rest, *spares)
        for array, spare in zip(arrays[self._arity :], spares[self._arity :], strict=True):
            (array + whole).copy_from(spare, rest)

    def __call__(self, *inputs: np.ndarray, out: Sequence[np.ndarray] | None = None) -> Sequence[np.ndarray]:
        """Run on arrays of any strides and byte order, with broadcasting. Outputs may overlap inputs."""
        shape: tuple[int, ...] = ()
        is_flat = True
        for x in inputs:
            if x.ndim and x.shape != shape:
                is_flat = is_flat and not shape
                shape = np.broadcast_shapes(shape, x.shape) if shape else x.shape
            is_flat = is_flat and x.flags.c_contiguous and x.dtype.isnative
        if out is None:
            out = [np.empty(shape, dtype) for dtype in self._dtypes[self._arity :]]
        else:
            for y in out:
                sizes = zip(reversed(shape), reversed(y.shape), strict=False)
                if y.shape != shape and (len(shape) > y.ndim or any(mine not in (1, its) for mine, its in sizes)):
                    raise ValueError(f"out has shape {y.shape}, but the result has shape {shape}")
                is_flat = is_flat and y.shape == shape and y.flags.c_contiguous and y.dtype.isnative
                inputs = tuple(x.copy() if _would_be_overwritten(x, y) else x for x in inputs)
        if is_flat:
            self._run_flat([x.ravel() for x in (*inputs, *out)])
        else:
            self._run_strided(inputs, out)
        return out

    def _run_flat(self, arrays: list[np.ndarray]) -> None:
        count = arrays[-1].size
        flat = self.flat_for(count)
        if count <= self.task_items or threads.get_num_threads() == 1:
            flat(*arrays)
            return

        def task(index: int) -> None:
            part = slice(index * self.task_items, (index + 1) * self.task_items)
            flat(*(x if x.size == 1 else x[part] for x in arrays))

        threads.run_tasks(task, -(-count // self.task_items))

    def _run_strided(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        # Single items stay out of the iterator, which would repeat them into a buffer.
        singles = {i: x.astype(self._dtypes[i]).ravel() for i, x in enumerate(inputs) if x.size == 1}
        walked = [(i, x) for i, x in enumerate((*inputs, *outputs)) if i not in singles]
        with np.nditer(  # type: ignore[call-overload]
            [x for _, x in walked],
            ["external_loop", "buffered", "grow_inner", "ranged", "delay_bufalloc", "zerosize_ok"],
            [["readonly" if i < self._arity else "writeonly", "contig"] for i, _ in walked],
            [self._dtypes[i] for i, _ in walked],
            casting="equiv",
            buffersize=_BUFFER_ITEMS,
        ) as whole:
            count, flat = whole.itersize, self.flat_for(whole.itersize)

            def task(index: int) -> None:
                part = whole.copy() if count > self.task_items else whole
                part.iterrange = (index * self.task_items, min((index + 1) * self.task_items, count))
                for pieces in part:
                    arrays = list(pieces) if len(walked) > 1 else [pieces]
                    for i, single in singles.items():
                        arrays.insert(i, single)
                    flat(*arrays)

            threads.run_tasks(task, -(-count // self.task_items))


class TiledLoop(Loop):
    """For a long formula that returns a sequence, on long arrays. Inside `deferring` it leaves out its rare cases."""

    @property
    def _step_bits(self) -> Sequence[int]:
        return (2 * _STEP_BITS if self._cpu.has("avx512f") else _STEP_BITS,)  # two registers

    def _trace_vectors(self, lanes: int, count: Value, *arrays: Pointer) -> None:
        inputs, outputs = arrays[: self._arity], arrays[self._arity :]
        trace_tiles(FormulaGraph(cast(Body, self._formula), [x.kind for x in inputs], lanes), count, inputs, outputs)


def one_at_a_time(
    formula: Callable[..., Sequence[Value]], inputs: Sequence[Kind], outputs: Sequence[Kind]
) -> Callable[..., list[Any]]:
    """The formula on Python numbers. It compiles in a quarter of a `Loop`'s time."""

    kinds = [*inputs, *outputs]
    layout = np.dtype([("", _dtype(kind)) for kind in kinds])

    def body(record: Pointer) -> None:
        fields = [(record + sum(x.bits // 8 for x in kinds[:i])).view(kind) for i, kind in enumerate(kinds)]
        results = formula(*(field.load() for field in fields[: len(inputs)]))
        for field, result in zip(fields[len(inputs) :], results, strict=True):
            field.store(0, result)

    compiled = routine(body, Array(U8, written=True))

    def call(*numbers: float) -> list[Any]:
        record = np.array([(*numbers, *[0] * len(outputs))], layout)
        compiled(record.view(np.uint8))
        return list(record[0].item()[len(inputs) :])

    return call


def tabulated(formula: Formula, input_kind: Kind, output_kind: Kind) -> Formula:
    """A formula of one 8- or 16-bit operand as a look-up in the table of its own results."""

    @cache
    def table(cpu: Cpu) -> Table:
        every_input = np.arange(1 << input_kind.bits).astype(_dtype(input_kind))
        return Table(Loop(formula, [input_kind], [output_kind])(every_input)[0])

    return lambda x: table(current_cpu())[x]
