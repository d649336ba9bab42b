"""What actors say to each other while the world runs, and how they wait for it."""

from collections import defaultdict
from collections.abc import Generator, Mapping
from enum import IntEnum
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from fedvec.arrays import Ints, Records
from fedvec.config import Kind
from fedvec.methods.lineup import Lineup
from fedvec.world import graph_tasks, records, trade
from fedvec.world.parcels import Errand


class Topic(IntEnum):
    OBSERVED = 0  # district to cohort: agents, and their observations end to end
    CHOSEN = 1  # back: their actions
    REWARDS = 2  # district to every cohort, after each trip
    ORDERS = 3  # district to coordinator
    DEALS = 4  # back
    BORDER = 5  # district to each neighbour, every slot: vehicles, and the tasks on board
    END = 6  # district to every cohort and the coordinator


SCHEMA = [
    (np.dtype(np.int64), np.dtype(np.float32)),
    (np.dtype(np.float32),),
    (records.REWARD,),
    (trade.DEMAND, trade.OFFER, graph_tasks.REQUEST),
    (trade.PURCHASE, trade.SALE, graph_tasks.GROUP),
    (records.VEHICLE, records.ENDING),
    (),
]


class Letter(NamedTuple):
    sender: int
    topic: int
    tick: int
    parts: tuple[Records, ...]


class Post(Protocol):
    def send(self, to: int, topic: int, tick: int, *parts: Records) -> None: ...


Result = TypeVar("Result")
Waiting: TypeAlias = Generator[None, Letter, Result]
"""Code that gets its next letter from a `yield`, so that it runs alike over sockets and in one process."""


class Stage(NamedTuple):
    """A stretch of slots that the actors play together: a round of training, or a trial in a new world."""

    seed: int
    slots: range
    lineup: Lineup
    cohort_of: Mapping[Kind, Ints] | None = None
    """In training, the actor that hosts each agent. In a trial, policies take their likeliest action."""
    held_out: bool = False
    recorded: bool = True
    """False while a round waits for its updates."""
    errand: Errand | None = None
    watched: tuple[str, ...] = ()
    """What a trial brings back beside its tally: "tasks", "film"."""

    @property
    def training(self) -> bool:
        return self.cohort_of is not None


class Inbox:
    """Keeps the letters that come early."""

    def __init__(self) -> None:
        self._letters: defaultdict[tuple[int, int], dict[int, tuple[Records, ...]]] = defaultdict(dict)

    def take(self, topic: Topic, tick: int, count: int) -> Waiting[dict[int, tuple[Records, ...]]]:
        """The parts of `count` letters, by sender."""
        while len(self._letters[topic, tick]) < count:
            letter = yield
            self._letters[letter.topic, letter.tick][letter.sender] = letter.parts
        return self._letters.pop((topic, tick))
