"""What a device asks the referee network about each talker in the table."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from wasn_spp.dsp import trained
from wasn_spp.dsp.likeness import KEPT_BLOCKS, SOUND, compare
from wasn_spp.dsp.networks import Network
from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.node_daemon.methods.default.records import Moment, Record
from wasn_spp.node_daemon.methods.default.streams import UNHEARD_DB

# No count goes beyond what the short training scenes reach early on. Otherwise the referee would learn that newcomers
# come early, and take one who comes late for a walker.
_MOST_BLOCKS, _LONGEST_GAP, _MOST_TALKERS = 40, 150, 6
_FACTS = Moment._fields[2:]
_WEIGHT, _NOVELTY = map(_FACTS.index, ("weight", "novelty"))
_CHANCES = slice(_WEIGHT, _FACTS.index("closer_db"))


class Question(NamedTuple):
    findings: Findings
    known: Sequence[Record]
    own: int | None  # the row of the talker whom this device leads
    evidence: float

    def inputs(self) -> dict[str, np.ndarray]:
        """A row for each talker."""
        shape = len(self.known), 2 * KEPT_BLOCKS
        sounds, facts = np.zeros((*shape, 2, *SOUND), "f4"), np.zeros((*shape, len(_FACTS)), "f4")
        for row, record in enumerate(self.known):
            if moments := sorted([*record.theirs, *record.own], key=attrgetter("clock")):
                here, there, clocks, *rest = zip(*moments, strict=True)
                kept, gaps = slice(-len(moments), None), np.diff(clocks, append=record.clock + 1)
                sounds[row, kept, 0], sounds[row, kept, 1] = here, there
                facts[row, kept].T[:] = [4 * np.log(np.minimum(gaps, _LONGEST_GAP)), *rest]
        weights, is_own = np.square(facts[:, None, :, _WEIGHT]), facts[:, None, :, _NOVELTY] > 0.5
        summary, course = compare(sounds, weights * np.concatenate([~is_own, is_own], 1))
        facts[..., _CHANCES] *= 10
        return {
            "figures": np.concatenate([summary, np.minimum(self._figures(), _MOST_BLOCKS)], 1, dtype="f4"),
            "course": np.concatenate([course, facts], 2),
        }

    def _figures(self) -> list[list[float]]:
        snr_db, theirs_db, known, own = self.findings.snr_db, self.findings.leads_snr_db, self.known, self.own
        led = [0, 0, 0, UNHEARD_DB] if own is None else [10, known[own].led_for, known[own].spoke, snr_db[own]]
        common = *led, self.evidence, min(len(known), _MOST_TALKERS)
        return [
            [
                *(record.led_for, record.spoke, record.compared, record.closer_db, *common),
                *(snr_db[row], snr_db.max() - snr_db[row], theirs_db[row, row]),
                UNHEARD_DB if own is None else theirs_db[row, own],
            ]
            for row, record in enumerate(known)
        ]


# (talkers, 3): the chance that the speech which the device calls its own is that talker's; that the device is also
# nearer to them than their lead is; and that it is theirs and they have been walking towards the device.
Referee = Callable[[Question], np.ndarray]


def trained_referee() -> Referee:
    network = Network(trained.path(trained.REFEREE))
    return lambda question: network(question.inputs(), range(len(question.known)))[0]
