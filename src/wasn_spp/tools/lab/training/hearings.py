"""Training examples for the referee: what real finders ask in a scene, beside the true answers."""

from collections import defaultdict, deque
from functools import partial
from pathlib import Path

import numpy as np

from wasn_spp.dsp.likeness import JUMP
from wasn_spp.dsp.networks import Network
from wasn_spp.dsp.stft import BLOCK_FRAMES, stft
from wasn_spp.node_daemon.methods.base import Evidence, Setup
from wasn_spp.node_daemon.methods.default.method import DefaultMethod
from wasn_spp.node_daemon.methods.default.records import sureness
from wasn_spp.node_daemon.methods.default.referee import Question
from wasn_spp.node_daemon.pacing import FAST_AHEAD
from wasn_spp.protocol.talkers import Proposal, Table, best
from wasn_spp.tools.lab.rooms.scene import Scene
from wasn_spp.tools.lab.training.examples import mean_of
from wasn_spp.tools.lab.training.truth import Truth

_NEARER_DB = 0.7  # by less is not worth a change of lead
_WALKED_DB = 1.0  # by which a walker has come nearer to a device than to their lead
_WALKED_BLOCKS = 80  # and in how long
# A walker who is next heard this much further on is taught as someone new. Nothing tells the two apart, and a newcomer
# who is given another's label is the worse mistake.
_JUMP_DB = 4.5
_OWN_BLOCKS = 20  # of its own speech, by which a device is taken to follow one seat
_RASH_SHARE = 0.5  # of devices, which are never told that they hear a known talker, and so found duplicates
_TIMID_SHARE, _TIMID_QUESTIONS = 0.5, 80  # of devices, which for up to so long are always told that
_MISPLACED_SHARE = 0.35  # of new talkers, who get some other device for their lead
_STRAY_BLOCKS = 250  # between talkers that are found for no reason, on average
_SLOW_SHARE = 0.4  # of scenes, in which nobody is handed over or merged, so that such cases last


class _Oracle:
    """Stands where the referee does. It answers from the truth, with mistakes, and keeps the questions."""

    def __init__(self, truth: Truth, walking: bool, devices: int, rng: np.random.Generator, scout_file: Path) -> None:
        self._scouts, self._walking = [Network(scout_file) for _ in range(devices)], walking
        self._truth, self._rash, self._slow = truth, rng.random(devices) < _RASH_SHARE, rng.random() < _SLOW_SHARE
        self._heard = np.zeros((devices, len(truth.homes)))  # how much of each device's own speech was each seat's
        self._timid_for = rng.integers(_TIMID_QUESTIONS, size=devices) * (rng.random(devices) < _TIMID_SHARE)
        self._questions = np.zeros((devices, 2))  # as a free device, and as a lead
        self.table, self.block, self._rng = Table(), 0, rng
        self._voiced: dict[int, np.ndarray] = {}  # as `_heard`, by talker id. It never fades: a label has one owner
        self.kept: dict[str, list[np.ndarray]] = defaultdict(list)

    def scout(self, device: int, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        """The real one, overheard."""
        outputs = self._scouts[device](inputs)
        for block, chance in enumerate(outputs[0][:, 0], self.block + 1 - len(outputs[0])):
            weight = sureness(chance) + 0.01
            nearness = self._truth.speaking[:, block] * np.exp(-self._truth.gap_db[:, device, block] / 2)
            self._heard[device] += weight * (nearness - self._heard[device] / _OWN_BLOCKS)
            if talker := self.table.led_by(str(device)):
                self._voiced[talker.id] += weight * nearness
        return outputs

    def write(self, proposal: Proposal | None) -> None:
        """Real mistakes are too rare to learn from, so some are made on purpose, at devices nearest to nobody."""
        rng, truth, spare = self._rng, self._truth, np.delete(np.arange(len(self._heard)), self._truth.homes)
        speaking = truth.speaking[:, self.block] > 0.5
        share = _MISPLACED_SHARE if proposal and proposal.kind == "new" else 1 / _STRAY_BLOCKS
        if len(spare) and speaking.any() and rng.random() < share:
            gaps_db = truth.gap_db[speaking, :, self.block].min(0)[spare] + rng.normal(0, 3, len(spare))
            proposal = Proposal("new", str(spare[gaps_db.argmin()]), 0, self.table.version)
        self.table = self.table.apply(proposal)
        for talker in self.table.talkers:
            self._voiced.setdefault(talker.id, self._heard[int(talker.lead)].copy())

    def answer(self, device: int, question: Question) -> np.ndarray:
        leads = np.array([int(talker.lead) for talker in self.table.talkers])
        seats = np.array([self._voiced[talker.id].argmax() for talker in self.table.talkers])
        leading, gap_db = int(device in leads), self._truth.gap_db[seats]
        ahead_db = gap_db[range(len(seats)), leads] - gap_db[:, device]  # (talkers, blocks) of their leads
        now_db, earlier_db = ahead_db[:, self.block], ahead_db[:, max(self.block - _WALKED_BLOCKS, 0)]
        same = seats == (seats[leads == device] if leading else self._heard[device].argmax())
        answers = same[:, None] & np.stack([same, now_db > _NEARER_DB, now_db > earlier_db + _WALKED_DB], 1)
        self._questions[device, leading] += 1
        if self._rng.random() < 1.5 / self._questions[device, leading] ** 0.6:  # it asks again and again if refused
            self.keep(question, answers, leads != device)
        if leading:
            return answers * (not self._slow)
        if self._questions[device, 0] < self._timid_for[device]:
            return np.broadcast_to([1, 0, 0], answers.shape)
        return answers * [not self._rash[device], not self._slow, 0]

    def keep(self, question: Question, answers: np.ndarray, rows: np.ndarray) -> None:
        inputs = question.inputs()
        jumped = (inputs["figures"][:, JUMP, None] > _JUMP_DB) & self._walking
        for name, values in inputs.items():
            self.kept[name].append(values[rows].astype("f2"))
        self.kept["answers"].append((answers & ~jumped)[rows])


def hearings(scene: Scene, rng: np.random.Generator, scout_file: Path) -> dict[str, np.ndarray]:
    """Arrays named referee/NAME, with a row for each talker that a device asked about."""
    walkers = [len(gains) > 1 and np.ptp(np.log10(gains), axis=0).max() > 0.3 for gains in scene.path_gains]
    crowded = np.bincount(scene.nearest)[scene.nearest] > 1  # the truth would take a walker and a sitter for one
    if len(scene.recordings) < 2 or not len(scene.dry) or (crowded & walkers).any():
        return {}
    truth, devices = Truth(scene), range(len(scene.recordings))
    oracle = _Oracle(truth, any(walkers), len(devices), rng, scout_file)
    spectra = [stft(recording, scene.rate) for recording in scene.recordings]
    methods = [
        DefaultMethod(Setup(str(m), scene.rate, len(spectra[m])), partial(oracle.scout, m), partial(oracle.answer, m))
        for m in devices
    ]
    under_way: deque[tuple[int, list[Evidence]]] = deque()
    for block in range(truth.blocks):
        if len(under_way) == FAST_AHEAD:
            oracle.block, offers = under_way.popleft()
            means = mean_of(offer.contributions for offer in offers)
            oracle.write(best(offer.proposal for offer in offers))
            for method in methods:
                method.conclude(oracle.block, means, oracle.table, ())
        frames = slice(block * BLOCK_FRAMES, (block + 1) * BLOCK_FRAMES)
        under_way.append((block, [methods[m].observe(block, spectra[m][:, frames], oracle.table) for m in devices]))
    return {f"referee/{name}": np.concatenate(values) for name, values in oracle.kept.items()}
