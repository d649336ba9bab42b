"""The actor that clears every auction and forms every group."""

import numpy as np

from fedvec.config import Config
from fedvec.groups.matching import form_groups
from fedvec.market.clearing import clear_period
from fedvec.runtime.letters import Post, Stage, Topic, Waiting
from fedvec.runtime.roster import Roster
from fedvec.world.settings import settings
from fedvec.world.trade import GROUP, PURCHASE, SALE, Deals, Orders


class Coordinator:
    """Answers each district as its orders come, so that no district waits for another."""

    def __init__(self, me: int, config: Config, roster: Roster) -> None:
        self._config, self._s = config, settings(config, 0)

    def play(self, post: Post, stage: Stage) -> Waiting[None]:
        playing = self._config.districts
        while playing:
            letter = yield
            if letter.topic == Topic.END:
                playing -= 1
            else:
                post.send(
                    letter.sender, Topic.DEALS, letter.tick, *self._deal(Orders(*letter.parts), letter.tick)
                )

    def _deal(self, orders: Orders, slot: int) -> Deals:
        demands, offers, requests = orders
        deals = Deals(
            np.zeros(len(demands), PURCHASE), np.zeros(len(offers), SALE), np.zeros(len(requests), GROUP)
        )
        clear_period(self._s, demands, offers, deals.purchases, deals.sales)
        form_groups(self._s, requests, offers, slot // self._config.market.period_slots, deals.groups)
        return deals
