"""Finds the columns that a reader wants among a file's headings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedvec.errors import InputError
from fedvec.io.files import file_error

Names = Mapping[str, Sequence[str]]
"""A reader's name for each column, and the headings that files give it, the preferred ones first."""

LONGITUDE = ("longitude", "lon", "long", "lng", "longitude_deg", "lon_deg", "gps_longitude", "gps_lon")
LATITUDE = ("latitude", "lat", "latitude_deg", "lat_deg", "gps_latitude", "gps_lat")

_UNIT = re.compile(r"[(\[]\s*(m|s|deg|degrees|°|utc)\s*[)\]]")


class MissingColumns(InputError):
    """No header names every required column. `found` holds those that the likeliest line names."""

    found: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Columns:
    required: Names
    optional: Names = field(default_factory=dict)
    numeric: tuple[str, ...] = ()
    """Columns that mostly hold plain numbers, which are faster read as such than as text."""
    order: tuple[str, ...] = ()
    """Headings by position, which stand in for the file's own, if it has any."""
    guessed: bool = False
    """Whether `order` is only a custom, and so holds only for a file of just that width with no header."""

    def match(self, header: Sequence[str]) -> dict[str, int]:
        """Where the known columns are. Case, spaces, punctuation and a unit such as (m) do not count."""
        headings = [_plain(cell) for cell in header]
        found = {}
        for name, spellings in {**self.required, **self.optional}.items():
            if present := [plain for plain in map(_plain, spellings) if plain in headings]:
                found[name] = headings.index(present[0])
        return found

    def missing(self, found: Mapping[str, int]) -> list[str]:
        return [name for name in self.required if name not in found]

    def require(self, path: Path, header: Sequence[str], place: str = "") -> dict[str, int]:
        """Like `match`, but every required column must be there, and none may be there twice."""
        found = self.match(header)
        if missing := self.missing(found):
            wanted = ", nor ".join(" or ".join(self.required[name][:2]) for name in missing)
            cause = f"no column named {wanted} in {' '.join(header)[:120]!r}"
            error = MissingColumns(str(file_error(path, cause, place)))
            error.found = frozenset(found)
            raise error
        headings = [_plain(cell) for cell in header]
        for index in found.values():
            if headings.count(headings[index]) > 1:
                raise file_error(
                    path, f"two columns are named {header[index]!r}; remove or rename one", place
                )
        return found


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", _UNIT.sub("", heading.lower()))
