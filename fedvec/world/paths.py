"""Radio paths from vehicles to nodes, worked out a batch at a time.

A batch keeps each quantity in a column of its own and fits the processor's first cache, so that the loops
over its columns compile to vector instructions.
"""

from fedvec.arrays import Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.draws import Purpose, uniform
from fedvec.world.elementary import log
from fedvec.world.radio import (
    air_gain,
    apart_m2,
    contended_rate_bps,
    ground_gain,
    shared_rate_bps,
    tabulated_gain,
)
from fedvec.world.records import CO_CHANNEL, record

BATCH = 128
"""So many tasks or uploads are taken at a time."""
GROUND, AIR = range(2)
"""A world has one batch for paths to RSUs, and one for paths to UAVs."""

_ROOM = BATCH * (1 + CO_CHANNEL)
_NUMBERS = ("x", "y", "ground_m2", "gain", "signal_w", "bandwidth_hz", "users", "interference_w", "rate_bps")
PATHS = record(
    **dict.fromkeys(_NUMBERS, ("f8", _ROOM)),
    **dict.fromkeys(("row", "node", "link"), ("i8", _ROOM)),
    count="i8",
)
"""`row` is the task or upload that a path is for."""


@in_place_kernel
def add_path(paths: Record, row: int, car: Record, nodes: Records, node: int, wanted: bool) -> None:
    """A path that is not wanted is written all the same and then overwritten, which spares a branch."""
    at = paths.count
    paths.row[at], paths.node[at] = row, node
    paths.x[at], paths.y[at], paths.ground_m2[at] = car.x, car.y, apart_m2(car, nodes[node])
    paths.count = at + wanted


@in_place_kernel
def find_gains(s: Record, paths: Record, medium: int) -> None:
    if medium == AIR:
        for at in range(paths.count):
            paths.gain[at] = air_gain(s, paths.ground_m2[at])
    elif s.radio.tabulated:
        for at in range(paths.count):
            paths.gain[at] = tabulated_gain(s, paths.ground_m2[at] + s.radio.rsu_height_m**2)
    else:
        for at in range(paths.count):
            distance_m2 = paths.ground_m2[at] + s.radio.rsu_height_m**2
            paths.gain[at] = ground_gain(s, paths.node[at], paths.x[at], paths.y[at], distance_m2)


@in_place_kernel
def set_signal(
    paths: Record, at: int, signal_w: float, bandwidth_hz: float, users: float, interference_w: float
) -> None:
    paths.signal_w[at], paths.bandwidth_hz[at] = signal_w, bandwidth_hz
    paths.users[at], paths.interference_w[at] = users, interference_w


@in_place_kernel
def fade(s: Record, paths: Record, slot: int) -> None:
    """Rayleigh fading: an exponential power, drawn anew for each link and slot."""
    seed = s.seed
    for at in range(paths.count):
        paths.signal_w[at] *= -log(uniform(seed, Purpose.FADING, paths.link[at], slot))


@in_place_kernel
def find_rates(s: Record, paths: Record) -> None:
    contend = s.radio.contention
    for at in range(paths.count):
        users = 1.0 if contend else paths.users[at]
        paths.rate_bps[at] = shared_rate_bps(
            s, paths.bandwidth_hz[at], paths.signal_w[at], users, paths.interference_w[at]
        )
    for at in range(paths.count if contend else 0):
        paths.rate_bps[at] = contended_rate_bps(paths.rate_bps[at], max(paths.users[at], 1.0))
