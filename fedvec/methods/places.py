"""What the papers' networks read of each place where a task could run, and the parts that they share."""

from enum import IntEnum

import numpy as np
from torch import Tensor, nn

from fedvec.arrays import Floats, Ints, Record, Records
from fedvec.config import Config
from fedvec.kernel import in_place_kernel, kernel
from fedvec.learning.policy import UNAVAILABLE, Head
from fedvec.methods.method import Method
from fedvec.methods.tables import renumber
from fedvec.world.observations import ACT_DEFAULTS, MORE, OWN, SERVER, Act, More, Own, Server, Target
from fedvec.world.settings import settings


class Place(IntEnum):
    """Times are for the whole task, in quarters of the mean deadline. All are zero out of reach."""

    IN_REACH = 0
    UPLOAD = 1
    WORK = 2
    SPENT = 3  # the cost of the energy and money
    WAIT = 4
    TIGHTNESS = 5  # all the time over the task's deadline, or the link's duration if that is shorter
    DISTRUST = 6
    AWAY = 7
    PRIORITY = 8
    PRIVACY = 9
    CHANGERS = 10
    NODE = 11  # the server's number within a table


PLACE = len(Place)
INPUTS = PLACE - 1
_DIALS = {
    "kept": (Act.KEPT, -0.25, 0.75),
    "second": (Act.SECOND_SHARE, -0.25, 0.75),
    "power": (Act.POWER, 0.2, 1.1),
    "cpu": (Act.CPU, 0.3, 1.1),
    "bandwidth": (Act.BANDWIDTH, 0.5, 2.0),
    "pseudonym": (Act.PSEUDONYM, 0.0, 1.0),
}
"""A continuous output from 0 to 1 is stretched over this range, and cut to what the world allows."""


def targets_of(config: Config) -> Ints:
    """The places that can ever be in reach."""
    allowed, fleet = config.tasks.places, config.fleet
    there = (True, *["rsu" in allowed] * 2, "uav" in allowed and fleet.uavs, "cloud" in allowed)
    return np.flatnonzero([*there, "peer" in allowed and fleet.idle_share])


class PlaceMethod(Method):
    """Its features are `Place` for each of `targets`, the vehicle itself first."""

    heads: tuple[Head, ...] = ()
    dials: tuple[str, ...] = ()
    """Its continuous outputs."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._s, self.targets = settings(config, 0), targets_of(config)
        self.features, self.hidden = len(self.targets) * PLACE, config.learning.hidden
        self.seats = seats_of(config) if self.home == "edge" else 0
        self._unit = cost_unit(config)

    def prepare(self, obs: Floats) -> Floats:
        places = _describe(self._s, obs.reshape(-1, obs.shape[-1]), self.targets, self._unit)
        if self.seats:
            renumber(places.reshape(len(obs), -1, PLACE), Place.NODE.value, Place.NODE.value + 1)
        else:
            places[..., Place.NODE] = 0
        return places.reshape(*obs.shape[:-1], -1)

    def reward(self, outcomes: Records) -> Floats:
        """In quarters of what missing a deadline costs, so that one set of rates suits every scenario."""
        return outcomes["reward"] / (self._unit + self.config.cost.penalty / 4)

    def places(self, obs: Tensor) -> Tensor:
        return obs.unflatten(-1, (-1, PLACE))

    def scores(self, network: nn.Module, obs: Tensor) -> Tensor:
        """One network's score for each place. -> [..., places]."""
        places = self.places(obs)
        return (
            network(places[..., :INPUTS])
            .squeeze(-1)
            .masked_fill(places[..., Place.IN_REACH] == 0, UNAVAILABLE)
        )

    def world_actions(self, places: Ints, dials: Floats) -> Floats:
        actions = np.tile(np.array(ACT_DEFAULTS, np.float32), (len(places), 1))
        actions[:, Act.TARGET] = self.targets[places]
        for name, dial in zip(self.dials, dials.T, strict=True):
            if name == "cores":
                actions[:, Act.CORES] = 1 + np.rint(dial * (min(self.config.compute.rsu_cores, 8) - 1))
            else:
                column, low, high = _DIALS[name]
                actions[:, column] = np.clip(low + dial * (high - low), 0, high if name == "bandwidth" else 1)
        return actions

    def share(self, dials: Tensor, name: str) -> Tensor:
        """The share of a task that a dial stands for, with the gradient of its uncut value. -> [..., 1]."""
        if name not in self.dials:
            return dials.new_zeros(*dials.shape[:-1], 1)
        _, low, high = _DIALS[name]
        raw = low + dials[..., self.dials.index(name), None] * (high - low)
        return raw + (raw.clamp(min=0) - raw).detach()


def seats_of(config: Config) -> int:
    """Twice the tasks that an edge node gets in a slot on average, within bounds."""
    tasks = (
        (config.fleet.vehicles or 200)
        * (1 - config.fleet.idle_share)
        * config.tasks.rate_hz
        * config.time.slot_s
    )
    return int(np.clip(2 * tasks / config.fleet.rsus, 2, 32))


def cost_unit(config: Config) -> float:
    """What a quarter of the mean deadline costs."""
    mean_s = sum(config.tasks.deadline_s) / 2
    return max((config.cost.delay_weight + config.cost.slack_weight / (1 + mean_s / 2)) * mean_s / 4, 1e-3)


class Network(nn.Module):
    """One hidden layer beside a linear path. DP noise grows with the weights, so it is kept small."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(inputs, hidden + outputs), nn.Linear(hidden, outputs, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        inner = self.inner(inputs)
        return inner[..., self.outer.weight.shape[-1] :] + self.outer(
            inner[..., : self.outer.weight.shape[-1]].relu()
        )


@kernel
def _describe(s: Record, obs: Floats, targets: Ints, unit: float) -> Floats:
    places = np.zeros((len(obs), len(targets), PLACE), np.float32)
    for row in range(len(obs)):
        for at, target in enumerate(targets):
            places[row, at, Place.NODE] = -1
            if obs[row, Own.DEADLINE_S] > 0 and (
                not target or obs[row, OWN + (target - 1) * SERVER + Server.GHZ] > 0
            ):
                _place(s, obs[row], target, unit, places[row, at])
    return places


@in_place_kernel
def _place(s: Record, seen: Floats, target: int, unit: float, out: Floats) -> None:
    deadline_s, upload_s, money = seen[Own.DEADLINE_S], 0.0, 0.0
    wait_s, work_s = seen[Own.WAIT_S], seen[Own.GCYCLES] / seen[Own.GHZ]
    energy_j = s.compute.capacitance * (seen[Own.GHZ] * 1e9) ** 3 * work_s
    if target:
        server = seen[OWN + (target - 1) * SERVER :]
        upload_s, work_s = seen[Own.MBIT] * server[Server.S_PER_MBIT], seen[Own.GCYCLES] / server[Server.GHZ]
        wait_s, energy_j = (
            max(server[Server.WAIT_S] - upload_s, server[Server.RECENT_WAIT_S]),
            s.radio.power_w * upload_s,
        )
        money = s.compute.price_per_ghz * server[Server.GHZ]
        if target == Target.CLOUD:
            wait_s += seen[Own.MBIT] * 1e6 / s.compute.backhaul_bps + s.compute.backhaul_s
            money = seen[Own.GCYCLES] * 1e9 * s.cloud_price_per_cycle
        needed_s = upload_s + (wait_s + work_s) * (target == Target.PEER)
        if server[Server.LINK_S] < needed_s:
            deadline_s = min(deadline_s, server[Server.LINK_S] + 1e-3)
        out[Place.DISTRUST], out[Place.AWAY] = 2 * (1 - server[Server.TRUST]), 1
        out[Place.NODE] = seen[MORE + More.NODE + target - 1]
    quarter_s = (s.tasks.deadline_s.low + s.tasks.deadline_s.high) / 8
    out[Place.IN_REACH], out[Place.UPLOAD] = 1, min(upload_s / quarter_s, 4)
    out[Place.WORK], out[Place.WAIT] = min(work_s / quarter_s, 4), min(wait_s / quarter_s, 4)
    out[Place.SPENT] = min((s.cost.energy_weight * energy_j + s.cost.money_weight * money) / unit, 4)
    out[Place.TIGHTNESS] = 2 * min((upload_s + wait_s + work_s) / deadline_s, 1.25) ** 2
    out[Place.PRIORITY] = 2 * seen[MORE + More.PRIORITY] / (s.tasks.priority.low + s.tasks.priority.high) - 1
    out[Place.PRIVACY] = 2 * seen[MORE + More.PRIVACY_BITS] / s.pseudonyms.enough_bits
    out[Place.CHANGERS] = np.log1p(seen[MORE + More.CHANGERS])
