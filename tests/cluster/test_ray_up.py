import json
import shlex
import subprocess
import time

import pytest

pytestmark = pytest.mark.cluster

# An actor on each node passes letters round a ring. After the first lap, the driver waits for a line.
RING = """
import json
import numpy as np, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from fedvec.runtime.cluster import live_nodes, ray_session
from fedvec.runtime.transport import Keys, ZmqPost

@ray.remote(num_cpus=0)
class Peer:
    def open(self, me, host, keys):
        self.me, self.post = me, ZmqPost(me, host, [(np.dtype("i8"),)], 1 << 20, keys, 120)
        return self.post.address

    def connect(self, addresses):
        self.post.connect(addresses, 0)

    def lap(self):
        for tick in range(200):
            self.post.send((self.me + 1) % 3, 0, tick, np.full(2000, tick))
        for tick in range(200):
            letter = self.post.receive()
            assert letter[:3] == ((self.me - 1) % 3, 0, tick) and (letter.parts[0] == tick).all()
        return self.post.traffic()

with ray_session("auto"):
    nodes, keys = live_nodes(), Keys.generate()
    places = [NodeAffinitySchedulingStrategy(node.id, soft=False) for node in nodes]
    peers = [Peer.options(scheduling_strategy=place).remote() for place in places]
    addresses = ray.get([peer.open.remote(me, nodes[me].host, keys) for me, peer in enumerate(peers)])
    ray.get([peer.connect.remote(addresses) for peer in peers])
    ray.get([peer.lap.remote() for peer in peers])
    print(json.dumps([node.host for node in nodes]), flush=True)
    input()
    traffic = ray.get([peer.lap.remote() for peer in peers])
    print(json.dumps({"traffic": traffic, "same_nodes": live_nodes() == nodes}))
"""

JOB = """
import os
from fedvec.runtime.cluster import live_nodes, ray_session
with ray_session(os.environ["RAY_ADDRESS"]):
    print("nodes:", len(live_nodes()))
"""


def test_three_hosts_join_exchange_letters_across_a_cut_link_and_stop(cluster):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    ring = cluster.head.start(f"timeout 240 python -c {shlex.quote(RING)}", **pipes)
    assert json.loads(ring.stdout.readline()) == [host.address for host in cluster.hosts]

    cluster.cut(cluster.workers[0])
    print(file=ring.stdin, flush=True)
    time.sleep(10)
    assert ring.poll() is None
    cluster.restore(cluster.workers[0])
    result = json.loads(ring.communicate()[0])
    assert result["same_nodes"]
    for traffic in result["traffic"]:
        assert traffic["bytes_between_nodes"] == traffic["bytes_sent"] > 400 * 16_000
        assert traffic["dropped"] == 0

    (cluster.head.home / "job.py").write_text(JOB)
    submit = "ray job submit --address http://127.0.0.1:8265 -- python ~/job.py"
    assert "nodes: 3" in cluster.client.run(f"cd checkout && ray exec ~/cluster.yaml '{submit}'")

    assert all(host.processes() for host in cluster.hosts)
    assert cluster.down() == []


def test_a_cluster_comes_up_again_and_notices_a_dead_host(cluster):
    assert cluster.down() == []
    cluster.up()
    cluster.kill(cluster.workers[1])
    wait = """
import time
from fedvec.runtime.cluster import live_nodes, ray_session
with ray_session("auto"):
    while len(live_nodes()) != 2:
        time.sleep(1)
"""
    cluster.head.run(f"python -c {shlex.quote(wait)}", timeout_s=180)
    assert cluster.down() == []
