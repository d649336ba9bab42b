"""A run's settings: frozen, and validated once at the edge."""

from fedvec.config.schema import DECISIONS, KINDS, Config, Federation, Kind, Ppo, Privacy

__all__ = ["DECISIONS", "KINDS", "Config", "Federation", "Kind", "Ppo", "Privacy"]
