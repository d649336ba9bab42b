"""The actors of a run, and the agents that each hosts. It does not depend on the nodes that they run on."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from fedvec.arrays import Ints
from fedvec.config import KINDS, Config, Kind, Replay, plugins
from fedvec.methods.lineup import learners
from fedvec.runtime.budget import home_of, learning_of
from fedvec.world.layout import Layout
from fedvec.world.world import first_vehicles

Role = Kind | Literal["district", "coordinator"]


class Member(NamedTuple):
    role: Role
    district: int
    rank: float = 0.0
    """From 0 to below 1: its place among the cohorts of its kind in its district."""
    model: Kind | None = None
    """What a cohort trains. A cohort of RSUs may train the vehicles' model."""

    def __str__(self) -> str:
        if self.role == "coordinator":
            return "the coordinator"
        return (
            f"district {self.district}"
            if self.role == "district"
            else f"a cohort of {'vehicle' if self.role == 'vehicle' else self.role.upper()}s"
        )


class Roster:
    """Actors are numbered districts first, then the coordinator, then the cohorts.

    A kind that follows a rule needs no cohort, except that RSUs' cohorts host the edge nodes.
    """

    def __init__(self, config: Config, layout: Layout) -> None:
        self.districts, self.coordinator = range(config.districts), config.districts
        self.members = [Member("district", number) for number in self.districts] + [Member("coordinator", 0)]
        self.agents = sum(layout.counts.values())
        self.learners = learners(config, layout.counts)
        self.cohorts: dict[Kind, list[int]] = {}
        self.cohort_of: dict[Kind, Ints] = {}
        self.sources = plugins.sources(config)
        self.rsu_districts = layout.links.district[layout.nodes("rsu")]
        self.at_edge = "vehicle" in self.learners and home_of(config, "vehicle") != "agent"
        """Whether the agents that hold the vehicles' model are the RSUs."""
        per_actor = config.runtime.agents_per_actor
        self._settled = "vehicle" not in self.learners or bool(
            per_actor
            or self.at_edge
            or config.task.model
            or isinstance(learning_of(config, "vehicle"), Replay)
        )
        for kind in KINDS:
            if kind == "vehicle" and self.at_edge:
                self._enlist(kind, "rsu", self.rsu_districts, None)
            elif kind == "vehicle" and kind in self.learners:
                self.first_rsus = first_vehicles(config, layout, config.seed)["rsu"].copy()
                self._enlist(kind, kind, layout.links.district[self.first_rsus], per_actor)
            elif kind in self.learners or (kind == "rsu" and self.learners):
                self._enlist(kind, kind, layout.links.district[layout.nodes(kind)], per_actor)

    def hosts(self, vehicle_districts: Ints) -> dict[Kind, Ints]:
        """Each agent's cohort in a round that starts with the vehicles in the given districts.

        Between rounds an agent holds only the global model, so a vehicle joins the cohort of the district
        where it now is. With `agents_per_actor`, or with records to keep, it stays with its actor.
        """
        if self._settled:
            return self.cohort_of
        return self.cohort_of | {"vehicle": np.array(self.cohorts["vehicle"], np.int32)[vehicle_districts]}

    def nearest_cohort(self, kind: Kind, district: int) -> int:
        return min(self.cohorts[kind], key=lambda cohort: abs(self.members[cohort].district - district))

    def _enlist(self, kind: Kind, role: Kind, districts: Ints, per_actor: int | None) -> None:
        first, self.cohort_of[kind] = len(self.members), np.empty(len(districts), np.int32)
        for district in self.districts:
            agents = np.flatnonzero(districts == district)
            if per_actor:
                count = math.ceil(len(agents) / per_actor)
            else:
                count = int(kind == "vehicle" or len(agents) > 0)
            self.cohort_of[kind][agents] = len(self.members) + np.arange(len(agents)) * count // max(
                len(agents), 1
            )
            self.members += [Member(role, district, number / count, kind) for number in range(count)]
        self.cohorts[kind] = list(range(first, len(self.members)))


def by_owner(owners: Ints) -> Iterator[tuple[int, Ints | slice]]:
    """Each value in `owners`, in rising order, with the rows that hold it."""
    if len(owners) and (owners == owners[0]).all():
        yield int(owners[0]), slice(None)
    elif len(owners):
        order = owners.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            yield int(owners[rows[0]]), rows
