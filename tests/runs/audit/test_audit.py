import json
import math

import numpy as np
import pytest
import torch
import typer
from scipy import stats

from fedvec.cli.audit import command
from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.federation import updates
from fedvec.learning import ppo
from fedvec.privacy import accounting, da_ldp, local
from fedvec.privacy.noise import NoiseSource, Protection, new_key
from fedvec.runs.audit import audit, canaries
from fedvec.runs.audit.bounds import gaussian_lower_bound, greatest_rate, least_rate, lower_bound
from fedvec.runtime import secrets

TRIALS = 4000


@pytest.fixture(autouse=True)
def repeatable_keys(monkeypatch):
    """Every key is new, as from the operating system, but the audit's 0.1% of false alarms cannot strike."""
    monkeypatch.setattr("secrets.token_bytes", np.random.default_rng(0).bytes)


def failures(*names, keys=()):
    checks = audit(load_config("city", keys), TRIALS, names)["checks"]
    assert len(checks) == len(names)
    return [check["name"] for check in checks if not check["passed"]]


def test_the_product_passes_and_the_canaries_come_near_the_claim(capsys):
    command(None, TRIALS, as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert result["passed"]
    bounds = {c["name"]: max(c["lower_bound"], c["gaussian_lower_bound"] or 0) for c in result["checks"]}
    for name in ("trip", "trip, standardised advantages", "vehicle", "point, da-ldp", "reward, laplace"):
        assert 1.8 < bounds[name] <= 4, name


def test_a_failed_audit_exits_with_1(capsys):
    with pytest.raises(typer.Exit) as end:
        command(["privacy.noise_seed=1"], 1000, as_json=False)
    assert end.value.exit_code == 1
    assert [line.split("  ")[0] for line in capsys.readouterr().out.splitlines() if "FAILED" in line] == [
        "trip, noise regenerated"
    ]


def test_it_trains_on_runtime_threads_and_gives_torch_its_own_back(monkeypatch):
    before, seen, train = torch.get_num_threads(), [], canaries._train
    monkeypatch.setattr(
        canaries, "_train", lambda *a, **k: seen.append(torch.get_num_threads()) or train(*a, **k)
    )
    audit(load_config("city", [f"runtime.threads={before + 1}"]), 100, ["trip"])
    assert (seen, torch.get_num_threads()) == ([before + 1], before)


def test_no_claim_is_refused():
    with pytest.raises(InputError, match=r"privacy\.epsilon=inf"):
        audit(load_config("city", ["privacy.epsilon=inf"]))


def test_catches_no_clipping(monkeypatch):
    def unclipped(clip_norm, multiplier, noise):
        return Protection(clip_norm * 1e12, multiplier / 1e12, noise)

    monkeypatch.setattr(canaries, "Protection", unclipped)
    monkeypatch.setattr(updates, "clipped", lambda sent, norm: sent)
    names = ["trip", "trip, replayed", "vehicle"]
    assert failures(*names) == names


def test_catches_half_the_noise(monkeypatch):
    normals = NoiseSource.normals
    monkeypatch.setattr(NoiseSource, "normals", lambda *arguments: normals(*arguments) / 2)
    assert failures("trip", "vehicle", "point, da-ldp") == ["trip", "vehicle", "point, da-ldp"]


def test_catches_noise_from_the_seed_only_by_regenerating_it(monkeypatch):
    monkeypatch.setattr(secrets, "noise_source", lambda config, what: NoiseSource(new_key(config.seed), what))
    assert failures("trip", "trip, noise regenerated") == ["trip, noise regenerated"]


def test_catches_noise_that_every_round_reuses(monkeypatch):
    stream = NoiseSource._stream
    monkeypatch.setattr(NoiseSource, "_stream", lambda self, round, step, law: stream(self, 0, step, law))
    assert failures("trip", "trip, noise reused") == ["trip, noise reused"]


def test_catches_a_replay_buffer_that_is_not_sampled(monkeypatch):
    uniforms = NoiseSource.uniforms
    monkeypatch.setattr(NoiseSource, "uniforms", lambda *arguments: uniforms(*arguments) * 0)
    names = ["trip, replayed and sampled"]
    assert failures(*names, keys=["privacy.epsilon=1", "learning.replay.sample_rate=0.05"]) == names


def test_catches_advantages_normalised_over_the_batch(monkeypatch):
    within_trips = ppo.standardised

    def over_all_trips(advantage, mask):
        rows = len(mask), -1
        return within_trips(advantage.reshape(rows), mask.reshape(rows)).reshape(mask.shape)

    monkeypatch.setattr(ppo, "standardised", over_all_trips)
    assert failures("trip", "trip, standardised advantages") == ["trip, standardised advantages"]


@pytest.mark.parametrize("epsilon", [0.1, 2.0])
def test_catches_da_ldp_as_printed(monkeypatch, epsilon):
    """Algorithm 2 with ε_max = 5, held to the ε + ε_max that eq. 28 claims."""

    def printed(points, _, normals):
        sigma = max(10 * math.sqrt(2 * math.log(1.25e5)) / 5, da_ldp.widening(points).max())
        chosen = stats.norm.cdf(normals[1, :, :1]) < 1 / (1 + math.exp(epsilon))
        return points + chosen * min(sigma, 20) * normals[0]

    monkeypatch.setattr(da_ldp, "perturbed", printed)
    assert failures("point, da-ldp", keys=[f"privacy.epsilon={epsilon + 5}"]) == ["point, da-ldp"]


def test_catches_pure_mechanisms_that_spend_double(monkeypatch):
    for name in ("laplace", "randomised_response"):
        honest = getattr(local, name)
        monkeypatch.setattr(local, name, lambda a, b, e, u, honest=honest: honest(a, b, 2 * e, u))
    names = ["point, laplace", "reward, laplace", "action, randomised response"]
    assert failures(*names, keys=["privacy.epsilon=1"]) == names


@pytest.mark.parametrize("hits", [0, 7, 50])
def test_rates_are_clopper_pearson(hits):
    exact = stats.binomtest(hits, 50).proportion_ci(0.9)
    found = least_rate(np.array(hits), 50, 0.05), greatest_rate(np.array(hits), 50, 0.05)
    assert found == pytest.approx((exact.low, exact.high))


def test_bounds_close_in_on_a_known_gaussian_from_below():
    rng = np.random.default_rng(0)
    member = rng.random(100_000) < 0.5
    trials = (member + rng.normal(size=len(member))).round(3)[:, None], member, 1e-5, 0.001
    true = accounting.epsilon([(1.0, 1)], 1e-5)
    assert 0.4 * true < lower_bound(*trials) < 0.9 * true < gaussian_lower_bound(*trials) < true


def test_searching_many_useless_values_proves_nothing():
    rng = np.random.default_rng(0)
    trials = rng.normal(size=(400, 2000)), rng.random(400) < 0.5, 1e-5, 0.01
    assert lower_bound(*trials) == gaussian_lower_bound(*trials) == 0
