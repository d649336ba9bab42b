"""The clock for work that spans processes. Peers' scripts import it too, so it needs only psutil."""

from contextlib import suppress

import psutil


def tree_cpu_seconds() -> float:
    """The CPU time so far of this process and all that descend from it, in ticks of about 10 ms each."""
    this = psutil.Process()
    total = 0.0
    for process in [this, *this.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
