"""Making `greedy` a serious rule: its constants, and the best rule for every other decision."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from fedvec.config import DECISIONS, KINDS, Config, Kind
from fedvec.config.loading import with_overrides
from fedvec.methods.catalog import is_learned
from fedvec.methods.lineup import Lineup
from fedvec.methods.rules import RULES, WIDE_RULES, Constants
from fedvec.runs.scores import Seeds, cost_of
from fedvec.runs.watcher import Watcher
from fedvec.runtime.crew import InlineCrew
from fedvec.runtime.simulation import Simulation
from fedvec.world.draws import derived_seed
from fedvec.world.layout import Layout, build_layout

GRID = {
    "upload_weight": (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 7.0),
    "local_weight": (0.75, 1.0, 1.25, 1.5, 2.0, 3.0),
    "margin": (0.8, 1.0, 1.15, 1.3, 1.5, 1.8, 2.2),
    "queue_weight": (1.0, 2.0, 3.0, 4.0, 6.0, 9.0),
    "distrust_weight": (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0),
    "fixed_units": (1.0, 2.0, 4.0, 8.0),
    "units_per_wait_s": (10.0, 40.0, 100.0, 250.0, 600.0, 1500.0, 4000.0),
    "auction_share": (0.0, 0.25, 0.5, 0.75, 1.0),
    "privacy_bits": (0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 10.0),
    "cores": (1.0, 2.0, 3.0, 4.0, 8.0),
    "least_trust": (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
}
_READ_BY = {
    "least_trust": "running-average",
    "fixed_units": "fixed",
    "units_per_wait_s": "backlog",
    "auction_share": "truthful",
}
_WORLDS, _SLOTS, _VEHICLE_SLOTS = 3, 192, 400_000
"""A candidate plays so many worlds and slots: fewer in a large fleet, down to one world of 32."""


def untuned(config: Config) -> Lineup:
    """Where tuning starts: the first rule of each decision, and the default constants."""
    first = {kind: "off" if config.methods.of(kind) == "off" else next(iter(RULES[kind])) for kind in KINDS}
    if first["rsu"] == "off" != first["ugv"]:  # nobody buys at auction
        first["ugv"] = "groups"
    return Lineup(
        first | {"vehicle": "greedy"}, routing="off" if config.methods.routing == "off" else "geographic"
    )


def trains_beside_rules(config: Config) -> bool:
    """If not, tuning can wait until training is over."""
    return any(config.methods.of(kind) != "off" and not is_learned(config, kind) for kind in KINDS)


def tune_greedy(config: Config, layout: Layout, watcher: Watcher) -> Lineup:
    """Coordinate descent on the cost, in training worlds that are the same for every candidate."""
    best = untuned(config)
    if not config.evaluation.tuning_sweeps:
        return best
    small = with_overrides(rules_only(config), {"districts": 1})
    choices = {
        kind: [*RULES[kind], *(WIDE_RULES.get(kind, ()) if small.wide_matching else ())] for kind in KINDS[1:]
    }
    if config.fleet.scale > 1 and not config.sites:  # the same density of everything, on less ground
        small = with_overrides(small, {"fleet.scale": 1})
    if small.fleet != config.fleet:
        layout = build_layout(small)
    elif config.districts > 1:
        layout = Layout(small, layout.traffic, layout.homes[layout.nodes("rsu")])
    simulation = Simulation(small, layout, InlineCrew(small, layout, {}), {})
    slots = _SLOTS * config.market.period_slots // 4
    affordable = max(_VEHICLE_SLOTS // layout.counts["vehicle"], 32)
    seeds = [
        derived_seed(config.seed, Seeds.TUNING, number)
        for number in range(min(_WORLDS, affordable // _SLOTS))
    ]
    costs: dict[str, float] = {}

    def cost(lineup: Lineup) -> float:
        if (key := repr(lineup)) not in costs:
            trials = (
                simulation.trial(lineup, seed, min(slots, affordable), False)
                for seed in [config.seed, *seeds[1:]]
            )
            costs[key] = fmean(cost_of(trial.tallies) for trial in trials)
        return costs[key]

    knobs = [knob for knob in (*GRID, *KINDS[1:]) if _matters(config, knob)]
    watcher.begin("Tuning greedy", config.evaluation.tuning_sweeps * len(knobs))
    for _ in range(config.evaluation.tuning_sweeps):
        for knob in knobs:
            best = min([best, *_alternatives(best, knob, choices)], key=cost)
            watcher.advance()
    return best


def rules_only(config: Config) -> Config:
    """The same world with nobody learning, and so all that tuning depends on."""
    rules = {
        name: "off" if config.methods.of(kind) == "off" else "greedy" for kind, name in DECISIONS.items()
    }
    routing = "off" if config.methods.routing == "off" else "geographic"
    cores: Any = ("cores",) * ("cores" in config.methods.allocate)
    blank: Any = Config()
    unused = {
        name: getattr(blank, name)
        for name in ("rounds", "learning", "task", "federation", "export", "tolls", "faults")
    }
    if not config.privacy.position_epsilon:
        unused["privacy"] = blank.privacy
    unused |= {
        "methods": type(config.methods)(**rules | {"offloading": "greedy"}, routing=routing, allocate=cores)
    }
    if config.attack.kind in ("poison", "none"):
        unused["attack"] = type(config.attack)(kind="none")
    return config.model_copy(update=unused | {"runtime": type(config.runtime)(backend="inline")})


def to_json(greedy: Lineup) -> dict[str, Any]:
    rules = {DECISIONS[kind]: name for kind, name in greedy.rules.items()}
    return {"rules": rules | {"routing": greedy.routing}, "constants": greedy.constants._asdict()}


def from_json(stored: dict[str, Any]) -> Lineup:
    rules = {kind: stored["rules"][name] for kind, name in DECISIONS.items()}
    return Lineup(rules, Constants(**stored["constants"]), routing=stored["rules"]["routing"])


def _matters(config: Config, knob: str) -> bool:
    if knob == "privacy_bits":
        return config.cost.privacy_weight > 0
    if knob == "cores":
        return config.compute.price_per_ghz > 0 or "cores" in config.methods.allocate
    return knob in (*_READ_BY, *KINDS) or (config.tasks.rate_hz > 0 and config.tasks.kind == "compute")


def _alternatives(lineup: Lineup, knob: str, choices: dict[Kind, list[str]]) -> Iterator[Lineup]:
    """A constant is tried with the rule that reads it. A decision that is `off` stays so."""
    rules, read = dict(lineup.rules), knob not in _READ_BY
    for kind, names in choices.items():
        if knob == kind and rules[kind] != "off":
            yield from (lineup._replace(rules=rules | {kind: name}) for name in names if name != "off")
        if (reader := _READ_BY.get(knob, "")) in names and rules[kind] != "off":
            rules[kind], read = reader, True
    for value in GRID.get(knob, ()) if read else ():
        yield lineup._replace(rules=rules, constants=lineup.constants._replace(**{knob: value}))
