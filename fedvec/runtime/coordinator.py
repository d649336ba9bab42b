"""The actor that clears every auction and forms every group."""

import numpy as np

from fedvec.arrays import Record
from fedvec.config import Config
from fedvec.groups.matching import form_groups
from fedvec.market.clearing import clear_period
from fedvec.market.rules import Rule, market_rule, vcg
from fedvec.runtime.letters import Post, Stage, Topic, Waiting
from fedvec.runtime.roster import Roster
from fedvec.world.graph_tasks import GROUP
from fedvec.world.settings import settings
from fedvec.world.trade import PURCHASE, SALE, Deals, Orders


class Coordinator:
    """Answers each district as its orders come, so that no district waits for another."""

    def __init__(self, me: int, config: Config, roster: Roster) -> None:
        self._config, self._rule = config, market_rule(config.market.rule)

    def play(self, post: Post, stage: Stage) -> Waiting[None]:
        s, playing = settings(self._config, stage.seed), self._config.districts
        while playing:
            sender, topic, slot, parts = yield
            if topic == Topic.END:
                playing -= 1
            else:
                post.send(sender, Topic.DEALS, slot, *deal(s, Orders(*parts), slot, self._rule))


def deal(s: Record, orders: Orders, slot: int, rule: Rule = vcg) -> Deals:
    """The answer to one district's orders for the market period that starts in `slot`."""
    demands, offers, requests = orders
    deals = Deals(
        np.zeros(len(demands), PURCHASE), np.zeros(len(offers), SALE), np.zeros(len(requests), GROUP)
    )
    clear_period(s, demands, offers, deals.purchases, deals.sales, rule, slot)
    form_groups(s, requests, offers, slot, deals.groups)
    return deals
