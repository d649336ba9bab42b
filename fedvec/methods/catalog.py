"""Every method by its name, and a user's own by FILE.py:NAME. Only a learned one brings in torch."""

import inspect
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from fedvec.arrays import Floats
from fedvec.config import DECISIONS, Config, Kind, plugins
from fedvec.config.loading import nearest
from fedvec.errors import InputError
from fedvec.methods import assignment, rules
from fedvec.methods.observation import Observation, named

if TYPE_CHECKING:
    from fedvec.methods.method import Method

LEARNED: dict[Kind, dict[str, str]] = {
    "vehicle": {
        "ppo": "ppo.Offloading",
        "la-trust": "la_trust.LaTrust",
        "copp-ddpg": "copp.CoppDdpg",
        "bop-ddpg": "copp.BopDdpg",
        "hetgnn": "hetgnn.HetGnn",
        "hetgnn-no-attention": "hetgnn.NoAttention",
        "dnn": "hetgnn.Dnn",
        "dqn": "off_policy.Dqn",
        "ddpg": "off_policy.Ddpg",
        "td3": "off_policy.Td3",
        "maddpg": "central.Maddpg",
        "deadline-maddpg": "central.DeadlineMaddpg",
        "ccm": "central.Ccm",
        "mappo": "central.Mappo",
    },
    "rsu": {"ppo": "ppo.Procurement"},
    "uav": {
        "ppo": "ppo.Matching",
        "hierarchical": "hierarchical.Hierarchical",
        "trustgnn": "hierarchical.TrustGnn",
        "sarsa": "group_baselines.Sarsa",
        "fairpg": "group_baselines.FairPg",
    },
    "ugv": {"ppo": "ppo.Supply"},
}


class Rule:
    """A user's fixed rule. It is made anew for each round and trial, in each district."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def decide(self, obs: Observation) -> Any:
        """An action for each row, or for a vehicle just a `Target`. `self.draw(k)` gives [rows, k]."""
        raise NotImplementedError(f"{type(self).__name__} must define decide(obs)")


def fixed_rules(kind: Kind) -> dict[str, rules.Rule]:
    joint = {"solver": assignment.solver, "genetic": assignment.genetic} if kind == "vehicle" else {}
    return {**rules.RULES[kind], **rules.WIDE_RULES.get(kind, {}), **joint}


def is_learned(config: Config, kind: Kind) -> bool:
    name, key = config.methods.of(kind), f"methods.{DECISIONS[kind]}"
    if plugins.is_plugin(name):
        found = plugins.load(key, name)
        if inspect.isclass(found) and issubclass(found, Rule):
            return False
        if inspect.isclass(found) and issubclass(found, import_module("fedvec.methods.method").Method):
            return True
        raise InputError(f"{key}={name} must be a subclass of fedvec.Rule or of fedvec.Method")
    if name not in (known := [*dict.fromkeys([*LEARNED[kind], "greedy", *fixed_rules(kind)])]):
        raise InputError(
            f"{key}={name} is no method; did you mean {nearest(name, known)}? "
            f"The choices are {', '.join(known)} and FILE.py:NAME."
        )
    return name in LEARNED[kind]


def method_class(config: Config, kind: Kind) -> "type[Method]":
    name = config.methods.of(kind)
    if plugins.is_plugin(name):
        return plugins.load(f"methods.{DECISIONS[kind]}", name)
    module, attribute = LEARNED[kind][name].split(".")
    return getattr(import_module(f"fedvec.methods.{module}"), attribute)


def make_method(config: Config, kind: Kind) -> "Method":
    return method_class(config, kind)(config)


def make_model(config: Config, kind: Kind) -> Any:
    """The torch module that a kind trains: its method, or the vehicles' supervised task."""
    if kind == "vehicle" and config.task.model:
        return import_module("fedvec.learning.supervised").make_model(config)
    return make_method(config, kind)


def make_rule(config: Config, kind: Kind, name: str) -> rules.Rule:
    if not plugins.is_plugin(name):
        return fixed_rules(kind)[name]
    own = plugins.load(f"methods.{DECISIONS[kind]}", name)(config)

    def decide(now: rules.Situation) -> Floats:
        own.draw = now.draw
        actions = np.asarray(own.decide(named(config, kind, now.obs)), np.float32)
        if actions.ndim == 1:
            return (
                np.column_stack([actions, np.zeros_like(actions)]) if kind == "vehicle" else actions[:, None]
            )
        return actions

    return decide
