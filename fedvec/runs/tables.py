"""A run's results as tables of text, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_NAMES = {"vehicle": "vehicles", "rsu": "RSUs", "uav": "UAVs", "ugv": "UGVs"}
_EXTRAS = ("delivery_ratio", "fair_utility", "attack_resistance")


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    notes: list[str]


def tables(summary: Mapping[str, Any]) -> list[Table]:
    found = [_policies(summary)] if summary["policies"] else []
    found += [_learners(summary)] if summary["privacy"] else []
    if found:
        found[-1].notes.extend(spent["note"] for spent in summary["local_privacy"].values())
    return found


def _policies(summary: Mapping[str, Any]) -> Table:
    policies, saving = summary["policies"], summary["saving_over_greedy"]
    rows = [
        [
            name,
            f"{scores['cost']:.4f} ± {scores['cost_ci95']:.4f}",
            f"{scores['mean_delay_s'] * 1e3:.0f} ms",
            f"{scores['p95_delay_s'] * 1e3:.0f} ms",
            f"{scores['miss_rate']:.1%}",
            f"{scores['energy_j'] * 1e3:.1f} mJ",
        ]
        for name, scores in policies.items()
    ]
    verdict = (
        f"Trained costs {abs(saving['share']):.1%} ± {saving['ci95']:.1%} "
        f"{'less' if saving['share'] >= 0 else 'more'} than tuned greedy (paired)."
    )
    extras = [name for name in _EXTRAS if all(name in scores for scores in policies.values())]
    extras = extras if "fair_utility" in extras or "next_hop_accuracy" in policies["greedy"] else []
    rows = [
        row + [f"{scores[name]:.3f}" for name in extras]
        for row, scores in zip(rows, policies.values(), strict=True)
    ]
    notes = [
        verdict,
        *(
            f"Test {name.removeprefix('test_')}: {score:.4f}"
            for name, score in summary.get("task", {}).items()
        ),
    ]
    title = f"Per task, in {len(policies['trained']['costs'])} unseen worlds, with 95% intervals"
    return Table(
        title,
        [
            "policy",
            "cost",
            "mean delay",
            "p95 delay",
            "missed",
            "energy",
            *(name.replace("_", " ") for name in extras),
        ],
        rows,
        notes,
    )


def _learners(summary: Mapping[str, Any]) -> Table:
    rows, notes = [], [f"Noise: {summary['noise'][0].lower()}{summary['noise'][1:]}"]
    for kind, spent in summary["privacy"].items():
        own = summary.get("objectives", {}).get(kind)
        scores = [f"{own['start']:.3f}", f"{own['trained']:.3f}"] if own else ["", ""]
        rows.append(
            [_NAMES[kind], *scores, _epsilon(spent["epsilon"]), f"{spent['delta']:.2g}", spent["unit"]]
        )
        if (journey := spent.get("journey")) and journey["epsilon"] is not None:
            notes.append(
                f"The trace is replayed: one recorded journey is in up to {journey['trips']:,} trips, "
                f"and over them all ε = {_epsilon(journey['epsilon'])}."
            )
        if spent["rounds"] < summary["rounds"]:
            notes.append(
                f"The {_NAMES[kind]} stopped after {spent['rounds']:,} rounds, to keep within the budget."
            )
        if spent["trained_at"] == "edge":
            notes.append(
                f"The edge nodes hold the {_NAMES[kind]}' records and train their model; the unit is theirs."
            )
        if "against_edge" in spent and kind == "vehicle":
            notes.append(
                f"Knowing who took part, ε = {_epsilon(spent['knowing_participants']['epsilon'])}. "
                f"Against their own edge node, ε = {_epsilon(spent['against_edge']['epsilon'])}."
            )
    title = f"Each kind's own objective, and its privacy, after {summary['rounds']:,} rounds"
    return Table(title, ["agents", "untrained", "trained", "ε", "δ", "per"], rows, notes)


def _epsilon(epsilon: float | None) -> str:
    return "∞" if epsilon is None else f"{epsilon:,.2f}"
