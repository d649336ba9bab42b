"""One model's part of a round: whose updates arrive, and what Flower makes of them."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import NamedTuple

import numpy as np
from flwr.app import Message

from fedvec.arrays import Floats, Ints, Records
from fedvec.config import Config, Kind, Ppo
from fedvec.federation.edge import Terms, Updates
from fedvec.federation.robust import ROBUST
from fedvec.federation.server import Server
from fedvec.federation.updates import update_bits
from fedvec.runtime import transit
from fedvec.runtime.budget import Budget, learning_of, selects
from fedvec.runtime.cohort import Job, Trained
from fedvec.runtime.invitations import Call, Inviter, State
from fedvec.runtime.personal import personal_weights, weights_of
from fedvec.runtime.roster import Roster, by_owner
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import Layout
from fedvec.world.movement import Replay
from fedvec.world.parcels import PARCEL, Errand
from fedvec.world.records import DONE, LOST

_ROUNDING_S = 1e-7
"""Keeps a deadline at the very end of a round inside that round."""


class Plan(NamedTuple):
    """A round's local training."""

    whole: Job
    jobs: dict[int, Job]
    """Each cohort's share of it."""
    parcels: Records


class Concluded(NamedTuple):
    state: State
    parcels: Records
    """What became of each update that ended in this round."""
    used: int
    memories: dict[int, Mapping[str, Records]]


class Course:
    def __init__(
        self, config: Config, layout: Layout, roster: Roster, kind: Kind, budget: Budget, call: Call
    ) -> None:
        self._config, self._roster, self._kind, self._budget, self._call = config, roster, kind, budget, call
        self._federation, self._learning = config.federation, learning_of(config, kind)
        self._selects, self._agents = selects(config, kind), np.arange(len(roster.cohort_of[kind]))
        self._flat = config.federation.topology == "flat"
        self._buffered = self._selects and config.federation.mode == "async"
        self.on_air = self._selects and config.federation.radio
        self._homes = None if kind == "vehicle" and not roster.at_edge else self._agents
        if kind != "vehicle":
            self._homes = layout.home_rsu[layout.nodes(kind)]
        self._served = self._public_weights(layout)
        self._inviter = (
            Inviter(config, len(self._agents), self._served.sum(), call) if self._selects else None
        )

    def start(self, weights: Floats) -> State:
        state: State = {"weights": weights.copy()}
        personal = personal_weights(self._config, self._kind, len(weights))
        if len(personal):
            state |= {"personal": personal, "own": np.tile(weights[personal], (len(self._agents), 1))}
        if self._inviter:
            state |= self._inviter.blank_record()
        return state | (transit.empty(len(weights)) if self._buffered else {})

    def errand(self, state: State, vehicles: Ints) -> Errand:
        federation, learning, time = self._federation, self._learning, self._config.time
        size, deadline_s = len(state["weights"]), federation.deadline_s - _ROUNDING_S
        passes = learning.epochs if isinstance(learning, Ppo) else learning.steps * learning.sample_rate
        records = time.round_slots * getattr(learning, "rounds", 1)
        if self._config.task.model:
            records = import_module("fedvec.learning.supervised").count_examples(self._config) / len(
                self._agents
            )
        cycles = 6 * size * passes * records if federation.train_cycles is None else federation.train_cycles
        if self._buffered:
            deadline_s = transit.MOST_ROUNDS * time.round_slots * time.slot_s
        return Errand(
            vehicles, cycles, update_bits(size - len(state.get("personal", ())), federation), deadline_s
        )

    def invite(self, state: State, round: int, hosts: Ints, present: Ints) -> Ints:
        """The agents that are asked for an update, in order."""
        if not self._inviter:
            return self._agents
        free = np.setdiff1d(present, state["transit_agent"]) if self._buffered else present
        return self._inviter.invite(state, round, hosts, self.errand(state, free))

    def plan(
        self, state: State, round: int, hosts: Ints, invited: Ints, edges: Ints, parcels: Records
    ) -> Plan:
        """`edges` is each vehicle's nearest RSU. `parcels` are the updates whose journey has ended."""
        edges = edges if self._homes is None else self._homes
        parcels = self._with_losses(parcels if self.on_air else self._wired(state, invited, edges), round)
        arrived = parcels[parcels["outcome"] == DONE]
        agents, edges = (invited, invited) if self._buffered else (arrived["vehicle"], arrived["edge"])
        job = self._job(state, round, agents, agents if self._flat else edges)
        shares = {host: hosts[agents] == host for host in self._roster.cohorts[self._kind]}
        jobs = {host: job._replace(agents=agents[own], edges=job.edges[own]) for host, own in shares.items()}
        return Plan(job, jobs, parcels)

    def conclude(self, state: State, hosts: Ints, plan: Plan, results: Mapping[int, Trained]) -> Concluded:
        state, job, round, parcels = dict(state), plan.whole, plan.whole.round, plan.parcels
        trained = {host: results[host] for host in plan.jobs}
        order = np.concatenate([own.agents for own in plan.jobs.values()])
        updates, used = [part.updates for part in trained.values()], len(order)
        if self._buffered:
            ready = transit.advance(
                state, round, parcels, order, updates, self._federation.buffer, self._flat
            )
            updates, used = [ready], len(ready.edges)
        elif job.secure:
            used = int(np.isin(job.edges, np.concatenate([part.edges for part in updates])).sum())
        if "own" in state:
            state["own"] = state["own"].copy()
            state["own"][order] = np.concatenate([part.own for part in trained.values()])
        if self._inviter:
            lengths = np.concatenate([part.lengths for part in trained.values()])
            state |= self._inviter.record(state, round, parcels, order, lengths)
        sigma = 0.0 if job.secure else self._budget.noise_multiplier * job.clip
        if (used or sigma) and self._federation.strategy != "none":  # silence would give a secret sample away
            state |= self._aggregate(state, Terms(self._served, round, sigma), hosts, updates)
        return Concluded(
            state, parcels, used, {host: part.memory for host, part in trained.items() if part.memory}
        )

    def _job(self, state: State, round: int, agents: Ints, edges: Ints) -> Job:
        learning, privacy = self._learning, self._config.privacy
        rounds = min(self._config.rounds, self._budget.rounds)
        rate = learning.rate * (1 - (1 - learning.final_rate_share) * round / max(rounds - 1, 1))
        return Job(
            *(weights_of(state), agents, edges, round, rate, state.get("personal", np.zeros(0, int))),
            singles=self._buffered or self._federation.strategy in ROBUST,
            clip=privacy.update_clip * rate * privacy.clip_norm * (privacy.unit == "vehicle"),
            secure=privacy.secure_aggregation and self._selects,
        )

    def _aggregate(self, state: State, terms: Terms, hosts: Ints, updates: Sequence[Updates]) -> State:
        """Each edge node combines its agents' updates, and Flower aggregates across the edge nodes."""
        host_of = hosts if self._flat else self._roster.cohort_of["rsu"]
        routed: dict[int, list[Updates]] = {host: [] for host in np.unique(host_of).tolist()}
        for edges, sums in updates:
            for host, rows in by_owner(host_of[edges]):
                routed[host].append(Updates(edges[rows], sums[rows]))

        def deliver(batches: dict[int, list[Message]]) -> list[Message]:
            args = {host: (self._kind, messages, routed[host], terms) for host, messages in batches.items()}
            return [reply for replies in self._call("aggregate", args).values() for reply in replies]

        nodes = self._served.nonzero()[0].tolist()
        server = Server(self._federation, state["weights"], nodes, deliver, host_of.tolist().__getitem__)
        server.restore(state)
        server.aggregate(terms.round + 1)
        return server.state()

    def _wired(self, state: State, senders: Ints, edges: Ints) -> Records:
        """Updates that cross no radio, and so all arrive."""
        parcels = np.zeros(len(senders), PARCEL)
        parcels["vehicle"], parcels["edge"] = senders, edges[senders]
        parcels["bits"] = self.errand(state, senders).bits
        return parcels

    def _with_losses(self, parcels: Records, round: int) -> Records:
        parcels = parcels[parcels["vehicle"].argsort(kind="stable")]
        if self._selects and self._federation.loss_share:
            luck = uniforms(self._config.seed, Purpose.LOSS, parcels["vehicle"], round, 1)[:, 0]
            parcels["outcome"][luck < self._federation.loss_share] = LOST
        return parcels

    def _public_weights(self, layout: Layout) -> Floats:
        """The updates that each Flower client expects. Vehicles move, so edge nodes count equal shares."""
        edges, expected = layout.counts["rsu"], float(len(self._agents))
        if self._selects:
            expected = (
                max(layout.traffic.mean_present(), 1) if isinstance(layout.traffic, Replay) else expected
            )
            expected *= 1 if self._config.selection == "all" else self._federation.share
        if self._flat or self._homes is None:
            clients = len(self._agents) if self._flat else edges
            return np.full(clients, expected / clients, np.float32)
        return np.bincount(self._homes, minlength=edges).astype(np.float32)
