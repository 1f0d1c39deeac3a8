"""What one device sends in a block: its bands, its spectra for the talker that it is near, and a lead's report."""

from math import log10

import numpy as np

from wasn_spp.dsp.listener import BandPsds, Observation
from wasn_spp.node_daemon.methods.default import streams
from wasn_spp.node_daemon.methods.default.follower import LAG_BLOCKS, Follower, Heard
from wasn_spp.node_daemon.methods.default.streams import UNHEARD_DB, Report
from wasn_spp.protocol.average import Contribution
from wasn_spp.protocol.talkers import Table

HELPER_WEIGHT = 0.5  # the most that another device counts beside a talker's lead, which counts 1
_LEAST_WEIGHT = 0.1  # below this a device's spectra are not worth their bytes
_LEVEL_MEMORY_BLOCKS = 150
_PSD_BLOCKS = 4  # the model-based PSDs are held for this long: they are the costliest step of a block


class Feeder:
    def __init__(self, device: str, rate: int, follower: Follower, helper_weight: float = HELPER_WEIGHT) -> None:
        self._device, self._follower, self._helper_weight = device, follower, helper_weight
        self._psds = BandPsds(rate)
        self._psds_db, self._estimated = np.zeros(0), -_PSD_BLOCKS
        self._weighed = follower.snr_db  # what `_helps` rests on
        self._helps: tuple[int, float] | None = None
        self._power = self._speech = 0.0  # fading sums over the blocks in which this device's own talker spoke

    def offer(self, block: int, observation: Observation, table: Table) -> dict[str, Contribution]:
        follower, shares = self._follower, streams.all_share(observation)
        follower.hear(block, observation)
        own = table.led_by(self._device)
        if own is None and follower.snr_db is not self._weighed:
            self._weighed, self._helps = follower.snr_db, self._choose()
        if feeds := self._helps if own is None else (own.id, 1.0):
            if block >= self._estimated + _PSD_BLOCKS:
                self._psds_db, self._estimated = self._psds.estimate(observation), block
            shares |= streams.near_share(feeds[0], observation, self._psds_db, feeds[1])
        if own is None:
            self._power = self._speech = 0.0
            return shares
        known = dict(zip(follower.ids, follower.snr_db.tolist(), strict=True))
        snr_db = [known.get(talker.id, UNHEARD_DB) for talker in table.talkers]
        report = self._report(follower.heard.get(block - LAG_BLOCKS))
        return shares | streams.lead_share(own.id, observation, report, snr_db)

    def _report(self, then: Heard | None) -> Report:
        if then is None:
            return Report(0, 0, UNHEARD_DB)
        power, kept = max(then.power, 0) * then.novelty, 1 - then.novelty / _LEVEL_MEMORY_BLOCKS
        self._power, self._speech = self._power * kept + power, self._speech * kept + then.novelty
        loudness = power * (self._speech + 1e-30) / (self._power + 1e-30) * min(1, self._speech)
        return Report(then.novelty, then.closeness_db, 10 * log10(min(loudness, 30) + 10 ** (UNHEARD_DB / 10)))

    def _choose(self) -> tuple[int, float] | None:
        """A device feeds the talker that it hears best, by how well it hears them compared with their lead."""
        follower = self._follower
        if not follower.ids:
            return None
        best = int(np.argmax(follower.snr_db))
        mine, theirs = (
            [10 ** (db / 10) for db in row.tolist()] for row in (follower.snr_db, follower.leads_snr_db[best])
        )
        purity = min(1, mine[best] / sum(mine) / (theirs[best] / sum(theirs)))
        weight = self._helper_weight * (min(1, mine[best] / theirs[best]) * purity) ** 2
        return (follower.ids[best], weight) if weight >= _LEAST_WEIGHT and theirs[best] > 0.01 else None
