import pytest
import yaml

import fedvec
from fedvec.runs.studies.compare import compare


def test_a_study_gives_the_numbers_of_a_run(small, tmp_path):
    study = {"seeds": [3], "keys": small, "methods": ["ppo", "local"], "metrics": ["cost", "epsilon"]}
    (tmp_path / "real.yaml").write_text(yaml.safe_dump(study))
    summary = compare(tmp_path / "real.yaml", out=tmp_path / "study").summary
    means = {(row["method"], row["metric"]): row["mean"] for row in summary["rows"]}

    run = fedvec.run("city", small | {"seed": 3}, tmp_path / "run").summary
    assert means["ppo", "cost"] == pytest.approx(run["policies"]["trained"]["cost"])
    assert means["ppo", "epsilon"] == pytest.approx(max(own["epsilon"] for own in run["privacy"].values()))
    assert means["ppo", "untrained_cost"] != means["ppo", "cost"] < means["local", "cost"]


def test_ray_gives_the_numbers_of_one_process(small, tmp_path):
    rules = {f"methods.{name}": "greedy" for name in ("procurement", "matching", "supply")}
    study = {"seeds": 1, "keys": small | rules, "methods": ["greedy", "local"]}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(study))
    here, away = (
        compare(tmp_path / "rules.yaml", [f"runtime.backend={backend}"], tmp_path / backend).summary["rows"]
        for backend in ("inline", "ray")
    )
    assert here == away
