"""The keys that describe the simulated world. docs/model.md gives the source of each default."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fedvec.config.values import (
    AtLeastOne,
    Cores,
    CoreSpan,
    Count,
    Listed,
    NonNegative,
    Number,
    Positive,
    Section,
    Share,
    Span,
)

MOST_IN_VIEW = 24


class Fleet(Section):
    vehicles: AtLeastOne | None = None
    """200 on a built-in map, and all of a trace's."""
    rsus: AtLeastOne = 8
    """Roadside units, each an edge node."""
    uavs: Count = 4
    """Flying servers, which also have graph tasks of their own."""
    ugvs: Count = 12
    """Ground robots that sell VMs."""
    idle_share: Annotated[Share, Field(lt=1)] = 0.0
    """The vehicles that have no tasks, and serve others over V2V or sell their cores."""
    scale: Positive = 1.0
    """Multiplies the four counts and the map."""

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), min(count, 1))


class Time(Section):
    slot_s: Positive = 0.1
    """One step of the clock."""
    trip_slots: AtLeastOne = 32
    """Slots in one agent's trip."""
    round_trips: AtLeastOne = 8
    """Trips that an agent collects in a round."""

    @property
    def round_slots(self) -> int:
        return self.trip_slots * self.round_trips


class Mobility(Section):
    map: Literal["grid", "highway"] = "grid"
    """The streets, unless there is a trace."""
    area_m2: Positive = 1e6
    """The grid's square."""
    block_m: Positive = 250.0
    """Between the grid's streets."""
    highway_m: Positive = 3000.0
    """The highway's length."""
    speed_mps: Span | None = None
    """8 to 16.7 on the grid, and 22 to 39 on the highway."""
    trace: Path | None = None
    """A file of recorded traffic."""
    coordinates: Literal["auto", "metres", "degrees"] = "auto"
    """What a trace's positions are in."""
    columns: Annotated[tuple[str, ...], Listed] = ()
    """The columns of a trace that has no header, such as [id, time, lon, lat]."""
    start_s: NonNegative = 0.0
    """The start of a trace's window, from its first sample."""
    end_s: Positive | None = None
    """The window's end."""
    share: Annotated[Share, Field(gt=0)] = 1.0
    """Of a trace's vehicles."""
    held_out_share: Annotated[Share, Field(gt=0, lt=1)] = 0.25
    """The last part of the window, which only evaluation sees."""


Place = Literal["rsu", "uav", "cloud", "peer"]


class Tasks(Section):
    kind: Literal["compute", "data"] = "compute"
    """Data has no work in it, and must reach an RSU."""
    rate_hz: NonNegative = 5.0
    """A vehicle's tasks, at most one a slot."""
    size_bits: Span = (245_760.0, 573_440.0)
    """A task's input."""
    size_law: Literal["uniform", "exponential"] = "uniform"
    """An exponential size has the span's mean."""
    cycles_per_bit: Span = (300.0, 737.5)
    """A task's work."""
    deadline_s: Span = (0.1, 1.0)
    """From a task's birth."""
    priority: Span = (1.0, 1.0)
    """Weighs a task's delay: the lower bound, the middle or the upper, equally often."""
    dependent: bool = False
    """Whether each part of a split task needs the result of the part before."""
    places: Annotated[tuple[Place, ...], Listed] = ("rsu", "uav", "cloud", "peer")
    """Where a task may run, beside its own vehicle."""
    mix: str | None = None
    """FILE.py:NAME of a function that draws the tasks instead."""


class Radio(Section):
    model: Literal["urban", "highway", "power-law"] | None = None
    """By default, that of the map."""
    path_loss: str | None = None
    """FILE.py:NAME of a function from metres to dB, in place of the model."""
    access: Literal["shared", "contention"] = "shared"
    """A node divides its band among its users, or they contend for it."""
    carrier_hz: Annotated[Positive, Field(ge=1)] = 5.9e9
    """The centre of the band."""
    bandwidth_hz: Positive = 40e6
    """An RSU's."""
    uav_bandwidth_hz: Positive = 20e6
    """A UAV's."""
    v2v_bandwidth_hz: Positive = 10e6
    """Between vehicles."""
    channels: AtLeastOne = 3
    """Reused among RSUs, and as many others among UAVs."""
    power_w: Positive = 0.2
    """The most that a vehicle sends with."""
    antenna_gain_db: Annotated[float, Field(ge=-100, le=100), Number] = 6.0
    """Both ends together."""
    noise_figure_db: Annotated[float, Field(ge=0, le=100), Number] = 9.0
    """A receiver's."""
    range_m: Positive = 300.0
    """To an RSU or UAV, along the ground."""
    v2v_range_m: Positive = 200.0
    """Between vehicles."""
    rsu_height_m: Positive = 5.0
    """Above a vehicle's antenna."""
    fading: bool = True
    """Rayleigh fading, new in each slot."""
    reference_gain: Positive = 1e-3
    """The power law's gain at one metre."""
    exponent: Positive = 3.0
    """The power law's."""


class Compute(Section):
    vehicle_hz: Span = (0.4e9, 1.5e9)
    """A vehicle's one core."""
    capacitance: NonNegative = 1e-27
    """On board, joules = capacitance × Hz² × cycles."""
    rsu_cores: Cores = 8
    """Of each RSU."""
    rsu_hz: Positive = 4e9
    """Of each of them."""
    uav_cores: Cores = 2
    """Of each UAV."""
    uav_hz: Positive = 4e9
    """Of each of them."""
    ugv_vms: CoreSpan = (2, 8)
    """A UGV's VMs, of one core each."""
    ugv_hz: Span = (2e9, 4e9)
    """Of each of them."""
    idle_cores: CoreSpan = (1, 1)
    """That an idle vehicle offers."""
    idle_hz: Span = (0.9e9, 1.75e9)
    """Of each of them."""
    cloud_cores: Cores = 16
    """Behind each RSU."""
    cloud_hz: Positive = 4e9
    """Of each of them."""
    price_per_ghz: NonNegative = 0.0
    """What a task pays an RSU, UAV or idle vehicle for the speed that it is given."""
    backhaul_bps: Positive = 50e6
    """From each RSU to the cloud."""
    backhaul_s: NonNegative = 0.1
    """Its round trip."""
    handover_s: NonNegative = 0.02
    """For a result to follow a vehicle that has left its node's range."""


class Cost(Section):
    delay_weight: NonNegative = 0.59
    """Per second."""
    energy_weight: NonNegative = 0.39
    """Per joule."""
    money_weight: NonNegative = 0.02
    """Per unit of money."""
    slack_weight: NonNegative = 0.0
    """On log((1 + deadline) / (1 + slack)), in seconds."""
    privacy_weight: NonNegative = 0.0
    """Per bit of location privacy that a vehicle lacks."""
    penalty: NonNegative = 1.0
    """For a task that is late or lost."""


class Tolls(Section):
    """What a vehicle's reward charges for the time that its task costs others. No cost includes them."""

    radio_per_s: NonNegative = 0.8
    """For other uploads' time on air."""
    queue_per_s: NonNegative = 4.5
    """For other jobs' waiting."""


class Pseudonyms(Section):
    decay_per_s: Positive = 0.1
    """Bits of location privacy that a pseudonym loses as it ages."""
    silence_s: NonNegative = 0.1
    """A vehicle that changes its pseudonym sends nothing for so long."""
    enough_bits: Positive = 3.0
    """The location privacy at which none is lacking."""


class Attack(Section):
    kind: Literal["mixed", "slow", "blackhole", "on-off", "relay", "poison", "none"] = "mixed"
    """Of servers; `relay` is of vehicles that drop what they should forward, and `poison` of learners."""
    share: Share = 0.2
    """Of each kind of node or agent."""
    slowdown: Annotated[float, Field(ge=1), Number] = 3.0
    """A slow node takes so many times as long."""
    on_off_slots: AtLeastOne = 20
    """An on-off node works for so long, then drops jobs for as long."""
    poison: Literal["sign-flip", "scaling", "noise", "nan"] = "sign-flip"
    """What a poisoning agent does to its update."""
    strength: Positive = 5.0
    """A poisoned update is so many times as long as the true one."""


class Trust(Section):
    model: Literal["counts", "bayes"] = "counts"
    """Fading counts of receipts, or LA-Trust's three states."""
    memory_s: Positive = 5.0
    """Counts fade by e in so long."""
    experts: Annotated[Count, Field(le=100)] = 3
    """Whose opinions are fused into a Bayesian prior."""
    knowledge: Span = (0.5, 0.9)
    """The chance that an expert names a node's state rightly, and the mass that it puts there."""


class Routing(Section):
    most_hops: Annotated[AtLeastOne, Field(le=1000)] = 16
    """A packet that has made so many is in a loop, and is dropped."""
    hop_s: NonNegative = 0.002
    """Channel access at each hop."""
    mmwave_range_m: NonNegative = 30.0
    """Within this, a hop uses the millimetre-wave interface."""
    mmwave_bps: Positive = 1e9
    """Its rate."""
    rate: Annotated[Share, Field(gt=0)] = 0.5
    """DSQL's learning rate."""
    discount: Share = 0.5
    """DSQL's discount for each hop."""


class Auction(Section):
    """The defaults are DC-RA's."""

    rule: str = "vcg"
    """vcg, paper, random, crsa, or FILE.py:NAME of a function."""
    reserve_price: Positive | None = None
    """A unit from the cloud, the seller of last resort."""
    payload_bits: NonNegative = 8e7
    """Sent to each winner."""
    bandwidth_hz: Positive = 40e6
    """Of that transfer."""
    alpha_h: Positive = 5e10
    """Its signal-to-noise ratio at one metre."""
    gamma: Positive = 3.0
    """Its path-loss exponent."""
    delay_price: NonNegative = 5.0
    """What a second of it costs the buyer."""
    nearness_m: NonNegative = 1.0
    """The `paper` rule pays a bid times 1 + this / distance."""


class Market(Auction):
    reserve_price: Positive = 3.0
    """A unit from the cloud, the seller of last resort."""
    payload_bits: Positive = 2e6
    """Sent to each winner."""
    period_slots: Annotated[int, Field(ge=2), Number] = 4
    """RSUs, UAVs and UGVs decide once a period. Hellos and Bayesian trust keep the same beat."""
    demand: Count | None = None
    """The units that the `fixed` rule buys. By default, tuned."""
    unit_cost: Span = (1.0, 1.8)
    """What a core for a period costs its seller."""
    reach_m: Positive = 500.0
    """From a seller to its buyer."""
    min_trust: Share = 0.8
    """A seller that is trusted less cannot sell."""


InView = Annotated[AtLeastOne, Field(le=MOST_IN_VIEW)]


class Groups(Section):
    size_bits: Span = (2e5, 1e6)
    """Of a subtask."""
    cycles_per_bit: Span = (500.0, 800.0)
    """Of a subtask."""
    deadline_s: Span = (0.6, 0.9)
    """Of a graph task or, with `goals`, of each subtask."""
    exchange_s: Span = (0.1, 0.3)
    """Between two linked subtasks on different UGVs."""
    bandwidth_hz: Positive = 7e6
    """From a UAV to a UGV."""
    power_w: Positive = 0.15
    """A UAV's."""
    noise_w: Positive = 1e-13
    """At a UGV or an eavesdropper."""
    range_m: Positive = 500.0
    """From a UAV to a UGV, and between UGVs."""
    contact_probability: Share = 0.9
    """That two UGVs must have of staying in contact through an exchange."""
    vm_price: NonNegative = 2.0
    """What a UAV pays for a subtask."""
    view: InView = 6
    """The UGVs that a UAV sees."""
    choices: InView = 4
    """Those of them that it ranks."""
    uav_height_m: Positive = 100.0
    """Above the ground."""
    uav_speed_mps: NonNegative = 15.0
    """A UAV's top speed."""
    uav_leash_m: NonNegative = 250.0
    """Its greatest distance from home."""
    ugv_speed_mps: NonNegative = 5.0
    """A UGV circles its depot at this speed."""
    ugv_patrol_m: Positive = 50.0
    """And at this radius."""
    crowd_price_per_m: NonNegative = 1e-3
    """In a UAV's objective, for its distance from the vehicles that need it."""
    goals: bool = False
    """Whether subtasks have goals of their own, and tasks a value, a risk and a utility."""
    energy_goal_j: Span = (0.007, 0.014)
    """Of a subtask."""
    fairness: NonNegative = 1.0
    """α of the α-fair utility."""
    eavesdropper_share: Annotated[NonNegative, Field(le=10)] = 0.1
    """Eavesdroppers for each UGV."""
    jamming_w: NonNegative = 0.125
    """With which a UGV drowns them out."""
    channel_error: Annotated[Share, Field(lt=1)] = 0.1
    """The relative error in their gains."""
    false_alarm: Share = 0.001
    """The chance that a working UGV fails authentication in a job."""
    missed_detection: Share = 0.5
    """The chance that an attacking one passes."""
