"""A study file, read and checked."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError

from fedvec.config.loading import SCENARIOS, Overrides, keys_in, nearest, parse, read_keys, read_mapping
from fedvec.config.values import Listed, Number, Section, Seed
from fedvec.errors import InputError

NAMED = Path(__file__).parent / "named"
MAX_SEEDS = 1000
_TRAINING_ONLY = ("rounds", "learning", "privacy", "federation")

Keys = dict[str, Any]


def label(value: object) -> str:
    """A value of a key, or a name, as a table shows it. YAML reads a bare `off` as False."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(label, value))}]"
    return f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split())


_Name = Annotated[str, BeforeValidator(label)]
_Metrics = Annotated[tuple[str, ...], Listed, Field(min_length=1)]


class _SweepFile(Section):
    key: str
    values: list[Any] = Field(min_length=1)
    retrain: bool | None = None
    methods: Annotated[tuple[_Name, ...], Listed] = ()
    keys: Keys = Field(default_factory=dict)
    metrics: _Metrics | None = None


class _StudyFile(Section):
    scenario: str = "city"
    seeds: Any = 5
    keys: Keys = Field(default_factory=dict)
    methods: dict[_Name, Keys | None] = Field(min_length=1)
    reference: _Name | None = None
    metrics: _Metrics = ("cost", "mean_delay_s", "miss_rate", "energy_j")
    target: Annotated[float, Number] | None = None
    sweeps: dict[_Name, _SweepFile] = Field(default_factory=dict)


class _Seeds(Section):
    seeds: list[Seed] = Field(min_length=1, max_length=MAX_SEEDS)


class Point(NamedTuple):
    label: str
    value: Any
    keys: Keys


class Setting(NamedTuple):
    """A sweep, or the base setting, which has no name, no key and one point."""

    name: str
    key: str
    points: list[Point]
    retrain: bool
    methods: tuple[str, ...]
    reference: str
    keys: Keys
    metrics: tuple[str, ...]


class Study(NamedTuple):
    name: str
    seeds: list[int]
    variants: dict[str, Keys]
    target: float | None
    settings: list[Setting]
    """The base setting comes first."""


def named() -> dict[str, Path]:
    return {path.stem: path for path in sorted(NAMED.glob("*.yaml"))}


def load_study(source: str | Path, overrides: Overrides = ()) -> Study:
    """The study of that name or in that file, with the overrides on top of its keys."""
    path = named().get(str(source), Path(source))
    if not os.path.isfile(path):
        raise InputError(f"{source} is neither a file nor a study ({', '.join(named())})")
    tree, given = read_mapping(path), parse(overrides)
    tree |= {key: given.pop(key) for key in ("seeds", "metrics", "reference", "target") if key in given}
    try:
        return _resolved(_validated(tree), path, keys_in(given, Path.cwd()))
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error.errors())}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _validated(tree: dict[Any, Any]) -> _StudyFile:
    if isinstance(names := tree.get("methods"), list):
        if not all(isinstance(name, str | bool) for name in names):
            raise InputError("methods must be a list of names, or 'NAME: {KEY: VALUE}' lines without dashes")
        tree = tree | {"methods": {label(name): {"methods.offloading": label(name)} for name in names}}
    return _StudyFile.model_validate(tree)


def _explain(errors: list[Any]) -> str:
    error = min(errors, key=lambda error: error["type"] != "extra_forbidden")  # a typo also leaves a gap
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ').replace('Input should', 'it should')}"
    known = list((_SweepFile if len(error["loc"]) > 1 else _StudyFile).model_fields)
    return f"unknown key {key}; did you mean {nearest(error['loc'][-1], known)}? Settings go under `keys:`"


def _resolved(file: _StudyFile, path: Path, given: Keys) -> Study:
    folder = path.absolute().parent
    scenario = file.scenario if file.scenario in SCENARIOS else folder / os.path.expanduser(file.scenario)
    shared = read_keys(scenario) | keys_in(file.keys, folder)
    variants = {name: keys_in(keys or {}, folder) for name, keys in file.methods.items()}
    reference = file.reference or ("greedy" if "greedy" in variants else next(iter(variants)))
    _check_names("reference", (reference,), variants)
    base = Setting("", "", [Point("", None, {})], True, (*variants,), reference, shared | given, file.metrics)
    settings = [base]
    for name, sweep in file.sweeps.items():
        methods = tuple(dict.fromkeys(sweep.methods)) or base.methods
        _check_names(f"sweeps.{name}.methods", methods, variants)
        settings.append(
            Setting(
                name=_file_name("sweeps", name),
                key=sweep.key,
                points=_points(name, sweep, folder),
                retrain=_retrains(name, sweep),
                methods=methods,
                reference=reference if reference in methods else methods[0],
                keys=shared | keys_in(sweep.keys, folder) | given,
                metrics=sweep.metrics or file.metrics,
            )
        )
    for metric in (metric for setting in settings for metric in setting.metrics):
        _file_name("metrics", metric)
    own = [*variants.values(), *({sweep.key: None} | sweep.keys for sweep in file.sweeps.values())]
    if any("seed" in keys for keys in own):
        raise InputError("a method or a sweep cannot set seed: all share the study's `seeds`")
    return Study(path.stem, _seeds(file.seeds, base.keys.get("seed", 0)), variants, file.target, settings)


def _seeds(seeds: Any, first: Any) -> list[int]:
    if type(first) is not int:
        raise InputError(f"seed={first}: it should be a whole number")
    if type(seeds) is int and 1 <= seeds <= MAX_SEEDS:
        seeds = list(range(first, first + seeds))
    if not isinstance(seeds, list):
        raise InputError(f"seeds must be a count from 1 to {MAX_SEEDS:,}, or a list such as [1, 2, 3]")
    seeds = _Seeds(seeds=seeds).seeds
    if len(set(seeds)) < len(seeds):
        raise InputError("seeds holds a seed twice, which would narrow the intervals")
    return seeds


def _points(name: str, sweep: _SweepFile, folder: Path) -> list[Point]:
    points = [Point(label(value), value, keys_in({sweep.key: value}, folder)) for value in sweep.values]
    if len({point.label for point in points}) < len(points):
        raise InputError(f"sweeps.{name}.values holds a value twice")
    return points


def _retrains(name: str, sweep: _SweepFile) -> bool:
    section = sweep.key.partition(".")[0]
    if sweep.retrain is None:
        return section in (*_TRAINING_ONLY, "methods")
    if section in _TRAINING_ONLY and not sweep.retrain:
        raise InputError(f"sweeps.{name}: {sweep.key} acts only in training, so it needs retrain: true")
    return sweep.retrain


def _check_names(key: str, names: tuple[str, ...], variants: Mapping[str, Keys]) -> None:
    for name in names:
        if name not in variants:
            raise InputError(f"{key}: {name} is not one of the study's methods ({', '.join(variants)})")


def _file_name(key: str, name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise InputError(f"{key}: {name!r} goes into a file's name, so use letters, digits, '_', '-' and '.'")
    return name
