"""A run's settings: frozen, and validated once at the edge."""

from fedvec.config.kinds import DECISIONS, KINDS, Kind
from fedvec.config.schema import Config
from fedvec.config.training import Federation, Ppo, Privacy, Replay, Sampled

__all__ = ["DECISIONS", "KINDS", "Config", "Federation", "Kind", "Ppo", "Privacy", "Replay", "Sampled"]
