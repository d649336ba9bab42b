"""Settings that cannot go together, and users' code that cannot work, found before anything starts."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

import numpy as np

from fedvec.config import DECISIONS, KINDS, Config, Kind, plugins
from fedvec.config.loading import nearest
from fedvec.errors import InputError
from fedvec.federation.robust import ROBUST
from fedvec.federation.selection import Candidates, select, selection_rule
from fedvec.market.rules import market_rule
from fedvec.methods import catalog, routing
from fedvec.methods.lineup import learners
from fedvec.methods.rules import Constants, Situation
from fedvec.runtime.personal import has_personal, personal_weights
from fedvec.world.actions import checked
from fedvec.world.draws import Purpose, uniforms
from fedvec.world.layout import Layout
from fedvec.world.records import REWARD
from fedvec.world.world import Seen, World


def check_choices(config: Config) -> None:
    for kind in KINDS:
        catalog.is_learned(config, kind)
    if (name := config.methods.routing) not in routing.NAMES and not plugins.is_plugin(name):
        raise InputError(
            f"methods.routing={name} is no method; did you mean {nearest(name, list(routing.NAMES))}?"
        )
    market_rule(config.market.rule)
    selection_rule(config.selection)
    for clash, message in _clashes(config):
        if clash:
            raise InputError(message)


def _clashes(config: Config) -> Iterator[tuple[object, str]]:
    federation, privacy, task = config.federation, config.privacy, config.task
    strategy, whole = f"federation.strategy={federation.strategy}", privacy.unit == "vehicle"
    alone = federation.strategy in ("none", "central")
    yield bool(task.model) != bool(task.data), "a supervised task needs both task.model and task.data"
    yield privacy.unit == "example" and not task.model, "privacy.unit=example needs task.model and task.data"
    yield privacy.point_epsilon and not task.model, "privacy.point_epsilon needs task.model and task.data"
    yield (
        task.model and catalog.is_learned(config, "vehicle"),
        "vehicles train task.model in place of a policy: choose a rule, such as methods.offloading=greedy",
    )
    yield (
        task.model and federation.strategy == "central",
        f"for a supervised task, fleet.vehicles=1 stands for {strategy}",
    )
    yield (
        federation.mode == "async" and not federation.radio,
        "federation.mode=async needs federation.radio=true",
    )
    yield (
        federation.strategy == "central"
        and (config.districts > 1 or config.runtime.agents_per_actor or federation.personal),
        f"{strategy} is one learner: it needs districts=1, "
        "and no runtime.agents_per_actor or federation.personal",
    )
    yield privacy.secure_aggregation and not whole, "privacy.secure_aggregation needs privacy.unit=vehicle"
    needs_singles = {
        strategy: federation.strategy in ROBUST,
        "federation.mode=async": federation.mode == "async",
        "federation.topology=flat": federation.topology == "flat",
        "federation.selection=trust": config.selection == "trust",
        "compression": federation.quantise_bits or federation.top_share < 1,
    }
    for setting, chosen in needs_singles.items():
        yield (
            chosen and privacy.secure_aggregation,
            f"{setting} needs single updates, which privacy.secure_aggregation hides",
        )
    yield (
        whole and federation.strategy in ROBUST,
        f"{strategy} needs single updates, but privacy.unit=vehicle noises sums",
    )
    yield (
        whole and (alone or federation.personal),
        "privacy.unit=vehicle protects what edge nodes release, so all of each model must be federated",
    )
    yield (
        whole and config.selection not in ("all", "poisson", "random", "dwell", "fedcs", "power-of-choice"),
        f"federation.selection={config.selection} could judge agents by updates "
        "that privacy.unit=vehicle has not noised yet",
    )
    yield (
        whole and federation.mode == "async",
        "privacy.unit=vehicle needs federation.mode=sync, whose rounds it accounts for",
    )
    if config.runtime.device == "cuda" and config.runtime.nodes == 1:
        import torch

        yield not torch.cuda.is_available(), "runtime.device=cuda, but torch finds no GPU"


def check_plugins(config: Config, layout: Layout) -> None:
    """Try each of the user's methods on what a real world shows it."""
    from fedvec.federation.strategies import build_strategy

    own = [kind for kind in KINDS if plugins.is_plugin(config.methods.of(kind))]
    try:
        build_strategy(config.federation, 1)
        _try_functions(config)
        if any(plugins.is_plugin(attrgetter(key)(config)) for key in plugins.KEYS):
            world = World(config, layout, config.seed)
            seen = world.observe()
            for kind in own:
                _try_method(config, kind, world, seen[kind])
        for kind in learners(config, layout.counts):
            if has_personal(config, kind):
                _check_personal(config, kind)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"A plug-in fails. {plugins.blame(error)}") from None


def _try_functions(config: Config) -> None:
    """Those that a run would otherwise first call in a worker, on two made-up rows."""
    if config.methods.reward:
        plugins.load("methods.reward", config.methods.reward)(np.ones(2, REWARD).view(np.recarray))
    if plugins.is_plugin(config.selection) and (rule := selection_rule(config.selection)):
        counts, reals = np.arange(2), np.array([0.25, 0.75])
        loss = reals if getattr(rule, "needs_loss", False) else None
        select(rule, Candidates(counts, reals, reals, reals, reals, counts, reals, reals, loss, 1, 1.0))


def _check_personal(config: Config, kind: Kind) -> None:
    from fedvec.learning.policy import seeded_policy
    from fedvec.learning.stacking import stackable

    personal_weights(config, kind, 0)
    if catalog.is_learned(config, kind) and not stackable(
        seeded_policy(partial(catalog.make_method, config, kind), 0)
    ):
        raise InputError(
            "agents can keep weights of their own only in a policy whose layers are all nn.Linear"
        )


def _try_method(config: Config, kind: Kind, world: World, seen: Seen) -> None:
    key, name = f"methods.{DECISIONS[kind]}", config.methods.of(kind)
    draw = partial(uniforms, config.seed, Purpose.ACTION)
    if not catalog.is_learned(config, kind):
        actions = catalog.make_rule(config, kind, name)(
            Situation(world.s, Constants(), seen.obs, partial(draw, seen.agents, 0))
        )
        checked(config, kind, actions, len(seen.agents))
        return
    from fedvec.learning.acting import Chooser
    from fedvec.learning.conformance import check_policy
    from fedvec.learning.policy import ReplayPolicy, seeded_policy
    from fedvec.runtime.desks import Desk, EdgeDesk

    forgot = f"{key}={name}: begin its __init__(self, config) with super().__init__(config)"
    try:
        method = seeded_policy(partial(catalog.make_method, config, kind), 0)
    except AttributeError as error:
        if "Module.__init__" in str(error) or error.name in ("config", "features"):
            raise InputError(forgot) from None
        raise
    if "config" not in vars(method):
        raise InputError(forgot)
    if method.kind != kind:
        raise InputError(
            f"{key}={name} is a method for kind = {method.kind!r}; set kind = {kind!r} in its class"
        )
    if (method.home == "agent") == bool(method.seats) or (
        method.seats and (kind != "vehicle" or method.history > 1)
    ):
        raise InputError(
            f"{key}={name}: `seats` goes with a `home` at the edge, for offloading and without `history`"
        )
    if isinstance(method, ReplayPolicy) != (method.section == "replay"):
        raise InputError(f"{key}={name}: a ReplayPolicy, and nothing else, needs section = 'replay'")
    check_policy(method)
    if len(seen.agents):
        desk, agents = (
            (EdgeDesk, np.arange(world.layout.counts["rsu"])) if method.seats else (Desk, seen.agents)
        )
        trial = desk(
            method, Chooser(method), lambda ids, slot: draw(ids, slot, method.draws), agents, range(1), 1
        )
        checked(config, kind, trial.answer(seen.agents, 0, seen.obs), len(seen.agents))
