"""`fedvec perturb`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fedvec.cli.options import Json


class _Coordinates(StrEnum):
    auto = "auto"
    metres = "metres"
    degrees = "degrees"


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A LiDAR scan, KITTI poses or a trace.")],
    epsilon: Annotated[float, typer.Option(metavar="E", help="The budget of each point.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file. Gzipped if it ends in .gz.")],
    delta: Annotated[float, typer.Option(help="The δ that goes with it.")] = 1e-5,
    radius: Annotated[float, typer.Option(help="Points within so many metres cannot be told apart.")] = 10.0,
    coordinates: Annotated[_Coordinates, typer.Option(help="A trace's unit.")] = _Coordinates.auto,
    columns: Annotated[str, typer.Option(help="Of a table with no header, such as id,time,lon,lat.")] = "",
    as_json: Json = False,
) -> None:
    """Noise every position in a file with DA-LDP, and keep the file's format."""
    from fedvec.cli.terminal import show
    from fedvec.runs.perturb import perturb, table

    names = [name.strip() for name in columns.strip("[]").split(",")] if columns else []
    result = perturb(file, out, epsilon, delta, radius, coordinates.value, names)
    show(result, [table(result)], as_json)
