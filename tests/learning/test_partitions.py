import numpy as np
import pytest

from fedvec.config.training import Task
from fedvec.learning.partitions import deal

LABELS = np.arange(40_000) % 200
DISTRICTS = np.array([9, 2, 2, 9, 5, 5, 2, 9, 5, 2, 9, 5])


def counts(holdings):
    return np.array([np.bincount(LABELS[held], minlength=200) for held in holdings])


@pytest.mark.parametrize("partition", ["iid", "dirichlet", "district"])
@pytest.mark.parametrize("examples", [5, 1000])
def test_every_example_has_one_owner_which_only_the_seed_decides(partition, examples):
    task = Task(partition=partition, concentration=0.001)
    first, again, other = (
        [h.tolist() for h in deal(task, LABELS[:examples], DISTRICTS, s)] for s in (0, 0, 1)
    )
    assert len(first) == 12 and sorted(np.concatenate(first)) == list(range(examples))
    assert first == again != other


def test_iid_is_even():
    assert {len(held) for held in deal(Task(), LABELS, DISTRICTS, 0)} == {3333, 3334}


@pytest.mark.parametrize(("partition", "groups"), [("dirichlet", np.arange(12)), ("district", DISTRICTS)])
@pytest.mark.parametrize("concentration", [0.2, 5])
def test_shares_vary_as_the_dirichlet_multinomial_says(partition, groups, concentration):
    held = counts(deal(Task(partition=partition, concentration=concentration), LABELS, DISTRICTS, 0))
    shares = np.array([held[groups == group].sum(0) for group in np.unique(groups)]) / 200
    k = len(shares)
    variance = (k - 1) / k**2 * (200 + k * concentration) / (200 * (1 + k * concentration))
    assert shares.var() == pytest.approx(variance, rel=0.15)


def test_vehicles_of_one_district_hold_alike():
    alike = np.corrcoef(counts(deal(Task(partition="district"), LABELS, DISTRICTS, 0))) > 0.5
    np.testing.assert_array_equal(alike, DISTRICTS[:, None] == DISTRICTS)
