"""The .global and .const variables of a function, as its formula reads them."""

from __future__ import annotations

from collections.abc import Sequence

from emu.jit.values import U64, Value
from emu.machine.handlers import Reach
from emu.machine.lookups import Lookup
from emu.nvidia.ptx.operations import Access, Effect
from emu.nvidia.ptx.unit import Assembled


def _lookup(load: Access) -> Lookup:
    return Lookup(load.bits, load.count, load.count * load.bits // 8)


class Tables:
    def __init__(self, assembled: Assembled) -> None:
        self.address, unit = assembled.address, assembled.unit
        used = [unit.homes[x].address for x in assembled.used if x.space == "global"]
        holders = [span for span in unit.memory.globals if any(span.start <= x < span.stop for x in used)]
        self._spans = {"const": unit.memory.constants} | ({"global": holders[0]} if holders else {})

    def serve(self, effect: Effect) -> bool:
        """Whether it is a plain load from them."""
        if not isinstance(effect, Access) or effect.is_store or effect.handler.reach is not Reach.WARP:
            return False
        return effect.space in self._spans and _lookup(effect).fits(self._spans[effect.space])

    def read(self, load: Access, base: Value) -> tuple[Sequence[Value], Value]:
        """See `Lookup.read`."""
        span = self._spans[load.space]
        shift = load.offset - (span.start if load.space == "global" else 0)
        return _lookup(load).read(span, (base + shift % (1 << base.kind.bits)).to(U64))
