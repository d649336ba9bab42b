"""Typed arrays between numbered actors, over ZeroMQ.

Each actor has one PULL socket, and a PUSH socket for each peer that it writes to. A letter is one
frame: a header, the length of each part, then the parts' raw bytes.

Between hosts, letters go over TCP with CURVE. Within a host they go over a Unix socket in a folder
that only its owner can enter, which keeps other users out without the cost of encryption.
"""

import os
import struct
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from fedvec.arrays import Records
from fedvec.runtime.letters import Letter
from fedvec.runtime.machine import socket_folder

Schema: TypeAlias = Sequence[tuple[np.dtype, ...]]
"""For each topic, the dtype of each part of its letters."""

_HEADER = struct.Struct("<qqii")  # epoch, tick, sender, topic
_ALIGNMENT = 16
_WAKE_MS = 50  # how often a waiting `receive` looks for an interrupt
_SLACK_BYTES = 1 << 20  # a frame this far over the limit is not even read: its connection is closed
_CONNECTION_EVENTS = (
    zmq.EVENT_ACCEPTED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class Silence(Exception):
    """A peer did not answer in time, or the wait was interrupted."""


@dataclass(frozen=True)
class Keys:
    """The CURVE key pair that all the actors of one run share."""

    public: bytes = field(repr=False)
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(*zmq.curve_keypair())


class _Address(NamedTuple):
    """The two ways into an inbox. As text, they are joined by a space."""

    tcp: str
    path: str

    @property
    def host(self) -> str:
        return self.tcp.rpartition(":")[0]

    def path_is_ours(self) -> bool:
        """Containers can share an IP address and no files, and a dead peer's folder may have a new owner."""
        with suppress(OSError):
            return os.lstat(os.path.dirname(self.path)).st_uid == os.geteuid()
        return False


class _Layout:
    """How the letters of one topic lie in a frame. Each part starts on a multiple of `_ALIGNMENT`."""

    def __init__(self, dtypes: tuple[np.dtype, ...]) -> None:
        self._dtypes = [np.dtype(dtype) for dtype in dtypes]
        if any(dtype.hasobject for dtype in self._dtypes):
            raise ValueError(f"a letter cannot carry Python objects: {dtypes}")
        header = _HEADER.format + "I" * len(dtypes)
        self._header = struct.Struct(header + "x" * (-struct.calcsize(header) % _ALIGNMENT))

    def pack(self, epoch: int, tick: int, sender: int, topic: int, parts: tuple[Records, ...]) -> bytes:
        if len(parts) != len(self._dtypes):
            raise ValueError(f"topic {topic} has {len(self._dtypes)} parts, not {len(parts)}")
        pieces = [self._header.pack(epoch, tick, sender, topic, *map(len, parts))]
        for part, dtype in zip(parts, self._dtypes, strict=True):
            if part.ndim != 1 or part.dtype != dtype:
                raise ValueError(f"topic {topic} takes a 1-D {dtype}, not a {part.ndim}-D {part.dtype}")
            pieces += part.tobytes(), bytes(-part.nbytes % _ALIGNMENT)
        return b"".join(pieces)

    def unpack(self, frame: bytearray) -> tuple[Records, ...]:
        """Views of the frame's parts. Raises ValueError or struct.error unless they fill it exactly."""
        parts = []
        offset = self._header.size
        for length, dtype in zip(self._header.unpack_from(frame)[4:], self._dtypes, strict=True):
            part = np.frombuffer(frame, dtype, length, offset)
            parts.append(part)
            offset += part.nbytes + -part.nbytes % _ALIGNMENT
        if offset != len(frame):
            raise ValueError("the parts do not fill the frame")
        return tuple(parts)


class _Gate(threading.Thread):
    """Admits to an inbox only the holders of the run's key (ZeroMQ RFC 27), and counts the others.

    Without it, CURVE would encrypt but accept any client that knows the public key.
    """

    def __init__(self, inbox: zmq.Socket, keys: Keys) -> None:
        super().__init__(name="fedvec-gate", daemon=True)
        self.refused = 0
        self._unproven: set[int] = set()
        self._credentials = [b"CURVE", z85.decode(keys.public)]
        self._requests = inbox.context.socket(zmq.REP)
        self._requests.bind("inproc://zeromq.zap.01")
        self._events = inbox.get_monitor_socket(_CONNECTION_EVENTS)

    def run(self) -> None:
        with self._requests, self._events:
            try:
                while True:
                    ready, _, _ = zmq.select([self._requests, self._events], [], [])
                    if self._requests in ready:
                        version, request, _, _, _, *credentials = self._requests.recv_multipart()
                        status = b"200" if credentials == self._credentials else b"400"
                        self._requests.send_multipart([version, request, status, b"", b"", b""])
                    if self._events in ready:
                        event = recv_monitor_message(self._events)
                        self._count(event["event"], event["value"])
            except zmq.ContextTerminated:
                return

    def _count(self, event: int, descriptor: int) -> None:
        """A client of an older or another protocol causes no handshake event: it only comes and goes."""
        if event == zmq.EVENT_ACCEPTED:
            self._unproven.add(descriptor)
        elif event == zmq.EVENT_DISCONNECTED:
            self.refused += descriptor in self._unproven
        else:
            self.refused += event != zmq.EVENT_HANDSHAKE_SUCCEEDED
            self._unproven.clear()  # a handshake event does not say which connection it is about


class ZmqPost:
    """The mailbox of actor `me`, on a free port of the IP address `host`.

    `max_bytes` bounds a whole letter. One thread at a time may use a post; any thread may call
    `interrupt` and `traffic`.
    """

    def __init__(
        self, me: int, host: str, schema: Schema, max_bytes: int, keys: Keys, timeout_s: float
    ) -> None:
        self._me = me
        self._layouts = [_Layout(dtypes) for dtypes in schema]
        self._max_bytes = max_bytes
        self._keys = keys
        self._timeout_s = timeout_s
        self._epoch = -1
        self._addresses: list[_Address] = []
        self._is_remote: list[bool] = []
        self._outboxes: dict[int, zmq.Socket] = {}
        self._early: list[bytearray] = []  # from peers that are already in a later epoch
        self._backlog: deque[bytearray] = deque()
        self._interrupted = False
        self._bytes_sent = self._bytes_between_nodes = self._malformed = 0

        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, self._context.get(zmq.SOCKET_LIMIT))
        self._context.setsockopt(zmq.LINGER, 0)
        self._context.setsockopt(zmq.IPV6, ":" in host)
        self._inbox = self._context.socket(zmq.PULL)
        self._inbox.maxmsgsize = max_bytes + _SLACK_BYTES
        self._inbox.rcvtimeo = _WAKE_MS
        self._gate = _Gate(self._inbox, keys)
        self._gate.start()
        self._folder = socket_folder()
        path = f"{self._folder.name}/inbox"
        try:
            self._inbox.bind(f"ipc://{path}")
            self._inbox.curve_server = True  # an option holds for the binds that follow it
            self._inbox.curve_secretkey = keys.secret
            self._inbox.bind(f"tcp://[{host}]:*" if ":" in host else f"tcp://{host}:*")
        except zmq.ZMQError:
            self.close()
            raise
        self._address = _Address(self._inbox.getsockopt_string(zmq.LAST_ENDPOINT), path)
        self.address = " ".join(self._address)

    def connect(self, addresses: Sequence[str], epoch: int) -> None:
        """Install the address book, and forget every letter of an earlier epoch.

        Peers need not call this at the same moment: what they send in the new epoch is kept.
        """
        if epoch <= self._epoch:
            raise ValueError(f"epochs start at 0 and must rise, but {epoch} follows {self._epoch}")
        self._close_outboxes()
        self._epoch = epoch
        self._addresses = [_Address(*address.split(" ", 1)) for address in addresses]
        self._is_remote = [address.host != self._address.host for address in self._addresses]
        self._backlog.extendleft(reversed(self._early))
        self._early.clear()
        self._interrupted = False

    def send(self, to: int, topic: int, tick: int, *parts: Records) -> None:
        """Queue a copy of the parts for actor `to`, and return without waiting."""
        frame = self._layouts[topic].pack(self._epoch, tick, self._me, topic, parts)
        size = len(frame)
        if size > self._max_bytes:
            raise ValueError(f"a letter of topic {topic} has {size} bytes; the limit is {self._max_bytes}")
        outbox = self._outboxes.get(to) or self._open_outbox(to)
        try:
            outbox.send(frame, zmq.DONTWAIT)
        except zmq.Again:
            raise Silence(f"actor {to} refused the connection from actor {self._me}") from None
        self._bytes_sent += size
        if self._is_remote[to]:
            self._bytes_between_nodes += size

    def receive(self) -> Letter:
        """The next letter from anyone. Those of one sender come in the order in which they were sent."""
        deadline = time.monotonic() + self._timeout_s
        while not self._interrupted:
            try:
                frame = self._backlog.popleft() if self._backlog else bytearray(self._inbox.recv())
                if letter := self._read(frame):
                    return letter
            except zmq.Again:
                pass
            except (ValueError, struct.error):
                self._malformed += 1
            if time.monotonic() >= deadline:
                raise Silence(f"actor {self._me} heard nothing for {self._timeout_s:g} s")
        raise Silence(f"actor {self._me} was interrupted")

    def interrupt(self) -> None:
        """Make `receive` raise Silence, now and until the next `connect`."""
        self._interrupted = True

    def traffic(self) -> dict[str, int]:
        """Totals since the post opened. `dropped` counts refused connections and malformed frames."""
        return {
            "bytes_sent": self._bytes_sent,
            "bytes_between_nodes": self._bytes_between_nodes,
            "dropped": self._malformed + self._gate.refused,
        }

    def close(self) -> None:
        """Free the port. Letters that have not left yet are lost."""
        if self._context.closed:
            return
        self._close_outboxes()
        self._inbox.disable_monitor()
        self._inbox.close()
        self._context.term()
        self._gate.join()
        self._folder.cleanup()

    def _read(self, frame: bytearray) -> Letter | None:
        """The letter in a frame, or None if it belongs to another epoch."""
        epoch, tick, sender, topic = _HEADER.unpack_from(frame)
        if len(frame) > self._max_bytes or not 0 <= topic < len(self._layouts):
            raise ValueError("wrong size or topic")
        if epoch != self._epoch:
            if epoch > self._epoch:
                self._early.append(frame)
            return None
        if not 0 <= sender < len(self._addresses):
            raise ValueError("unknown sender")
        return Letter(sender, topic, tick, self._layouts[topic].unpack(frame))

    def _open_outbox(self, to: int) -> zmq.Socket:
        if not 0 <= to < len(self._addresses):
            raise ValueError(f"actor {to} is not among the {len(self._addresses)} in the address book")
        outbox = self._context.socket(zmq.PUSH)
        # With a bounded queue, two actors that both send before they receive could block each other.
        outbox.sndhwm = 0
        address = self._addresses[to]
        if not self._is_remote[to] and address.path_is_ours():
            outbox.connect(f"ipc://{address.path}")
        else:
            outbox.curve_serverkey = outbox.curve_publickey = self._keys.public
            outbox.curve_secretkey = self._keys.secret
            outbox.connect(address.tcp)
        self._outboxes[to] = outbox
        return outbox

    def _close_outboxes(self) -> None:
        while self._outboxes:
            self._outboxes.popitem()[1].close()
