"""Writes docs/keys.md and schema.json from the config classes: `python -m fedvec.config.reference`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from fedvec.config.loading import SCENARIOS
from fedvec.config.schema import Config
from fedvec.config.training import Methods

_SUFFIX_UNITS = {
    "cycles_per_bit": "cycles/bit",
    "per_ghz": "1/GHz",
    "per_s": "1/s",
    "per_m": "1/m",
    "_m2": "m²",
    "_mps": "m/s",
    "_bps": "bit/s",
    "_bits": "bit",
    "_hz": "Hz",
    "_db": "dB",
    "_s": "s",
    "_m": "m",
    "_w": "W",
    "_j": "J",
    "_cycles": "cycles",
    "slots": "slots",
}
_OTHER_UNITS = {
    "compute.capacitance": "J/(Hz²·cycle)",
    "cost.delay_weight": "1/s",
    "cost.energy_weight": "1/J",
    "cost.privacy_weight": "1/bit",
    "market.delay_price": "1/s",
}
_LEARNERS = {
    "learning.vehicle": "The vehicles' `ppo`.",
    "learning.rsu": "The RSUs' `ppo`.",
    "learning.uav": "The UAVs' `ppo`.",
    "learning.ugv": "The UGVs' `ppo`.",
    "learning.network": "The other on-policy methods, and your own.",
    "learning.replay": "The off-policy methods.",
    "learning.task": "A supervised task.",
}
_INTRODUCTION = """# Keys

Set a key on the command line, as `fedvec run tasks.rate_hz=2`, or in a run file, nested or with dots. These
are the defaults of `city`; a run file's `scenario:` names another to build on. A default of `[a, b]` is a
uniform draw between the two, and one number fixes it. Counts, shares, prices and costs have no unit.

For completion in an editor, begin a run file with `# yaml-language-server: $schema=PATH/TO/schema.json`.

`python -m fedvec.config.reference` writes this page and the schema from the classes in `fedvec/config/`.
"""


def keys_page() -> str:
    parts = [_INTRODUCTION]
    for path, section in _sections(Config()):
        lines = [f"## {path or 'The run'}", ""]
        if about := _LEARNERS.get(path) or type(section).__doc__:
            lines += [about, ""]
        lines += ["| Key | Unit | Default | Meaning |", "|---|---|---|---|"]
        for name, value in section:
            if not isinstance(value, BaseModel):
                key, schema = f"{path}.{name}".lstrip("."), _field_schema(section, name)
                meaning = schema["description"] + _choices(schema)
                lines.append(f"| `{key}` | {_unit(key)} | `{_spelt(schema['default'])}` | {meaning} |")
        parts.append("\n".join(lines) + "\n")
    return "\n".join(parts)


def run_file_schema() -> dict[str, Any]:
    """A key may be nested, or dotted at any depth, so each is defined once and referred to."""
    definitions: dict[str, Any] = {}
    for path, section in _sections(Config()):
        for name, value in section:
            key = f"{path}.{name}".lstrip(".")
            definitions[key] = {} if isinstance(value, BaseModel) else _field_schema(section, name)
            definitions |= definitions[key].pop("$defs", {})
    keys = [key for key in definitions if key.islower()]

    def mapping(prefix: str) -> dict[str, Any]:
        inside = {
            key.removeprefix(prefix): {"$ref": f"#/$defs/{key}"} for key in keys if key.startswith(prefix)
        }
        return {"type": "object", "additionalProperties": False, "properties": inside}

    top = mapping("")
    top["properties"]["scenario"] = {"description": "The scenario to build on.", "enum": list(SCENARIOS)}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A fedvec run file",
        **top,
        "$defs": {key: schema or mapping(f"{key}.") for key, schema in definitions.items()},
    }


def generated() -> dict[str, str]:
    """Each file's text, by its path in the repository."""
    return {
        "docs/keys.md": keys_page(),
        "schema.json": json.dumps(run_file_schema(), indent=1, ensure_ascii=False) + "\n",
    }


def _sections(section: BaseModel, path: str = "") -> Iterator[tuple[str, BaseModel]]:
    yield path, section
    for name, value in section:
        if isinstance(value, BaseModel):
            yield from _sections(value, f"{path}.{name}".lstrip("."))


def _field_schema(section: BaseModel, name: str) -> dict[str, Any]:
    field = type(section).model_fields[name]
    adapter: TypeAdapter[Any] = TypeAdapter(field.rebuild_annotation())
    default = adapter.dump_python(getattr(section, name), mode="json")
    about = {"description": " ".join((field.description or "").split()), "default": default}
    schema = _as_written(adapter.json_schema())
    if isinstance(section, Methods) and field.annotation is str:  # YAML 1.1 reads a bare `off` as false
        schema = {"anyOf": [schema, {"const": False}]}
    return about | schema


def _as_written(schema: dict[str, Any]) -> dict[str, Any]:
    """Widened to what run files may also say: one item for a list, and `inf` for an unbounded number."""
    if "anyOf" in schema:
        return schema | {"anyOf": [_as_written(part) for part in schema["anyOf"]]}
    item = schema["prefixItems"][0] if "prefixItems" in schema else schema.get("items", {})
    if "type" in item:
        return {"anyOf": [schema, item]}
    if schema.get("type") == "number" and not {"maximum", "exclusiveMaximum"} & schema.keys():
        return {"anyOf": [schema, {"const": "inf"}]}
    return schema


def _choices(schema: dict[str, Any]) -> str:
    names = [name for part in schema.get("anyOf", [schema]) for name in part.get("enum", ())]
    return f" Values: {', '.join(f'`{name}`' for name in names)}." if names else ""


def _unit(key: str) -> str:
    return _OTHER_UNITS.get(key) or next(
        (unit for end, unit in _SUFFIX_UNITS.items() if key.endswith(end)), ""
    )


def _spelt(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, float):
        return f"{value:g}".replace("e+0", "e").replace("e+", "e")
    return value if isinstance(value, str) else json.dumps(value)


if __name__ == "__main__":
    for file, text in generated().items():
        Path(file).write_text(text, "utf-8")
