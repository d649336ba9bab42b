"""From a scenario or a run file, and KEY=VALUE overrides, to a validated Config."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from fedvec.config import plugins
from fedvec.config.schema import Config
from fedvec.config.yaml_reader import read_yaml
from fedvec.errors import InputError

Overrides = Sequence[str] | Mapping[str, Any]

Settings = TypeVar("Settings", bound=BaseModel)

SCENARIOS = {path.stem: path for path in sorted((Path(__file__).parent / "scenarios").glob("*.yaml"))}
FILE_KEYS = ("mobility.trace", "sites")
MAX_FILE_BYTES = 1 << 17


def load_config(source: str | Path = "city", overrides: Overrides = ()) -> Config:
    """The named scenario or YAML file, with the overrides on top."""
    return with_overrides(Config(), read_keys(source) | parse(overrides))


def with_overrides(config: Settings, overrides: Overrides) -> Settings:
    """A copy of `config` with the given dotted keys changed."""
    tree = config.model_dump()
    known = [key for key, _ in flatten(tree)]
    for key, value in parse(overrides).items():
        if key not in known:
            raise InputError(_unknown(key, known))
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch[section]
        branch[name] = anchored(key, value, Path.cwd())
    try:
        return config.model_validate(tree)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0])) from None


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(), sort_keys=False, default_flow_style=None, width=110)


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested mappings, under dotted keys."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def nearest(word: str, choices: Sequence[str]) -> str:
    return difflib.get_close_matches(word.lower(), choices, n=1, cutoff=0)[0]


yaml.SafeDumper.add_multi_representer(Path, lambda dumper, path: dumper.represent_str(str(path)))


def read_keys(source: str | Path) -> dict[str, Any]:
    """The dotted keys of a scenario or run file. A file's `scenario` key names the one that it builds on."""
    path = SCENARIOS.get(str(source), Path(source))
    if not os.path.isfile(path):
        raise InputError(f"{source} is neither a file nor a scenario ({', '.join(SCENARIOS)})")
    tree = read_mapping(path)
    base = str(tree.pop("scenario", "city"))
    if base not in SCENARIOS:
        raise InputError(f"{path}: scenario must be one of {', '.join(SCENARIOS)}, not {base}")
    return (read_keys(base) if base != "city" else {}) | keys_in(tree, path.parent)


def read_mapping(path: Path) -> dict[Any, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is too large for a run file; a trace goes in mobility.trace={path}")
    try:
        tree = read_yaml(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a YAML run file: {error}") from None
    if not isinstance(tree, dict | None):
        raise InputError(f"{path} must hold keys and values, such as 'rounds: 50'")
    return tree or {}


def keys_in(tree: Mapping[Any, Any], folder: Path) -> dict[str, Any]:
    return {key: anchored(key, value, folder) for key, value in flatten(tree)}


def anchored(key: str, value: Any, folder: Path) -> Any:
    """A value that names a file, with its path taken from `folder`."""
    if key in FILE_KEYS and value:
        return (folder / os.path.expanduser(str(value))).absolute()
    if key in plugins.KEYS and isinstance(value, str) and plugins.file_of(value):
        return os.path.abspath(folder / os.path.expanduser(value))
    return value


def parse(overrides: Overrides) -> dict[str, Any]:
    if isinstance(overrides, Mapping):
        return dict(flatten(overrides))
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not text:
            raise InputError(f"{override!r} is not of the form KEY=VALUE")
        if key in FILE_KEYS or (key in plugins.KEYS and plugins.is_plugin(text)):
            values[key] = None if text == "null" else text
            continue
        try:
            values.update(flatten({key: read_yaml(text)}))
        except ValueError as error:
            raise InputError(f"{key}: cannot read the value {text[:80]!r}: {error}") from None
    return values


def _unknown(key: str, known: list[str]) -> str:
    if inside := [name for name in known if name.startswith(f"{key}.")]:
        return f"{key} is a section, not a key; it holds {', '.join(inside)}"
    same_name = [name for name in known if name.endswith(f".{key}")]
    return f"unknown key {key}; did you mean {nearest(key, same_name or known)}?"


def _explain(error: Any) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{key}={str(error['input'])[:80]}: {reason}" if key else reason
