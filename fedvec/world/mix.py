"""A user's own mix of tasks, in place of the uniform draws."""

from collections.abc import Callable

import numpy as np

from fedvec.arrays import Records
from fedvec.config import Config, plugins
from fedvec.errors import InputError
from fedvec.world.draws import Purpose, uniforms

DRAWS = 4


def own_mix(config: Config, seed: int) -> Callable[[Records, int], None] | None:
    """`tasks.mix` maps uniform draws [tasks, DRAWS] to each task's (bits, cycles, deadline in seconds)."""
    name, longest_s = config.tasks.mix, config.tasks.deadline_s[1]
    if name is None:
        return None
    mix = plugins.load("tasks.mix", name)

    def redraw(tasks: Records, slot: int) -> None:
        columns = mix(uniforms(seed, Purpose.SIZE, tasks["vehicle"], slot, DRAWS))
        tasks["bits"], tasks["cycles"], tasks["deadline_s"] = columns
        sound = all(((tasks[field] > 0) & np.isfinite(tasks[field])).all() for field in ("bits", "cycles"))
        if not (sound and ((tasks["deadline_s"] > 0) & (tasks["deadline_s"] <= longest_s)).all()):
            raise InputError(
                f"tasks.mix={name} must give positive bits, cycles and deadlines, "
                f"and no deadline above the upper bound of tasks.deadline_s, {longest_s:g} s"
            )

    return redraw
