import subprocess
import sys
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from pettingzoo.test import parallel_api_test, parallel_seed_test

from fedvec.config import KINDS
from fedvec.envs import parallel_env, rule_figures, single_env, vector_env
from fedvec.errors import InputError
from fedvec.methods.options import OPTIONS, in_reach

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|not all possible_agents)")

CITY = {"fleet": {"vehicles": 12, "rsus": 2, "uavs": 1, "ugvs": 3}, "mobility.area_m2": 250_000}


@pytest.fixture
def traffic(tmp_path):
    """Car c drives from 3c s for 2 s, so the road is empty between two cars. The loop lasts under 24 s."""
    path = tmp_path / "trace.csv"
    rows = [f"{3 * car + t},c{car},{20 * t},{30 * car}\n" for car in range(8) for t in range(3)]
    path.write_text("time,id,x,y\n" + "".join(rows))
    fleet = {"rsus": 2, "uavs": 1, "ugvs": 2}
    return {"mobility.trace": path, "mobility.coordinates": "metres", "fleet": fleet}


def play(env, seed, choose=lambda name: 0):
    """Each step's results."""
    env.reset(seed=seed)
    while env.agents:
        yield env.step({name: choose(name) for name in env.agents})


@pytest.mark.parametrize("options", [{}, {"agents": KINDS, "continuous": True}, {"agents": "uav"}])
def test_pettingzoos_own_tests(traffic, options):
    for keys, slots in (CITY, 20), (CITY | {"fleet.idle_share": 0.3}, 20), (traffic, 250):
        parallel_api_test(parallel_env("city", keys, slots=slots, **options), 300)
        parallel_seed_test(lambda keys=keys: parallel_env("city", keys, slots=20, **options))


@pytest.mark.parametrize("continuous", [False, True])
def test_gymnasiums_own_check(traffic, continuous):
    for keys in CITY, traffic:
        check_env(gymnasium.make("fedvec/Offloading-v0", overrides=keys, continuous=continuous).unwrapped)


def test_vehicles_enter_and_leave_and_pay_for_every_task(traffic):
    env, gone, rewards = parallel_env("city", traffic, slots=120), [], []
    for obs, earned, terminated, _, _ in play(env, 1, lambda name: 1):
        assert not obs.keys() & set(gone) and len(env.agents) <= 2
        gone += [name for name in terminated if terminated[name]]
        rewards += earned.values()
    assert len(gone) >= 3
    assert not env.arena._unsettled.any() and sum(rewards) < 0


def test_always_local_is_the_local_rule_in_every_adapter():
    keys = CITY | {"methods.matching": "off", "methods.offloading": "local"}
    expected = rule_figures("city", keys, seed=3, slots=30)
    env, returns = parallel_env("city", keys, slots=30), Counter()
    for _, earned, *_ in play(env, 3):
        returns.update(earned)
    assert env.figures == expected

    fleet = vector_env("city", keys, slots=30)
    fleet.reset(seed=3)
    assert sum(fleet.step(np.zeros(12, int))[1] for _ in range(30)) == pytest.approx(list(returns.values()))
    assert fleet.figures == expected

    one, total, ended = single_env("city", keys, slots=30), 0.0, False
    vehicle = one.reset(seed=3)[1]["vehicle"]
    while not ended:
        _, reward, _, ended, info = one.step(0)
        assert one.action_masks().tolist() == info["action_mask"].tolist()
        total += reward
    assert total == pytest.approx(returns[f"vehicle_{vehicle}"])


def test_a_continuous_action_means_the_option_that_it_spells():
    listed, spelled = (vector_env("city", CITY, slots=20, continuous=flag) for flag in (False, True))
    for env, action in (listed, 12), (spelled, np.float32([0, -1, -1, -1, 1, 0])):
        info = env.reset(seed=2)[1]
        for _ in range(20):
            actions = np.array([action] * 12)
            info = env.step(actions * info["action_mask"][:, 12] if env is listed else actions)[-1]
    assert OPTIONS[12].tolist() == [4, 0.5]
    assert listed.figures == spelled.figures


def test_the_vector_env_masks_and_restarts_under_gymnasiums_wrappers():
    env = DictInfoToList(RecordEpisodeStatistics(vector_env("city", CITY, slots=5)))
    obs, infos = env.reset(seed=0)
    assert [info["decides"] for info in infos] == obs.any(axis=1).tolist()
    reach = [[in_reach(obs, row, option) for option in range(13)] for row in range(12)]
    assert [info["action_mask"].tolist() for info in infos] == reach
    steps = [env.step(env.action_space.sample()) for _ in range(11)]
    assert [at for at, step in enumerate(steps) if step[3].all()] == [4, 10]
    assert not steps[5][1].any() and steps[10][4][0]["episode"]["l"] == 5


def test_a_users_reward_counts_each_task_once(tmp_path):
    (tmp_path / "own.py").write_text("def one(tasks):\n    return tasks.cost * 0 + 1\n")
    keys = CITY | {"methods.reward": f"{tmp_path}/own.py:one", "methods.matching": "off"}
    env = parallel_env("city", keys, slots=20)
    assert sum(sum(step[1].values()) for step in play(env, 0, lambda name: 2)) == env.figures["tasks"] > 0


def test_seeds_pick_worlds():
    def first(env, seed=None):
        return env.reset(seed=seed)[0].tolist()

    env = vector_env("city", CITY)
    assert first(vector_env("city", CITY | {"seed": 4})) == first(env, 4) != first(env)


def test_rllibs_episodes_hold_every_decision_and_reward(traffic):
    from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

    from fedvec.envs.rllib import RllibEnv

    options = {"overrides": traffic, "slots": 120}
    env, episode = RllibEnv(options), MultiAgentEpisode(agent_to_module_mapping_fn=lambda *_: "shared")
    obs, infos = env.reset(seed=1)
    episode.add_env_reset(observations=obs, infos=infos)
    while not episode.is_done:
        actions = dict.fromkeys(episode.get_agents_to_act(), 1)
        assert actions and all(obs[name].any() for name in actions)
        obs, rewards, terminated, truncated, infos = env.step(actions)
        episode.add_env_step(obs, actions, rewards, infos, terminateds=terminated, truncateds=truncated)
    steps = play(parallel_env(**options), 1, lambda name: 1)
    assert episode.get_return() == pytest.approx(sum(sum(step[1].values()) for step in steps))


def test_rllibs_env_asks_for_a_reset():
    from fedvec.envs.rllib import RllibEnv

    with pytest.raises(RuntimeError, match="call reset"):
        RllibEnv({"overrides": CITY}).step({})


def test_slots_can_be_a_numpy_integer():
    assert len(list(play(parallel_env("city", CITY, slots=np.int64(3)), 0))) == 3


def test_misuse_is_named():
    with pytest.raises(InputError, match="agents: car is not one of"):
        parallel_env(agents="car")
    with pytest.raises(InputError, match="slots=0"):
        single_env(slots=0)
    env = parallel_env("city", CITY)
    with pytest.raises(RuntimeError, match="call reset"):
        env.step({})
    env.reset(seed=0)
    with pytest.raises(InputError, match="no action"):
        env.step({})
    for action in -1, 13, 1.5, [1, 2], None:
        with pytest.raises(InputError, match=r"must be in Discrete\(13\)"):
            env.step(dict.fromkeys(env.agents, action))


def test_neither_torch_nor_ray_is_imported():
    code = "import sys, fedvec.envs; sys.exit(bool({'torch', 'ray', 'flwr'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
