"""Every key of a run, with its default. docs/model.md gives the source of each."""

import math
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

Kind = Literal["vehicle", "rsu", "uav", "ugv"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DECISIONS: dict[Kind, str] = {
    "vehicle": "offloading",
    "rsu": "procurement",
    "uav": "matching",
    "ugv": "supply",
}


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _as_span(value: object) -> object:
    return (value, value) if isinstance(value, int | float | str) else value


def _ordered(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError("the lower bound must come first")
    return span


Number = BeforeValidator(_not_a_switch)
Positive = Annotated[float, Field(gt=0, le=1e15), Number]
NonNegative = Annotated[float, Field(ge=0, le=1e15), Number]
Share = Annotated[float, Field(ge=0, le=1), Number]
Count = Annotated[int, Field(ge=0, le=10**9), Number]
AtLeastOne = Annotated[int, Field(ge=1, le=10**9), Number]
Seed = Annotated[int, Field(ge=0, lt=2**63), Number]
Span = Annotated[tuple[Positive, Positive], BeforeValidator(_as_span), AfterValidator(_ordered)]
"""A uniform draw between two bounds. One number stands for both."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Fleet(Section):
    vehicles: AtLeastOne | None = None  # 200 on a built-in map, all of a trace's
    rsus: AtLeastOne = 8
    uavs: Count = 4
    ugvs: Count = 12
    scale: Positive = 1.0

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), min(count, 1))


class Time(Section):
    slot_s: Positive = 0.1
    trip_slots: AtLeastOne = 32
    round_trips: AtLeastOne = 8

    @property
    def round_slots(self) -> int:
        return self.trip_slots * self.round_trips


class Mobility(Section):
    map: Literal["grid", "highway"] = "grid"
    area_m2: Positive = 1e6
    block_m: Positive = 250.0
    highway_m: Positive = 3000.0
    speed_mps: Span | None = None  # by map
    trace: Path | None = None
    coordinates: Literal["auto", "metres", "degrees"] = "auto"
    start_s: NonNegative = 0.0
    end_s: Positive | None = None
    share: Annotated[Share, Field(gt=0)] = 1.0
    held_out_share: Annotated[Share, Field(gt=0, lt=1)] = 0.25


class Tasks(Section):
    rate_hz: Positive = 5.0
    size_bits: Span = (245_760.0, 573_440.0)
    size_law: Literal["uniform", "exponential"] = "uniform"
    cycles_per_bit: Span = (300.0, 737.5)
    deadline_s: Span = (0.1, 1.0)


class Radio(Section):
    model: Literal["urban", "highway", "power-law"] | None = None  # by map
    carrier_hz: Annotated[Positive, Field(ge=1)] = 5.9e9
    bandwidth_hz: Positive = 40e6
    uav_bandwidth_hz: Positive = 20e6
    channels: AtLeastOne = 3
    power_w: Positive = 0.2
    antenna_gain_db: Annotated[float, Field(ge=-100, le=100), Number] = 6.0
    noise_figure_db: Annotated[float, Field(ge=0, le=100), Number] = 9.0
    range_m: Positive = 300.0
    rsu_height_m: Positive = 5.0
    fading: bool = True
    reference_gain: Positive = 1e-3
    exponent: Positive = 3.0


Cores = Annotated[AtLeastOne, Field(le=256)]


class Compute(Section):
    vehicle_hz: Span = (0.4e9, 1.5e9)
    capacitance: NonNegative = 1e-27
    rsu_cores: Cores = 8
    rsu_hz: Positive = 4e9
    uav_cores: Cores = 2
    uav_hz: Positive = 4e9
    ugv_vms: Annotated[tuple[Cores, Cores], BeforeValidator(_as_span), AfterValidator(_ordered)] = (2, 8)
    ugv_hz: Span = (2e9, 4e9)
    cloud_cores: Cores = 16
    cloud_hz: Positive = 4e9
    backhaul_bps: Positive = 50e6
    backhaul_s: NonNegative = 0.1
    handover_s: NonNegative = 0.02


class Cost(Section):
    delay_weight: NonNegative = 0.59
    energy_weight: NonNegative = 0.39
    money_weight: NonNegative = 0.02
    penalty: NonNegative = 1.0


class Tolls(Section):
    """What a vehicle's reward charges for the time that its task costs others. No cost includes them."""

    radio_per_s: NonNegative = 1.3
    queue_per_s: NonNegative = 4.5


class Attack(Section):
    kind: Literal["mixed", "slow", "blackhole", "on-off", "none"] = "mixed"
    share: Share = 0.2
    slowdown: Annotated[float, Field(ge=1), Number] = 3.0
    on_off_slots: AtLeastOne = 20


class Trust(Section):
    memory_s: Positive = 5.0


class Market(Section):
    rule: Literal["vcg"] = "vcg"
    period_slots: Annotated[int, Field(ge=2), Number] = 4
    unit_cost: Span = (1.0, 1.8)
    reserve_price: Positive = 3.0
    payload_bits: Positive = 2e6
    bandwidth_hz: Positive = 40e6
    alpha_h: Positive = 5e10
    gamma: Positive = 3.0
    delay_price: NonNegative = 5.0
    reach_m: Positive = 500.0
    min_trust: Share = 0.8


class Groups(Section):
    size_bits: Span = (2e5, 1e6)
    cycles_per_bit: Span = (500.0, 800.0)
    deadline_s: Span = (0.6, 0.9)
    exchange_s: Span = (0.1, 0.3)
    bandwidth_hz: Positive = 7e6
    power_w: Positive = 0.15
    noise_w: Positive = 1e-13
    range_m: Positive = 500.0
    contact_probability: Share = 0.9
    vm_price: NonNegative = 2.0
    uav_height_m: Positive = 100.0
    uav_speed_mps: NonNegative = 15.0
    uav_leash_m: NonNegative = 250.0
    ugv_speed_mps: NonNegative = 5.0
    ugv_patrol_m: Positive = 50.0
    crowd_price_per_m: NonNegative = 1e-3


class Methods(Section):
    offloading: str = "ppo"
    procurement: str = "ppo"
    matching: str = "ppo"
    supply: str = "ppo"

    @field_validator("*", mode="before")
    @classmethod
    def _off_is_a_name(cls, name: object) -> object:
        """YAML reads a bare `off` as false."""
        return "off" if name is False else name

    def of(self, kind: Kind) -> str:
        return getattr(self, DECISIONS[kind])


class Ppo(Section):
    """How the agents of one kind learn."""

    optimizer: Literal["sgd", "adam"] = "sgd"
    rate: Positive = 1.0
    final_rate_share: Share = 0.1
    epochs: AtLeastOne = 1
    minibatches: AtLeastOne = 1
    discount: Share = 0.0
    gae_lambda: Share = 0.9
    advantage_scale: Positive | None = None  # in place of standardising within each trip
    ratio_clip: Positive = 0.2
    value_weight: NonNegative = 0.5
    entropy_weight: NonNegative = 0.0


class Privacy(Section):
    epsilon: Annotated[float, Field(gt=0, allow_inf_nan=True), Number] = 4.0
    delta: Annotated[float, Field(gt=0, lt=1), Number] | None = None
    unit: Literal["trip"] = "trip"
    clip_norm: Positive = 1.0
    noise_seed: Seed | None = None


class Federation(Section):
    strategy: Literal["fedavg", "fedadam", "median", "trimmed-mean", "krum"] = "fedavg"
    server_rate: Positive = 0.1
    trim_share: Annotated[float, Field(ge=0, lt=0.5), Number] = 0.2


class Learning(Section):
    vehicle: Ppo = Ppo(rate=20, advantage_scale=16, value_weight=0.16, entropy_weight=0.11)
    rsu: Ppo = Ppo(rate=0.3, advantage_scale=3, value_weight=0.1)
    uav: Ppo = Ppo()
    ugv: Ppo = Ppo(rate=0.3, advantage_scale=0.5, value_weight=0.02)

    def of(self, kind: Kind) -> Ppo:
        return getattr(self, kind)


class Evaluation(Section):
    seeds: Annotated[int, Field(ge=2, le=10_000), Number] = 10
    slots: AtLeastOne = 256
    tuning_sweeps: Count = 2


class Runtime(Section):
    backend: Literal["ray", "inline"] = "ray"
    agents_per_actor: AtLeastOne | None = None  # one cohort of each kind in each district
    chunk: AtLeastOne = 50
    threads: AtLeastOne = 1
    device: Literal["cpu"] = "cpu"
    nodes: AtLeastOne = 1
    wait_s: Positive = 600.0
    timeout_s: Positive = 120.0
    retries: Count = 5


class Fault(Section):
    """An actor to kill, to rehearse recovery."""

    round: AtLeastOne
    actor: Literal["vehicle", "rsu", "uav", "ugv", "district", "coordinator"]


class Config(Section):
    seed: Seed = 0
    rounds: Count = 100
    districts: AtLeastOne = 1
    sites: Path | None = None
    fleet: Fleet = Fleet()
    time: Time = Time()
    mobility: Mobility = Mobility()
    tasks: Tasks = Tasks()
    radio: Radio = Radio()
    compute: Compute = Compute()
    cost: Cost = Cost()
    tolls: Tolls = Tolls()
    attack: Attack = Attack()
    trust: Trust = Trust()
    market: Market = Market()
    groups: Groups = Groups()
    methods: Methods = Methods()
    learning: Learning = Learning()
    privacy: Privacy = Privacy()
    federation: Federation = Federation()
    evaluation: Evaluation = Evaluation()
    runtime: Runtime = Runtime()
    faults: tuple[Fault, ...] = ()

    @property
    def period_s(self) -> float:
        return self.market.period_slots * self.time.slot_s

    @property
    def longest_deadline_slots(self) -> int:
        return math.ceil(max(self.tasks.deadline_s[1], self.groups.deadline_s[1]) / self.time.slot_s)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        time, mobility = self.time, self.mobility
        if time.trip_slots % self.market.period_slots:
            raise ValueError("time.trip_slots must be a multiple of market.period_slots")
        if self.tasks.rate_hz * time.slot_s > 1 + 1e-9:
            raise ValueError("tasks.rate_hz is above one task a slot: lower it, or shorten time.slot_s")
        if mobility.trace and self.fleet.scale != 1:
            raise ValueError("fleet.scale cannot grow a trace: set fleet.rsus, fleet.uavs and fleet.ugvs")
        if any(time.round_trips % self.learning.of(kind).minibatches for kind in KINDS):
            raise ValueError("time.round_trips must be a multiple of every learning.*.minibatches")
        if self.faults and self.runtime.backend == "inline":
            raise ValueError("faults kill Ray actors, so they need runtime.backend=ray")
        return self
