"""The wire format, and what a node makes of messages that break it."""

import random
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from msgspec import msgpack
from msgspec.structs import replace

from tests.toy import Room
from wasn_spp.node_daemon.events import Received
from wasn_spp.protocol.coding import Means, pack
from wasn_spp.protocol.messages import MARK, MAX_MESSAGE_BYTES, VERSION, Message, Packed, Rejected, Up, decode, encode

ODD_VALUES = [None, True, -1, 0, 1, 300, 1 << 52, 1 << 63, 0.5, -1e9, 1e300, np.nan, np.inf, "", "x", b"", b"x", [], {}]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    arrays("f4", array_shapes(max_dims=3, min_side=0, max_side=12), elements=st.floats(-300, 300, width=32)),
    st.sampled_from([0.0, 0.25, 2.0]),
)
def test_arrays_come_back_within_half_a_step(values, step):
    body = decode(encode(Message(1, 1, 0.0, body=Up(0, {"k": pack(values, 1.5, step)}, 1, True)))).body
    back, weight = Means(body.means)["k"]
    assert (back.shape, back.dtype, weight) == (values.shape, np.float32, 1.5)
    assert (np.abs(back - (values.clip(-127 * step, 127 * step) if step else values)) <= step / 2).all()


def test_codes_take_about_their_entropy():
    values = np.random.default_rng(0).normal(0, 2, (4, 257))
    entropy_bits = np.log2(2 * np.sqrt(2 * np.pi * np.e))
    assert 8 * len(pack(values, 1.0, 1.0).data) / values.size < entropy_bits + 0.3


def recording_room(seed, **settings):
    """A settled room, and every (receiver, event) that has been delivered in it."""
    room, delivered = Room(3, seed, talkers=2, **settings), []
    give = room.give

    def record(address, event):
        if isinstance(event, Received):
            delivered.append((address, event))
        give(address, event)

    room.give = record
    room.listen("d0", health=True)
    room.run(1.5)
    return room, delivered, give


def with_mean(packed):
    return lambda m: encode(replace(m, body=replace(m.body, block=m.body.block + 3, means={"all": packed})))


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("malformed", lambda m: encode(m)[:-3]),
        ("malformed", lambda m: b""),
        ("malformed", lambda m: MARK + VERSION + b"\x91" * 100_000),
        ("malformed", lambda m: encode(replace(m, time_s=float("nan")))),
        ("malformed", with_mean(Packed(float("nan"), 0, (1,), bytes(4)))),
        ("malformed", with_mean(Packed(float("inf"), 0, (1,), bytes(4)))),
        ("malformed", with_mean(Packed(1, 0, (2,), bytes(4)))),
        ("malformed", with_mean(Packed(1, 1, (999,), zlib.compress(bytes(1 << 24), wbits=-9)))),
        ("malformed", with_mean(Packed(1, 1, (2,), bytes(3)))),
        ("oversized", with_mean(Packed(1, 1, (1 << 20, 1 << 20), b""))),
        ("oversized", lambda m: encode(replace(m, reports=(bytes(MAX_MESSAGE_BYTES),)))),
        ("non-finite", with_mean(pack(np.full(1, np.inf), 1, 0))),
        ("version", lambda m: MARK + b"\x02" + encode(m)[2:]),
        ("duplicate", lambda m: encode(replace(m, serial=m.serial - 1))),
        ("stale", lambda m: encode(replace(m, time_s=m.time_s - 5))),
    ],
)
def test_a_bad_message_is_dropped_and_counted(reason, spoil):
    room, delivered, give = recording_room(0)
    room.run(
        1, until=lambda: delivered[-1][1].payload[:1] == MARK and type(decode(delivered[-1][1].payload).body) is Up
    )
    address, (link, payload) = delivered[-1]
    message, dropped = decode(payload), room.node(address).counters.dropped
    before = dropped.copy()
    give(address, Received(link, spoil(replace(message, serial=message.serial + 1))))
    assert dropped - before == {reason: 1}
    for _ in range(8):
        room.run(0.064)
        assert 0 <= room.node(address).method.mean.values[0] <= 2
    assert room.time_until_whole() < 1
    assert ("another version" in str(room.node(address).health().warnings)) == (reason == "version")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.binary(max_size=60))
def test_random_bytes_are_rejected(junk):
    with pytest.raises(Rejected):
        decode(MARK + VERSION + junk)


def mutate(value, rng):
    """Replace one leaf or branch of a decoded MessagePack value."""
    if isinstance(value, list | dict) and value and rng.random() < 0.9:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        branches = [key for key in keys if isinstance(value[key], list | dict) and value[key]]
        key = rng.choice(branches if branches and rng.random() < 0.6 else keys)
        value[key] = mutate(value[key], rng)
        return value
    return rng.choice(ODD_VALUES)


def fuzz(seed, rounds):
    """Damages real messages, by the byte and by the field. Most still pass the decoder, and reach the protocol."""
    consensus = {"consensus": "random", "iterations": 6} if seed % 2 else {}
    (room, delivered, give), rng = recording_room(seed, **consensus), random.Random(seed)
    for _ in range(rounds):
        room.run(0.004)
        address, (link, payload) = rng.choice(delivered[-6:] if rng.random() < 0.8 else delivered)
        if payload.startswith(MARK):
            fields = msgpack.decode(payload[2:])
            fields[1] = max([fields[1], *(n.serial for n in room.node(address).member.neighbours.values())]) + 1
            payload = payload[:2] + msgpack.encode(mutate(fields, rng) if rng.random() < 0.7 else fields)
        if rng.random() < 0.3:
            place = rng.randrange(len(payload))
            payload = payload[:place] + rng.randbytes(rng.randrange(3)) + payload[place + 1 :]
        give(address, Received(link, payload))
        assert (mean := room.node(address).method.mean) is None or np.isfinite([*mean.values.flat, mean.weight]).all()
    room.run(12)
    for name in room.names:
        assert (room.blocks[name][-1][1].devices, room.time - room.blocks[name][-1][0] < 0.5) == (3, True)
    return sum((room.node(name).counters.dropped for name in room.names), Counter())


@pytest.mark.parametrize("seed", range(2))
def test_fuzzed_messages_never_crash_a_node(seed):
    assert fuzz(seed, 1500)["malformed"] > 100
