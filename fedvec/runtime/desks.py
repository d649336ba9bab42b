"""Where a cohort's agents decide, and record their trips: one by one, or by the table at an edge node."""

import math
from collections.abc import Callable

import numpy as np
import torch

from fedvec.arrays import Floats, Ints, Records
from fedvec.learning.acting import Chooser
from fedvec.learning.policy import Policy
from fedvec.learning.trips import Trips
from fedvec.methods.method import Method
from fedvec.world.observations import MORE, More

Draw = Callable[[Ints, int], Floats | None]
"""The uniforms of some agents in a slot: None in a trial."""


class Desk:
    """Fills the trips of the sorted `agents`, who may decide in `slots`, if it is given a number of `trips`.

    A decision counts once its reward has come, so one whose outcome is still open at the end is left out.
    """

    def __init__(
        self, method: Method, chooser: Chooser, draw: Draw, agents: Ints, slots: range, trips: int
    ) -> None:
        self.agents, self._slots, self._recording = agents, slots, bool(trips)
        self._method, self._chooser, self._draw = method, chooser, draw
        self._trip_steps, self._past = method.config.time.trip_slots // slots.step, dict[int, Floats]()
        self._trip = -1
        if trips:
            steps = len(agents), self._steps_held()
            decisions = (*steps, method.seats) if method.seats else steps
            self._steps = Trips(
                obs=np.zeros((*steps, *method.shape), np.float32 if method.seats else np.float16),
                action=np.zeros(
                    (*decisions, method.width),
                    np.int16 if type(method).choose is Policy.choose else np.float32,
                ),
                reward=np.zeros(decisions, np.float32),
                mask=np.zeros(decisions, bool),
            )
            count = steps[1] if method.home == "district" else trips
            cut = len(agents), count, steps[1] // count
            self.trips = Trips._make(array.reshape(*cut, *array.shape[2:]) for array in self._steps)

    def answer(self, agents: Ints, slot: int, obs: Floats) -> Floats:
        step, seen = self._slots.index(slot), self._method.prepare(obs)
        if self._method.history > 1:
            seen = self._with_history(agents, step // self._trip_steps, seen)
        chosen = self._chooser.choose(seen, self._draw(agents, slot), agents)
        if self._recording:
            at = self.agents.searchsorted(agents), step
            self._steps.obs[at] = torch.from_numpy(seen).half().numpy()  # several times NumPy's speed
            self._steps.action[at] = chosen
        return self._method.actions(chosen, obs)

    def rewarded(self, outcomes: Records, rewards: Floats) -> None:
        at = (
            self.agents.searchsorted(outcomes["agent"]),
            (outcomes["slot"] - self._slots.start) // self._slots.step,
        )
        self._steps.reward[at], self._steps.mask[at] = rewards, True

    def _steps_held(self) -> int:
        return len(self._slots)

    def _with_history(self, agents: Ints, trip: int, seen: Floats) -> Floats:
        """Zeros stand for what came before the trip, so that no record is in two."""
        if trip != self._trip:
            self._trip, self._past = trip, {}
        blank = np.zeros(self._method.shape, np.float32)
        windows = np.stack([self._past.get(agent, blank) for agent in agents.tolist()])
        windows = np.concatenate([windows[:, 1:], seen[:, None]], axis=1, dtype=np.float32)
        self._past.update(zip(agents.tolist(), windows, strict=True))
        return windows


class EdgeDesk(Desk):
    """Its agents are a district's RSUs. Each decides for its nearest vehicles, or for all in its turn."""

    def __init__(
        self, method: Method, chooser: Chooser, draw: Draw, agents: Ints, slots: range, trips: int
    ) -> None:
        super().__init__(method, chooser, draw, agents, slots, trips)
        self._seated: dict[int, tuple[Ints, Ints, Ints, int]] = {}

    def answer(self, agents: Ints, slot: int, obs: Floats) -> Floats:
        method, step = self._method, self._slots.index(slot)
        if method.home == "district":
            step, turn = divmod(step, len(self.agents))
            holders, table, seat = np.array([turn]), np.zeros(len(obs), int), np.arange(len(obs))
        else:
            holders, table = np.unique(
                self.agents.searchsorted(obs[:, MORE + More.EDGE]), return_inverse=True
            )
            order = table.argsort(kind="stable")
            seat = np.empty_like(order)
            seat[order] = np.arange(len(order)) - table[order].searchsorted(table[order])

        def spread(rows: Floats) -> Floats:
            tables = np.zeros((len(holders), seat.max() + 1, rows.shape[1]), rows.dtype)
            tables[table, seat] = rows
            return tables

        seen, draws = method.prepare(spread(obs)), self._draw(agents, slot)
        chosen = self._chooser.choose(seen, None if draws is None else spread(draws), self.agents[holders])
        if self._recording:
            at = holders, step, slice(seen.shape[1])
            self._steps.obs[at], self._steps.action[at] = seen[:, : method.seats], chosen[:, : method.seats]
            self._seated[slot] = agents.copy(), holders[table], seat, step
        return method.actions(chosen[table, seat], obs)

    def rewarded(self, outcomes: Records, rewards: Floats) -> None:
        for slot in np.unique(outcomes["slot"]).tolist():
            (agents, holder, seat, step), own = self._seated[slot], np.flatnonzero(outcomes["slot"] == slot)
            rows = agents.searchsorted(outcomes["agent"][own])
            kept = seat[rows] < self._method.seats
            at = holder[rows[kept]], step, seat[rows[kept]]
            self._steps.reward[at], self._steps.mask[at] = rewards[own[kept]], True

    def _steps_held(self) -> int:
        return (
            math.ceil(len(self._slots) / len(self.agents))
            if self._method.home == "district"
            else len(self._slots)
        )
