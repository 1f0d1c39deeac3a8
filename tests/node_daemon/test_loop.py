"""Daemons on real sockets, on the loopback interface."""

import threading
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest
import zmq
from zmq.utils import z85

from tests.live import wait_for
from tests.toy import RATE, ToyMethod
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.events import Peers, Settings
from wasn_spp.node_daemon.loop import Daemon
from wasn_spp.node_daemon.methods.base import Decision
from wasn_spp.node_daemon.node import Node
from wasn_spp.node_daemon.published import Block, End, Subscribe, Welcome, decode, encode
from wasn_spp.node_daemon.transport import Transport, connect
from wasn_spp.protocol.doubling import SECOND
from wasn_spp.protocol.messages import MAX_MESSAGE_BYTES

KEY, OTHER_KEY = b"k" * 32, b"o" * 32


class Bench(ExitStack):
    def __init__(self):
        super().__init__()
        self.context, self.endpoints, self.daemons = zmq.Context(), {}, {}
        self.context.linger = 0  # a refused socket still holds its request
        self.callback(self.context.destroy, 0)

    def start(self, name, key=KEY, method=None, **settings):
        transport = Transport(key, lossless=settings.get("mode") == "fast")
        node = Node(Settings(name, RATE, **settings), method or ToyMethod(name, talks=name == "a"))
        daemon = self.daemons[name] = Daemon(node, transport, [] if "mode" in settings else None)
        self.endpoints[name] = transport.endpoint
        thread = threading.Thread(target=daemon.run)
        thread.start()
        for action in (daemon.close, thread.join, daemon.stop):
            self.callback(action)
        for each in self.daemons.values():
            each.post(Peers({endpoint: name for name, endpoint in self.endpoints.items()} | {"tcp://[bad": ""}))
        return node

    def subscribe(self, name):
        socket = connect(self.context, self.endpoints[name], KEY)
        socket.sndtimeo = socket.rcvtimeo = 15_000
        socket.send(encode(Subscribe()))
        return socket


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


class Bulky(ToyMethod):
    """Fills a subscriber's queues in a few blocks."""

    def conclude(self, block, means, table, wanted):
        return dict.fromkeys(wanted, Decision(np.zeros(4), np.zeros((4, 8000))))


def test_devices_with_the_key_share_results_and_one_without_is_logged(bench, caplog):
    first, stranger = bench.start("a"), bench.start("x", OTHER_KEY, ToyMethod("x", 100.0))
    bench.start("b")
    socket = bench.subscribe("b")

    def heard_both():
        socket.send(encode(Subscribe()))
        publications = [decode(socket.recv()) for _ in range(4)]
        return any(isinstance(p, Block) and p.devices == 2 and p.talkers and p.talkers[0].mask for p in publications)

    wait_for(heard_both)
    wait_for(lambda: first.counters.dropped["key"] and stranger.method.mean)
    assert "network key did not match" in caplog.text
    assert (first.method.mean.values, stranger.method.mean.values) == ([1], [100])


@pytest.mark.parametrize("knows_public_key", [False, True])
def test_a_subscriber_without_the_secret_gets_nothing(bench, knows_public_key):
    node = bench.start("a")
    socket = bench.context.socket(zmq.DEALER)
    if knows_public_key:
        socket.curve_publickey, socket.curve_secretkey = zmq.curve_keypair()
        socket.curve_serverkey = zmq.curve_public(z85.encode(KEY))
    socket.connect(bench.endpoints["a"])
    socket.send(encode(Subscribe()))
    if knows_public_key:
        wait_for(lambda: node.counters.dropped["key"])
    assert isinstance(decode(bench.subscribe("a").recv()), Welcome)
    assert not socket.poll(300)


def test_oversized_and_multipart_messages_do_no_harm(bench):
    node = bench.start("a")
    socket = bench.subscribe("a")
    socket.send_multipart([encode(Subscribe())] * 2)
    wait_for(lambda: node.counters.dropped["malformed"] == 1)
    socket.send(bytes(2 * MAX_MESSAGE_BYTES))
    wait_for(lambda: node.counters.dropped["unsent"])
    assert isinstance(decode(bench.subscribe("a").recv()), Welcome)


def stalled_subscriber(bench):
    bench.context.rcvhwm, bench.context.rcvbuf = 1, 1 << 17
    return bench.subscribe("a")


def test_a_fast_replay_waits_for_a_slow_subscriber_and_loses_nothing(bench):
    settings = {"mode": "fast", "graph": {"a": None, "b": None}, "blocks": 250, "pins": {"b": "Bo"}}
    other = bench.start("b", **settings)
    node = bench.start("a", method=Bulky("a"), await_subscriber=True, **settings)
    time.sleep(0.2)
    assert other.counters.blocks == 0
    socket = stalled_subscriber(bench)
    wait_for(lambda: bench.daemons["a"]._transport.backlog)
    assert not node.finished
    published = list(iter(lambda: decode(socket.recv()), End()))
    assert [block.frame for block in published[1:]] == list(range(0, 1000, 4))


def test_live_a_slow_subscriber_is_dropped_and_counted(bench):
    node = bench.start("a", method=Bulky("a"), pins={"a": "Anna"})
    socket = stalled_subscriber(bench)

    def overflows():
        for _ in range(50):
            socket.send(encode(Subscribe()))
        return node.counters.dropped["unsent"]

    wait_for(overflows, 30)
    blocks = node.counters.blocks
    wait_for(lambda: node.counters.blocks > blocks + 3)


def test_a_port_that_is_taken_is_named(bench):
    bench.start("a")
    with pytest.raises(UserError, match=f"cannot listen on {bench.endpoints['a']}.*--port"):
        Transport(KEY, bench.endpoints["a"])


def test_the_second_connection_to_an_address_is_a_link_of_its_own():
    with closing(Transport(KEY)) as server, closing(Transport(KEY)) as client:
        links, came, back = [server.endpoint, server.endpoint + SECOND], [], []
        for link in links:
            client.send(link, link.encode())
        wait_for(lambda: came.extend(server.receive(0.01)) or len(came) == 2)
        for link, payload in came:
            server.send(link, payload)
        wait_for(lambda: back.extend(client.receive(0.01)) or len(back) == 2)
    assert sorted(back) == [(link, link.encode()) for link in links]
