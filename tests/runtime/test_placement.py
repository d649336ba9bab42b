import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedvec.config import KINDS
from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.runtime.placement import check_memory, memory_needed, place
from fedvec.runtime.roster import Member, Roster, by_owner
from fedvec.world.layout import build_layout

quick = settings(max_examples=60, derandomize=True, deadline=None)


@quick
@given(st.integers(1, 30), st.lists(st.integers(0, 64), min_size=1, max_size=8))
def test_every_node_gets_work_and_cohorts_sit_beside_their_district(districts, cpus):
    members = [Member(role, district) for role in ("district", "vehicle") for district in range(districts)]
    nodes = place(members, districts, cpus)
    assert nodes[:districts] == nodes[districts:] == sorted(nodes[:districts])
    assert len(set(nodes)) == min(districts, len(cpus))
    assert set(nodes) <= set(range(len(cpus)))


def test_a_node_with_more_cpus_gets_more_districts():
    nodes = place([Member("district", number) for number in range(10)], 10, [4, 12])
    assert np.bincount(nodes).tolist() == [3, 7]


def test_spare_nodes_take_a_districts_further_cohorts():
    assert place([Member("vehicle", 0, rank / 6) for rank in range(6)], 1, [2, 2, 2]) == [0, 0, 1, 1, 2, 2]


@quick
@given(st.lists(st.integers(0, 5), max_size=30))
def test_rows_are_grouped_by_owner(owners):
    rows = np.arange(len(owners))
    found = {owner: rows[own].tolist() for owner, own in by_owner(np.array(owners, int))}
    assert found == {owner: [row for row in rows if owners[row] == owner] for owner in owners}


@pytest.mark.parametrize(("districts", "per_actor"), [(1, None), (3, None), (1, 1), (3, 7)])
def test_each_agent_has_one_cohort_of_its_own_kind(districts, per_actor):
    config = load_config("city", {"districts": districts, "runtime.agents_per_actor": per_actor})
    layout = build_layout(config)
    roster = Roster(config, layout)
    for kind in KINDS:
        hosts = roster.cohort_of[kind]
        assert len(hosts) == layout.counts[kind]
        assert {roster.members[host].role for host in hosts} == {kind}
        assert np.bincount(hosts).max() <= (per_actor or len(hosts))
    homes = layout.links.district[layout.nodes("ugv")]
    assert [roster.members[host].district for host in roster.cohort_of["ugv"]] == homes.tolist()


def test_a_run_that_cannot_fit_is_refused_with_what_to_change():
    config = load_config("city", {"runtime.agents_per_actor": 1})
    counts = {"vehicle": 200, "rsu": 8, "uav": 4, "ugv": 12}
    with pytest.raises(InputError, match=r"has 16\.0 GB.*raise runtime\.agents_per_actor"):
        check_memory(config, counts, [16e9])
    check_memory(config, counts, [16e9] * 8)


def test_the_estimate_covers_the_trips():
    counts = {"vehicle": 10**6, "rsu": 8, "uav": 4, "ugv": 12}
    trips_bytes = 10**6 * 256 * (33 * 2 + 2 + 4 + 1)
    assert trips_bytes < memory_needed(load_config("city"), counts) < 1.5 * trips_bytes
