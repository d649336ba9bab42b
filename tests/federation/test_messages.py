import os
import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, MessageType, RecordDict
from flwr.common.constant import SUPERLINK_NODE_ID

from fedvec.federation import wire
from fedvec.federation.edge import answer
from fedvec.federation.grid import HostedGrid

MODEL = np.arange(5, dtype=np.float32)


def exchange(nodes, local):
    """The batches that a Grid over two hosts delivers, and the replies that it returns."""
    delivered = {}

    def deliver(batches):
        delivered.update(batches)
        return [reply for messages in batches.values() for reply in answer(messages, local)][::-1]

    grid = HostedGrid(nodes, deliver, lambda node: node % 2)
    content = RecordDict({wire.ARRAYS: wire.encode(MODEL)})
    requests = [grid.create_message(content, MessageType.TRAIN, node, "") for node in grid.get_node_ids()]
    return delivered, grid.send_and_receive(requests)


@pytest.mark.parametrize("model", [MODEL, MODEL[::2], MODEL[:0], np.linspace(0, 1, 10_000)])
def test_the_encoding_is_flowers_own(model):
    stock = ArrayRecord({wire.MODEL: Array(model.astype(np.float32))})
    assert astuple(wire.encode(model)[wire.MODEL]) == astuple(stock[wire.MODEL])
    np.testing.assert_array_equal(wire.encode(model)[wire.MODEL].numpy(), stock[wire.MODEL].numpy())
    np.testing.assert_array_equal(wire.decode(RecordDict({wire.ARRAYS: stock})), model.astype(np.float32))


def test_no_node_gets_a_reserved_id():
    assert wire.flower_id(0) > wire.SERVER_ID == SUPERLINK_NODE_ID


def test_each_host_gets_one_batch_and_replies_come_back_in_node_order():
    batches, replies = exchange(np.array([9, 0, 4, 1]), lambda node, model: (model + node, 1.0))
    sent = {host: [wire.edge_node(m.metadata.dst_node_id) for m in batch] for host, batch in batches.items()}
    assert sent == {0: [0, 4], 1: [1, 9]}
    assert [wire.decode(reply.content)[0] for reply in replies] == [0, 1, 4, 9]


def test_a_node_that_trains_in_place_disturbs_no_other():
    def local(node, model):
        model += 1
        return model, 1.0

    for reply in exchange(range(4), local)[1]:
        np.testing.assert_array_equal(wire.decode(reply.content), MODEL + 1)


def test_a_reply_holds_only_the_model_and_the_public_weight():
    (reply,) = exchange([0], lambda node, model: (model, np.float32(2.5)))[1]
    assert dict(reply.content) == {wire.ARRAYS: wire.encode(MODEL), wire.METRICS: {wire.WEIGHT: 2.5}}


def test_a_fault_in_local_training_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        exchange([0], lambda node, model: (model, 1 / node))


@pytest.mark.parametrize("nodes", [[0, 0], [-1]])
def test_bad_node_ids_are_refused(nodes):
    with pytest.raises(ValueError, match="distinct"):
        exchange(nodes, None)


def test_importing_turns_telemetry_off_and_loads_no_ray_or_torch(tmp_path):
    check = """
import sys
import fedvec.federation.edge, fedvec.federation.server
from flwr.supercore import telemetry
assert telemetry.FLWR_TELEMETRY_ENABLED == "0"
assert not {"ray", "torch"} & set(sys.modules)
"""
    environment = os.environ | {"FLWR_TELEMETRY_ENABLED": "1", "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", check], env=environment, check=True)
    assert not list(tmp_path.iterdir())
