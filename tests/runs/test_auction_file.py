import json

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

from fedvec.cli.commands import app
from fedvec.errors import InputError
from fedvec.runs import auction_study
from fedvec.runs.auction import clear_file

BIDS = (
    "id,price,units,distance_m\nA,1.5,6,100\nB,1.2,2,400\nC,1.1,3,450\nD,1.3,5,200\nE,1.4,8,80\nF,1.6,2,300\n"
)
SAVED = "Bids of May;;;\r\n\r\n" + BIDS.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n")


@pytest.fixture
def save(tmp_path):
    def write(text):
        (tmp_path / "bids.csv").write_text(text, newline="")
        return tmp_path / "bids.csv"

    return write


@pytest.mark.parametrize(
    "text", [BIDS, SAVED, BIDS.replace(",1.", ",$1.")], ids=["clean", "spreadsheet", "currency"]
)
def test_the_worked_example(save, text):
    result = json.loads(
        CliRunner().invoke(app, ["auction", str(save(text)), "--demand", "10", "--json"]).stdout
    )
    assert (result["winners"], result["cost"]) == (["B", "C", "D"], pytest.approx(15.132052, abs=1e-6))
    assert result["payments"] == pytest.approx({"B": 3.080767, "C": 3.411673, "D": 6.611673}, abs=1e-6)


def test_keys_and_the_table(save):
    text = CliRunner().invoke(app, ["auction", str(save(BIDS)), "--demand", "10", "market.rule=paper"]).stdout
    assert "19.253241" in text
    picks = {
        tuple(clear_file(save(BIDS), 10, ["market.rule=random", f"seed={n}"])["winners"]) for n in range(5)
    }
    assert len(picks) > 1


def test_the_reserve_covers_a_shortfall_and_bounds_payments(save):
    result = clear_file(save(BIDS), 30, ["market.reserve_price=4", "market.payload_bits=0"])
    assert (result["reserve_units"], result["cost"]) == (4, pytest.approx(35.6 + 4 * 4))
    assert result["payments"] == pytest.approx({name: 4 * units for name, units in result["units"].items()})


@pytest.mark.parametrize(
    ("extra", "demand", "cause"),
    [
        ("B,1,1,1\n", 10, "line 8: id 'B' is a duplicate"),
        (",1,1,1\n", 10, "line 8: id is missing"),
        ("G,-1,1,1\n", 10, "line 8: price is -1"),
        ("G,1,,1\n", 10, "line 8: units is missing"),
        ("G,1,2.5,1\n", 10, "line 8: units is 2.5; it must be a whole"),
        ("G,1,1,0\n", 10, "line 8: distance_m is 0"),
        ("G,1e300,1,1\n", 10, "line 8: price .* limit"),
        ("", 27, "supply 26 units.*market.reserve_price"),
        ("", 19, "without 'E'.*market.reserve_price"),
        ("", -1, "--demand -1"),
        ("", 10**30, "--demand .* limit"),
        ("G,1,1e9,1\n", 10**8, "limit of 50,000,000"),
        ("G,1,1,1\n" * 100_000, 10, "limit of 100,000 bids"),
    ],
    ids=range(13),
)
def test_bad_bids_get_one_message(save, extra, demand, cause):
    with pytest.raises(InputError, match=cause):
        clear_file(save(BIDS + extra), demand)


def test_the_exact_rule_is_never_dearer_and_is_quicker_than_crsa():
    exact, *others = (
        auction_study.outcomes(rule, 15, 30, seeds=20) for rule in ("vcg", "paper", "random", "crsa")
    )
    assert all((exact[0] <= other[0] + 1e-9).all() for other in others)
    saved, half_width = auction_study.saving(exact[1], others[-1][1])
    assert saved > half_width


def test_a_saving_against_a_constant_has_students_interval():
    ours = np.array([6.0, 7, 9, 8, 5])
    saved, half_width = auction_study.saving(ours, np.full(5, 10.0))
    interval = stats.ttest_1samp(1 - ours / 10, 0).confidence_interval()
    assert (saved - half_width, saved + half_width) == pytest.approx(tuple(interval))
