"""The next hop of a packet out of every RSU's reach: the rules, and the router that a name stands for."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.recfunctions import repack_fields

from fedvec.arrays import Floats, Record, Records
from fedvec.config import plugins
from fedvec.config.schema import Config
from fedvec.errors import InputError
from fedvec.kernel import kernel
from fedvec.privacy.noise import NoiseSource
from fedvec.world import mesh
from fedvec.world.world import Router

NAMES = ("geographic", "random", "fewest-hops", "dijkstra", "dsql", "off")

_VISIBLE = [name for name in mesh.LINK.names or () if name != "sound"]
_TIE = 1e-6  # of a link's seconds per megabit: among equals, the faster link wins


def router(config: Config, name: str, s: Record, noise: NoiseSource | None) -> Router | None:
    """`s` is the world's settings. Only DSQL draws on `noise`."""
    match name:
        case "off":
            return None
        case "geographic":
            return Router(_geographic)
        case "random":
            return Router(lambda links, _: links["weight"].fill(1.0))
        case "fewest-hops":
            return _shortest(lambda links: 1 + _TIE * links["s_per_mbit"])
        case "dijkstra":
            return _shortest(lambda links: mesh.true_lengths_s(s, links))
        case "dsql":
            from fedvec.methods import dsql

            return dsql.router(config, noise)
    if plugins.is_plugin(name):
        return _own(name)
    raise InputError(f"methods.routing={name} is unknown: use {', '.join(NAMES)} or FILE.py:NAME")


@kernel
def take_least(links: Records, costs: Floats) -> None:
    """Give weight 1 to each vehicle's link of least cost. With no finite cost, it carries its packets."""
    best = -1
    for row, link in enumerate(links):
        link.weight = 0.0
        if best >= 0 and links[best].vehicle != link.vehicle:
            links[best].weight, best = 1.0, -1
        if costs[row] < (math.inf if best < 0 else costs[best]):
            best = row
    if best >= 0:
        links[best].weight = 1.0


def _geographic(links: Records, _: int) -> None:
    """The neighbour nearest to an RSU's range, if it is nearer than the vehicle itself."""
    nearer = links["gap_m"] < links["own_gap_m"]
    take_least(links, np.where(nearer, links["gap_m"] + _TIE * links["s_per_mbit"], math.inf))


def _shortest(lengths: Callable[[Records], Floats]) -> Router:
    return Router(lambda links, _: take_least(links, mesh.distances(links, lengths(links))))


def _own(name: str) -> Router:
    function = plugins.load("methods.routing", name)
    if not callable(function):
        raise InputError(f"methods.routing={name} must be a function from the links to their weights")

    def weigh(links: Records, _: int) -> None:
        shown = repack_fields(links[_VISIBLE])
        try:
            weights = np.asarray(function(shown), float)
        except Exception as error:
            raise InputError(f"methods.routing={name} failed: {plugins.blame(error)}") from None
        if weights.shape != links.shape or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise InputError(f"methods.routing={name} must return a finite weight of 0 or more for each link")
        links["weight"], links["q"] = weights, shown["q"]

    return Router(weigh)
