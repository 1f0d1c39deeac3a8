"""Seeded fault schedules on the in-memory network. Each checks its outcome and returns its recovery times in seconds.

python -m tests.faults 300      # that many seeds of each, and a table of the times
"""

import sys
import traceback
from collections import defaultdict
from itertools import pairwise

import numpy as np

from tests.toy import Room
from wasn_spp.tools.lab.memory_network import Weather

RESUME_S = 2.0
REJOIN_S = 5.0
LABELS = ["t1", "t2", "t3"]


def wifi(loss=0.0):
    return Weather(0.02, 0.015, loss)


def settled(seed, devices=8):
    """Odd seeds have radio ranges: a ring in which each device reaches the next two."""
    ring = {f"d{i}": [f"d{(i + step) % devices}" for step in (-2, -1, 1, 2)] for i in range(devices)}
    room = Room(devices, seed, wifi(), talkers=len(LABELS), neighbours=ring if seed % 2 else None)
    room.listen("d7", health=True)
    room.run(2 + room.random.random())
    check(room)
    return room


def check(room, labels=LABELS):
    """One tree, one timeline, one table, and no subscriber's time has run backwards."""
    assert room.time_until_whole() < 1
    assert len(room.roots()) == 1
    assert np.ptp([room.network_time(name) for name in room.hosts]) < 0.05
    for name in room.hosts:
        assert room.labels(name) == labels
        assert all(a.frame < b.frame for (_, a), (_, b) in pairwise(room.blocks[name]))


def _pick(room, seed):
    """The root, a talker's lead or any device, but not the one that is watching."""
    victim = [room.roots()[0], "d0", room.random.choice(room.names)][seed // 2 % 3]
    if victim == "d7":
        room.listen("d6", health=True)
    return victim, "d6" if victim == "d7" else "d7"


def _vanish(seed, stop, restart):
    room = settled(seed)
    victim, watcher = _pick(room, seed)
    stop(room, victim)
    resume_s = room.time_until_whole([name for name in room.names if name != victim])
    assert resume_s < RESUME_S
    room.run(room.random.uniform(0, 6))
    restart(room, victim)
    rejoin_s = room.time_until_whole()
    assert rejoin_s < REJOIN_S
    room.run(2.5)
    check(room)
    assert [health.name for health in room.rosters[watcher]] == room.names
    return {"resume": resume_s, "rejoin": rejoin_s}


def kill(seed):
    return _vanish(seed, Room.kill, Room.start)


def freeze(seed):
    return _vanish(seed, Room.freeze, Room.thaw)


def partition(seed):
    room = settled(seed)
    first, size = room.random.randrange(8), room.random.randint(1, 4)
    half = [f"d{(first + index) % 8}" for index in range(size)]
    room.partition(half)
    began = room.time
    room.run(room.random.uniform(3, 9))
    silences = []
    for name in room.names:
        times = [began, *(time for time, _ in room.blocks[name] if time > began), room.time]
        silences.append(max(np.diff(times)))
        assert room.blocks[name][-1][1].devices == (size if name in half else 8 - size)
    assert max(silences) < RESUME_S
    room.partition()
    heal_s = room.time_until_whole()
    assert heal_s < REJOIN_S
    check(room)
    return {"resume": max(silences), "heal": heal_s}


def heavy_loss(seed):
    room = settled(seed)
    room.weather = wifi(0.2) if seed % 4 < 2 else Weather(0.02, 0.015, drop=0.2, duplicate=0.05, reorder=True)
    room.run(8)
    room.weather = wifi()
    recover_s = room.time_until_whole()
    assert recover_s < REJOIN_S
    check(room)
    assert all([t.label for t in b.talkers] == LABELS for time, b in room.blocks["d7"] if time > 2)
    return {"recover": recover_s}


def blackout(seed):
    """Every message is held up for seconds and then delivered."""
    room = settled(seed)
    held_s = room.random.uniform(2, 8)
    for _ in range(round(held_s / 0.05)):
        room.weather = Weather(held_s := held_s - 0.05)
        room.run(0.05)
    room.weather = wifi()
    recover_s = room.time_until_whole()
    assert recover_s < REJOIN_S
    check(room)
    assert max(max(room.node(name).counters.latency_ms) for name in room.names) < 1100
    return {"recover": recover_s}


def slow_device(seed):
    """One device's links take 0.25 to 2 s. The others come to leave it out, and are as quick as before."""
    room = settled(seed)
    victim, _ = _pick(room, seed)
    others = [name for name in room.names if name != victim]
    room.hosts[victim].extra_delay_s = room.random.choice([0.25, 0.4, 0.55, 0.8, 2.0])
    began = room.time
    room.run(12)
    late = [
        time
        for name in others
        for time, block in room.blocks[name]
        if room.network_time(name) - (room.time - time) - block.time_s > 0.4 or block.lost_frames or block.devices < 7
    ]
    hold_up_s = max([began, *late]) - began
    assert hold_up_s < 3
    room.hosts[victim].extra_delay_s = 0
    assert room.time_until_whole() < REJOIN_S
    room.run(2)
    check(room)
    return {"others held up": hold_up_s}


SCHEDULES = [kill, freeze, partition, heavy_loss, blackout, slow_device]

if __name__ == "__main__":
    for schedule in SCHEDULES:
        times, failed = defaultdict(list), []
        for seed in range(int(sys.argv[1])):
            try:
                for what, seconds in schedule(seed).items():
                    times[what].append(seconds)
            except AssertionError as error:
                failed.append((seed, traceback.extract_tb(error.__traceback__)[-1].line))
        figures = (f"{what} median {np.median(s):.2f} s, worst {max(s):.2f} s" for what, s in times.items())
        print(f"{schedule.__name__}: {'; '.join(figures)}; failed seeds: {failed}", flush=True)
