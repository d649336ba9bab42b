"""A Flower Grid whose nodes live in the caller's hosts. Flower's private names appear only here."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import TypeAlias

from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from fedvec.federation import wire

Deliver: TypeAlias = Callable[[dict[int, list[Message]]], list[Message]]
"""Carries each host's messages to it, and returns the replies of all hosts in any order."""

_TASK_ID = 1


class HostedGrid(Grid):
    """Sends each host one batch. Messages go out, and replies come back, in the order of their nodes."""

    def __init__(self, nodes: Sequence[int], deliver: Deliver, host_of: Callable[[int], int]) -> None:
        if len(set(nodes)) != len(nodes) or any(node < 0 for node in nodes):
            raise ValueError("edge-node ids must be distinct and at least 0")
        self._node_ids = [wire.flower_id(int(node)) for node in nodes]
        self._deliver = deliver
        self._host_of = host_of
        self._serials = count()
        self._replies: dict[str, Message] = {}
        self.set_run(Run.create_empty(wire.RUN_ID))

    def set_run(self, run: Run) -> None:
        self._run = run
        # No Message can be made until the process has an identity.
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run.run_id, _TASK_ID, wire.SERVER_ID

    @property
    def run(self) -> Run:
        return self._run

    def get_node_ids(self) -> list[int]:
        return list(self._node_ids)

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """Deliver the messages and keep one reply to each. A reply to anything else is dropped."""
        batches = defaultdict(list)
        message_ids = []
        for message in sorted(messages, key=lambda message: message.metadata.dst_node_id):
            message_ids.append(str(next(self._serials)))
            message.metadata.__dict__["_message_id"] = message_ids[-1]
            batches[self._host_of(wire.edge_node(message.metadata.dst_node_id))].append(message)
        if batches:
            replies = {reply.metadata.reply_to_message_id: reply for reply in self._deliver(dict(batches))}
            self._replies.update((sent, replies[sent]) for sent in message_ids if sent in replies)
        return message_ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        return [self._replies.pop(sent) for sent in message_ids if sent in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        if timeout is not None:
            raise ValueError("this Grid has no timeout; `deliver` decides how long to wait")
        return self.pull_messages(self.push_messages(messages))
