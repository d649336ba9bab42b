import hmac
import math
import struct

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

from fedvec.privacy.noise import NoiseSource, Protection, box_muller, new_key

SOURCE = NoiseSource(new_key(1), "vehicle")


def test_a_key_is_fresh_unless_pinned():
    assert new_key(None) != new_key(None)
    assert new_key(0) == new_key(0) != new_key(1)


def test_no_repr_shows_the_key():
    key = new_key(1)
    shown = repr(Protection(1.0, 1.0, NoiseSource(key, "vehicle")))
    assert repr(key) not in shown and key.hex() not in shown


def test_draws_are_standard_normal_into_the_tails():
    draws = SOURCE.normals(np.arange(200), 0, 0, 10_001)
    assert draws.shape == (200, 10_001) and draws.dtype == np.float32
    assert stats.kstest(draws[:40].ravel(), "norm").pvalue > 0.01
    assert stats.binomtest(int((np.abs(draws) > 4).sum()), draws.size, 2 * stats.norm.sf(4)).pvalue > 0.01


def test_draws_follow_the_stated_construction():
    step_key = hmac.digest(new_key(1), struct.pack(">qq", 3, 2) + b"vehicle", "sha256")
    block = Cipher(algorithms.AES(step_key), modes.ECB()).encryptor().update((7 << 64).to_bytes(16, "big"))
    radial, angular = struct.unpack("<qi", block[:12])
    radius, angle = math.sqrt(-2 * math.log(abs(radial) / 2**63)), math.pi * angular / 2**31
    expected = [radius * math.cos(angle), radius * math.sin(angle)]
    np.testing.assert_allclose(SOURCE.normals(np.array([7]), 3, 2, 2)[0], expected, atol=1e-5)


def test_the_extreme_words_give_finite_draws_out_to_nine_sigma():
    out = np.empty((1, 6), np.float32)
    box_muller(np.array([[0, -(2**63), 2**63 - 1]]), np.zeros((1, 3), np.int32), out)
    np.testing.assert_allclose(out[0], [math.sqrt(128 * math.log(2)), 0, 0, 0, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("size", [1, 37, 9_000])
def test_an_agent_gets_the_same_noise_in_any_company(size):
    agents = np.array([5, 2**40, 0, *range(10, 30)])
    alone = [SOURCE.normals(np.array([agent]), 4, 1, size)[0] for agent in agents]
    np.testing.assert_array_equal(SOURCE.normals(agents, 4, 1, size), alone)


def test_every_argument_gives_independent_noise():
    size, first = 40_000, np.array([0])
    draws = np.concatenate(
        [
            SOURCE.normals(np.array([0, 1]), 0, 0, size),
            SOURCE.normals(first, 1, 0, size),
            SOURCE.normals(first, 0, 1, size),
            NoiseSource(new_key(1), "rsu").normals(first, 0, 0, size),
            NoiseSource(new_key(2), "vehicle").normals(first, 0, 0, size),
        ]
    ).reshape(12, -1)  # the halves of a row share their radii, so they are compared too
    for values in (draws, draws**2):
        assert np.abs(np.corrcoef(values) - np.eye(12)).max() < 4 / math.sqrt(size / 2)


@pytest.mark.parametrize("settings", [(0, 1), (math.nan, 1), (1, -1), (1, math.nan), (math.inf, 1)])
def test_meaningless_protection_is_refused(settings):
    with pytest.raises(ValueError):
        Protection(*settings, SOURCE)


def test_a_short_key_is_refused():
    with pytest.raises(ValueError, match="32 bytes"):
        NoiseSource(b"seed", "vehicle")
