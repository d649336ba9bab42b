import math
from pathlib import Path

import pytest

from fedvec.config import Config
from fedvec.config.loading import SCENARIOS, flatten, load_config, to_yaml
from fedvec.errors import InputError

NUMBERS = [
    key
    for key, value in flatten(Config().model_dump())
    if type(value) in (int, float) or (isinstance(value, tuple) and value)
] + ["fleet.vehicles", "mobility.speed_mps", "mobility.end_s", "privacy.delta", "privacy.noise_seed"]
BOMB = ["&a0 [x, x]"] + [f"&a{level} [*a{level - 1}, *a{level - 1}]" for level in range(1, 60)]
MERGE_BOMB = ["&a0 {x: 1}"] + [f"&a{level} {{<<: [*a{level - 1}, *a{level - 1}]}}" for level in range(1, 60)]


@pytest.fixture
def run_file(tmp_path):
    def write(content):
        path = tmp_path / "run.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_loads(name):
    assert isinstance(load_config(name), Config)


def test_the_city_and_an_empty_file_are_the_defaults(run_file):
    assert load_config() == load_config(run_file("# nothing\n")) == Config()


def test_overrides_go_on_top_of_a_file(run_file):
    config = load_config(
        run_file("rounds: 7\nfleet: {rsus: 2, uavs: 1}"), ["fleet.rsus=3", "methods.supply=off"]
    )
    assert (config.rounds, config.fleet.rsus, config.fleet.uavs, config.methods.supply) == (7, 3, 1, "off")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("fleet.vehicels=5", "unknown key fleet.vehicels; did you mean fleet.vehicles?"),
        ("epsilon=1", "did you mean privacy.epsilon?"),
        ("Rounds=1", "did you mean rounds?"),
        ("fleet=3", "fleet is a section"),
        ("fleet.vehicles=-1", "fleet.vehicles=-1: it should be greater than or equal to 1"),
        ("fleet.uavs=-1", "fleet.uavs=-1"),
        ("fleet.rsus=2.5", "fleet.rsus=2.5"),
        ("rounds=yes", "a number is needed"),
        ("tasks.deadline_s=[2,1]", "the lower bound must come first"),
        ("radio.range_m=inf", "finite"),
        ("rounds", "not of the form KEY=VALUE"),
        ("rounds=[1", "rounds: cannot read"),
        ("rounds=2020-13-45", "rounds: cannot read"),
        ("rounds=!!bool maybe", "rounds: cannot read"),
        ("time.trip_slots=30", "multiple of market.period_slots"),
        ("faults=[{round: 0, actor: rsu}]", "faults.round=0"),
        ("faults=[{round: 1, actor: bus}]", "faults.actor=bus"),
    ],
)
def test_a_wrong_override_is_named(override, message):
    with pytest.raises(InputError) as refusal:
        load_config("city", [override])
    assert message in str(refusal.value)


@pytest.mark.parametrize("nan", ["nan", ".nan"])
def test_nan_is_refused_everywhere(nan):
    assert "privacy.epsilon" in NUMBERS
    for key in NUMBERS:
        with pytest.raises(InputError, match=f"^{key}=nan"):
            load_config("city", [f"{key}={nan}"])


def test_an_exponent_needs_no_dot(run_file):
    config = load_config(run_file("privacy: {delta: 1e-5}\nrounds: 1e2"), ["tasks.size_bits=[1e5, 2E+5]"])
    assert (config.privacy.delta, config.rounds, config.tasks.size_bits) == (1e-5, 100, (1e5, 2e5))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rounds: 1\nfleet: [1, 2", "line 2"),
        ("rounds: 1\nrounds: 2", "line 2: rounds is given twice"),
        ("- rounds", "must hold keys and values"),
        ("rounds: !!python/object/apply:os.getpid []", "not a YAML run file"),
        (b"\x1f\x8b\x08\xff", "not a YAML run file"),
        ("rounds: " + "[" * 1000, "nested too deeply"),
        ("#" * 2_000_000, "too large"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_is_named(run_file, content, message):
    with pytest.raises(InputError, match=rf"run\.yaml.*{message}"):
        load_config(run_file(content))


@pytest.mark.parametrize("source", ["town", "x" * 5000], ids=["unknown", "too long"])
def test_a_missing_file_lists_the_scenarios(source):
    with pytest.raises(InputError, match=r"neither a file nor a scenario \(city"):
        load_config(source)


@pytest.mark.parametrize("items", [BOMB, MERGE_BOMB, ["&a [*a]"], ["&a {b: *a}"]])
def test_endless_aliases_are_refused(run_file, items):
    value = f"[{', '.join(items)}]"
    for arguments in (run_file(f"faults: {value}"),), ("city", [f"faults={value}"]):
        with pytest.raises(InputError, match="aliases"):
            load_config(*arguments)


def test_a_few_aliases_are_fine(run_file):
    config = load_config(run_file("learning:\n  rsu: &slow {rate: 0.25}\n  uav: {<<: *slow, epochs: 3}"))
    assert (config.learning.rsu.rate, config.learning.uav.rate, config.learning.uav.epochs) == (0.25, 0.25, 3)


def test_a_path_starts_from_its_file_or_else_from_the_working_folder(run_file):
    path = run_file("mobility: {trace: a.csv}")
    config = load_config(path, ["sites=2024: #1.csv"])
    assert (config.mobility.trace, config.sites) == (path.with_name("a.csv"), Path.cwd() / "2024: #1.csv")


def test_a_resolved_config_reads_back_the_same(run_file):
    overrides = [
        "privacy.epsilon=inf",
        "privacy.delta=1e-7",
        "methods.matching=off",
        "mobility.trace=a b.csv",
    ]
    config = load_config(
        "highway", [*overrides, "faults=[{round: 2, actor: rsu}, {round: 3, actor: district}]"]
    )
    assert config.privacy.epsilon == math.inf
    assert [(fault.round, fault.actor) for fault in config.faults] == [(2, "rsu"), (3, "district")]
    assert load_config(run_file(to_yaml(config))) == config
