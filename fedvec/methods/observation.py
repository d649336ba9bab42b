"""An observation's columns by name, for NumPy arrays and torch tensors alike."""

from enum import IntEnum
from typing import Any

from fedvec.config import Config, Kind
from fedvec.world import observations as o


class Observation:
    """Each column is an attribute, [...], named as in docs/model.md but in lower case.

    A vehicle's `servers`, and a UAV's `ugvs`, `subtasks` and `pasts`, are observations with one more axis.
    """

    def __init__(self, array: Any, columns: dict[str, int], **parts: "Observation") -> None:
        self.array, self._columns, self._parts = array, columns, parts

    def __len__(self) -> int:
        return len(self.array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._parts:
            return self._parts[name]
        if name == "in_reach" and "ghz" in self._columns:
            return self.ghz > 0
        if name not in self._columns:
            raise AttributeError(
                f"there is no column {name}; there are {', '.join([*self._columns, *self._parts])}"
            )
        return self.array[..., self._columns[name]]


def named(config: Config, kind: Kind, obs: Any) -> Observation:
    def block(first: int, count: int, width: int, columns: type[IntEnum]) -> Observation:
        return Observation(
            obs[..., first : first + count * width].reshape(*obs.shape[:-1], count, width), _names(columns)
        )

    if kind == "vehicle":
        wide = obs.shape[-1] == o.WIDE
        columns = _names(o.Own) | (_names(o.More, o.MORE) if wide else {})
        return Observation(obs, columns, servers=block(o.OWN, o.SERVERS - (not wide), o.SERVER, o.Server))
    if kind != "uav":
        return Observation(obs, _names(o.Buyer if kind == "rsu" else o.Seller))
    view = config.groups.view
    goals, parts = o.FLIGHT + view * o.PARTNER, {"ugvs": block(o.FLIGHT, view, o.PARTNER, o.Partner)}
    if obs.shape[-1] > goals:
        parts["subtasks"] = block(goals, o.SUBTASKS, o.GOAL, o.Goal)
        parts["pasts"] = block(goals + o.SUBTASKS * o.GOAL, view, o.PAST, o.Past)
    return Observation(obs, _names(o.Flight), **parts)


def _names(columns: type[IntEnum], first: int = 0) -> dict[str, int]:
    return {column.name.lower(): first + column for column in columns}
