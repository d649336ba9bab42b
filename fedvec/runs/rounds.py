"""What a run and a study both need of training: the first weights, and each round's figures."""

from functools import partial

from fedvec.arrays import Floats
from fedvec.config import KINDS, Config, Kind
from fedvec.methods.catalog import make_model
from fedvec.runs.scores import Seeds, figures
from fedvec.runtime.simulation import Outcome, Progress, Simulation
from fedvec.world.draws import derived_seed
from fedvec.world.records import DONE


def untrained(config: Config, kind: Kind) -> Floats:
    from fedvec.learning.policy import initial_weights

    return initial_weights(
        partial(make_model, config, kind), derived_seed(config.seed, Seeds.WEIGHTS, KINDS.index(kind))
    )


def round_figures(
    config: Config, simulation: Simulation, progress: Progress, outcome: Outcome
) -> dict[str, float]:
    """The same columns in every round. Updates are those to the vehicles' model."""
    parcels = outcome.parcels
    row = figures(outcome.tallies, every=False) | {
        "simulated_s": progress.slot * config.time.slot_s,
        "updates_sent": len(parcels),
        "updates_used": outcome.used.get("vehicle", 0),
        "lost_updates": int((parcels["outcome"] != DONE).sum()),
        "update_bytes": float(parcels["bits"].sum() / 8),
        "update_joules": float(parcels["energy_j"].sum()),
    }
    return row | (simulation.examine(progress.weights["vehicle"]) if config.task.model else {})
