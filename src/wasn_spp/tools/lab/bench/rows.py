"""What the bench measures. Each row yields its figures, with their targets where they have one."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from wasn_spp.node_daemon.audio.placement import Placement
from wasn_spp.node_daemon.audio.probe import probe
from wasn_spp.node_daemon.methods import METHODS
from wasn_spp.tools.lab import memory
from wasn_spp.tools.lab.bench import peers
from wasn_spp.tools.lab.bench.replays import Bench, Replay
from wasn_spp.tools.lab.bench.scenes import RENDERED_S, Layout
from wasn_spp.tools.monitor.report import write_report
from wasn_spp.tools.replay import export
from wasn_spp.tools.replay.alignment import align

ROOM = Layout(10, (9, 7))
CROWDED_ROOM = Layout(50, (9, 7))
HALL = Layout(50, (10, 10), rate=8000, radio_range_m=2.5)
OFFICE = Layout(8, (7, 5), talkers=4, mics=2)
MEETING = Layout(8, (7, 5))
QUICK_S = 12.0
GROWTH_S = 64.0  # alignment skips the search for drift in files of a minute or less
STEP_GROWTH = 12  # a step has no start-up cost, so one that grows as the job does comes out either side of 10
SETTLED_S = 300.0  # of audio, after which memory must stay flat


class Figure(NamedTuple):
    name: str
    value: float
    unit: str = ""
    at_most: float | None = None


def _seconds(bench: Bench) -> float:
    return QUICK_S if bench.quick else RENDERED_S


def _miscount(layout: Layout, run: Replay) -> Figure:
    """Work grows with the talkers, so a row's other figures hold only if they were all found."""
    return Figure(
        f"talkers missed or extra ({len(run.leads)} of {layout.talkers})", abs(len(run.leads) - layout.talkers), "", 0
    )


def device(bench: Bench) -> Iterator[Figure]:
    """CPU, traffic and memory of 10 daemons at 16 kHz in real time, beside DeepFilterNet3 and Silero VAD"""
    scene = bench.scene(ROOM, _seconds(bench))
    run = bench.replay(scene, "--realtime")
    yield _miscount(ROOM, run)
    yield Figure("incomplete frames", 100 * run.stats["incomplete_share"], "%", 1)
    yield Figure("CPU per device, mean", run.cpu_percent.mean(), "%", 3)
    yield Figure("CPU of the busiest device", run.cpu_percent.max(), "%", 6)
    yield Figure("sent per device, mean", run.kbit_s, "kbit/s", 256)
    yield Figure("memory of the largest daemon", run.each("rss_mb").max(), "MB", 120)
    streams = [soundfile.read(scene / f"{lead}.wav", dtype="float32") for lead in run.leads or ["dev000"]]
    theirs = np.mean([peers.cpu_percent(*stream) for stream in streams])
    yield Figure("CPU of DeepFilterNet3 + Silero VAD per stream", float(theirs), "%")
    yield Figure("ours over theirs", run.cpu_percent.mean() / theirs, "x", 0.5)
    sound, rate = streams[0]
    yield Figure("theirs, when they too wait for each block", peers.cpu_percent(sound, rate, paced=True), "%")


def _live(bench: Bench, layout: Layout, p99_ms: float) -> Iterator[Figure]:
    run = bench.replay(bench.scene(layout, _seconds(bench)), "--realtime")
    yield _miscount(layout, run)
    yield Figure("latency, median", run.stats["latency_ms"]["p50"], "ms")
    yield Figure("latency, p99", run.stats["latency_ms"]["p99"], "ms", p99_ms)
    yield Figure("incomplete frames", 100 * run.stats["incomplete_share"], "%", 1)
    yield Figure("CPU per device, mean", run.cpu_percent.mean(), "%")


def hall(bench: Bench) -> Iterator[Figure]:
    """latency of 50 daemons at 8 kHz in real time, with a radio range of 2.5 m"""
    return _live(bench, HALL, 250)


def office(bench: Bench) -> Iterator[Figure]:
    """latency of 8 daemons with two microphones each, and four talkers, in real time"""
    return _live(bench, OFFICE, 100)


def traffic(bench: Bench) -> Iterator[Figure]:
    """bytes sent per device at 16 kHz, with 50 devices against 10"""
    few, many = (bench.replay(bench.scene(layout, _seconds(bench))) for layout in (ROOM, CROWDED_ROOM))
    yield Figure(f"sent per device, of 10 ({len(few.leads)} talkers found)", few.kbit_s, "kbit/s", 256)
    yield Figure(f"sent per device, of 50 ({len(many.leads)} talkers found)", many.kbit_s, "kbit/s", 256)
    yield Figure("50 over 10", many.kbit_s / few.kbit_s, "x", 1.25)


def start(bench: Bench) -> Iterator[Figure]:
    """one daemon, from its start to its first result"""
    run = bench.replay(bench.scene(Layout(1, (7, 5), talkers=1), QUICK_S))
    yield Figure("start to first result", run.each("first_result_s")[0], "s", 2)
    yield Figure("memory", run.each("rss_mb")[0], "MB", 120)


def long(bench: Bench) -> Iterator[Figure]:
    """time, memory and labels in a long replay from 8 devices"""
    run = bench.replay(bench.scene(MEETING, bench.long_s))
    settled = run.memory_mb[int(len(run.memory_mb) * min(SETTLED_S / bench.long_s, 0.5)) :]
    yield Figure(f"time for {bench.long_s / 60:g} minutes", run.wall_s / 60, "min", bench.long_s / 360)
    yield Figure("CPU time", run.cpu_s / 60, "min")
    yield Figure("memory of all its processes", settled.max(), "MB")
    yield Figure("its growth once settled", 100 * (settled.max() / settled[0] - 1), "%", 10)
    yield Figure("peak memory of node-replay itself", run.peak_mb, "MB")
    yield _miscount(MEETING, run)


def nodes(bench: Bench) -> Iterator[Figure]:
    """work and messages per node on the in-memory network, with 200 nodes against 50"""
    seconds, costs = _seconds(bench), []
    for layout in (HALL, Layout(200, (20, 20), rate=HALL.rate, radio_range_m=HALL.radio_range_m)):
        description = layout.describe(seconds)
        recordings = dict(zip(description.devices, description.render().recordings, strict=True))
        began = time.process_time()
        outcome = memory.run(recordings, layout.rate, neighbours=description.neighbours())
        messages = sum(node.counters.sent_messages for node in outcome.nodes.values())
        costs.append(np.array([100 * (time.process_time() - began), messages]) / layout.devices / seconds)
        yield Figure(f"CPU per node, of {layout.devices} ({len(outcome.talkers)} talkers found)", costs[-1][0], "%")
    yield Figure("CPU per node, 200 over 50", costs[1][0] / costs[0][0], "x", 1.5)
    yield Figure("messages per node, 200 over 50", costs[1][1] / costs[0][1], "x", 1.5)


def _costs_s(bench: Bench, scene: Path, method: str) -> dict[str, float]:
    if method != "default":
        return {method: bench.replay(scene, "--method", method, "--talkers", "3").cpu_s}
    costs = {method: bench.replay(scene, "--no-align").cpu_s}
    placements = {path.stem: Placement.whole(probe(path)) for path in sorted(scene.glob("*.wav"))}
    steps: dict[str, Callable[[], object]] = {
        "alignment": partial(align, placements),
        "--tracks": partial(export.write_tracks, bench.out, placements),
        "--aligned": partial(export.write_aligned, bench.out, placements),
        "the report": partial(write_report, bench.out),
    }
    return costs | {name: _user_time_s(step) for name, step in steps.items()}


def _user_time_s(step: Callable[[], object]) -> float:
    """Over a second of repeats, as this clock ticks every 10 ms. The kernel's time for new files is too erratic."""
    began, runs = os.times().user, 0
    while (spent_s := os.times().user - began) < 1:
        step()
        runs += 1
    return spent_s / runs


def growth(bench: Bench) -> Iterator[Figure]:
    """CPU time for ten times the audio, with each method, and for alignment, tracks and the report"""
    layout, seconds = Layout(4, (7, 5), mics=3), GROWTH_S
    for method in list(METHODS)[: 1 if bench.quick else None]:
        # The short one runs before and after, since a machine's speed can change by a third within minutes.
        before, tenfold, after = (_costs_s(bench, bench.scene(layout, n * seconds), method) for n in (1, 10, 1))
        for name in tenfold:
            cost_s = (before[name] + after[name]) / 2
            yield Figure(f"{name}: CPU time for {seconds:g} s", cost_s, "s")
            yield Figure(
                f"{name}: for ten times that", tenfold[name] / cost_s, "x", 10 if name in METHODS else STEP_GROWTH
            )


ROWS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    row.__name__: row for row in (device, hall, office, traffic, start, long, nodes, growth)
}
