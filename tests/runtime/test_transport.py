import os
import socket
import stat
import struct
import sys
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
import pytest
import zmq

from fedvec.runtime.transport import Keys, Silence, ZmqPost

ODD = np.dtype([("flag", "u1"), ("name", "S2")])
STATE = np.dtype([("id", "i8"), ("position_m", "f4", (2,))], align=True)
SCHEMA = [(ODD, STATE), (np.dtype("f8"),), ()]
MIXED, VALUES, SIGNAL = range(3)
MAX_BYTES = 100_000
KEYS = Keys.generate()


def tcp(post):
    return post.address.split(" ")[0]


def frame(epoch=0, tick=0, sender=0, topic=VALUES, length=2, payload=bytes(16)):
    return struct.pack("<qqiiI4x", epoch, tick, sender, topic, length) + payload


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def open_post():
    posts = []

    def open_one(me, host="127.0.0.1", timeout_s=20):
        posts.append(ZmqPost(me, host, SCHEMA, MAX_BYTES, KEYS, timeout_s))
        return posts[-1]

    yield open_one
    for post in posts:
        post.close()


@pytest.fixture(params=["unix", "tcp"])
def pair(request, open_post):
    """Two connected posts and their address book. Without a usable path, a post falls back to TCP."""
    posts = open_post(0), open_post(1)
    book = [post.address if request.param == "unix" else f"{tcp(post)} /missing/inbox" for post in posts]
    for post in posts:
        post.connect(book, 0)
    return *posts, book


@pytest.fixture
def post(open_post):
    post = open_post(0)
    post.connect([post.address], 0)
    return post


@pytest.fixture
def client(post):
    """Opens a bare socket to the post's TCP port, with the given keys or with no security."""
    context = zmq.Context()
    opened = []

    def connect(keys):
        opened.append(bare := context.socket(zmq.PUSH))
        if keys:
            bare.curve_serverkey = KEYS.public
            bare.curve_publickey, bare.curve_secretkey = keys.public, keys.secret
        bare.connect(tcp(post))
        return bare

    yield connect
    context.destroy(linger=0)


def test_parts_arrive_equal_aligned_and_writable(pair):
    a, b, _ = pair
    odd = np.array([(1, b"ab")], ODD)
    states = np.array([(i, (i, -i)) for i in range(10)], STATE)[::3]
    a.send(1, MIXED, -7, odd, states)
    letter = b.receive()
    assert letter[:3] == (0, MIXED, -7)
    for received, sent in zip(letter.parts, (odd, states), strict=True):
        np.testing.assert_array_equal(received, sent, strict=True)
        assert received.flags.writeable
        assert received.ctypes.data % 16 == 0


def test_parts_can_be_empty_or_absent(pair):
    a, b, _ = pair
    a.send(1, MIXED, 0, np.empty(0, ODD), np.empty(0, STATE))
    a.send(1, SIGNAL, 1)
    assert [len(part) for part in b.receive().parts] == [0, 0]
    assert b.receive() == (0, SIGNAL, 1, ())


def test_both_can_send_a_burst_before_either_reads(pair):
    a, b, _ = pair
    values = np.zeros(500)
    for tick in range(5000):
        values[0] = tick
        a.send(1, VALUES, tick, values)
        b.send(0, VALUES, tick, values)
    for post in a, b:
        assert [post.receive().parts[0][0] for _ in range(5000)] == list(range(5000))


def test_a_new_epoch_drops_old_letters_and_keeps_early_ones(pair):
    a, b, book = pair
    a.send(1, SIGNAL, 1)
    a.send(1, SIGNAL, 2)
    assert b.receive().tick == 1
    a.connect(book, 1)
    a.send(1, SIGNAL, 3)
    b.connect(book, 1)
    assert b.receive().tick == 3
    assert b.traffic()["dropped"] == 0
    with pytest.raises(ValueError, match="must rise"):
        b.connect(book, 1)


def test_a_letter_from_the_next_epoch_waits_for_it(post, client):
    peer = client(KEYS)
    for epoch, tick in (1, 10), (1, 11), (0, 5), (1, 12):
        peer.send(frame(epoch, tick))
    assert post.receive().tick == 5
    post.connect([post.address], 1)
    assert [post.receive().tick for _ in range(3)] == [10, 11, 12]


def test_sending_to_a_dead_peer_returns_and_receiving_times_out(open_post):
    a, b = open_post(0, timeout_s=0.1), open_post(1)
    a.connect([a.address, b.address], 0)
    b.close()
    for tick in range(3000):
        a.send(1, SIGNAL, tick)
    with pytest.raises(Silence, match="heard nothing"):
        a.receive()


def test_an_interrupt_holds_until_the_next_connect(post):
    threading.Timer(0.05, post.interrupt).start()
    for _ in range(2):
        with pytest.raises(Silence, match="interrupted"):
            post.receive()
    post.connect([post.address], 1)
    post.send(0, SIGNAL, 4)
    assert post.receive().tick == 4


@pytest.mark.parametrize("keys", [None, Keys.generate()], ids=["unencrypted", "another key"])
def test_a_client_without_the_key_is_refused_and_counted(post, client, keys):
    stranger = client(keys)
    with suppress(zmq.Again):  # it may have been turned away already
        stranger.send(frame(tick=666), zmq.DONTWAIT)
    eventually(lambda: post.traffic()["dropped"] > 0)
    client(KEYS).send(frame(tick=1))
    assert post.receive().tick == 1


@pytest.mark.parametrize(
    "greeting",
    [b"GET / HTTP/1.1\r\n\r\n", bytes([1, 0, len(frame()) + 1, 0]) + frame(tick=666)],
    ids=["HTTP", "ZMTP 1.0, which has no security"],
)
def test_a_client_of_another_protocol_is_refused_and_counted(post, greeting):
    with socket.create_connection(("127.0.0.1", urlsplit(tcp(post)).port)) as stranger:
        stranger.sendall(greeting)
        eventually(lambda: post.traffic()["dropped"] == 1)
    post.send(0, SIGNAL, 1)
    assert post.receive().tick == 1


def test_malformed_frames_are_dropped_and_counted(post, client):
    malformed = [
        b"",
        frame()[:26],
        frame(topic=3),
        frame(topic=-1),
        frame(sender=1),
        frame(sender=-1),
        frame(length=3),
        frame(length=2**32 - 1),
        frame(payload=bytes(32)),
        frame(length=MAX_BYTES // 8, payload=bytes(MAX_BYTES)),
    ]
    peer = client(KEYS)
    for data in [*malformed, frame(tick=1)]:
        peer.send(data)
    assert post.receive().tick == 1
    assert post.traffic()["dropped"] == len(malformed)


@pytest.mark.parametrize(
    ("to", "parts", "message"),
    [
        (0, (), "has 1 parts"),
        (0, (np.zeros(2, "f4"),), "float32"),
        (0, (np.zeros((2, 2)),), "2-D"),
        (0, (np.zeros(MAX_BYTES),), "the limit"),
        (-1, (np.zeros(2),), "address book"),
    ],
)
def test_a_wrong_letter_is_refused_at_the_sender(post, to, parts, message):
    with pytest.raises(ValueError, match=message):
        post.send(to, VALUES, 0, *parts)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_traffic_tells_other_hosts_from_this_one(post, open_post):
    post.connect([post.address, open_post(1, "127.0.0.2").address], 1)
    for to in 0, 0, 1:
        post.send(to, VALUES, 0, np.zeros(2))
    assert post.traffic() == {
        "bytes_sent": 3 * len(frame()),
        "bytes_between_nodes": len(frame()),
        "dropped": 0,
    }


def test_the_unix_socket_is_private_and_goes_with_the_post(post):
    folder = os.path.dirname(post.address.split(" ", 1)[1])
    assert stat.S_IMODE(os.stat(folder).st_mode) == 0o700
    post.close()
    assert not os.path.exists(folder)


def test_keys_are_new_each_time_and_never_shown():
    assert Keys.generate() != KEYS
    assert repr(KEYS) == "Keys()"
