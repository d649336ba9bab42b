"""`report.html`: one file that works offline."""

from importlib.resources import files

import jinja2
import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.config.loading import flatten
from fedvec.runs.files import replace_file
from fedvec.runs.folder import REPORT, Run
from fedvec.runs.tables import tables

_CURVES = {
    "cost": "Cost per task",
    "miss_rate": "Share of tasks late or lost",
    "vehicle_objective": "Vehicles' objective",
    "rsu_objective": "RSUs' objective",
    "uav_objective": "UAVs' objective",
    "ugv_objective": "UGVs' objective",
}
_INK = "#1f5fa8"


def write_report(run: Run) -> None:
    summary, metrics, defaults = run.summary, run.metrics, dict(flatten(Config().model_dump()))
    template = jinja2.Template(
        files(__package__).joinpath("report.html.jinja").read_text("utf-8"), autoescape=True
    )
    page = template.render(
        name=run.folder.resolve().name,
        summary=summary,
        tables=tables(summary),
        curves=[
            _curve(metrics["round"], metrics[column], title) for column, title in _CURVES.items() if metrics
        ],
        changed={key: value for key, value in flatten(run.config.model_dump()) if value != defaults[key]},
        plotly=get_plotlyjs(),
    )
    replace_file(run.folder / REPORT, page.encode(errors="replace"))


def _curve(rounds: Floats, values: Floats, title: str) -> str:
    line = go.Scatter(
        x=rounds, y=values, mode="lines" if len(rounds) > 1 else "markers", line_color=_INK, name=""
    )
    figure = go.Figure(line).update_layout(
        title={"text": title, "font_size": 15, "x": 0.02},
        xaxis_title="round",
        template="simple_white",
        height=270,
        margin={"l": 55, "r": 15, "t": 40, "b": 45},
    )
    settings = {"displaylogo": False, "toImageButtonOptions": {"format": "svg", "filename": title}}
    return figure.to_html(full_html=False, include_plotlyjs=False, config=settings)
