import json
import stat

import dp_accounting
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import fedvec
from fedvec.config import KINDS
from fedvec.runs.scores import interval, saving


@pytest.fixture(scope="module")
def done(small, tmp_path_factory):
    return fedvec.run("city", small, tmp_path_factory.mktemp("runs") / "<b>&")


def test_the_folder_holds_what_the_manual_lists(done):
    names = {
        "config.yaml",
        "summary.json",
        "metrics.csv",
        "report.html",
        "models",
        "checkpoint",
        "tensorboard",
        "scenes.json",
    }
    assert {path.name for path in done.folder.iterdir()} == names
    assert set(done.models) == set(done.summary["privacy"]) == set(KINDS)
    assert set(done.summary["policies"]) == {"trained", "greedy", "local", "random"}
    assert done.metrics["round"].tolist() == [1, 2, 3]
    assert stat.S_IMODE((done.folder / "checkpoint").stat().st_mode) == 0o700


def test_agent_steps_count_each_decision_once(done):
    """Every task is one decision, and RSUs and UGVs make one in each of 3 × (16 + 2) periods."""
    assert done.summary["agent_steps"] == done.metrics["created"].sum() + (4 + 6) * 54


def test_tensorboard_has_the_same_curve(done):
    (path,) = (done.folder / "tensorboard").iterdir()
    data, costs = path.read_bytes(), []
    while data:
        size = int.from_bytes(data[:8], "little")
        costs += [
            v.simple_value for v in Event.FromString(data[12 : 12 + size]).summary.value if v.tag == "cost"
        ]
        data = data[16 + size :]
    assert costs == pytest.approx(done.metrics["cost"])


@pytest.mark.parametrize(
    "keys", [{}, {"privacy.epsilon": 0.5, "learning.uav.epochs": 3, "privacy.delta": 1e-7}]
)
def test_another_accountant_recomputes_epsilon_from_the_summary(small, tmp_path, keys):
    run = fedvec.run("city", small | keys | {"rounds": 1}, tmp_path)
    for spent in json.loads((tmp_path / "summary.json").read_text())["privacy"].values():
        accountant = dp_accounting.pld.PLDAccountant()
        for event in spent["events"]:
            assert (event["mechanism"], event["sample_rate"]) == ("gaussian", 1)
            accountant.compose(dp_accounting.GaussianDpEvent(event["noise_multiplier"]), event["steps"])
        assert accountant.get_epsilon(spent["delta"]) == pytest.approx(spent["epsilon"], rel=1e-3)
        assert spent["epsilon"] <= run.config.privacy.epsilon
    assert run.summary["privacy"]["uav"]["events"][0]["steps"] == run.config.learning.uav.epochs


def test_the_released_model_carries_the_noise_that_the_summary_states(small, tmp_path):
    """Two runs that differ only in their noise differ by rate × σ × clip / (trips × √agents) × √2."""
    keys, gaps = small | {"rounds": 1, "evaluation.slots": 1, "federation.radio": False}, []
    for pair in range(5):
        runs = [
            fedvec.run("city", keys | {"privacy.noise_seed": 2 * pair + n}, tmp_path / f"{pair}{n}")
            for n in (0, 1)
        ]
        for kind in KINDS:
            sigma = runs[0].summary["privacy"][kind]["events"][0]["noise_multiplier"]
            scale = (
                getattr(runs[0].config.learning, kind).rate
                * sigma
                / 4
                * np.sqrt(2 / runs[0].summary["fleet"][kind])
            )
            one, other = (run.models[kind] for run in runs)
            gaps += [((one[name] - other[name]) / scale).ravel() for name in one]
    assert np.concatenate(gaps).std() == pytest.approx(1, abs=0.12)


def test_without_a_noise_seed_one_seed_gives_other_weights(small, outcome, done, tmp_path):
    first, second = (
        fedvec.run("city", small | {"privacy.noise_seed": None}, tmp_path / name) for name in "ab"
    )
    for kind in KINDS:
        assert all(
            (first.models[kind][name] != weights).all() for name, weights in second.models[kind].items()
        )
    assert outcome(fedvec.run("city", small, tmp_path / "pinned")) == outcome(done)
    assert "protects no real data" in done.summary["noise"]


def test_eval_repeats_the_runs_results_and_takes_another_world(done):
    before = {path: path.read_bytes() for path in done.folder.rglob("*") if path.is_file()}
    assert fedvec.evaluate(done.folder)["policies"] == done.summary["policies"]
    crowded = fedvec.evaluate(done.folder, ["fleet.vehicles=400"])["policies"]["trained"]
    assert crowded["cost"] > done.summary["policies"]["trained"]["cost"]
    assert before == {path: path.read_bytes() for path in done.folder.rglob("*") if path.is_file()}


def test_no_rounds_evaluate_the_untrained_start(small, done, tmp_path):
    summary = fedvec.run("city", small | {"rounds": 0}, tmp_path).summary
    assert all(own["start"] == own["trained"] for own in summary["objectives"].values())
    assert {spent["epsilon"] for spent in summary["privacy"].values()} == {0}
    assert summary["policies"]["greedy"] == done.summary["policies"]["greedy"]


@pytest.mark.parametrize(
    ("keys", "learners"),
    [
        ({"fleet.uavs": 0, "fleet.ugvs": 0}, {"vehicle", "rsu"}),
        ({"fleet.vehicles": 1, "fleet.rsus": 1, "federation.strategy": "krum"}, set(KINDS)),
        ({"methods.procurement": "backlog", "methods.matching": "off"}, {"vehicle", "ugv"}),
        (
            {"methods": {"offloading": "local", "procurement": "off", "matching": "off", "supply": "off"}},
            set(),
        ),
        ({"mobility.map": "highway", "privacy.epsilon": "inf", "federation.strategy": "median"}, set(KINDS)),
    ],
)
def test_only_kinds_with_agents_and_a_policy_learn(small, tmp_path, keys, learners):
    run = fedvec.run("city", small | keys, tmp_path)
    assert set(run.models) == set(run.summary["privacy"]) == learners
    assert 0 < run.summary["policies"]["trained"]["cost"] < 3


def test_a_replayed_journey_is_accounted_over_all_its_trips(small, tmp_path, fcd_file):
    summary = fedvec.run("city", small | {"mobility.trace": fcd_file}, tmp_path / "run").summary
    spent = summary["privacy"]["vehicle"]
    assert spent["journey"]["trips"] == 12
    assert spent["journey"]["epsilon"] > spent["epsilon"]
    assert list(summary["input_hashes"]) == ["mobility.trace"]


def test_private_training_beats_the_untuned_rules_and_its_own_start(tmp_path):
    keys = {"rounds": 30, "runtime.backend": "inline", "privacy.noise_seed": 0}
    summary = fedvec.run("city", keys | {"evaluation": {"seeds": 3, "tuning_sweeps": 0}}, tmp_path).summary
    assert summary["saving_over_greedy"]["share"] > 0.1
    assert all(own["trained"] > own["start"] for own in summary["objectives"].values())


def test_intervals_agree_with_scipy():
    from scipy import stats

    ours, theirs = [1.0, 2.5, 2.0, 4.0], [2.0, 3.0, 3.5, 4.5]
    low, high = stats.ttest_rel(theirs, ours).confidence_interval()
    assert saving(ours, theirs) == pytest.approx(((high + low) / 2 / 3.25, (high - low) / 2 / 3.25))
    assert interval(ours)[1] == pytest.approx(stats.sem(ours) * stats.t.ppf(0.975, 3))
