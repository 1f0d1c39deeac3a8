"""Training examples: what the default method's own parts feed the networks in a scene, beside the truth."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from wasn_spp.dsp.listener import Listener
from wasn_spp.dsp.networks import BINS, SCOUT_INPUTS, Network
from wasn_spp.dsp.stft import BLOCK_FRAMES, stft
from wasn_spp.node_daemon.methods.default.decider import decision_inputs
from wasn_spp.node_daemon.methods.default.feeder import Feeder
from wasn_spp.node_daemon.methods.default.finder import ALERT_BLOCKS
from wasn_spp.node_daemon.methods.default.follower import Follower
from wasn_spp.protocol.average import Contribution, Mean, quantise
from wasn_spp.tools.lab.rooms.scene import Scene
from wasn_spp.tools.lab.training.director import Director
from wasn_spp.tools.lab.training.truth import Truth

_FAULTY_SHARE = 0.15  # of scenes, in which blocks are lost and devices drop out
_HELPER_WEIGHTS = (0.0, 0.25, 0.5, 0.5, 1.0)  # around the method's own, so that the decision does not hang on it
_AWAY_DB = 3.0  # bins are true at a talker's usual nearest device, so they say little once they have walked off


def mean_of(shares: Iterable[dict[str, Contribution]]) -> dict[str, Mean]:
    """What the network delivers: quantised on the way up and on the way down."""
    by_key = defaultdict(list)
    for share in shares:
        for key, part in share.items():
            by_key[key].append(part)
    means = {}
    for key, parts in by_key.items():
        step, total = parts[0].step, sum(part.weight for part in parts)
        codes = sum(quantise(part.values, step) * np.float32(part.weight / total) for part in parts)
        means[key] = Mean(np.rint(codes) * step, total)
    return means


class _Recorder:
    """Stands where a device's scout does and keeps its inputs. Before there is a scout, it answers with the truth."""

    def __init__(self, novelty: np.ndarray, scout: Network | None) -> None:
        self.inputs = {name: np.zeros((len(novelty), *shape), "f4") for name, shape in SCOUT_INPUTS.items()}
        self.waiting: list[int] = []  # the blocks that the next call is about
        self._novelty, self._scout = novelty, scout

    def __call__(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        blocks, self.waiting = self.waiting[-len(inputs["own"]) :], []
        for name, values in inputs.items():
            self.inputs[name][blocks] = values
        return self._scout(inputs) if self._scout else [np.outer(0.02 + 0.9 * self._novelty[blocks], [1, 0])]


def _faults(rng: np.random.Generator, devices: int, blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """(devices, blocks) whose evidence arrives, and (blocks,) which are decided at all."""
    arrives, decided = np.ones((devices, blocks), bool), np.ones(blocks, bool)
    if rng.random() < _FAULTY_SHARE:
        arrives = rng.random((devices, blocks)) > rng.uniform(0, 0.1)
        decided = rng.random(blocks) > rng.uniform(0, 0.1)
        start = rng.integers(blocks)
        arrives[rng.integers(devices), start : start + rng.integers(30)] = False
    return arrives, decided & arrives.any(0)


def examples(scene: Scene, rng: np.random.Generator, scout_file: Path | None) -> dict[str, np.ndarray]:
    """Arrays named scout/NAME, (devices, blocks, ...), and talkerN/NAME, (blocks since they were found, ...)."""
    truth, devices = Truth(scene), range(len(scene.recordings))
    director, helper_weight = Director(truth, rng), rng.choice(_HELPER_WEIGHTS)
    spectra = [stft(recording, scene.rate) for recording in scene.recordings]
    listeners = [Listener(scene.rate) for _ in devices]
    arrives, decided = _faults(rng, len(devices), truth.blocks)
    novelty = np.zeros(arrives.shape, "f4")
    recorders = [_Recorder(novelty[m], Network(scout_file) if scout_file else None) for m in devices]
    followers = [Follower(str(m), recorders[m]) for m in devices]
    feeders = [Feeder(str(m), scene.rate, followers[m], helper_weight) for m in devices]
    rows: dict[str, list[np.ndarray]] = defaultdict(list)
    for block in range(truth.blocks):
        director.advance(block)
        table, frames = director.table, slice(block * BLOCK_FRAMES, (block + 1) * BLOCK_FRAMES)
        shares = [feeders[m].offer(block, listeners[m].hear(spectra[m][:, frames]), table) for m in devices]
        if not decided[block]:
            continue
        means = mean_of(shares[m] for m in devices if arrives[m, block])
        novelty[:, block] = director.novelty(block)
        hurry = block < director.changed + ALERT_BLOCKS or not decided[block + 1 :].any()
        for recorder, follower in zip(recorders, followers, strict=True):
            recorder.waiting.append(block)
            follower.conclude(block, means, table, hurry)
        stranger = truth.speaking[director.unfound(), block].any()
        talkers, batch = decision_inputs(means, table, director.seat_of)
        for row, talker in enumerate(talkers):
            seat = director.seat_of[talker]
            at_home = truth.gap_db[seat, truth.homes[seat], block] < _AWAY_DB
            present = truth.present[seat, block]
            targets = {
                "present": np.packbits(np.pad(present, ((0, 0), (0, BINS - present.shape[1]))), 1),
                "active": np.append(truth.active[seat, block], truth.in_turn[seat, block]),
                "counts": np.array([not stranger, at_home and not stranger]),  # for activity, and for bins
            }
            for name, values in ({name: _whole(values[row]) for name, values in batch.items()} | targets).items():
                rows[f"talker{seat}/{name}"].append(values)

    heard_all = decided & (arrives.sum(0) == len(devices))
    scout = {name: _whole(np.stack([recorder.inputs[name] for recorder in recorders])) for name in SCOUT_INPUTS} | {
        "novelty": novelty,
        "counts": np.broadcast_to(heard_all, novelty.shape),
        "dominant": truth.dominant.astype("i1"),
        "gap_db": np.take_along_axis(np.insert(truth.gap_db, 0, 0, 0), truth.dominant[None], 0)[0].astype("f4"),
    }
    return {f"scout/{name}": values for name, values in scout.items()} | {k: np.stack(v) for k, v in rows.items()}


def _whole(values: np.ndarray) -> np.ndarray:
    return quantise(values, 1)
