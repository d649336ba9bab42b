"""Federated, differentially private multi-agent training in vehicular edge networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedvec.errors import InputError, RunError

if TYPE_CHECKING:
    from fedvec.runs.evaluation import evaluate
    from fedvec.runs.folder import Run, load
    from fedvec.runs.training import resume, run

__all__ = ["InputError", "Run", "RunError", "evaluate", "load", "resume", "run"]

_HOMES = {
    "run": "training",
    "resume": "training",
    "evaluate": "evaluation",
    "load": "folder",
    "Run": "folder",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import fedvec` and `fedvec --help` stay quick."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fedvec' has no attribute {name!r}")
    return getattr(import_module(f"fedvec.runs.{_HOMES[name]}"), name)
