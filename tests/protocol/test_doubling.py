"""Second connections on links that lose packets, with whole nodes on the in-memory network."""

from collections import Counter

import pytest

from tests import faults
from tests.toy import Room
from wasn_spp.node_daemon.counters import percentile
from wasn_spp.protocol.doubling import SECOND


def second_connections(room):
    return sum(link.endswith(SECOND) for host in room.hosts.values() for link in host.dials)


def p99_ms_at_a_loss_of(loss, **settings):
    room = Room(8, 0, faults.wifi(loss), listeners=[], **settings)
    room.run(8)
    for name in room.names:
        room.node(name).counters.latency_ms.clear()
    room.run(15)
    return percentile(sum((room.node(name).counters.latency_ms for name in room.names), Counter()), 99)


def test_second_connections_cut_the_latency_that_loss_causes():
    assert p99_ms_at_a_loss_of(0.1) < 350 < p99_ms_at_a_loss_of(0.1, loopback=True)


@pytest.mark.parametrize("seed", [0, 1])
def test_they_last_only_while_packets_are_lost_and_no_copy_counts_twice(seed):
    room = faults.settled(seed)
    room.run(3)
    assert second_connections(room) == 0
    room.weather = faults.wifi(0.1)
    room.run(8)
    assert second_connections(room) == len(room.names) - 1
    assert max(block.devices for _, block in room.blocks["d7"]) == len(room.names)
    room.weather = faults.wifi()
    room.run(33)
    assert second_connections(room) == 0
    faults.check(room)
