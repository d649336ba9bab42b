"""Buffered asynchronous aggregation (FedBuff): updates on their way, or waiting for a full buffer."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedvec.arrays import Ints, Records
from fedvec.federation.edge import Updates
from fedvec.world.records import DONE

MOST_ROUNDS = 4
"""An update that takes longer is given up."""


def empty(size: int) -> dict[str, Any]:
    columns = {name: np.zeros(0, int) for name in ("agent", "round", "edge")}
    columns |= {"arrival_s": np.zeros(0), "update": np.zeros((0, size), np.float32)}
    return {f"transit_{name}": column for name, column in columns.items()}


def leaving(state: dict[str, Any], round: int) -> Ints:
    """The vehicles that start to train and send as `round` begins."""
    return np.sort(state["transit_agent"][state["transit_round"] == round - 1])


def advance(
    state: dict[str, Any],
    round: int,
    parcels: Records,
    senders: Ints,
    fresh: Sequence[Updates],
    buffer: int,
    flat: bool,
) -> Updates:
    """Note a round's arrivals and new updates in `state`. Returns the full buffers, in order of arrival.

    An update that takes s rounds more than the least, which is one, counts 1 / √(1 + s).
    """
    agent, born, edge, arrival_s, update = (state[name].copy() for name in empty(0))
    rows = agent.argsort()[np.sort(agent).searchsorted(parcels["vehicle"])]
    edge[rows], arrival_s[rows] = (
        parcels["edge"],
        np.where(parcels["outcome"] == DONE, parcels["arrival_s"], np.nan),
    )
    waiting = np.flatnonzero(np.isfinite(arrival_s))
    ready = waiting[arrival_s[waiting].argsort(kind="stable")][: len(waiting) // buffer * buffer]
    kept = np.setdiff1d(np.flatnonzero(~np.isnan(arrival_s)), ready)
    new = (senders, np.full(len(senders), round), senders, np.full(len(senders), np.inf))
    columns = (*new, np.concatenate([part.sums for part in fresh]))
    for name, old, added in zip(empty(0), (agent, born, edge, arrival_s, update), columns, strict=True):
        state[name] = np.concatenate([old[kept], added])
    weights = (round - born[ready]).astype(np.float32) ** -0.5
    return Updates((agent if flat else edge)[ready], update[ready] * weights[:, None])
