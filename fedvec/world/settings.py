"""A Config as one nested record, which kernels read as `s.radio.range_m`."""

import math
from functools import cache
from typing import Any, get_args

import numba
import numpy as np

from fedvec.arrays import Floats, Record
from fedvec.config import Config, plugins
from fedvec.config.world import Place
from fedvec.errors import InputError

SECTIONS = ("time", "tasks", "radio", "compute", "cost", "tolls", "pseudonyms", "attack", "routing", "groups")
LOSS_POINTS, LOSS_POINTS_PER_E = 256, 12
"""A user's path loss is a table over the log of the squared distance, from 1 m to 41 km."""
SPEED_MPS = {"grid": (8.0, 16.7), "highway": (22.0, 39.0)}
THERMAL_NOISE_W_PER_HZ = 10 ** (-204 / 10)
_numba_type = cache(numba.from_dtype)


class Settings:
    """Kernels take it for the record that it wraps, and Python reads it as `s["radio"]["range_m"]`.

    Numba finds a record's bytes at `.data`. NumPy's own describes every field anew each time that it is
    asked, which takes longer than most kernels run.
    """

    def __init__(self, record: Record) -> None:
        self._record = record
        self._numba_type_ = _numba_type(record.dtype)
        self.data = bytearray(record.tobytes())

    def __getitem__(self, name: str) -> Any:
        return self._record[name]


def settings(config: Config, seed: int) -> Record:
    """The numbers of a config, and those that follow from them."""
    radio, demand = config.radio, config.market.demand
    tree: dict[str, Any] = {name: getattr(config, name).model_dump() for name in SECTIONS}
    tree["mobility"] = {"speed_mps": speed_mps(config)}
    tree["tasks"] |= {
        "exponential": config.tasks.size_law == "exponential",
        "data": config.tasks.kind == "data",
        "places": {place: place in config.tasks.places for place in get_args(Place)},
    }
    tree["market"] = config.market.model_dump() | {"demand": -1 if demand is None else demand}
    tree["attack"]["relay_share"] = config.attack.share * (config.attack.kind == "relay")
    tree["groups"]["wide"] = config.wide_matching
    clear, blocked = _path_losses(config)
    tree["radio"] |= {
        "contention": radio.access == "contention",
        "tabulated": radio.path_loss is not None,
        "log_gains": _own_log_gains(config),
        "clear": clear,
        "blocked": blocked,
        "noise_w_per_hz": THERMAL_NOISE_W_PER_HZ * 10 ** (radio.noise_figure_db / 10),
        "free_space_gain": 10 ** (radio.antenna_gain_db / 10)
        * (299_792_458 / (4 * math.pi * radio.carrier_hz)) ** 2,
    }
    tree |= {
        "seed": seed,
        "some_idle": config.fleet.idle_share > 0,
        "bayes": config.trust.model == "bayes",
        "period_s": config.period_s,
        "trust_decay": math.exp(-config.time.slot_s / config.trust.memory_s),
        "cloud_price_per_cycle": cloud_price_per_cycle(config),
    }
    dtype, values = _pack(tree)
    return Settings(np.array(values, dtype)[()])


def speed_mps(config: Config) -> tuple[float, float]:
    return config.mobility.speed_mps or SPEED_MPS[config.mobility.map]


def cloud_price_per_cycle(config: Config) -> float:
    """The auction's reserve price, which rents one cloud core for one period, per cycle."""
    return config.market.reserve_price / (config.compute.cloud_hz * config.period_s)


def _path_losses(config: Config) -> tuple[dict[str, float], dict[str, float]]:
    """With and without line of sight: 3GPP TR 37.885, table 6.2.1-1, or the papers' power law."""
    radio = config.radio
    carrier = math.log10(radio.carrier_hz / 1e9)

    def law(at_1m_db: float, per_decade_db: float, shadow_db: float) -> dict[str, float]:
        """In natural logs, against the log of the squared distance."""
        nepers = math.log(10) / 10
        return {"at_1m": -at_1m_db * nepers, "slope": -per_decade_db / 20, "shadow": shadow_db * nepers}

    match radio.model or ("highway" if config.mobility.map == "highway" else "urban"):
        case "urban":
            return (
                law(38.77 + 18.2 * carrier - radio.antenna_gain_db, 16.7, 3),
                law(36.85 + 18.9 * carrier - radio.antenna_gain_db, 30, 4),
            )
        case "highway":
            only = law(32.4 + 20 * carrier - radio.antenna_gain_db, 20, 3)
        case _:
            only = law(-10 * math.log10(radio.reference_gain), 10 * radio.exponent, 0)
    return only, only


def _own_log_gains(config: Config) -> Floats:
    name, distance_m = config.radio.path_loss, np.exp(np.arange(LOSS_POINTS) / LOSS_POINTS_PER_E / 2)
    if name is None:
        return np.zeros(LOSS_POINTS)
    loss_db = np.asarray(plugins.load("radio.path_loss", name)(distance_m), float)
    if loss_db.shape != distance_m.shape or not np.isfinite(loss_db).all():
        raise InputError(
            f"radio.path_loss={name} must give a finite loss in dB for each distance in an array"
        )
    return (config.radio.antenna_gain_db - loss_db) * math.log(10) / 10


def _pack(value: Any) -> tuple[np.dtype, Any]:
    if isinstance(value, np.ndarray):
        return np.dtype((np.float64, len(value))), value
    if isinstance(value, tuple):
        value = {"low": float(value[0]), "high": float(value[1])}
    if not isinstance(value, dict):
        return np.dtype(np.float64 if isinstance(value, float) else np.int64), value
    fields = {name: _pack(item) for name, item in value.items() if not isinstance(item, str | None)}
    dtype = np.dtype([(name, kind) for name, (kind, _) in fields.items()], align=True)
    return dtype, tuple(item for _, item in fields.values())
