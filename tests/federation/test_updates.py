import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedvec.config import Federation
from fedvec.federation.robust import centre
from fedvec.federation.selection import RULES, Candidates, select
from fedvec.federation.updates import clipped, compressed, update_bits


@given(st.integers(0, 10_000), st.integers(2, 16))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_quantising_errs_by_half_a_step_and_uses_its_bits(seed, bits):
    updates = np.random.default_rng(seed).normal(size=(3, 50)).astype(np.float32)
    sent = compressed(updates, Federation(quantise_bits=bits))
    steps = np.abs(updates).max(axis=1, keepdims=True) / (2 ** (bits - 1) - 1)
    assert (np.abs(sent - updates) <= steps * 0.51).all()
    assert all(len(np.unique(row)) < 2**bits for row in sent)


def test_top_k_keeps_the_largest():
    assert compressed(np.float32([[1, -5, 2, 4]]), Federation(top_share=0.5)).tolist() == [[0, -5, 0, 4]]


def test_trust_shuts_out_a_liar_although_the_honest_agree_exactly():
    rows = np.float32([[1, 2], [1, 2], [1, 2], [100, -100]])
    assert centre(rows, Federation(strategy="trust")) == pytest.approx([1, 2])


def test_the_size_on_air():
    assert update_bits(1000, Federation()) == 32_000
    assert update_bits(1000, Federation(quantise_bits=4)) == 4_032
    assert update_bits(1000, Federation(top_share=0.01)) == 10 * (32 + 10)
    assert update_bits(1000, Federation(top_share=0.5)) == 500 * 32 + 1000


def test_clipping_bounds_every_update():
    rows = np.float32([[3, 4], [0.3, 0.4], [np.nan, 1], [np.inf, 0], [3e38, 3e38]])
    np.testing.assert_allclose(
        clipped(rows, 1), [[0.6, 0.8], [0.3, 0.4], [0, 0], [0, 0], [0.5**0.5] * 2], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("dwell", [13, 14]),
        ("trust", [10, 14]),
        ("fedcs", [11]),
        ("random", [10, 11]),
        ("power-of-choice", [11, 12]),
    ],
)
def test_each_rule_picks_by_its_own_measure(rule, expected):
    blank = np.zeros(5)
    seen = Candidates(
        vehicle=np.arange(10, 15),
        dwell_s=np.array([0.1, 2, 3, 4, 5]),
        rate_bps=blank,
        hz=blank,
        upload_s=np.array([0.2, 0.9, 1.1, 3, 3]),
        staleness=blank,
        trust=np.array([1, 0.1, 0.2, 0.3, 0.9]),
        luck=np.array([0.9, 0.5, 0.4, 0.3, 0.2]),
        loss=np.array([9, 8, 7, 1, 2]),
        wanted=2,
        deadline_s=1.0,
    )
    assert select(RULES[rule], seen).tolist() == expected
