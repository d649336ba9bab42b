"""The noise of one actor, and the local mechanisms that use it."""

from collections.abc import Callable

from fedvec.arrays import Floats
from fedvec.config import Config
from fedvec.privacy.accounting import delta_for
from fedvec.privacy.noise import NoiseSource, new_key


def noise_source(config: Config, purpose: str) -> NoiseSource:
    """Keyed by the operating system, unless `privacy.noise_seed` pins it."""
    return NoiseSource(new_key(config.privacy.noise_seed), f"{purpose} of seed {config.seed}")


def position_blur(config: Config, purpose: str) -> Callable[[Floats, int], Floats] | None:
    privacy, epsilon = config.privacy, config.privacy.position_epsilon
    if epsilon is None:
        return None
    from fedvec.privacy.local import perturb_points

    noise, delta = noise_source(config, f"positions in {purpose}"), delta_for(privacy)
    return lambda true_m, slot: perturb_points(
        true_m, privacy.local_mechanism, epsilon, delta, privacy.position_radius_m, noise, slot
    )
