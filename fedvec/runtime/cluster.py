"""Joining a Ray cluster, or a private local one, and listing its nodes."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError

from fedvec.errors import InputError, RunError
from fedvec.runtime.local_ray import Access, local_ray

_REACH_TIMEOUT_S = 10.0
_POLL_S = 0.5
_PATIENCE = {"RAY_gcs_server_port_wait_time_s": "2"}  # Ray's tries at a head that does not answer
_QUIET = {"RAY_IGNORE_UNHANDLED_ERRORS": "1"}  # a lost actor would bring a traceback for each abandoned call


class Node(NamedTuple):
    id: str
    host: str
    cpus: float
    memory_bytes: int


@contextmanager
def ray_session(address: str | None = None) -> Iterator[None]:
    """Be connected to the cluster at `address` (HOST:PORT or "auto"), or to a private Ray if None.

    A connection that this process already has is used as it is, and left open.
    """
    if ray.is_initialized():
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(_environment(_QUIET))
        if address is None:
            access = stack.enter_context(local_ray())
            stack.enter_context(_private_settings(access))
            address = access.address
        else:
            _check_reachable(os.environ.get("RAY_ADDRESS") or address if address == "auto" else address)
        stack.callback(ray.shutdown)
        _connect(address)
        yield


def live_nodes() -> list[Node]:
    """The driver's node, then the others by address."""
    nodes = [
        Node(
            id=node["NodeID"],
            host=node["NodeManagerAddress"],
            cpus=node["Resources"].get("CPU", 0.0),
            memory_bytes=int(sum(node["Resources"].get(key, 0) for key in ("memory", "object_store_memory"))),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]
    mine = ray.get_runtime_context().get_node_id()
    return sorted(nodes, key=lambda node: (node.id != mine, node.host, node.id))


def wait_for_nodes(count: int, timeout_s: float, say: Callable[[str], None]) -> list[Node]:
    """All live nodes, once there are at least `count`. Reports through `say` as the number changes."""
    deadline = time.monotonic() + timeout_s
    reported = None
    while len(nodes := live_nodes()) < count:
        joined = f"{len(nodes)} of {count} nodes have joined ({', '.join(node.host for node in nodes)})"
        if time.monotonic() >= deadline:
            raise RunError(f"After {timeout_s:g} s, {joined}. Start the others, or lower runtime.nodes.")
        if joined != reported:
            say(f"Waiting up to {deadline - time.monotonic():.0f} s for the cluster: {joined}.")
            reported = joined
        time.sleep(_POLL_S)
    return nodes


def _check_reachable(address: str) -> None:
    """Fail in seconds on a wrong address, where Ray would try for minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(
            f"--address must be 'auto' or the head's HOST:PORT, not {address!r}. "
            "From outside the cluster, use `ray job submit`."
        )
    try:
        socket.create_connection((host, port), _REACH_TIMEOUT_S).close()
    except OSError as error:
        raise RunError(f"No Ray cluster answers at {address}: {error}.") from None


def _connect(address: str) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        with _environment(_PATIENCE):
            # The hook that is skipped would, under `uv run`, upload the current folder to every worker.
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, _skip_env_hook=True)
    except AuthenticationError as error:
        raise RunError(
            f"The Ray cluster at {address} needs its token, in ~/.ray/auth_token or RAY_AUTH_TOKEN."
        ) from error
    except ConnectionError as error:
        raise RunError(
            f"Cannot join a Ray cluster at {address}. The run must start on one of the cluster's nodes, "
            f"with the same versions of Python and Ray. {error.__cause__ or error}"
        ) from error
    finally:
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # ray.init puts its own in place


@contextmanager
def _private_settings(access: Access) -> Iterator[None]:
    """Make this process use the private token, and not swap a loopback address for a routable one."""
    clusters_enabled = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with _environment({"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": access.token, "RAY_USE_TLS": "0"}):
            _reload_authentication()
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = clusters_enabled
        _reload_authentication()


def _reload_authentication() -> None:
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    """Set variables, and afterwards undo every change to the environment, Ray's included."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
