import json
import re
import subprocess
from importlib import resources
from pathlib import Path

import jsonschema
import pytest
import yaml
from ray.autoscaler._private import util

ROOT = Path(__file__).parents[1]
LAUNCHERS = sorted(ROOT.glob("clusters/*.yaml"))
SCRIPTS = sorted([*ROOT.glob("clusters/*.sh"), *ROOT.glob("clusters/*.sbatch")])

each_launcher = pytest.mark.parametrize("file", LAUNCHERS, ids=lambda file: file.name)


def commands(config):
    return [command for key, value in config.items() if key.endswith("_commands") for command in value]


def test_there_is_a_file_for_each_kind_of_cluster():
    assert {"ssh.yaml", "aws.yaml", "gcp.yaml", "slurm.sbatch"} <= {file.name for file in LAUNCHERS + SCRIPTS}


@each_launcher
def test_ray_accepts_the_file(file):
    config = yaml.safe_load(file.read_text())
    jsonschema.validate(
        config, json.loads((resources.files("ray.autoscaler") / "ray-schema.json").read_text())
    )
    util.validate_config(util.prepare_config(config))


@each_launcher
def test_a_token_is_required_and_none_of_rays_default_commands_runs(file):
    """Those would install a nightly Ray and open the dashboard to the network."""
    config = yaml.safe_load(file.read_text())
    assert config["auth_mode"] == "token"
    assert set(commands(util.prepare_config(config))) == set(commands(config))


@each_launcher
def test_the_commands_parse_and_their_scripts_exist(file):
    script = "\n".join(commands(yaml.safe_load(file.read_text())))
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    assert {ROOT / name for name in re.findall(r"clusters/\S+", script)} <= set(SCRIPTS)


@pytest.mark.parametrize("file", SCRIPTS, ids=lambda file: file.name)
def test_the_script_parses(file):
    subprocess.run(["bash", "-n", file], check=True)


def test_the_slurm_script_leaves_other_jobs_alone():
    assert "ray stop" not in (ROOT / "clusters/slurm.sbatch").read_text()
