"""A function of numbers, held to one of the ways in which it can run."""

from dataclasses import replace
from math import inf
from unittest import mock

from emu.machine import tiers

_LIMITS = {
    "program": {"_QUICK_COST": -1, "_MOST_TILED_COST": -1},
    "formula": {"_QUICK_COST": inf, "_LEAST_TILED_COST": inf, "_LEAST_TABULATED_COST": inf},
    # The elements that leave the tiles go to the program.
    "tiles": {"_QUICK_COST": -1, "_MOST_COST": -1, "WARM_UP_ELEMENTS": 0},
}
FAST_WAYS = ("formula", "tiles")


def run_as(way, op, *operands):
    with mock.patch.multiple(tiers, **_LIMITS[way]):
        return replace(op)(*operands)


def elements_of(launches):
    """How many the machine has run, of those in the fixture."""
    return sum((each.grid[0] - 1) * each.block[0] + each.last_threads for each in launches)
