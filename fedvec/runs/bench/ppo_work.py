"""The policy and the sizes that the training benchmarks share."""

from fedvec.learning.policy import Head, MlpPolicy

AGENTS, TRIPS, STEPS = 200, 8, 32
FEATURES, HIDDEN, OPTIONS = 24, (64, 64), 9


def make_policy() -> MlpPolicy:
    return MlpPolicy(FEATURES, [Head(OPTIONS)], HIDDEN)
