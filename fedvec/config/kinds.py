"""The four kinds of agent, and what each decides."""

from typing import Literal, get_args

Kind = Literal["vehicle", "rsu", "uav", "ugv"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DECISIONS: dict[Kind, str] = {
    "vehicle": "offloading",
    "rsu": "procurement",
    "uav": "matching",
    "ugv": "supply",
}
