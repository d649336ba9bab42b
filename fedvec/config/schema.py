"""A run's settings as a whole, and what must agree among them."""

import math
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from fedvec.config.kinds import KINDS
from fedvec.config.training import Evaluation, Export, Federation, Learning, Methods, Privacy, Task
from fedvec.config.values import AtLeastOne, Count, Positive, Section, Seed
from fedvec.config.world import (
    Attack,
    Compute,
    Cost,
    Fleet,
    Groups,
    Market,
    Mobility,
    Pseudonyms,
    Radio,
    Routing,
    Tasks,
    Time,
    Tolls,
    Trust,
)

_PLAIN_OFFLOADING = ("ppo", "greedy", "local", "random", "edge", "off")
_PLAIN_MATCHING = ("ppo", "greedy", "most-trusted", "nearest", "random", "off")


class Runtime(Section):
    backend: Literal["ray", "inline"] = "ray"
    """Actors on Ray, or the same classes in one process."""
    agents_per_actor: AtLeastOne | None = None
    """By default, each district has one actor of each kind."""
    chunk: AtLeastOne = 50
    """Agents that train side by side."""
    threads: AtLeastOne = 1
    """Of each actor's torch."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the products in training. bfloat16 is faster for wide networks on a CPU that has it, and several
    times slower on one that lacks it. Weights, clipping and noise stay in float32."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the learners run."""
    nodes: AtLeastOne = 1
    """The machines to wait for."""
    wait_s: Positive = 600.0
    """For them, and for actors to start."""
    timeout_s: Positive = 120.0
    """An actor that is silent for so long is replaced."""
    retries: Count = 5
    """Of a round that loses an actor."""


class Fault(Section):
    """An actor to kill, to rehearse recovery."""

    round: AtLeastOne
    actor: Literal["vehicle", "rsu", "uav", "ugv", "district", "coordinator"]


class Config(Section):
    seed: Seed = 0
    """Of the world and the first weights, never of the privacy noise."""
    rounds: Count = 100
    """Of training. With 0, the untrained start is evaluated."""
    districts: AtLeastOne = 1
    """Parts of the map, each with actors of its own."""
    sites: Path | None = None
    """A table of the RSUs' positions."""
    fleet: Fleet = Fleet()
    time: Time = Time()
    mobility: Mobility = Mobility()
    tasks: Tasks = Tasks()
    radio: Radio = Radio()
    compute: Compute = Compute()
    cost: Cost = Cost()
    tolls: Tolls = Tolls()
    pseudonyms: Pseudonyms = Pseudonyms()
    attack: Attack = Attack()
    trust: Trust = Trust()
    routing: Routing = Routing()
    market: Market = Market()
    groups: Groups = Groups()
    methods: Methods = Methods()
    learning: Learning = Learning()
    task: Task = Task()
    privacy: Privacy = Privacy()
    federation: Federation = Federation()
    evaluation: Evaluation = Evaluation()
    export: Export = Export()
    runtime: Runtime = Runtime()
    faults: tuple[Fault, ...] = ()
    """Actors to kill, such as [{round: 2, actor: rsu}]."""

    @property
    def period_s(self) -> float:
        return self.market.period_slots * self.time.slot_s

    @property
    def longest_deadline_slots(self) -> int:
        return math.ceil(max(self.tasks.deadline_s[1], self.groups.deadline_s[1]) / self.time.slot_s)

    @property
    def data_files(self) -> dict[str, Path]:
        """The user's trace and sites, if given, by their keys."""
        paths = {"mobility.trace": self.mobility.trace, "sites": self.sites}
        return {key: path for key, path in paths.items() if path}

    @property
    def selection(self) -> str:
        return self.federation.selection or ("poisson" if self.privacy.unit == "vehicle" else "all")

    @property
    def wide_offloading(self) -> bool:
        """Whether a vehicle's observation has the columns for peers, priorities and pseudonyms."""
        needed = self.fleet.idle_share or self.cost.privacy_weight or self.tasks.priority != (1, 1)
        return bool(needed) or self.methods.offloading not in _PLAIN_OFFLOADING

    @property
    def wide_matching(self) -> bool:
        """Whether a UAV's has those for its subtasks' goals and its UGVs' records."""
        return self.groups.goals or self.methods.matching not in _PLAIN_MATCHING

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        time, mobility = self.time, self.mobility
        if time.trip_slots % self.market.period_slots:
            raise ValueError("time.trip_slots must be a multiple of market.period_slots")
        if self.tasks.rate_hz * time.slot_s > 1 + 1e-9:
            raise ValueError("tasks.rate_hz is above one task a slot: lower it, or shorten time.slot_s")
        if mobility.trace and self.fleet.scale != 1:
            raise ValueError("fleet.scale cannot grow a trace: set fleet.rsus, fleet.uavs and fleet.ugvs")
        if any(time.round_trips % getattr(self.learning, name).minibatches for name in (*KINDS, "network")):
            raise ValueError("time.round_trips must be a multiple of every learning.*.minibatches")
        if self.groups.choices > self.groups.view:
            raise ValueError("groups.choices cannot be above groups.view")
        if self.trust.knowledge[1] >= 1:
            raise ValueError("trust.knowledge must be below 1, or two experts could contradict each other")
        if self.faults and self.runtime.backend == "inline":
            raise ValueError("faults kill Ray actors, so they need runtime.backend=ray")
        return self
