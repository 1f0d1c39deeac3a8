"""Meetings that the talker finder must get right. The tests run them short; `python -m tests.meetings` in full.

`python -m tests.meetings drawn` counts how often it does, in rooms that are drawn at random.
"""

import sys

import numpy as np
from scipy.optimize import linear_sum_assignment

from tests.scenes import device_names, make_scene
from wasn_spp.dsp.stft import HOP_S
from wasn_spp.node_daemon.methods.base import Setup
from wasn_spp.tools.lab import memory
from wasn_spp.tools.lab.rooms import synthetic, voices
from wasn_spp.tools.lab.rooms.acoustics import Room

TABLE = [(3, 1.9), (4, 1.9), (3, 3.1), (4, 3.1)]


def listen(scene, talker_count=None, **settings):
    recordings = dict(zip(device_names(scene), scene.recordings, strict=True))
    setups = {name: Setup(name, scene.rate, len(x), talker_count=talker_count) for name, x in recordings.items()}
    return memory.run(recordings, scene.rate, setups=setups, **settings)


def speaker(outcome, start_s, end_s):
    """The label that is most active in a stretch, or None."""
    share = (outcome.activity[:, round(start_s / HOP_S) : round(end_s / HOP_S)] > 0.5).mean(1)
    return outcome.talkers[share.argmax()] if share.max(initial=0) > 0.3 else None


def speech_until_found_s(scene, outcome, talker):
    """How long a talker has spoken when the row that follows them best begins."""
    active = scene.active[talker, : outcome.activity.shape[1]]
    row = max(outcome.activity, key=lambda row: np.corrcoef(row, active)[0, 1])
    return active[: np.argmax(row > 0)].sum() * HOP_S


def labels_kept(scene, outcome):
    """The least share of anyone's speech that goes to their own label, where they speak alone and a label is active."""
    active = scene.active[:, : outcome.activity.shape[1]]
    labelled = (outcome.activity == outcome.activity.max(0)) & (outcome.activity > 0.5)
    counts = (active & (active.sum(0) == 1)).astype(int) @ labelled.T
    talkers, labels = linear_sum_assignment(counts, maximize=True)
    return min(counts[talkers, labels] / counts[talkers].sum(1)) if len(talkers) == len(active) else 0.0


def newcomer(wait_s, during, seed=0):
    """Talker 1 begins after `wait_s` of "silence" or "speech", and then talker 0 comes back."""
    first = [(0, 0.5, 5 if during == "silence" else wait_s + 5)]
    turns = [*first, (1, wait_s + 5.5, wait_s + 10), (0, wait_s + 10.5, wait_s + 13)]
    return make_scene(2, 3, wait_s + 13, turns=turns, seed=seed)


def walker(seconds, seed=0):
    spots = [(x, 2.0) for x in (1, 2.7, 4.3, 6)]
    return make_scene(seconds=seconds, seats=[(1, 2.6)], walks={0: (6, 2.6)}, spots=spots, turns="all", seed=seed)


def table_with_guest(seconds, seed=0):
    """Three hold long monologues, and a fourth speaks for 3% of the time, or at least twice."""
    rng = np.random.default_rng(seed)
    turns = voices.conversation(rng, 3, seconds, turn_s=seconds / 12, gap_s=0.5)
    for start_s in np.linspace(0.3, 0.9, max(2, round(0.03 * seconds / 3))) * seconds:
        cut = [(who, a, min(b, start_s)) for who, a, b in turns] + [
            (who, max(a, start_s + 3), b) for who, a, b in turns
        ]
        turns = [*(turn for turn in cut if turn[1] < turn[2]), (3, start_s, start_s + 3)]
    return make_scene(seconds=seconds, seats=TABLE, near_m=0.3, turns=turns, seed=seed)


def two_laptops(seconds, seed=0):
    return make_scene(seconds=seconds, seats=[(3, 2), (4, 2)], spots=[(3, 2.45), (4, 2.45)], seed=seed)


def disturbed(seconds, talkers, seed=0):
    """A fan, a keyboard and a door, each beside a device of its own and as loud as a talker."""
    makers = synthetic.switched_fan, synthetic.keyboard, synthetic.door
    disturbances = [(make, talkers + index, 0) for index, make in enumerate(makers)]
    return make_scene(talkers, talkers + 3, seconds, disturbances=disturbances, seed=seed)


def tuneful(seconds, seed=0):
    """Nobody speaks, and beside three devices are sounds that have a pitch, as a voice has."""
    makers = synthetic.motor, synthetic.chimes, synthetic.creaks
    return make_scene(0, 3, seconds, disturbances=[(make, index, 0) for index, make in enumerate(makers)], seed=seed)


def drawn(kind, seed):
    """A table of four, or someone who walks 5 m, with the room and the distances at random."""
    rng = np.random.default_rng(seed)
    room = {"room": Room((7, 5, 2.8), rng.uniform(0.25, 0.6)), "snr_db": rng.uniform(10, 25), "seed": seed}
    if kind.endswith("table"):
        seats = [3, 1.8] + np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * rng.uniform([0.9, 1.1], [1.3, 1.6])
        if kind == "lively table":
            turns = voices.conversation(rng, 4, 60, gap_s=-0.2)
            return make_scene(seconds=60, seats=seats, near_m=rng.uniform(0.25, 0.45), turns=turns, **room)
        ends = rng.uniform(6, 16, 7).cumsum()
        turns = zip(rng.permutation(4)[[0, 1, 2, 0, 3, 1, 2]], np.r_[0, ends[:-1]] + rng.random(7), ends, strict=True)
        return make_scene(seconds=ends[-1], seats=seats, near_m=rng.uniform(0.25, 0.45), turns=list(turns), **room)
    spots = [(x, rng.uniform(1.7, 2.3)) for x in np.linspace(1, 6, rng.integers(3, 6))]
    if kind == "walker in a dialogue":
        seats, spots = [(1, 2.6), (3.5, 4.5)], [*spots, (3.8, 4.2)]
        return make_scene(seconds=40, seats=seats, walks={0: (6, 2.6)}, spots=spots, **room)
    seconds = 15 if kind == "brisk walker" else rng.uniform(25, 50)
    return make_scene(seconds=seconds, seats=[(1, 2.6)], walks={0: (6, 2.6)}, spots=spots, turns="all", **room)


def tally(runs=20):
    kinds = "table", "lively table", "slow walker", "brisk walker", "walker in a dialogue"
    for kind, count in [*((kind, None) for kind in kinds), (kinds[-1], 2)]:
        right, waits_s = 0, []
        for seed in range(7000, 7000 + runs):
            outcome = listen(scene := drawn(kind, seed), count)
            right += len(outcome.talkers) == len(scene.dry) and labels_kept(scene, outcome) > 0.7
            waits_s += [speech_until_found_s(scene, outcome, talker) for talker in range(len(scene.dry))]
        soon = np.mean(np.array(waits_s) <= 2)
        kind += ", with the count given" * bool(count)
        print(f"{kind}: one lasting label each in {right} of {runs}; {soon:.0%} found within 2 s", flush=True)
    quiet = sum(not listen(tuneful(20, seed)).talkers for seed in range(7000, 7000 + runs))
    print(f"a motor, chimes and creaks: no talker in {quiet} of {runs}")


def main(*chosen):
    cases = {
        "silence": (lambda: newcomer(600, "silence"), 2),
        "speech": (lambda: newcomer(600, "speech"), 2),
        "table": (lambda: table_with_guest(1200), 4),
        "laptops": (lambda: two_laptops(120), 2),
        "disturbed": (lambda: disturbed(120, 1), 1),
    } | {f"walk{seconds}": (lambda seconds=seconds: walker(seconds), 1) for seconds in (15, 30, 60)}
    for name in chosen or cases:
        scene = cases[name][0]()
        outcome = listen(scene)
        found_s = [round(float(speech_until_found_s(scene, outcome, talker)), 1) for talker in range(len(scene.dry))]
        print(f"{name}: {outcome.talkers} for {cases[name][1]}; seconds of speech until found {found_s}", end="; ")
        print(f"at least {labels_kept(scene, outcome):.0%} of each one's speech has their label", flush=True)


if __name__ == "__main__":
    tally() if sys.argv[1:] == ["drawn"] else main(*sys.argv[1:])
