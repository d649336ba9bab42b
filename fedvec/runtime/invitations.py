"""Which vehicles are asked for an update, and the record of them that a selection rule goes by."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import Config
from fedvec.federation import selection
from fedvec.runtime.personal import weights_of
from fedvec.runtime.roster import by_owner
from fedvec.runtime.secrets import noise_source
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.parcels import Errand
from fedvec.world.records import DONE

State = dict[str, Any]
"""A model's arrays: the server's, and whatever selection, personal weights and updates in transit need."""
Call = Callable[[str, Mapping[int, Sequence[Any]]], dict[int, Any]]
_TRUST_FADING = 0.3


class Inviter:
    """`expected` is the public number of updates in a round, among so many `vehicles`."""

    def __init__(self, config: Config, vehicles: int, expected: float, call: Call) -> None:
        self._config, self._vehicles, self._expected, self._call = config, vehicles, expected, call
        self._rule = selection.selection_rule(config.selection)
        self._secret = noise_source(config, "selection")

    def blank_record(self) -> State:
        return (
            {"trust": np.ones(self._vehicles), "last_used": np.full(self._vehicles, -1)} if self._rule else {}
        )

    def invite(self, state: State, round: int, hosts: Ints, errand: Errand) -> Ints:
        """Some of the vehicles that are free to go on the errand, in order."""
        free = errand.vehicles
        if self._config.selection == "poisson":
            drawn = self._secret.uniforms(np.array([0]), round, 0, self._vehicles)[0]
            return free[drawn[free] < self._config.federation.share]
        return (
            selection.select(self._rule, self._candidates(state, round, hosts, errand))
            if self._rule
            else free
        )

    def record(self, state: State, round: int, parcels: Records, trained: Ints, lengths: Floats) -> State:
        """An update is sound if it arrives, and is finite and at most three times as long as most."""
        if not self._rule:
            return {}
        usual = np.median(np.nan_to_num(lengths, nan=np.inf)) if len(lengths) else 0
        vehicles, arrived = parcels["vehicle"], parcels["outcome"] == DONE
        sound = arrived & ~np.isin(vehicles, trained[~(lengths <= 3 * usual)])
        trust, last_used = state["trust"].copy(), state["last_used"].copy()
        trust[vehicles] += _TRUST_FADING * (sound - trust[vehicles])
        last_used[vehicles[arrived]] = round
        return {"trust": trust, "last_used": last_used}

    def _candidates(self, state: State, round: int, hosts: Ints, errand: Errand) -> selection.Candidates:
        config, free = self._config, errand.vehicles
        by_district = self._call("prospects", dict.fromkeys(range(config.districts), ()))
        seen = np.concatenate(list(by_district.values()))
        seen = seen[seen["vehicle"].argsort()]
        seen = seen[np.isin(seen["vehicle"], free)]
        sending_s = errand.bits / np.maximum(seen["rate_bps"], 1e-9)
        return selection.Candidates(
            *(free, seen["dwell_s"], seen["rate_bps"], seen["hz"]),
            upload_s=seen["wait_s"] + errand.cycles / seen["hz"] + sending_s,
            staleness=round - state["last_used"][free],
            trust=state["trust"][free],
            luck=uniforms(config.seed, Purpose.SELECTION, free, round, 1)[:, 0],
            loss=self._losses(state, round, hosts, free) if selection.needs_loss(config.selection) else None,
            wanted=math.ceil(self._expected - 1e-3),
            deadline_s=errand.deadline_s,
        )

    def _losses(self, state: State, round: int, hosts: Ints, free: Ints) -> Floats:
        losses, shares = np.zeros(len(free)), dict(by_owner(hosts[free]))
        asked = {host: (weights_of(state), free[rows], round) for host, rows in shares.items()}
        for host, own in self._call("losses", asked).items():
            losses[shares[host]] = own
        return losses
