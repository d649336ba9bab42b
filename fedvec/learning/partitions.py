"""How a supervised task's examples are dealt to the vehicles."""

import numpy as np

from fedvec.arrays import Ints
from fedvec.config.training import Task


def deal(task: Task, labels: Ints, districts_of_vehicles: Ints, seed: int) -> list[Ints]:
    """The indices of each vehicle's examples. Every example goes to one vehicle, and a vehicle may get none.

    `iid` deals evenly. `dirichlet` draws each label's shares among the vehicles. `district` draws them among
    the districts, and deals evenly within each.
    """
    random = np.random.default_rng([seed, *b"partition"])
    vehicles = len(districts_of_vehicles)
    groups = {
        "iid": np.zeros(vehicles, np.int64),
        "dirichlet": np.arange(vehicles),
        "district": np.unique(districts_of_vehicles, return_inverse=True)[1],
    }[task.partition]
    sizes = np.bincount(groups)
    group_of_example = np.empty(len(labels), np.int64)
    for examples in _indices(labels, 0):
        shares = random.dirichlet(task.concentration * sizes / sizes.mean())
        group_of_example[examples] = random.choice(len(sizes), len(examples), p=shares)
    owners = np.empty(len(labels), np.int64)
    for examples, members in zip(_indices(group_of_example, len(sizes)), _indices(groups, 0), strict=True):
        owners[random.permutation(examples)] = np.resize(members, len(examples))
    return _indices(owners, vehicles)


def _indices(values: Ints, least: int) -> list[Ints]:
    """Where each of 0, 1, 2, ... is in `values`, for at least `least` of them."""
    return np.split(np.argsort(values, kind="stable"), np.cumsum(np.bincount(values, minlength=least))[:-1])
