"""The actors of a run on Ray: starting them, waiting for them, and replacing those that are lost."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedvec.config import Config, Kind
from fedvec.errors import InputError, RunError
from fedvec.runtime.budget import Budget
from fedvec.runtime.cluster import Node, live_nodes
from fedvec.runtime.crew import Lost, Usage
from fedvec.runtime.letters import Stage
from fedvec.runtime.placement import place
from fedvec.runtime.roster import Role, Roster
from fedvec.runtime.shell import ACTORS
from fedvec.runtime.transport import Keys, Silence
from fedvec.world.layout import Layout

_GPU_SHARE = 0.01
"""Enough for Ray to show a learner a GPU."""
_POLL_S = 1.0
_STALL_S = 5.0
"""A node that answers no ping for this long, and then does, is worth a mention."""
_GRACE_S = 20.0
"""After a loss, an actor that takes longer than this to drop its work is replaced too."""


class RayCrew:
    """The actors start in the background. The first call waits for them."""

    def __init__(
        self, config: Config, layout: Layout, budgets: Mapping[Kind, Budget], recovered: Callable[[str], None]
    ) -> None:
        self.roster = Roster(config, layout)
        self._config, self._budgets, self._recovered = config, budgets, recovered
        self._roster, self._layout, self._keys = ray.put(self.roster), ray.put(layout), Keys.generate()
        self._actors: dict[int, Any] = {}
        self._nodes: dict[int, Node] = {}
        self._addresses: dict[int, ray.ObjectRef] = {}
        self._epoch, self._connected = -1, False
        self._fill(sound=set())

    def call(self, method: str, args: Mapping[int, Sequence[Any]]) -> dict[int, Any]:
        self._connect()
        return self._gather({me: self._actors[me].call.remote(method, own) for me, own in args.items()})

    def play(self, stage: Stage, actors: Sequence[int], kill: Sequence[Role] = ()) -> dict[int, Any]:
        self._connect()
        for role in kill:
            for me in [me for me, member in enumerate(self.roster.members) if member.role == role][-1:]:
                ray.kill(self._actors[me])
        return self._gather({me: self._actors[me].play.remote(stage) for me in actors})

    def repair(self) -> None:
        for actor in self._actors.values():
            actor.interrupt.remote()
        idle = {actor.usage.remote(): me for me, actor in self._actors.items()}
        sound = set()
        for answer in ray.wait(list(idle), num_returns=len(idle), timeout=_GRACE_S)[0]:
            with suppress(RayError):
                ray.get(answer)
                sound.add(idle[answer])
        self._fill(sound)

    def usage(self) -> Usage:
        self._connect()
        totals: Counter[str] = Counter()
        for own in self._gather({me: actor.usage.remote() for me, actor in self._actors.items()}).values():
            totals.update(own)
        roles = [member.role for member in self.roster.members]
        return Usage(
            nodes=len({node.id for node in self._nodes.values()}),
            actors=dict(Counter(roles)),
            nodes_by_role=dict(
                Counter(role for role, _ in {(roles[me], n.id) for me, n in self._nodes.items()})
            ),
            **totals,
        )

    def close(self) -> None:
        """Give the actors a moment to remove their sockets' folders."""
        for actor in self._actors.values():
            actor.interrupt.remote()
        closing = [actor.close.remote() for actor in self._actors.values()]
        ray.wait(closing, num_returns=len(closing), timeout=_POLL_S)
        for actor in self._actors.values():
            ray.kill(actor)

    def _fill(self, sound: set[int]) -> None:
        """Start every actor that is not both sound and on the node where it now belongs."""
        nodes, members = live_nodes(), self.roster.members
        for me, at in enumerate(place(members, self._config.districts, [node.cpus for node in nodes])):
            node, role = nodes[at], members[me].role
            if me in sound and self._nodes[me].id == node.id:
                continue
            if me in self._actors:
                ray.kill(self._actors[me])
            gpus = _GPU_SHARE * (self._config.runtime.device == "cuda" and members[me].model in self._budgets)
            where = NodeAffinitySchedulingStrategy(node.id, False)
            actor = ACTORS[role].options(scheduling_strategy=where, num_gpus=gpus).remote()
            layout = self._layout if role == "district" else None
            self._actors[me], self._nodes[me] = actor, node
            self._addresses[me] = actor.open.remote(
                me, node.host, self._keys, self._config, self._roster, layout, self._budgets
            )
        self._connected = False

    def _connect(self) -> None:
        if not self._connected:
            self._epoch += 1
            addresses = self._gather(self._addresses, starting=True)
            book = [addresses[me] for me in range(len(addresses))]
            self._gather({me: actor.connect.remote(book, self._epoch) for me, actor in self._actors.items()})
            self._connected = True

    def _gather(self, calls: Mapping[int, ray.ObjectRef], starting: bool = False) -> dict[int, Any]:
        """The calls' results. Work may take any time, as long as its actor answers pings."""
        patience_s = self._config.runtime.wait_s if starting else self._config.runtime.timeout_s
        pending, results = {call: me for me, call in calls.items()}, {}
        pings: dict[int, tuple[ray.ObjectRef, float]] = {}
        stalls: dict[str, float] = {}
        while pending:
            for call in ray.wait(list(pending), num_returns=len(pending), timeout=_POLL_S)[0]:
                me = pending.pop(call)
                results[me] = self._result(me, call, pings)
            now = time.monotonic()
            for me, (ping, sent) in list(pings.items()):
                if me in results or ray.wait([ping], timeout=0)[0]:
                    del pings[me]
                elif now - sent > patience_s:
                    raise Lost(f"{self._name(me)} gave no answer for {patience_s:g} s")
                elif now - sent > _STALL_S and not starting and self._nodes[me] != self._nodes[0]:
                    stalls[self._nodes[me].host] = now - sent + _POLL_S
            for me in pending.values():
                pings[me] = pings.get(me) or (self._actors[me].ping.remote(), now)
        for host, seconds in stalls.items():
            self._recovered(f"node {host} was out of reach for about {seconds:.0f} s")
        return {me: results[me] for me in calls}

    def _result(self, me: int, call: ray.ObjectRef, pings: Mapping[int, tuple[ray.ObjectRef, float]]) -> Any:
        """An actor that heard nothing was waiting for the one, if any, that has stopped answering pings."""
        try:
            return ray.get(call)
        except RayTaskError as error:
            if isinstance(error.cause, Silence):
                mute = [other for other, (_, sent) in pings.items() if time.monotonic() - sent > _STALL_S]
                who = f"{self._name(mute[0])} gave no answer" if mute else f"{self._name(me)} heard nothing"
                raise Lost(f"{who} for {self._config.runtime.timeout_s:g} s") from None
            if isinstance(error.cause, InputError | RunError):
                raise error.cause from None
            raise
        except RayError as error:
            node = self._nodes[me]
            if node.id not in {alive.id for alive in live_nodes()}:
                raise Lost(f"node {node.host} died") from error
            raise Lost(f"{self._name(me)} died") from error

    def _name(self, me: int) -> str:
        return f"{self.roster.members[me]} on {self._nodes[me].host}"
