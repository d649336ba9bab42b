"""Which method makes each decision."""

from collections.abc import Mapping
from typing import NamedTuple

from fedvec.arrays import Floats
from fedvec.config import KINDS, Config, Kind
from fedvec.methods.catalog import is_learned
from fedvec.methods.rules import Constants


class Lineup(NamedTuple):
    """A kind that has `weights` acts by its policy, and any other by its rule."""

    rules: Mapping[Kind, str]
    constants: Constants = Constants()
    weights: Mapping[Kind, Floats] = {}
    routing: str = "geographic"


def learners(config: Config, counts: Mapping[Kind, int]) -> list[Kind]:
    """The kinds that have agents and a model to train."""
    return [kind for kind in KINDS if (is_learned(config, kind) or supervised(config, kind)) and counts[kind]]


def supervised(config: Config, kind: Kind) -> bool:
    return kind == "vehicle" and config.task.model is not None


def own_lineup(config: Config, greedy: Lineup, weights: Mapping[Kind, Floats]) -> Lineup:
    """The run's own methods. Its rules use the tuned constants, and `greedy` is any decision's best rule."""
    chosen = {kind: config.methods.of(kind) for kind in KINDS if not is_learned(config, kind)}
    acting = {kind: own for kind, own in weights.items() if kind not in chosen}
    named = {kind: name for kind, name in chosen.items() if name != "greedy"}
    return Lineup({**greedy.rules, **named}, greedy.constants, acting, config.methods.routing)


def baselines(greedy: Lineup) -> dict[str, Lineup]:
    """`local` and `random` differ from `greedy` in offloading and routing. Under `local`, no RSU buys."""
    routing = "off" if greedy.routing == "off" else "random"
    return {
        "greedy": greedy,
        "local": greedy._replace(rules={**greedy.rules, "vehicle": "local", "rsu": "none"}, routing="off"),
        "random": greedy._replace(rules={**greedy.rules, "vehicle": "random"}, routing=routing),
    }
