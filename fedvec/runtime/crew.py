"""The actors of a run as the driver sees them, and the backend that keeps them in the driver's process."""

import gc
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from fedvec.arrays import Records
from fedvec.config import Config, Kind
from fedvec.runtime.budget import Budget
from fedvec.runtime.letters import Letter, Stage, Waiting
from fedvec.runtime.roster import Role, Roster
from fedvec.world.layout import Layout


class Lost(Exception):
    """An actor died or fell silent. The message says which."""


class Usage(NamedTuple):
    """What the actors that are alive now have used since they started."""

    nodes: int = 1
    actors: Mapping[Role, int] = {}
    nodes_by_role: Mapping[Role, int] = {}
    bytes_sent: int = 0
    bytes_between_nodes: int = 0
    dropped: int = 0
    peak_bytes: int = 0


class Crew(Protocol):
    """`call` and `play` raise `Lost`, after which only `repair` is of use."""

    roster: Roster

    def call(self, method: str, args: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        """Call a method of some actors, each with its own arguments."""

    def play(self, stage: Stage, actors: Sequence[int], kill: Sequence[Role] = ()) -> dict[int, Any]:
        """Have the actors play a stage together. An actor of each role in `kill` dies meanwhile."""

    def repair(self) -> None:
        """Replace the lost actors. Every district then needs its state restored."""

    def usage(self) -> Usage: ...


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Searching for garbage takes a fifth of the time that importing torch and RLlib does."""
    running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


@_collector_paused()
def hire(
    me: int, config: Config, roster: Roster, layout: Layout | None, budgets: Mapping[Kind, Budget]
) -> Any:
    """Make an actor, importing only what its role needs. Only a district needs the layout."""
    role = roster.members[me].role
    match role:
        case "district":
            from fedvec.runtime.district import District

            assert layout is not None
            return District(me, config, roster, layout)
        case "coordinator":
            from fedvec.runtime.coordinator import Coordinator

            return Coordinator(me, config, roster)
        case _:
            from fedvec.runtime.cohort import Cohort

            return Cohort(me, config, roster, budgets)


class InlineCrew:
    """Takes turns between the actors, a letter at a time."""

    def __init__(self, config: Config, layout: Layout, budgets: Mapping[Kind, Budget]) -> None:
        self.roster = Roster(config, layout)
        self._actors = [
            hire(me, config, self.roster, layout, budgets) for me in range(len(self.roster.members))
        ]

    def call(self, method: str, args: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        return {actor: getattr(self._actors[actor], method)(*own) for actor, own in args.items()}

    def play(self, stage: Stage, actors: Sequence[int], kill: Sequence[Role] = ()) -> dict[int, Any]:
        queue: deque[tuple[int, Any]] = deque((actor, None) for actor in actors)
        parts: dict[int, Waiting[Any]] = {
            me: self._actors[me].play(_Outbox(me, queue), stage) for me in actors
        }
        results: dict[int, Any] = {}
        while len(results) < len(actors):
            actor, letter = queue.popleft()
            try:
                parts[actor].send(letter)
            except StopIteration as end:
                results[actor] = end.value
        return results

    def repair(self) -> None:
        """No actor here can be lost."""

    def usage(self) -> Usage:
        return Usage()


class _Outbox:
    def __init__(self, me: int, queue: deque[tuple[int, Any]]) -> None:
        self._me, self._queue = me, queue

    def send(self, to: int, topic: int, tick: int, *parts: Records) -> None:
        self._queue.append((to, Letter(self._me, topic, tick, parts)))
