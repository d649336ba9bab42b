"""A user's own code, named in a key as FILE.py:NAME or as package.module:NAME.

A file's text travels to the workers with the run, so they need no shared disk.
"""

import hashlib
import linecache
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from fedvec.config.kinds import DECISIONS
from fedvec.config.schema import Config
from fedvec.errors import InputError

KEYS = (
    *(f"methods.{name}" for name in (*DECISIONS.values(), "routing", "reward")),
    *("tasks.mix", "radio.path_loss", "market.rule", "federation.selection", "federation.strategy"),
    *("task.model", "task.data"),
)

_received: dict[str, bytes] = {}


def is_plugin(name: str | None) -> bool:
    return name is not None and (":" in name or "." in name)


def file_of(name: str | None) -> str | None:
    path = (name or "").rpartition(":")[0]
    return path if path.endswith(".py") else None


def sources(config: Config) -> dict[str, bytes]:
    """The text of every file that the config names, by its path."""
    return {path: _read(key, path) for key in KEYS if (path := file_of(attrgetter(key)(config)))}


def receive(texts: Mapping[str, bytes]) -> None:
    """From now on, this process takes these texts for those files."""
    _received.update(texts)


def load(key: str, name: str) -> Any:
    """The object that `name`, the value of `key`, stands for."""
    path, attribute = file_of(name), name.rpartition(":")[2]
    if path is None:
        if name.endswith(".py"):
            raise InputError(f"{key}={name} must name something in the file: {Path(name).name}:NAME")
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"{key}={name} cannot be imported: {error}") from None
    module = _module(path, _read(key, path))
    if not hasattr(module, attribute):
        own = [n for n, thing in vars(module).items() if getattr(thing, "__module__", "") == module.__name__]
        raise InputError(f"{key}: {path} has no {attribute}; it defines {', '.join(own) or 'nothing'}")
    return getattr(module, attribute)


def blame(error: Exception) -> str:
    """An exception in a user's code as one line, with the last place in that code that it passed."""
    frames = traceback.walk_tb(error.__traceback__)
    own = [(f, line) for f, line in frames if f.f_globals.get("__name__", "").startswith("fedvec_plugin_")]
    place = f"{own[-1][0].f_code.co_filename}, line {own[-1][1]}: " if own else ""
    return f"{place}{type(error).__name__}: {' '.join(str(error).split())}"


def _read(key: str, path: str) -> bytes:
    try:
        return _received[path] if path in _received else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{key}: cannot read {path}: {error.strerror}") from None


def _module(path: str, text: bytes) -> ModuleType:
    """Each version of a file runs once, so an edit takes effect in a notebook's next run."""
    name = f"fedvec_plugin_{hashlib.sha256(path.encode() + text).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = path
        linecache.checkcache(path)
        try:
            exec(compile(text, path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise InputError(f"{path} cannot be loaded: {blame(error)}") from None
    return sys.modules[name]
