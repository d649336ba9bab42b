"""From a config to a running simulation, on the backend that it names."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

from fedvec.config import KINDS, Config
from fedvec.config.loading import with_overrides
from fedvec.errors import InputError
from fedvec.runtime import machine
from fedvec.runtime.budget import budgets
from fedvec.runtime.checks import check_choices, check_plugins
from fedvec.runtime.crew import Crew, InlineCrew
from fedvec.runtime.placement import check_memory
from fedvec.runtime.simulation import Simulation
from fedvec.world.layout import Layout, build_layout
from fedvec.world.movement import DEFAULT_VEHICLES


def prepare(config: Config, address: str | None) -> Layout:
    """Find every fault in the input that can be found without starting anything."""
    check_choices(config)
    runtime, fleet = config.runtime, config.fleet
    if address and runtime.backend == "inline":
        raise InputError("--address needs runtime.backend=ray")
    if runtime.nodes > 1 and not address:
        raise InputError(f"runtime.nodes={runtime.nodes} needs a cluster: give its --address")
    memory = [machine.memory_bytes()]
    if not address and not config.mobility.trace:  # before a layout that could itself be too large
        counts = (fleet.vehicles or DEFAULT_VEHICLES, fleet.rsus, fleet.uavs, fleet.ugvs)
        check_memory(config, dict(zip(KINDS, map(fleet.scaled, counts), strict=True)), memory)
    layout = build_layout(config)
    if not address:
        check_memory(config, layout.counts, memory)
    check_plugins(config, layout)
    budgets(config, layout.counts)
    return layout


@contextmanager
def simulate(
    config: Config,
    layout: Layout,
    address: str | None,
    say: Callable[[str], None],
    recovered: Callable[[str], None],
) -> Iterator[Simulation]:
    """On Ray without an `address`, a private one is started and ended."""
    planned = budgets(config, layout.counts)
    with ExitStack() as stack:
        crew: Crew
        if config.runtime.backend == "inline":
            from fedvec.learning.threads import torch_threads

            stack.enter_context(torch_threads(config.runtime.threads))
            crew = InlineCrew(config, layout, planned)
        else:
            from fedvec.runtime.cluster import ray_session, wait_for_nodes
            from fedvec.runtime.ray_crew import RayCrew

            stack.enter_context(ray_session(address))
            nodes = wait_for_nodes(config.runtime.nodes, config.runtime.wait_s, say)
            check_memory(config, layout.counts, [node.memory_bytes for node in nodes])
            crew = stack.enter_context(closing(RayCrew(config, layout, planned, recovered)))
        yield Simulation(config, layout, crew, planned, recovered)


def simulate_inline(config: Config, layout: Layout) -> AbstractContextManager[Simulation]:
    """In this process, whatever the backend. No actor can be lost here, so `faults` are left out."""
    inline = with_overrides(config, {"runtime.backend": "inline", "faults": ()})
    return simulate(inline, layout, None, print, print)
