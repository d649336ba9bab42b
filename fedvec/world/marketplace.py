"""A district's market period: RSUs, UAVs and UGVs observe and order, and the deals take effect."""

from collections.abc import Mapping

import numpy as np

from fedvec.arrays import Bools, Floats, Ints, Record, Records
from fedvec.config import KINDS, Config, Kind
from fedvec.world import graph_tasks, group_work, trade
from fedvec.world.actions import checked
from fedvec.world.layout import Layout
from fedvec.world.observations import SUBTASKS, features
from fedvec.world.outcomes import Books
from fedvec.world.trade import Deals, Orders


class Marketplace:
    def __init__(self, config: Config, layout: Layout, s: Record, nodes: Records, own: Bools) -> None:
        self._config, self._layout, self._s, self._nodes = config, layout, s, nodes
        self._kin = {kind: layout.nodes(kind)[own[layout.nodes(kind)]] for kind in KINDS[1:]}
        self._rsus, self._uavs, self._ugvs = self._kin.values()
        self._sellers = np.append(self._ugvs, np.arange(len(layout.homes), len(nodes)))
        self._row_of = np.zeros(len(nodes), np.int32)
        for kin in self._rsus, self._uavs, self._sellers:
            self._row_of[kin] = np.arange(len(kin))
        self._shapes = {kind: (len(kin), features(config, kind)) for kind, kin in self._kin.items()}
        self._agents = {kind: kin - layout.first_node[kind] for kind, kin in self._kin.items()}
        self._wide, self._ends_s = config.wide_matching, np.zeros((len(self._uavs), SUBTASKS))
        self.orders = Orders(
            np.zeros(len(self._rsus), trade.DEMAND),
            np.zeros(len(self._sellers), trade.OFFER),
            np.zeros(len(self._uavs), graph_tasks.REQUEST),
        )
        self.pasts = np.zeros(layout.counts["ugv"] * self._wide, graph_tasks.PAST_JOBS)
        self.room = len(self._rsus) + SUBTASKS * len(self._uavs) + len(self._ugvs)
        """The most rows that `settle` adds to any of the books."""

    def observe(self, slot: int) -> dict[Kind, tuple[Ints, Floats]]:
        s, nodes, in_view, requests = self._s, self._nodes, self._layout.links.ugvs, self.orders.requests
        obs = {kind: np.zeros(shape, np.float32) for kind, shape in self._shapes.items()}
        trade.observe_rsus(s, nodes, self._rsus, self._sellers, self._row_of, obs["rsu"])
        trade.observe_ugvs(nodes, self._ugvs, obs["ugv"])
        graph_tasks.observe_uavs(s, nodes, self._uavs, in_view, slot, requests, obs["uav"])
        if self._wide:
            graph_tasks.observe_pasts(
                s,
                nodes,
                self._uavs,
                in_view,
                self._layout.eavesdroppers,
                self.pasts,
                slot,
                requests,
                obs["uav"],
            )
        return {kind: (agents, obs[kind]) for kind, agents in self._agents.items()}

    def order(self, actions: Mapping[Kind, Floats], tally: Records) -> Orders:
        s, nodes, links = self._s, self._nodes, self._layout.links
        demands, offers, requests = self.orders
        actions = {
            kind: checked(self._config, kind, actions[kind], len(kin)) for kind, kin in self._kin.items()
        }
        demands["units"] = actions["rsu"][:, 0]
        trade.make_offers(s, nodes, self._sellers, links, self._row_of, demands, actions["ugv"], offers)
        graph_tasks.make_requests(s, nodes, self._uavs, links.ugvs, self._row_of, actions["uav"], requests)
        if self._config.methods.matching != "off":
            requests["wanted"] = 1
            tally["created"][0] += len(requests)
        return self.orders

    def settle(self, deals: Deals, free_s: Floats, slot: int, books: Books) -> None:
        s, nodes, uavs, ugvs, layout = self._s, self._nodes, self._uavs, self._ugvs, self._layout
        demands, offers, requests = self.orders
        trade.lease(
            s, nodes, self._rsus, self._sellers, demands, offers, deals.purchases, deals.sales, slot, books
        )
        rewards = books.rewards[books.rewarded[0] :]
        group_work.run_groups(s, nodes, free_s, uavs, ugvs, requests, deals.groups, slot, books, self._ends_s)
        if self._wide and requests["wanted"].any():
            group_work.appraise(
                *(s, nodes, uavs, ugvs, layout.eavesdroppers, self.pasts),
                *(requests, deals.groups, self._ends_s, slot, rewards, books.tally),
            )
            group_work.count_refusals(
                s, nodes, uavs, ugvs, layout.links.ugvs, self._row_of, requests, books.tally
            )
        requests["wanted"] = 0

    def close(self, tally: Records) -> None:
        """Add to a stage's tally what is known only at its end."""
        if self._wide:
            group_work.sum_fair_utility(self._s, self._nodes, self._uavs, tally)
