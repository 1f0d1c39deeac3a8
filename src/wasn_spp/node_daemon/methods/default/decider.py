"""From the network's means to a talker's SPP and activity. It uses nothing else, so every device decides alike."""

from collections.abc import Collection, Mapping
from math import log

import numpy as np

from wasn_spp.dsp import trained
from wasn_spp.dsp.bands import LOW_BANDS
from wasn_spp.dsp.networks import ABSENT_DB, BINS, DECISION_INPUTS, Network
from wasn_spp.dsp.stft import BLOCK_FRAMES
from wasn_spp.node_daemon.methods.base import Decision
from wasn_spp.node_daemon.methods.default import streams
from wasn_spp.protocol.average import Mean
from wasn_spp.protocol.talkers import Table

_FAINTEST_DB, _LOUDEST_DB = -25, 3  # a rival at a lead, against the same rival at their own
# Some users mark syllables and others turns, so a pause counts a little: within a sure turn, and for a second after.
_PAUSE_ACTIVITY, _SURE_POWER, _FLOOR_FADE = 0.25, 8, 0.94
_FADE = 0.93 ** np.arange(1, BLOCK_FRAMES + 1, dtype="f4")  # to a half in 150 ms, about a syllable


def decision_inputs(
    means: Mapping[str, Mean], table: Table, wanted: Collection[int]
) -> tuple[list[int], dict[str, np.ndarray]]:
    """The wanted talkers of whom any device sent spectra, and the network's inputs with a row for each."""
    if (near := streams.read_near(means, table)) is None:
        return [], {}
    leads, everyone, count = streams.read_leads([means], table), means[streams.ALL], len(near.rows)
    snr_db, lead_db = leads.snr_db[0][near.rows][:, near.rows], leads.bands_db[0][near.rows]
    crosstalk_db = np.minimum(np.maximum(snr_db - snr_db.diagonal(), _FAINTEST_DB), _LOUDEST_DB)
    rivals_db = np.diag([-np.inf] * count).astype("f4")  # nobody is their own rival
    crosstalk_db += rivals_db

    fine = np.full((count, 2, BLOCK_FRAMES, BINS), ABSENT_DB, "f4")
    own_fine, rival_fine = fine[..., : near.fine_db.shape[2]].swapaxes(0, 1)
    own_fine[:], rival_fine[:] = near.fine_db, _loudest(near.fine_db + crosstalk_db[..., None, None])
    bands = np.full((count, *DECISION_INPUTS["bands"]), ABSENT_DB, "f4")
    np.copyto(bands[:, :BLOCK_FRAMES, :LOW_BANDS], lead_db, where=leads.present[0, near.rows, None, None])
    bands[:, BLOCK_FRAMES : 2 * BLOCK_FRAMES, :LOW_BANDS] = _loudest(lead_db + rivals_db[..., None, None])
    bands[:, 2 * BLOCK_FRAMES : -3], bands[:, -3:] = everyone.values, near.model_db
    facts = [
        [10 * min(weight, 3), 10 * log(min(everyone.weight, 9)), 10 * (count > 1), max(*others_db, _FAINTEST_DB)]
        for weight, others_db in zip(near.weights, crosstalk_db.tolist(), strict=True)
    ]
    inputs = {"fine": fine.reshape(count, -1, BINS), "bands": bands, "facts": np.rint(facts, dtype="f4")}
    ids = {index: id for index, row in enumerate(near.rows) if (id := table.talkers[row].id) in wanted}
    return list(ids.values()), inputs if len(ids) == count else {name: x[list(ids)] for name, x in inputs.items()}


def _loudest(levels_db: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(levels_db, 1, initial=ABSENT_DB)


class Decider:
    def __init__(self, bins: int) -> None:
        self._bins = bins
        self._network: Network | None = None  # most devices never have a subscriber
        self._last: dict[int, Decision] = {}
        self._floors: dict[int, float] = {}  # under each talker's activity
        self._silence = Decision(np.zeros(BLOCK_FRAMES, "f4"), np.zeros((BLOCK_FRAMES, bins), "f4"))

    def decide(self, means: Mapping[str, Mean], table: Table, wanted: Collection[int]) -> dict[int, Decision]:
        if not (wanted or self._last):
            return {}
        network = self._network = self._network or Network(trained.path(trained.DECISION))
        network.keep(wanted)
        self._floors = {id: self._floors.get(id, 0.0) for id in wanted}
        ids, inputs = decision_inputs(means, table, wanted)
        decisions = {}
        if ids:
            chances, spp = network(inputs, ids)
            for id, (*speaking, in_turn), mask in zip(ids, chances.tolist(), spp[..., : self._bins], strict=True):
                floor = self._floors[id] = max(self._floors[id] * _FLOOR_FADE, _PAUSE_ACTIVITY * in_turn**_SURE_POWER)
                decisions[id] = Decision(np.array([floor + (1 - _PAUSE_ACTIVITY) * p for p in speaking], "f4"), mask)
        self._last = {t: decisions.get(t) or _faded(self._last.get(t, self._silence)) for t in wanted}
        return self._last


def _faded(last: Decision) -> Decision:
    """The best guess for a block in which nothing came from a talker's devices."""
    return Decision(last.activity[-1] * _FADE, last.spp[-1] * _FADE[:, None])
