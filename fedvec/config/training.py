"""The keys that say who learns, how, and under what protection."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from fedvec.config.kinds import DECISIONS, Kind
from fedvec.config.values import (
    AtLeastOne,
    Count,
    Listed,
    NonNegative,
    Number,
    Positive,
    Section,
    Seed,
    Share,
)

Resource = Literal["power", "cpu", "bandwidth", "cores"]


class Methods(Section):
    offloading: str = "ppo"
    """Where vehicles' tasks run. Each method is a name, or FILE.py:NAME."""
    routing: str = "geographic"
    """The next hop of a task out of every RSU's reach."""
    procurement: str = "ppo"
    """What RSUs buy."""
    matching: str = "ppo"
    """Where UAVs fly, and which UGVs they hire."""
    supply: str = "ppo"
    """What UGVs offer."""
    allocate: Annotated[tuple[Resource, ...], Listed] = ()
    """What PPO chooses for a task, beside its place."""
    reward: str | None = None
    """FILE.py:NAME of a function that gives the offloading reward."""

    @field_validator(*DECISIONS.values(), "routing", mode="before")
    @classmethod
    def _off_is_a_name(cls, name: object) -> object:
        """YAML reads a bare `off` as false."""
        return "off" if name is False else name

    def of(self, kind: Kind) -> str:
        return getattr(self, DECISIONS[kind])


class Descent(Section):
    optimizer: Literal["sgd", "adam"] = "sgd"
    """A local optimiser, whose state lasts one round."""
    rate: Positive = 1.0
    """Its learning rate in the first round."""
    final_rate_share: Share = 0.1
    """The rate falls in a line to this share."""


class Ppo(Descent):
    """How agents learn from the round just played."""

    epochs: Annotated[AtLeastOne, Field(le=10_000)] = 1
    """The steps that each trip is in."""
    minibatches: AtLeastOne = 1
    """Into which a round's trips are cut."""
    discount: Share = 0.0
    """For each decision."""
    gae_lambda: Share = 0.9
    """Of the advantage estimate."""
    advantage_scale: Positive | None = None
    """In place of standardising within each trip."""
    ratio_clip: Positive = 0.2
    """PPO's."""
    value_weight: NonNegative = 0.5
    """Of the critic's loss."""
    entropy_weight: NonNegative = 0.0
    """Of the entropy bonus."""


class Sampled(Descent):
    """How agents learn from Poisson samples of what they hold."""

    steps: Annotated[AtLeastOne, Field(le=10_000)] = 8
    """In each round."""
    sample_rate: Annotated[Share, Field(gt=0)] = 0.25
    """The chance that a record is in a step."""


class Replay(Sampled):
    rounds: Annotated[AtLeastOne, Field(le=1000)] = 2
    """For which a trip stays in the replay buffer."""
    discount: Share = 0.5
    """For each decision."""
    target_rate: Share = 0.01
    """τ of the target networks."""
    exploration: Share = 0.2
    """The share of random choices, and the noise on continuous ones."""


class Learning(Section):
    vehicle: Ppo = Ppo(rate=20, advantage_scale=16, value_weight=0.16, entropy_weight=0.11)
    rsu: Ppo = Ppo(rate=0.3, advantage_scale=3, value_weight=0.1)
    uav: Ppo = Ppo()
    ugv: Ppo = Ppo(rate=0.3, advantage_scale=0.5, value_weight=0.02)
    network: Ppo = Ppo(optimizer="adam", rate=0.05, entropy_weight=0.01)
    replay: Replay = Replay(optimizer="adam", rate=0.02)
    task: Sampled = Sampled(rate=0.5, steps=4)
    hidden: Annotated[AtLeastOne, Field(le=4096)] = 12
    """The width of the papers' networks."""


class Task(Section):
    """A supervised task, which the vehicles train in place of a policy."""

    model: str | None = None
    """FILE.py:NAME of a function that returns a torch module."""
    data: str | None = None
    """FILE.py:NAME of a function that returns a training set and a test set."""
    partition: Literal["iid", "dirichlet", "district"] = "iid"
    """How the examples are dealt to the vehicles."""
    concentration: Positive = 0.5
    """Dirichlet's. The lower, the fewer labels a vehicle has."""


class Privacy(Section):
    epsilon: Annotated[float, Field(gt=0, allow_inf_nan=True), Number] = 4.0
    """The budget of each unit. inf turns the noise off."""
    delta: Annotated[float, Field(gt=0, lt=1), Number] | None = None
    """1e-5, or a tenth of one over the number of units where that is smaller."""
    unit: Literal["trip", "vehicle", "example"] = "trip"
    """What is protected. A supervised task's default is the example."""
    clip_norm: Positive = 1.0
    """Of one trip's or example's gradient."""
    update_clip: Positive = 0.25
    """With unit=vehicle, of an agent's whole update, in units of learning rate × clip_norm."""
    noise_multiplier: Positive | None = None
    """Fixes the noise, so that training stops when the budget is spent. By default it lasts all rounds."""
    noise_seed: Seed | None = None
    """Pins the noise, which then protects no real data."""
    secure_aggregation: bool = False
    """With unit=vehicle, an edge node sees only the sum of its vehicles' updates."""
    fewest_survivors: Annotated[AtLeastOne, Field(ge=3)] = 5
    """Below so many updates, a secure sum is not released."""
    local_mechanism: Literal["da-ldp", "gaussian", "laplace"] = "da-ldp"
    """For the next four keys."""
    point_epsilon: Positive | None = None
    """Noises a supervised task's examples as clouds of points, at this ε for each point."""
    point_radius_m: Positive = 1.0
    """Points this close cannot be told apart."""
    position_epsilon: Positive | None = None
    """Noises the positions that vehicles report, at this ε for each report."""
    position_radius_m: Positive = 10.0
    """Positions this close cannot be told apart."""


class Federation(Section):
    strategy: str = "fedavg"
    """fedavg, fedprox, fedadam, median, trimmed-mean, krum, trust, none, central, or an import path."""
    topology: Literal["edge", "flat"] = "edge"
    """Flower's clients are the edge nodes, or the agents themselves."""
    server_rate: Positive = 0.1
    """FedAdam's."""
    proximal_weight: NonNegative = 0.01
    """FedProx's μ."""
    trim_share: Annotated[float, Field(ge=0, lt=0.5), Number] = 0.2
    """The share of liars that trimmed-mean and krum allow for."""
    selection: str | None = None
    """all, random, poisson (unit=vehicle's default), dwell, trust, fedcs, power-of-choice, FILE.py:NAME."""
    share: Annotated[Share, Field(gt=0)] = 0.5
    """Of the vehicles, for every selection but `all`."""
    mode: Literal["sync", "async"] = "sync"
    """Whether a round waits for its updates."""
    deadline_s: Positive = 0.8
    """How long a synchronous round waits."""
    buffer: AtLeastOne = 10
    """Asynchronous updates are applied so many at a time."""
    radio: bool = True
    """Whether vehicles' updates are work and traffic in the world. If not, they are free and instant."""
    update_bits: Positive | None = None
    """An update's size before compression. By default, 32 bits a weight."""
    train_cycles: NonNegative | None = None
    """A round of local training. By default, 6 for each weight and record in each step."""
    loss_share: Share = 0.0
    """Of updates, lost at random."""
    quantise_bits: Annotated[int, Field(ge=2, le=16), Number] | None = None
    """For each value that is sent."""
    top_share: Annotated[Share, Field(gt=0)] = 1.0
    """Of an update's values, the largest of which are sent."""
    personal: Annotated[tuple[str, ...], Listed] = ()
    """The layers of its model that a vehicle keeps to itself, such as [critic]."""


class Evaluation(Section):
    seeds: Annotated[int, Field(ge=2, le=10_000), Number] = 10
    """Unseen worlds."""
    slots: AtLeastOne = 256
    """In each."""
    tuning_sweeps: Count = 2
    """Over the constants of `greedy`."""


class Export(Section):
    tasks: bool = False
    """Writes every task of the evaluation to tasks.parquet."""
    clients: bool = False
    """Writes what became of each vehicle's update to clients.csv."""
