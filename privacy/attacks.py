"""Attacks the default city's updates and reported positions, with and without noise.

    python privacy/attacks.py [KEY=VALUE ...]

docs/audit.md describes the attacks. Edit EPSILONS, or pass keys such as privacy.position_radius_m=50.
"""

import math
import sys

from fedvec.cli.terminal import show
from fedvec.config.loading import load_config
from fedvec.errors import InputError
from fedvec.runs.attacks import attacks, table

EPSILONS = (math.inf, 4.0, 1.0)

if __name__ == "__main__":
    try:
        config = load_config("city", ["privacy.noise_seed=0", *sys.argv[1:]])
        show({}, [table(attacks(config, EPSILONS), EPSILONS)], as_json=False)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
