"""The upper level of the hierarchical matching: sets of subtasks to sets of UGVs (group formation, III-B)."""

import numpy as np

from fedvec.arrays import Floats, Ints, Records
from fedvec.world.observations import SUBTASKS

SETS = 3
FAVOUR = 1.1
"""A UGV in a matched set counts so many times its trust. The others stay open, so that no group is lost."""


def favour_matched_sets(requests: Records, offers: Records) -> None:
    """Cluster both sides, give each set of subtasks enough VMs of the sets that it trusts, and mark those."""
    row, part, place = np.nonzero(requests["liking"])
    if not len(row):
        return
    subtask, ugv, trust = (
        row * SUBTASKS + part,
        requests["choices"][row, place],
        requests["liking"][row, part, place],
    )
    needs = np.stack(
        [requests["cycles"] / np.maximum(requests["time_goal_s"], 1e-6), requests["reliability_goal"]], -1
    )
    task_sets = cluster(needs.reshape(-1, 2))
    ugv_sets = cluster(np.column_stack([offers["hz"], _means(ugv, trust, len(offers))]))
    pair = task_sets[subtask] * SETS + ugv_sets[ugv]
    welcome = np.bincount(ugv, minlength=len(offers)) > 0
    matched = match_sets(
        _means(pair, trust * requests["claim"][row], SETS * SETS).reshape(SETS, SETS),
        np.bincount(task_sets, minlength=SETS),
        np.bincount(ugv_sets, offers["group_vms"] * welcome, SETS).astype(float),
    )
    requests["liking"][row, part, place] = trust * np.where(matched.ravel()[pair], FAVOUR, 1)


def match_sets(worth: Floats, subtasks: Ints, vms: Floats) -> Floats:
    """How many subtasks of each set go to each set of UGVs, for the most worth (constraints 27a to 27c).

    Pairs are filled in the order of what their subtasks gain over their other choices.
    """
    flows, subtasks, vms = np.zeros_like(worth), subtasks.astype(float), vms.copy()
    for pair in (worth.mean(axis=1, keepdims=True) - worth).argsort(axis=None, kind="stable").tolist():
        one, other = divmod(pair, len(vms))
        flows[one, other] = min(subtasks[one], vms[other])
        subtasks[one] -= flows[one, other]
        vms[other] -= flows[one, other]
    return flows


def cluster(points: Floats) -> Ints:
    """Lloyd's k-means on standardised columns, from the quantiles of their sum, so that it needs no seed."""
    points = (points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9)
    labels = points.sum(axis=1).argsort(kind="stable").argsort() * SETS // len(points)
    for _ in range(4):
        centres = np.column_stack([_means(labels, column, SETS) for column in points.T])
        labels = np.square(points[:, None] - centres).sum(axis=2).argmin(axis=1)
    return labels


def _means(labels: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(labels, values, count) / np.maximum(np.bincount(labels, minlength=count), 1)
