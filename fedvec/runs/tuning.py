"""Making `greedy` a serious rule: its constants, and the best rule for every other decision."""

from collections.abc import Iterator
from statistics import fmean

from fedvec.config import DECISIONS, KINDS, Config
from fedvec.config.loading import with_overrides
from fedvec.methods.lineup import Lineup
from fedvec.methods.rules import RULES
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
    "distrust_weight": (0.5, 1.0, 2.0, 4.0, 8.0),
    "fixed_units": (1.0, 2.0, 4.0, 8.0),
    "units_per_wait_s": (10.0, 40.0, 100.0, 250.0, 600.0, 1500.0, 4000.0),
    "auction_share": (0.0, 0.25, 0.5, 0.75, 1.0),
}
_READ_BY = {"fixed_units": "fixed", "units_per_wait_s": "backlog", "auction_share": "truthful"}
_WORLDS, _SLOTS, _VEHICLE_SLOTS = 3, 192, 400_000
"""A candidate plays so many worlds and slots: fewer in a large fleet, down to one world of 32."""


def tune_greedy(config: Config, layout: Layout, watcher: Watcher) -> Lineup:
    """Coordinate descent on the cost, in training worlds that are the same for every candidate."""
    first = {kind: "off" if config.methods.of(kind) == "off" else next(iter(RULES[kind])) for kind in KINDS}
    best = Lineup(first | {"vehicle": "greedy"})
    if not config.evaluation.tuning_sweeps:
        return best
    small = with_overrides(
        config, {"methods": {DECISIONS[kind]: best.rules[kind] for kind in KINDS}, "districts": 1}
    )
    if config.fleet.scale > 1 and not config.sites:  # the same density of everything, on less ground
        small = with_overrides(small, {"fleet.scale": 1})
    if small.fleet != config.fleet:
        layout = build_layout(small)
    elif config.districts > 1:
        layout = Layout(small, layout.traffic, layout.homes[layout.nodes("rsu")])
    simulation = Simulation(small, layout, InlineCrew(small, layout, {}), {})
    affordable = max(_VEHICLE_SLOTS // layout.counts["vehicle"], 32)
    seeds = [
        derived_seed(config.seed, Seeds.TUNING, number)
        for number in range(min(_WORLDS, affordable // _SLOTS))
    ]
    costs: dict[str, float] = {}

    def cost(lineup: Lineup) -> float:
        if (key := repr(lineup)) not in costs:
            trials = (
                simulation.trial(lineup, seed, min(_SLOTS, affordable), False)
                for seed in [config.seed, *seeds[1:]]
            )
            costs[key] = fmean(cost_of(trial.tallies) for trial in trials)
        return costs[key]

    knobs = (*GRID, *KINDS[1:])
    watcher.begin("Tuning greedy", config.evaluation.tuning_sweeps * len(knobs))
    for _ in range(config.evaluation.tuning_sweeps):
        for knob in knobs:
            best = min([best, *_alternatives(best, knob)], key=cost)
            watcher.advance()
    return best


def _alternatives(lineup: Lineup, knob: str) -> Iterator[Lineup]:
    """A constant is tried with the rule that reads it. A decision that is `off` stays so."""
    rules = dict(lineup.rules)
    for kind in KINDS[1:]:
        if knob == kind and rules[kind] != "off":
            yield from (lineup._replace(rules=rules | {kind: name}) for name in RULES[kind] if name != "off")
        if (reader := _READ_BY.get(knob, "")) in RULES[kind] and rules[kind] != "off":
            rules[kind] = reader
    for value in GRID.get(knob, ()):
        yield Lineup(rules, lineup.constants._replace(**{knob: value}))
