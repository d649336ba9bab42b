import random

import numpy as np
import pytest

from fedvec.federation import secure  # isort: skip  (first, to turn Flower's telemetry off)
from flwr.common import bytes_to_ndarray
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key
from scipy import stats


def rows(n, size=50):
    return np.random.default_rng(n).uniform(-3, 3, (n, size)).astype(np.float32)


@pytest.fixture
def seen(monkeypatch):
    """The content of every reply that reaches the server's side."""
    contents, pull = [], secure.HostedGrid.pull_messages

    def recording(grid, ids):
        replies = pull(grid, ids)
        contents.extend(reply.content for reply in replies)
        return replies

    monkeypatch.setattr(secure.HostedGrid, "pull_messages", recording)
    return contents


def values(contents, key):
    return [c[RECORD_KEY_CONFIGS][key] for c in contents if key in c[RECORD_KEY_CONFIGS]]


@pytest.mark.parametrize(("n", "dropping"), [(3, []), (4, [1]), (8, [7]), (9, [0, 1, 3, 4, 6, 8])])
def test_the_sum_is_that_of_the_survivors(n, dropping):
    total = secure.secure_sum(rows(n), 3.0, 3, dropping)
    assert total.dtype == np.float32
    np.testing.assert_allclose(total, np.delete(rows(n), dropping, 0).sum(0), atol=1e-5)


@pytest.mark.parametrize(("n", "fewest", "dropping"), [(0, 3, []), (2, 3, []), (5, 5, [2]), (8, 8, [0])])
def test_too_few_survivors_unmask_nothing(seen, n, fewest, dropping):
    assert secure.secure_sum(rows(n), 3.0, fewest, dropping) is None
    assert not values(seen, Key.SHARE_LIST)


def test_the_server_sees_only_uniform_noise(seen):
    updates = np.tile(np.linspace(-1, 1, 4000, dtype=np.float32), (3, 1))
    secure.secure_sum(updates, 1.0, 3)
    assert not any(len(record) for content in seen for record in content.array_records.values())
    masked = [bytes_to_ndarray(arrays[-1]) for arrays in values(seen, Key.MASKED_PARAMETERS)]
    assert len(masked) == 3
    modulus = 4 * secure.LEVELS
    for vector in (*masked, (masked[0] + masked[1]) % modulus):
        assert stats.kstest(vector / modulus, "uniform").pvalue > 1e-9
        assert abs(np.corrcoef(vector, updates[0])[0, 1]) < 0.1


def test_extreme_rows_neither_overflow_nor_spoil_the_sum():
    updates = np.array([[2, -2, 50]] * 4 + [[np.nan, 0, 0]], np.float32)
    np.testing.assert_allclose(secure.secure_sum(updates, 2.0, 3), [8, -8, 8], rtol=1e-6)
    for clients in (3, 4, 255, 256, 10**6):
        assert secure._Workflow(clients, 3).modulus_range > clients * secure.LEVELS


def test_it_is_quiet_and_repeatable_and_leaves_the_global_generators(caplog):
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    sums = [secure.secure_sum(rows(4), 3.0, 3, [0]) for _ in range(2)]
    np.testing.assert_array_equal(*sums)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    assert not caplog.records
