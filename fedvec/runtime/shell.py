"""What runs in a Ray worker: one actor of the roster, and its mailbox."""

import gc
import resource
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray

from fedvec.config import Config, Kind, plugins
from fedvec.runtime.budget import Budget
from fedvec.runtime.crew import hire
from fedvec.runtime.letters import SCHEMA, Stage
from fedvec.runtime.roster import Role, Roster
from fedvec.runtime.transport import Keys, ZmqPost
from fedvec.world.draws import uniforms
from fedvec.world.layout import Layout

_LETTER_BYTES_PER_AGENT_SLOT = 2048
"""More than an observation, a request or a vehicle with a task on board takes."""


class Shell:
    def open(
        self, me: int, host: str, keys: Keys, config: Config, roster: Roster, layout: Layout | None,
        budgets: Mapping[Kind, Budget],
    ) -> str:  # fmt: skip
        """Returns the mailbox's address."""
        plugins.receive(roster.sources)
        self._actor = hire(me, config, roster, layout, budgets)
        uniforms(0, 0, np.arange(1), 0, 1)  # Numba starts now, and not in one actor after another in slot 0
        gc.freeze()  # what the imports made need not be searched for garbage again
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(config.runtime.threads)
        slots = config.time.trip_slots + config.longest_deadline_slots
        max_bytes = 4096 + roster.agents * slots * _LETTER_BYTES_PER_AGENT_SLOT
        self._post = ZmqPost(me, host, SCHEMA, max_bytes, keys, config.runtime.timeout_s)
        return self._post.address

    def connect(self, addresses: Sequence[str], epoch: int) -> None:
        self._post.connect(addresses, epoch)

    def call(self, method: str, args: Sequence[Any]) -> Any:
        return getattr(self._actor, method)(*args)

    def play(self, stage: Stage) -> Any:
        part = self._actor.play(self._post, stage)
        try:
            next(part)
            while True:
                part.send(self._post.receive())
        except StopIteration as end:
            return end.value

    def usage(self) -> dict[str, int]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return self._post.traffic() | {"peak_bytes": peak}

    def close(self) -> None:
        self._post.close()

    @ray.method(concurrency_group="control")
    def ping(self) -> None:
        """Answers even while the actor works."""

    @ray.method(concurrency_group="control")
    def interrupt(self) -> None:
        self._post.interrupt()


def _ray_actor(name: str) -> Any:
    """Actors reserve no CPU: those of a district take turns, so together they keep about one busy."""
    options: dict[str, Any] = {"num_cpus": 0, "concurrency_groups": {"control": 1}}
    return ray.remote(**options)(type(name, (Shell,), {}))


ACTORS: dict[Role, Any] = {
    "vehicle": _ray_actor("VehicleActor"),
    "rsu": _ray_actor("RsuActor"),
    "uav": _ray_actor("UavActor"),
    "ugv": _ray_actor("UgvActor"),
    "district": _ray_actor("DistrictActor"),
    "coordinator": _ray_actor("CoordinatorActor"),
}
