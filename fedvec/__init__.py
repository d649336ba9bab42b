"""Federated, differentially private multi-agent training in vehicular edge networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedvec.errors import InputError, RunError

if TYPE_CHECKING:
    from fedvec import envs
    from fedvec.learning.policy import Head
    from fedvec.methods.catalog import Rule
    from fedvec.methods.method import Method
    from fedvec.runs.evaluation import evaluate
    from fedvec.runs.folder import Run, load
    from fedvec.runs.training import resume, run
    from fedvec.world.observations import Act, Target

__all__ = [
    "Act", "Head", "InputError", "Method", "Rule", "Run", "RunError", "Target", "envs", "evaluate",
    "load", "resume", "run",
]  # fmt: skip

_HOMES = {
    **dict.fromkeys(("run", "resume"), "runs.training"),
    **dict.fromkeys(("load", "Run"), "runs.folder"),
    **dict.fromkeys(("Act", "Target"), "world.observations"),
    "evaluate": "runs.evaluation",
    "Head": "learning.policy",
    "Method": "methods.method",
    "Rule": "methods.catalog",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import fedvec` and `fedvec --help` stay quick."""
    if name == "envs":
        return import_module("fedvec.envs")
    if name not in _HOMES:
        raise AttributeError(f"module 'fedvec' has no attribute {name!r}")
    return getattr(import_module(f"fedvec.{_HOMES[name]}"), name)
