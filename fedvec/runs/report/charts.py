"""The numbers of each plot in a report, as plain data that page.js draws and exports."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from fedvec.arrays import Floats
from fedvec.world.records import BLACKHOLE, HONEST, ON_OFF, RSU_KIND, SLOW, UAV_KIND, UGV_KIND

Chart = dict[str, Any]
Series = dict[str, Any]
Metrics = Mapping[str, Floats]

MOST_POINTS = 2000
"""Of one curve. A longer run shows evenly spaced rounds, with its first and last."""

_OWN_VIEW = "The simulator's own view, outside the privacy guarantee, which covers the models."
_AGENTS = {"vehicle": "vehicles", "rsu": "RSUs", "uav": "UAVs", "ugv": "UGVs"}
_NODES = {RSU_KIND: "RSU", UAV_KIND: "UAV", UGV_KIND: "UGV"}
_NATURES = {HONEST: "honest", SLOW: "slow", ON_OFF: "on-off", BLACKHOLE: "blackhole"}
_LEARNING = {
    "cost": ("Cost per task in training", "cost"),
    "miss_rate": ("Tasks late or lost in training", "share"),
    "test_accuracy": ("Test accuracy", "share"),
    "test_loss": ("Test loss", "loss"),
    **{
        f"{kind}_objective": (f"Objective of the {name}", "higher is better")
        for kind, name in _AGENTS.items()
    },
}
_TRAFFIC = {"update_bytes": ("Update traffic", "bytes")}
_UPDATES = {"updates_sent": "sent", "updates_used": "used", "lost_updates": "lost or late"}


def of_run(summary: Mapping[str, Any], metrics: Metrics, scenes: Mapping[str, Any]) -> list[dict[str, Any]]:
    policies, reel = summary["policies"], scenes.get("film", {})
    costs = [_costs(name, {name: scores}) for name, scores in policies.items()]
    spent = [_curve(name, metrics, f"{kind}_epsilon") for kind, name in _AGENTS.items()]
    updates = [_curve(name, metrics, column) for column, name in _UPDATES.items()]
    return _sections(
        results=[
            _chart("Cost per task, with 95% intervals", "policy", "cost", costs),
            _delays(scenes.get("delays", {})),
        ],
        learning=_curves(_LEARNING, {"": metrics}),
        federation=[
            *_curves(_TRAFFIC, {"": metrics}, from_zero=True),
            _chart("Vehicles' updates", "round", "updates", updates, from_zero=True),
            _chart("Privacy spent", "round", "ε", spent, from_zero=True),
        ],
        world=[_prices(reel), _trust(reel)] if reel else [],
    )


def of_runs(
    summaries: Mapping[str, Any], metrics: Mapping[str, Metrics], scenes: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Each argument is by the run's name."""
    costs = [_costs(name, summary["policies"]) for name, summary in summaries.items()]
    delays = {name: own["delays"]["trained"] for name, own in scenes.items() if own}
    more = {
        "lost_updates": ("Updates lost or late", "updates"),
        "vehicle_epsilon": ("Vehicles' privacy spent", "ε"),
    }
    sections = _sections(
        results=[
            _chart("Cost per task, with 95% intervals", "policy", "cost", costs, grouped=True),
            _delays(delays),
        ],
        learning=_curves(_LEARNING, metrics),
        federation=_curves(_TRAFFIC | more, metrics, from_zero=True),
        world=[],
    )
    for chart in chain.from_iterable(section["charts"] for section in sections):
        for series in chart["series"]:
            series["colour"] = list(summaries).index(series["name"])
    return sections


def film(scenes: Mapping[str, Any]) -> dict[str, Any] | None:
    if not (reel := scenes.get("film", {})).get("frames"):
        return None
    return {
        "frames": reel["frames"],
        "kinds": [_NODES[kind] for kind in reel["kinds"]],
        "natures": [_NATURES[nature] for nature in reel["natures"]],
        "note": f"The trained policies in the first unseen world, around one district's centre. {_OWN_VIEW}",
    }


def _sections(**charts: list[Chart]) -> list[dict[str, Any]]:
    headings = {
        "results": ("Results", f"In worlds that training never saw. {_OWN_VIEW}"),
        "learning": ("Learning curves", f"In the training world, where policies still explore. {_OWN_VIEW}"),
        "federation": ("Federation and privacy", "In each round. An infinite ε is not drawn."),
        "world": ("Market and trust", f"In one district of the first unseen world. {_OWN_VIEW}"),
    }
    return [
        {"title": title, "note": note, "charts": drawn}
        for name, (title, note) in headings.items()
        if (drawn := [chart for chart in charts[name] if chart["series"]])
    ]


def _chart(title: str, x: str, y: str, series: list[Series], **options: bool) -> Chart:
    drawn = [own for own in series if any(value is not None for value in own["y"])]
    return {"title": title, "x": x, "y": y, "series": drawn, **options}


def _numbers(values: Any) -> list[float | None]:
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values]


def _curve(name: str, metrics: Metrics, column: str) -> Series:
    rounds, values = (metrics["round"], metrics[column]) if column in metrics else (np.zeros(0), np.zeros(0))
    shown = np.linspace(0, len(rounds) - 1, min(len(rounds), MOST_POINTS)).round().astype(int)
    return {
        "name": name,
        "mark": "line",
        "x": rounds[shown].astype(int).tolist(),
        "y": _numbers(values[shown]),
    }


def _curves(
    columns: Mapping[str, tuple[str, str]], runs: Mapping[str, Metrics], from_zero: bool = False
) -> list[Chart]:
    drawn = []
    for column, (title, unit) in columns.items():
        series = [_curve(name, own, column) for name, own in runs.items()]
        drawn.append(_chart(title, "round", unit, series, from_zero=from_zero))
    return drawn


def _costs(name: str, policies: Mapping[str, Any]) -> Series:
    cost, ci95 = (_numbers(scores[key] for scores in policies.values()) for key in ("cost", "cost_ci95"))
    return {"name": name, "mark": "bar", "x": list(policies), "y": cost, "ci95": ci95}


def _delays(curves: Mapping[str, Any]) -> Chart:
    series = [
        {"name": name, "mark": "line", "x": curve["delay_s"], "y": curve["share"]}
        for name, curve in curves.items()
    ]
    return _chart("Delay distribution", "delay (s)", "share of tasks within it", series, log_x=True)


def _prices(reel: Mapping[str, Any]) -> Chart:
    time_s, bid, paid = np.reshape(reel["sales"], (-1, 3)).T
    series = [
        {"name": name, "mark": "dots", "x": time_s.tolist(), "y": _numbers(prices)}
        for name, prices in (("paid", paid), ("winning bid", bid))
    ]
    return _chart("Auction prices", "time (s)", "price of a unit", series, from_zero=True)


def _trust(reel: Mapping[str, Any]) -> Chart:
    nodes = sorted(zip(reel["natures"], reel["trust"], reel["kinds"], strict=True))
    series = [
        {
            "name": name,
            "mark": "swarm",
            "x": [_NATURES[nature] for nature, _, own in nodes if own == kind],
            "y": _numbers(trust for _, trust, own in nodes if own == kind),
        }
        for kind, name in _NODES.items()
    ]
    return _chart("Trust against true type", "true type", "trust at the end", series, from_zero=True)
