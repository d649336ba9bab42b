import csv
import html
import io
import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import fedvec
from fedvec.cli.commands import app
from fedvec.runs.report import charts, write_comparison, write_report
from fedvec.runtime import film

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
NAMES = "<script>alert(1)<b>", "=1+1"
PRESS_EVERY_BUTTON = """<script>
(async () => {
  const saved = [];
  let arrived;
  URL.createObjectURL = (blob) => "#" + saved.push(blob.parts.join(""));
  window.Blob = function (parts) { this.parts = parts; };
  HTMLAnchorElement.prototype.click = () => arrived();
  const slider = document.querySelector("#map input"), scenes = [];
  for (const frame of slider ? [0, slider.max] : []) {
    slider.value = frame;
    slider.dispatchEvent(new Event("input"));
    scenes.push(document.querySelector("#map .plot").data.find((trace) => trace.name === "vehicle").x);
  }
  for (const button of document.querySelectorAll(".exports button")) {
    await new Promise((resolve) => { arrived = resolve; button.click(); });
  }
  const titles = [...document.querySelectorAll("figcaption")].map((one) => one.firstChild.data.trim());
  const files = Object.fromEntries(titles.map((title) => [title, saved.splice(0, 2)]));
  const result = document.createElement("pre");
  result.textContent = JSON.stringify({ files, scenes, fetched: performance.getEntriesByType("resource") });
  document.documentElement.replaceChildren(result);
})();
</script>"""


@pytest.fixture(scope="module")
def runs(small, tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")
    keys = {"methods.procurement": "fixed", "market.demand": 2}, {"privacy.epsilon": "inf", "rounds": 1}
    return [fedvec.run("city", small | own, root / name) for name, own in zip(NAMES, keys, strict=True)]


def data(path):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text())[1])


def plots(path):
    return {chart["title"]: chart for section in data(path)["sections"] for chart in section["charts"]}


def browse(path, folder):
    """What each plot exports. The page's security policy makes any request an error in the console."""
    if not CHROMIUM:
        pytest.skip("needs chromium")
    (page := folder / "page.html").write_text(path.read_text() + PRESS_EVERY_BUTTON)
    flags = "headless no-sandbox disable-gpu disable-background-networking enable-logging=stderr dump-dom"
    command = [
        Path(__file__).parents[1] / "loopback-only",
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
    ]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=20000"]
    done = subprocess.run(
        [*command, f"--user-data-dir={folder}/profile", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert [line for line in done.stderr.splitlines() if ":CONSOLE" in line and "chrome://" not in line] == []
    result = json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout, re.S)[1]))
    assert result["fetched"] == []
    result["files"] = {
        title: (ElementTree.fromstring(svg), list(csv.DictReader(io.StringIO(table.lstrip("\ufeff")))))
        for title, (svg, table) in result["files"].items()
    }
    return result


def test_a_report_draws_and_exports_its_runs_numbers(runs, tmp_path):
    run = runs[0]
    shown = browse(run.folder / "report.html", tmp_path)
    files, frames = shown["files"], run.scenes["film"]["frames"]
    assert {"Delay distribution", "Auction prices", "Trust against true type", "Privacy spent"} < set(files)
    assert all(rows and svg.findall(".//{*}path") for svg, rows in files.values())
    for row in files["Cost per task, with 95% intervals"][1]:
        scores = run.summary["policies"][row["policy"]]
        assert [float(row["cost"]), float(row["ci95"])] == pytest.approx(
            [scores["cost"], scores["cost_ci95"]], 1e-5
        )
    assert [float(row["bytes"]) for row in files["Update traffic"][1]] == run.metrics["update_bytes"].tolist()
    assert shown["scenes"] == [[x for x, _ in frames[at]["vehicles"]] for at in (0, -1)]
    assert {"vehicle", "RSU", "UAV", "UGV", "link"} <= {row["what"] for row in files["Map"][1]}


def test_a_comparison_keeps_names_as_text(runs, tmp_path):
    page = write_comparison(runs, tmp_path / "both.html")
    assert NAMES[0] not in page.read_text()
    assert "<td>privacy.epsilon</td><td>4.0</td><td>inf</td>" in page.read_text()
    svg, rows = browse(page, tmp_path)["files"]["Cost per task in training"]
    assert set(NAMES) <= set(svg.itertext())
    assert [row["series"] for row in rows] == [NAMES[0]] * 3 + ["'=1+1"]


def test_the_command_never_writes_over_a_runs_own_report(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders, own = [str(run.folder) for run in runs], runs[0].folder / "report.html"
    before = own.read_bytes()
    assert CliRunner().invoke(app, ["report", *folders]).output == "comparison.html\n"
    for words in [*folders, "--out", own], [folders[1], "--out", own], [*folders, "--out", "summary.json"]:
        assert isinstance(CliRunner().invoke(app, ["report", *map(str, words)]).exception, fedvec.InputError)
    assert own.read_bytes() == before


def test_an_unfinished_run_has_its_curves_and_no_map(runs, tmp_path):
    folder = shutil.copytree(runs[0].folder, tmp_path / NAMES[0])
    (folder / "scenes.json").unlink()
    (folder / "summary.json").write_text(json.dumps(runs[0].summary | {"policies": {}, "finished": False}))
    page = write_report(fedvec.load(folder))
    assert data(page)["film"] is None
    assert "Cost per task in training" in plots(page)
    both = write_comparison([fedvec.load(folder), runs[0]], tmp_path / "both.html")
    assert len({series["name"] for series in plots(both)["Cost per task in training"]["series"]}) == 2


def test_the_film_follows_a_bounded_part_of_the_fleet(small, tmp_path, monkeypatch):
    for name, most in {"FRAMES": 3, "VEHICLES": 10, "NODES": 5}.items():
        monkeypatch.setattr(film, name, most)
    frames = fedvec.run("city", small | {"rounds": 0}, tmp_path).scenes["film"]["frames"]
    assert [(len(frame["vehicles"]), len(frame["nodes"])) for frame in frames] == [(10, 5)] * 3


def test_the_fullest_film_and_a_long_run_stay_under_10_mb(runs, tmp_path):
    folder, scenes = shutil.copytree(runs[0].folder, tmp_path / "large"), runs[0].scenes
    place = [-123_456, -123_456]
    frame = {"time_s": 0.1, "vehicles": [place] * film.VEHICLES, "nodes": [place] * film.NODES}
    frame |= {"links": [place * 2] * film.VEHICLES, "groups": [place * 2] * 5 * film.NODES}
    scenes["film"] |= {"frames": [frame] * film.FRAMES, "sales": [[123.456] * 3] * film.SALES}
    (folder / "scenes.json").write_text(json.dumps(scenes))
    columns = [*runs[0].metrics, "test_accuracy"]
    rows = np.random.default_rng(0).random((5000, len(columns)))
    rows[:, 0] = np.arange(5000) + 1
    np.savetxt(folder / "metrics.csv", rows, "%.9g", ",", header=",".join(columns), comments="")
    page = write_report(fedvec.load(folder))
    assert page.stat().st_size < 10e6
    rounds = plots(page)["Test accuracy"]["series"][0]["x"]
    assert (len(rounds), rounds[0], rounds[-1]) == (charts.MOST_POINTS, 1, 5000)
