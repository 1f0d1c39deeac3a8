"""The live figures of docs/live.md and docs/faults.md. As root, from the checkout: python -m tests.live NAME"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import psutil

from tests.live import trials
from tests.live.room import Room


def show(title, figures):
    values = (f"{key} {value:.3f}" if isinstance(value, float) else f"{key} {value}" for key, value in figures.items())
    print(f"{title}: {', '.join(values)}", flush=True)


def accuracy():
    with tempfile.TemporaryDirectory() as folder:
        show("4 devices, 40 s", trials.live_against_replay(Path(folder), 40))


def footprint():
    with Room(trials.conversation(3, 4, 40).recordings) as room:
        for device in room.devices:
            device.start()
        room.devices[0].subscribe(masks=True)
        time.sleep(5)
        room.play()
        room.wait_until(10)
        processes = [psutil.Process(device.process.pid) for device in room.devices]
        for process in processes:
            process.cpu_percent()
        room.wait_until(40)
        for device, process in zip(room.devices, processes, strict=True):
            title = f"{device.name}{', with a subscriber' * bool(device.blocks)}"
            show(title, {"cpu_percent": process.cpu_percent(), "rss_mb": process.memory_info().rss >> 20})


def drift():
    """Two cards 200 ppm apart, and the same between the two computers' own clocks."""
    with Room(trials.conversation(2, 2, 30).recordings, drift_ppm=[100, -100]) as room:
        room.devices[1].clock_ppm = 200
        room.start("--local-frames")
        room.play()
        for minute in range(1, 11):
            room.wait_until(60 * minute)
            seen = [round(device.health.drift_ppm) for device in room.devices]
            show(f"minute {minute}", {"apart_ms": trials.spread_ms(room), "drift_ppm": seen})


def delay():
    for apart_m, at_root in itertools.product((0.1, 3.0), (False, True)):
        with Room(trials.conversation(2, 2, 40, spots=[(2, 2.5), (2 + apart_m, 2.5)]).recordings) as room:
            room.start("--local-frames")
            late = next(device for device in room.devices if (device is room.root()) == at_root)
            show(
                f"150 ms at {'the root' if at_root else 'a child'}, {apart_m} m apart", trials.capture_delay(room, late)
            )


def faults():
    with trials.talking_room(4, delayed=True) as room:
        for freeze in (False, True):
            verb = "freeze" if freeze else "kill"
            time.sleep(6)
            show(f"{verb} the root", trials.kill(room, room.root(), freeze))
            time.sleep(6)
            lead = next(device for device in room.devices if device.name in device.labels().values())
            show(f"{verb} a lead", trials.kill(room, lead, freeze))
        time.sleep(6)
        show("partition", trials.partition(room))
        time.sleep(6)
        show("8 s blackout", trials.heavy_loss(room, 100, 8))
        time.sleep(6)
        show("20% loss for 20 s", trials.heavy_loss(room, 20, 20))


def wifi():
    for percent in 0, 5, 10, 20:
        show(f"8 devices, {percent}% loss", trials.bad_wifi(8, 40, percent))


if __name__ == "__main__":
    measurements = {each.__name__: each for each in (accuracy, footprint, drift, delay, faults, wifi)}
    parser = argparse.ArgumentParser(prog="python -m tests.live", description=__doc__)
    parser.add_argument("name", choices=measurements)
    measurements[parser.parse_args().name]()
