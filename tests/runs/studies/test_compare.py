"""The machinery of studies, over cells whose results are known in closed form."""

import csv
import json
import math
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from scipy import stats
from typer.testing import CliRunner

from fedvec.cli.commands import app
from fedvec.config import plugins
from fedvec.config.loading import load_config, with_overrides
from fedvec.errors import InputError
from fedvec.runs import cells
from fedvec.runs.studies import formats
from fedvec.runs.studies.compare import compare
from fedvec.runs.studies.plan import Plan
from fedvec.runs.studies.results import seconds_to_target
from fedvec.runs.studies.study import load_study, named
from fedvec.runs.studies.work import perform_away
from fedvec.runs.tables import Table

STUDY = {
    "seeds": 3,
    "keys": {"runtime.backend": "inline", "rounds": 4, "fleet.vehicles": 10},
    "methods": {"ppo": {}, "greedy": {"methods.offloading": "greedy"}},
    "metrics": ["cost", "epsilon"],
}
SWEEP = {"key": "fleet.vehicles", "values": [10, 20]}


@pytest.fixture
def calls(monkeypatch):
    """With v vehicles and seed s: greedy costs v + s², untrained 2v, trained among w v + s − w/10."""
    calls = Counter()

    def tune(config):
        calls["tune"] += 1
        return {"vehicles": config.fleet.vehicles}

    def train(config, greedy):
        calls["train"] += 1
        curve = {"cost": [9.0, 6.0, 3.0, 3.0 * config.seed], "simulated_s": [10.0, 20.0, 30.0, 40.0]}
        weights = {"w": np.array([config.fleet.vehicles / 10])}
        return SimpleNamespace(weights=weights, curve=curve, facts={"epsilon": config.privacy.epsilon})

    def judge(config, greedy, weights):
        calls["judge"] += 1
        vehicles = config.fleet.vehicles
        assert greedy == {"vehicles": vehicles}
        if not cells.learns(config):
            return {"cost": vehicles + config.seed**2}
        return {"cost": 2 * vehicles if weights is None else vehicles + config.seed - weights["w"][0]}

    fakes = {
        "tune": tune,
        "train": train,
        "judge": judge,
        "learns": lambda config: config.methods.offloading != "greedy",
        "needs_tuning": lambda config: True,
        "tuning_config": lambda config: load_config("city", {"fleet.vehicles": config.fleet.vehicles}),
    }
    for name, fake in fakes.items():
        monkeypatch.setattr(cells, name, fake)
    monkeypatch.setattr("fedvec.runs.studies.compare.prepare", lambda config, address: None)
    return calls


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("fedvec.runs.studies.plots._plot", lambda *_: None)


@pytest.fixture
def write(tmp_path):
    def write(**changes):
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(STUDY | changes, sort_keys=False))
        return tmp_path / "mine.yaml"

    return write


def by_name(rows):
    return {(row["value"], row["method"], row["metric"]): row for row in rows}


def test_intervals_and_paired_differences_are_scipys(calls, no_plots, write, tmp_path):
    done = compare(write(target=4.0), out=tmp_path / "out")
    rows = by_name(done.summary["rows"])
    ours, greedy = [9, 10, 11], [10, 11, 14]

    cost = rows["", "ppo", "cost"]
    assert cost["mean"] + cost["ci95"] == pytest.approx(stats.ttest_1samp(ours, 0).confidence_interval().high)
    low, high = stats.ttest_rel(ours, greedy).confidence_interval()
    assert (cost["difference"], cost["difference_ci95"]) == pytest.approx(
        ((low + high) / 2, (high - low) / 2)
    )
    assert cost["relative"] == pytest.approx(-5 / 35)
    assert rows["", "ppo", "untrained_cost"]["mean"] == 20
    assert rows["", "ppo", "gain_over_untrained"]["mean"] == 10
    assert ("", "greedy", "epsilon") not in rows
    means = done.tables[0]
    assert means.rows[0][means.columns.index("seconds_to_target")] == "40.00 ± 0.00 (2/3)"
    assert means.rows[1][2:] == [""] * 4


def test_the_target_is_met_by_three_rounds_not_by_one():
    curve = {"cost": [0, 9, 9, 0, 0, 0], "simulated_s": [1, 2, 3, 4, 5, 6]}
    assert seconds_to_target(curve, 3) == 5
    assert math.isnan(seconds_to_target(curve, -1))


def test_a_sweep_trains_once_or_at_each_point_and_shares_cells(calls, write, tmp_path):
    sweeps = {"once": SWEEP, "each": SWEEP | {"retrain": True, "methods": ["ppo"], "metrics": ["cost"]}}
    done = compare(write(sweeps=sweeps, metrics=["cost"]), out=tmp_path / "out")

    found = {name: by_name(sweep["rows"]) for name, sweep in done.summary["sweeps"].items()}
    assert found["once"]["20", "ppo", "cost"]["mean"] == 20
    assert found["each"]["20", "ppo", "cost"]["mean"] == 19
    assert calls == {"tune": 2, "train": 6, "judge": 3 * (3 + 2 + 1)}
    plotted = list(csv.DictReader((done.folder / "sweep-once.csv").read_text().splitlines()))
    assert [(row["fleet.vehicles"], row["mean"]) for row in plotted[::2]] == [("10", "10"), ("20", "20")]
    for name in "sweep-once-cost", "convergence-cost", "convergence-each-cost":
        pdf = (done.folder / f"{name}.pdf").read_bytes()
        assert re.search(rb"MediaBox \[ 0 0 252 ", pdf) and b"/Type3" not in pdf


def test_a_rerun_computes_only_what_is_new_changed_or_damaged(calls, no_plots, write, tmp_path):
    out = tmp_path / "out"

    def rerun(*keys, **changes):
        calls.clear()
        compare(write(**changes), keys, out)
        return dict(calls)

    rerun(sweeps={"old": SWEEP})
    assert rerun(metrics=["cost"], reference="ppo") == {}
    assert not (out / "sweep-old.csv").exists()
    next(out.glob("cells/train-*.safetensors")).write_bytes(b"cut")
    assert rerun() == {"train": 1, "judge": 1}
    assert rerun("seeds=4") == {"train": 1, "judge": 3}
    assert rerun(methods=STUDY["methods"] | {"ppo": {"privacy.epsilon": "inf"}}) == {"train": 3, "judge": 6}
    assert "∞" in (out / "table.md").read_text()


def test_an_interrupted_study_goes_on(calls, no_plots, write, tmp_path):
    class Impatient(SimpleNamespace):
        def advance(self, note):
            if calls.total() == 5:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(write(), out=tmp_path / "out", watcher=Impatient(begin=lambda *_: None))
    assert compare(write(), out=tmp_path / "out").summary["cells"] == {"all": 13, "computed": 8, "missing": 0}


def test_shards_copied_together_give_the_whole(calls, no_plots, write, tmp_path):
    study = write(sweeps={"load": SWEEP})
    whole = compare(study, out=tmp_path / "whole")
    alone = calls.copy()
    calls.clear()
    for index in 1, 2, 3:
        part = compare(study, ["runtime.backend=ray"], tmp_path / str(index), f"{index}/3")
        assert part.summary["cells"]["missing"] > 0
        shutil.copytree(part.folder, tmp_path / "merged", dirs_exist_ok=True)

    merged = compare(study, out=tmp_path / "merged")
    assert (calls["train"], calls["judge"]) == (alone["train"], alone["judge"])
    assert (merged.summary["cells"]["computed"], merged.tables) == (0, whole.tables)


def test_cells_follow_a_files_contents_not_its_path(calls, tmp_path):
    def names(folder, trace, method):
        (folder := tmp_path / folder).mkdir()
        (folder / "t.csv").write_text(trace)
        (folder / "m.py").write_text(method)
        (folder / "s.yaml").write_text("{seeds: 1, keys: {mobility.trace: t.csv}, methods: ['m.py:M']}")
        return {name for name in Plan(load_study(folder / "s.yaml")).cells if not name.startswith("tune")}

    first = names("a", "1", "M = 1")
    assert first == names("b", "1", "M = 1")
    assert first.isdisjoint(names("c", "2", "M = 1") | names("d", "1", "M = 2"))


def test_a_worker_needs_none_of_the_users_files(monkeypatch, tmp_path):
    def judge(config, greedy, weights):
        trace, method = config.mobility.trace, plugins.load("methods.offloading", config.methods.offloading)
        return {"seen": (trace.name, trace.read_bytes(), config.sites.read_bytes(), method)}

    monkeypatch.setattr(cells, "judge", judge)
    (tmp_path / "sites.csv").write_bytes(b"another file of that name")
    files = {"mobility.trace": tmp_path / "t.xml.gz", "sites": tmp_path / "sites.csv"}
    config = with_overrides(load_config(), files | {"methods.offloading": f"{tmp_path}/m.py:M"})
    result = perform_away("judge", config, None, None, {f"{tmp_path}/m.py": b"M = 7"}, b"trace", b"sites")
    assert result.data["seen"] == ("t.xml.gz", b"trace", b"sites", 7)


def test_later_keys_win(calls, write):
    sweep = {"key": "privacy.epsilon", "values": [1], "keys": {"rounds": 9, "fleet.rsus": 3}}
    methods = {"own": {"fleet.uavs": 5, "privacy.epsilon": 2}}
    study = load_study(write(methods=methods, sweeps={"s": sweep}), ["rounds=2", "fleet.uavs=1", "seed=7"])
    config = Plan(study).entries[-1].judging.training.config
    assert (config.rounds, config.fleet.rsus, config.fleet.uavs, config.privacy.epsilon) == (2, 3, 5, 1)
    assert study.seeds == [7, 8, 9]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metric": ["cost"]}, "unknown key metric; did you mean metrics"),
        ({"seeds": 0}, "seeds must be a count"),
        ({"seeds": [1, 1]}, "seed twice"),
        ({"methods": []}, "methods: "),
        ({"methods": [{"a": {}}]}, "without dashes"),
        ({"methods": {"a": {"seed": 1}}}, "cannot set seed"),
        ({"methods": {"a": {"round": 1}}}, "a, seed 0: unknown key round"),
        ({"reference": "best"}, "reference: best is not one"),
        ({"scenario": "nowhere"}, "neither a file nor a scenario"),
        ({"keys": {"sites": "absent.csv"}}, "absent.csv is not a file"),
        ({"sweeps": {"../up": SWEEP}}, "file's name"),
        ({"sweeps": {"s": SWEEP | {"values": [10, -1]}}}, "fleet.vehicles=-1"),
        ({"sweeps": {"s": SWEEP | {"methods": ["dqn"]}}}, "sweeps.s.methods: dqn"),
        ({"sweeps": {"s": {"key": "privacy.epsilon", "values": [1], "retrain": False}}}, "retrain: true"),
        ({"sweeps": {"s": {"key": "cost.privacy_weight", "values": [1]}}}, "retrain: true"),
    ],
)
def test_a_wrong_study_is_refused_before_any_work(calls, write, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        compare(write(**changes), out=tmp_path / "out")
    assert not calls and not (tmp_path / "out").exists()


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", ""])
def test_a_wrong_shard_is_refused(write, shard):
    with pytest.raises(InputError, match="--shard must be I/N"):
        compare(write(), shard=shard)


def test_a_foreign_folder_is_left_alone(calls, no_plots, write, tmp_path):
    with pytest.raises(InputError, match="holds no study"):
        compare(write(), out=tmp_path)
    compare(write(), out=tmp_path / "out")
    with pytest.raises(InputError, match="holds the study mine"):
        compare(shutil.copy(write(), tmp_path / "other.yaml"), out=tmp_path / "out")


def test_names_stay_text():
    table = Table("t", ["method", "mean_delay_s"], [["[a]|<b>_&_50%", "-1 ± 2"]], [])
    assert "| \\[a\\]\\|&lt;b&gt;\\_&amp;\\_50% | -1 ± 2 |" in formats.markdown([table]).decode()
    row = r"{[}a{]}\textbar{}\textless{}b\textgreater{}\_\&\_50\% & $-$1 $\pm$ 2 \\"
    assert row in formats.latex([table]).decode()
    written = formats.spreadsheet(["@a"], [["=1+1", "-1+1", "-3", -2.0, math.nan]])
    assert written == b"'@a\n'=1+1,'-1+1,-3,-2,\n"


def test_the_command_prints_one_object(calls, write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = write(methods={"$\\oops$": {}}, metrics=["cots"], sweeps={"s": SWEEP | {"metrics": "cost"}})
    done = CliRunner().invoke(app, ["compare", str(study), "seeds=1", "--json"], catch_exceptions=False)
    assert json.loads(done.stdout) == json.loads((tmp_path / "runs/mine/results.json").read_text())
    assert "No method has cots; did you mean cost?" in done.stderr


def test_every_named_study_loads():
    assert [load_study(name).name for name in named()] == list(named())
