"""What is done to a room of real daemons, and measured. Tests assert on it, and `python -m tests.live` prints it."""

import signal
import subprocess
import time
from contextlib import contextmanager

import numpy as np

from tests.live import wait_for
from tests.live.room import COMMANDS, LEAD_IN_S, Room, turns
from tests.scenes import make_scene, truth_of, write_scene
from wasn_spp.dsp.stft import BLOCK_FRAMES
from wasn_spp.node_daemon.results.saved import SavedResult
from wasn_spp.tools.lab.scoring import score

RESUME_S = 2.0
LINK_DELAY_MS = 10, 7.5  # and its jitter, on each host's link: 20 +- 15 ms between two hosts


def conversation(talkers, devices, seconds, **options):
    return make_scene(talkers, devices, seconds, turns=turns(talkers, seconds), **options)


def listen_through(room, scene):
    """Plays the scene to daemons with local frames, and scores what the first one's subscriber got."""
    time.sleep(LEAD_IN_S)  # so that the daemons hear as much of the noise first as a replay does
    start_s = room.play(room.devices[0].frame_zero_s())
    room.wait_until(len(scene.mix[0]) / scene.rate + 0.5)
    return score(room.devices[0].result(start_s), truth_of(scene))


def live_against_replay(folder, seconds):
    scene = conversation(2, 4, seconds, mics=2)
    with Room(scene.recordings) as room:
        figures = {"formed_s": room.start("--local-frames", masks=True)}
        figures["formed_from_launch_s"] = time.monotonic() - room.devices[-1].started
        live = listen_through(room, scene)
        blocks = [block for block in room.devices[0].blocks if block.talkers]
        figures["spoilt_blocks"] = sum(block.lost_frames // BLOCK_FRAMES + (not block.complete) for block in blocks)
        figures["labels"] = [device.labels() for device in room.devices]
    truth = write_scene(folder / "scene", scene)
    replay = [COMMANDS / "node-replay", folder / "scene", "--out", folder / "out", "--no-align"]
    subprocess.run(replay, check=True, capture_output=True)
    return figures | {"live_auc": live["bin_auc"], "replay_auc": score(SavedResult(folder / "out"), truth)["bin_auc"]}


def spread_ms(room):
    """How far apart in true time the devices' frames of one number lie."""
    return 1000 * np.ptp([device.frame_zero_s() for device in room.devices])


def capture_delay(room, late, delay_s=0.15):
    """Seconds of speech until it is taken out, and the error that is left. `late` is the device that has it."""
    late.delay_s = delay_s
    room.play()
    began = time.monotonic()
    wait_for(lambda: any(device.health and device.health.capture_delay_ms for device in room.devices), 30)
    took_s = time.monotonic() - began
    others = np.mean([device.frame_zero_s() for device in room.devices if device is not late])
    return {"took_s": took_s, "error_ms": 1000 * (late.frame_zero_s() - others)}


@contextmanager
def talking_room(devices, delayed=False):
    """A network that has found both of its talkers, who then talk for ever."""
    with Room(conversation(2, devices, LEAD_IN_S + 12).recordings) as room:
        for host in room.network.hosts if delayed else ():
            room.network.delay(host, *LINK_DELAY_MS)
        room.start()
        room.play()
        wait_for(lambda: all(len(device.labels()) == 2 for device in room.devices), 30)
        yield room


def _outage_s(devices, since, labels):
    time.sleep(max(0, since + RESUME_S + 0.3 - time.monotonic()))
    return max(device.outage_s(since, labels) for device in devices)


def kill(room, victim, freeze=False):
    labels, others = set(victim.labels()), [device for device in room.devices if device is not victim]
    since = time.monotonic()
    victim.process.send_signal(signal.SIGSTOP if freeze else signal.SIGKILL)
    room.whole(others)
    outage_s = _outage_s(others, since, labels)
    if freeze:
        victim.process.send_signal(signal.SIGCONT)
    else:
        victim.process.wait()
        victim.start()
        wait_for(victim.listens, 60)
    return {"outage_s": outage_s, "rejoin_s": room.whole(), "same_labels": _agree(room, labels)}


def partition(room):
    labels, halves = set(room.devices[0].labels()), (room.devices[::2], room.devices[1::2])
    since = time.monotonic()
    room.network.split([device.host for device in halves[0]])
    for half in halves:
        room.whole(half)
    outage_s = _outage_s(room.devices, since, set())
    room.network.heal()
    return {"outage_s": outage_s, "rejoin_s": room.whole(), "same_labels": _agree(room, labels)}


def heavy_loss(room, percent, seconds):
    labels, since = set(room.devices[0].labels()), time.monotonic()
    room.network.lose(percent)
    time.sleep(seconds)
    outage_s = _outage_s(room.devices, since, set())
    room.network.heal()
    return {"outage_s": outage_s, "rejoin_s": room.whole(), "same_labels": _agree(room, labels)}


def _agree(room, labels):
    return all(set(device.labels()) == labels for device in room.devices)


def bad_wifi(devices, seconds, percent):
    scene = conversation(3, devices, seconds)
    with Room(scene.recordings) as room:
        for host in room.network.hosts:
            room.network.delay(host, *LINK_DELAY_MS)
            host.run("ip route replace 10.77.0.0/24 dev eth0 congctl cubic")  # the default of Raspberry Pi OS
        room.start("--local-frames", masks=True)
        time.sleep(4)  # for the clocks to settle
        first, since = room.devices[0], time.monotonic()
        room.network.lose(percent)
        scores = listen_through(room, scene)
        zero_s = first.frame_zero_s()
        latencies_s = np.concatenate([device.latencies_s(zero_s, since) for device in room.devices])
        figures = {"bin_auc": scores["bin_auc"], "talkers": scores.found}
        figures["p99_latency_ms"] = 1000 * np.percentile(latencies_s, 99)
        figures["link_ms"] = np.mean([link.delay_ms for link in first.health.links])
        room.network.heal()
        return figures | {"rejoin_s": room.whole()}
