"""Which method makes each decision."""

from collections.abc import Mapping
from typing import NamedTuple

from fedvec.arrays import Floats
from fedvec.config import DECISIONS, KINDS, Config, Kind
from fedvec.config.loading import nearest
from fedvec.errors import InputError
from fedvec.methods.rules import RULES, Constants

LEARNED = "ppo"


class Lineup(NamedTuple):
    """A kind that has `weights` acts by its policy, and any other by its rule."""

    rules: Mapping[Kind, str]
    constants: Constants = Constants()
    weights: Mapping[Kind, Floats] = {}


def check_methods(config: Config) -> None:
    for kind in KINDS:
        name, known = config.methods.of(kind), [LEARNED, *RULES[kind]]
        if name not in known:
            raise InputError(
                f"methods.{DECISIONS[kind]}={name} is no method; did you mean {nearest(name, known)}? "
                f"The choices are {', '.join(known)}."
            )


def learners(config: Config, counts: Mapping[Kind, int]) -> list[Kind]:
    """The kinds that have agents and a policy to train."""
    return [kind for kind in KINDS if config.methods.of(kind) == LEARNED and counts[kind]]


def own_lineup(config: Config, greedy: Lineup, weights: Mapping[Kind, Floats]) -> Lineup:
    """The run's own methods. The rules among them use the constants tuned for `greedy`."""
    chosen = {kind: name for kind in KINDS if (name := config.methods.of(kind)) != LEARNED}
    return Lineup({**greedy.rules, **chosen}, greedy.constants, weights)


def baselines(greedy: Lineup) -> dict[str, Lineup]:
    """`local` and `random` differ from `greedy` in offloading. Under `local`, RSUs have no need to buy."""
    return {
        "greedy": greedy,
        "local": greedy._replace(rules={**greedy.rules, "vehicle": "local", "rsu": "none"}),
        "random": greedy._replace(rules={**greedy.rules, "vehicle": "random"}),
    }
