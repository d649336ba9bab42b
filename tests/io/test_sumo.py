"""Against a stand-in that treats its files as SUMO does. SUMO itself is not run."""

import sys

import pytest

from fedvec.errors import InputError
from fedvec.io.traces import read_trace

STAND_IN = """
import gzip, pathlib, sys, xml.etree.ElementTree as xml
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
config = pathlib.Path(options["-c"])
files = {o.tag: config.parent / o.get("value") for o in xml.parse(config).iter() if o.get("value")}
if not files["net-file"].exists():
    sys.exit(f"Error: no net {files['net-file']}\\nQuitting (on error).")
routes = files["route-files"]
metres = int((routes.parent / xml.parse(routes).find("include").get("href")).read_text())
for written in routes.with_name("detector.xml"), files.get("tripinfo-output", config.with_name("log")):
    written.touch()
steps = (f'<timestep time="{t}"><vehicle id="v" x="{500 + t * metres}" y="500"/></timestep>' for t in (0, 1))
with gzip.open(options["--fcd-output"], "wt") as out:
    print("<fcd-export>", *steps, "</fcd-export>", file=out)
"""


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    files = {
        "bin/sumo": f"#!{sys.executable}{STAND_IN}",
        "city.net.xml": "<net/>",
        "run/cars.rou.xml": '<routes><include href="more/metres"/></routes>',
        "run/more/metres": "12",
        "run/city.sumocfg": '<configuration><net-file value="../city.net.xml"/>'
        f'<route-files value="cars.rou.xml"/><tripinfo-output value="{tmp_path}/trips.xml"/></configuration>',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "bin/sumo").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "run/city.sumocfg"


def test_a_scenario_runs_on_a_copy(scenario, tmp_path):
    before = set(tmp_path.rglob("*"))
    assert read_trace(scenario).extent_m == (12, 0)
    assert set(tmp_path.rglob("*")) == before


def test_sumos_own_error_is_passed_on(scenario, tmp_path):
    (tmp_path / "city.net.xml").unlink()
    with pytest.raises(InputError, match=rf"status 1.*Error: no net {tmp_path}.*city\.net\.xml"):
        read_trace(scenario)


def test_without_sumo_the_extra_is_named(scenario, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(InputError, match=r"fedvec\[sumo\]"):
        read_trace(scenario)


def test_entities_are_refused(scenario):
    scenario.write_text('<!DOCTYPE c [<!ENTITY a "aa">]><configuration><end value="&a;"/></configuration>')
    with pytest.raises(InputError, match="DOCTYPE"):
        read_trace(scenario)
