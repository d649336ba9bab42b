"""Times every command, method and adapter on a small input and a large one, and prints Markdown tables.

python launch/studies/timings.py [commands] [methods] [adapters]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fedvec import envs
from fedvec.config import DECISIONS
from fedvec.config.loading import load_config
from fedvec.envs.rllib import RllibEnv
from fedvec.methods import catalog, routing
from fedvec.methods.lineup import learners
from fedvec.runs.bench.read import write_traces
from fedvec.runs.rounds import untrained
from fedvec.runs.tuning import untuned
from fedvec.runtime.launch import prepare, simulate

SCALES = (0.25, 10)
"""50 vehicles and 2,000, on a highway. The code was tuned on the city."""
RULES = [f"methods.{decision}=greedy" for decision in DECISIONS.values()]
RNG = np.random.default_rng(0)


def show(title, rows):
    print(f"\n| {title} | Small | Large |\n|---|--:|--:|")
    for name, figures in rows:
        print(
            f"| {name} | {' | '.join(f'{x:,.0f}' if x >= 100 else f'{x:.2g}' for x in figures)} |", flush=True
        )


def commands():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_inputs(Path(small), SCALES[0], bids=35, points=10_000, trace_bytes=1e6)
        write_inputs(Path(large), SCALES[1], bids=10_000, points=1_200_000, trace_bytes=2e8)
        for line in (
            "--help",
            "run keys.yaml --out ray",
            "run keys.yaml runtime.backend=inline --out inline",
            "resume inline",
            "eval inline",
            "report ray inline",
            "compare study.yaml runtime.backend=inline --out study",
            "auction bids.csv --demand 100",
            "perturb scan.bin --epsilon 5 --out noised.bin",
            "inspect fcd.xml",
            "inspect fcd.csv",
            "inspect fcd.parquet",
        ):
            yield f"`{line.partition(' --out')[0]}`", [wall_s(line, folder) for folder in (small, large)]
        yield "`audit`", [wall_s("audit", small)]


def write_inputs(folder, scale, bids, points, trace_bytes):
    keys = f"rounds: 5, fleet: {{scale: {scale}}}, evaluation: {{seeds: 2, slots: 64, tuning_sweeps: 1}}"
    (folder / "keys.yaml").write_text(f"{{scenario: highway, {keys}}}")
    (folder / "study.yaml").write_text(
        f"{{scenario: highway, seeds: 2, methods: [ppo, greedy], keys: {{{keys}}}}}"
    )
    offers = zip(RNG.uniform(1, 2, bids), RNG.integers(2, 9, bids), RNG.uniform(50, 500, bids), strict=True)
    lines = [f"b{at},{price},{units},{far}\n" for at, (price, units, far) in enumerate(offers)]
    (folder / "bids.csv").write_text("".join(["id,price,units,distance_m\n", *lines]))
    (RNG.random((points, 4)) * (40, 40, 2, 1)).astype(np.float32).tofile(folder / "scan.bin")
    write_traces({form: folder / f"fcd.{form}" for form in ("xml", "csv", "parquet")}, trace_bytes)


def wall_s(line, folder):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "fedvec", *line.split()], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - start


def methods():
    choices = {
        decision: [*catalog.LEARNED[kind], *catalog.fixed_rules(kind)] for kind, decision in DECISIONS.items()
    }
    for decision, names in (choices | {"routing": routing.NAMES}).items():
        for name in (name for name in names if name != "off"):
            keys = [*RULES, f"methods.{decision}={name}"]
            yield f"{decision}: `{name}`", [round_ms(keys, scale) for scale in SCALES]


def round_ms(keys, scale):
    """The second round, of two trips, with its training and federation."""
    config = load_config(
        "highway", [*keys, f"fleet.scale={scale}", "time.round_trips=2", "runtime.backend=inline"]
    )
    layout, rules = prepare(config, None), untuned(config)
    with simulate(config, layout, None, print, print) as simulation:
        progress = simulation.start(
            {kind: untrained(config, kind) for kind in learners(config, layout.counts)}
        )
        for _ in range(2):
            start = time.process_time()
            progress, _ = simulation.train(progress, rules)
        return 1e3 * (time.process_time() - start)


def adapters():
    for name, make, act in (
        ("PettingZoo", envs.parallel_env, lambda env, obs: dict.fromkeys(env.agents, 1)),
        ("Gymnasium vector", envs.vector_env, lambda env, obs: np.ones(len(obs), int)),
        ("Gymnasium", envs.single_env, lambda env, obs: 1),
        ("RLlib", lambda **own: RllibEnv(own), lambda env, obs: dict.fromkeys(obs, 1)),
    ):
        worlds = (make(scenario="highway", overrides={"fleet.scale": scale}, slots=1024) for scale in SCALES)
        yield name, [steps_per_cpu_s(env, act) for env in worlds]


def steps_per_cpu_s(env, act, steps=200):
    for seed in range(2):
        (obs, _), start = env.reset(seed=seed), time.process_time()
        for _ in range(steps):
            obs, *_ = env.step(act(env, obs))
    return steps / (time.process_time() - start)


TABLES = {
    "commands": ("Command, seconds", commands),
    "methods": ("Method, CPU-ms a round", methods),
    "adapters": ("Adapter, steps a CPU-second", adapters),
}

if __name__ == "__main__":
    for title, rows in (TABLES[name] for name in sys.argv[1:] or TABLES):
        show(title, rows())
