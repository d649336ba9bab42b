"""The world behind the interfaces of PettingZoo, Gymnasium and RLlib.

Only `fedvec.envs.rllib` imports Ray, so it is not imported here.
"""

import gymnasium

from fedvec.envs.arena import rule_figures
from fedvec.envs.parallel import WorldEnv as parallel_env
from fedvec.envs.single import VehicleEnv as single_env
from fedvec.envs.vector import FleetEnv as vector_env

__all__ = ["parallel_env", "rule_figures", "single_env", "vector_env"]

gymnasium.register("fedvec/Offloading-v0", "fedvec.envs.single:VehicleEnv")
