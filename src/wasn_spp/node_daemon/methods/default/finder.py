"""When one device asks for a new talker, for a talker's lead, or for two talkers to be merged."""

from collections.abc import Mapping
from math import exp
from operator import or_

import numpy as np

from wasn_spp.dsp.mixing import Likeness
from wasn_spp.node_daemon.methods.default import records
from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.node_daemon.methods.default.records import Record, sureness
from wasn_spp.node_daemon.methods.default.streams import RIVALS
from wasn_spp.protocol.average import Contribution, Mean
from wasn_spp.protocol.talkers import Proposal, Table

BIRTH_EVIDENCE = 4.5  # in blocks of sure novelty
FIRST_EVIDENCE = 6.0  # for the first talker, whom no merge can take back
COUNTED_SHARE = 0.7  # of either, while talkers whom the user has counted are still missing
EVIDENCE_DECAY = 0.985  # per block, so that stray sounds do not add up to a talker
RIVAL_EVIDENCE = 1.5  # from here on, a device tells the others how close it is
RIVAL_MARGIN_DB = 0.5
RIVAL_BLOCKS = 3  # until their answers are in
ALERT_EVIDENCE, ALERT_BLOCKS = 1.0, 16
PATIENCE = 1.8  # a device that is not the closest needs this many times the evidence
SETTLE_BLOCKS = 6  # after the table changes, until the new lead's reports arrive
RELEARN_BLOCKS = 80  # after a lead goes or comes back, its talker looks new until the cross-talk is learned again

ADOPTION_DB = 6.0  # below the talker that the device hears best
HANDOVER_DB = 0.7  # closer than the lead by less than this is not worth a change
HANDOVER_DOUBT_DB = 20.0  # more, divided by the number of blocks compared

# In simulated rooms, one talker at two devices gave under 2 dB with over 0.6. Two talkers gave over 3 dB when they
# took turns, and under 0.5 when they spoke at once in a large room.
SAME_CONTRAST_DB = 2.2
SAME_CORRELATION = 0.58
AT_ONCE_CORRELATION = 0.88  # in a small room, people who speak at once reach 0.7
STEADY_EVIDENCE = 20.0  # a device with this much hears its speech all the time
SAME_LEAST_BLOCKS = 2.0
ROUGH_CONTRAST_DB = 5.0  # when it rests on less speech than that

# A walker's level creeps up at the next device before it seems new. A newcomer's jumps.
WALK_TREND_DB = 0.7
WALK_JUMP_DB = 3.5
WALK_CORRELATION = 0.72

LEARNING_BLOCKS = 50  # until they have learned each other's cross-talk, two leads of one talker are both sure
YOUNG_BLOCKS = 400  # after 25 s of anybody's speech two talkers are never merged, however long one is silent
ECHO_BLOCKS = 200  # a talker with less than ECHO_EVIDENCE of their own by then was a mistake
ECHO_EVIDENCE = 4.0
REVIEW_EVERY_BLOCKS = 8


class Finder:
    def __init__(self, device: str, talker_count: int | None = None) -> None:
        self._device, self._talker_count = device, talker_count
        self._table = Table()
        self._records: dict[int, Record] = {}
        self._settled, self._relearning, self._reviewed = SETTLE_BLOCKS, 0, 0
        self._evidence = 0.0
        self._closeness_db = 0.0  # to the speech that gave the evidence
        self._rival_blocks = 0  # for which the others have been told of it
        self.proposal: Proposal | None = None

    @property
    def alert(self) -> bool:
        """Whether each block should be judged as it comes: a talker may be about to be found, or has just been."""
        return bool(self._records and self._settled < ALERT_BLOCKS) or ALERT_EVIDENCE < self._evidence < STEADY_EVIDENCE

    def offer(self) -> dict[str, Contribution]:
        """Weighted so that the mean is about the closeness of the closest device that hears someone new."""
        if self._evidence < RIVAL_EVIDENCE:
            self._rival_blocks = 0
            return {}
        self._rival_blocks += 1
        return {RIVALS: Contribution(np.array([self._closeness_db], "f4"), exp(self._closeness_db / 1.5), 0.25)}

    def consider(self, findings: Findings, means: Mapping[str, Mean], table: Table) -> None:
        self._update(findings, table)
        if own := table.led_by(self._device):
            self.proposal = self._merge(table.talkers.index(own), findings)
        elif self._settled > SETTLE_BLOCKS:
            self._gather(findings)
            self.proposal = (
                self._relieve(findings) or self._cover(findings) or self._explain(findings, means.get(RIVALS))
            )
        else:
            self.proposal = None

    def _gather(self, findings: Findings) -> None:
        """Not from blocks in which a lead is merely late: its talker would look new."""
        gone = [record.orphaned for record in self._records.values()]
        for present, novelty, closeness_db in zip(
            findings.present, findings.novelty, findings.closeness_db, strict=True
        ):
            if all(map(or_, present, gone)):
                gain = sureness(novelty)
                self._evidence = self._evidence * EVIDENCE_DECAY + gain
                self._closeness_db += (closeness_db - self._closeness_db) * gain / (self._evidence + 1e-9)

    def _update(self, findings: Findings, table: Table) -> None:
        troubles, blocks = self._troubles(), len(findings.novelty)
        self._settled += blocks
        if table != self._table:
            self._records, self._table = records.followed(self._records, table), table
            self._settled, self._reviewed, self._evidence = 1, 0, 0.0
        records.update(self._records, findings)
        self._relearning = RELEARN_BLOCKS if troubles != self._troubles() else max(self._relearning - blocks, 0)

    def _troubles(self) -> list[tuple[int, str]]:
        """The rows of the talkers whose own lead has gone, with their leads of the moment."""
        return [(row, t.lead) for row, t in enumerate(self._table.talkers) if t.home or self._records[t.id].orphaned]

    def _relieve(self, findings: Findings) -> Proposal | None:
        """This device is back after being covered for, or is closer to a talker than their lead is."""
        for row, talker in enumerate(self._table.talkers):
            record = self._records[talker.id]
            closer = not talker.name and (record.closer_db - HANDOVER_DB) * record.compared > HANDOVER_DOUBT_DB
            if talker.home == self._device or (closer and findings.likeness().correlation[row] > SAME_CORRELATION):
                return Proposal("lead", self._device, record.closer_db, self._table.version, talker.id)
        return None

    def _cover(self, findings: Findings) -> Proposal | None:
        """Unexplained speech is that of a talker whose lead has gone, if this device used to hear them well."""
        talkers = self._table.talkers
        for row, _ in sorted(self._troubles(), key=lambda trouble: -findings.snr_db[trouble[0]]):
            bar = RIVAL_EVIDENCE if self._records[talkers[row].id].orphaned else BIRTH_EVIDENCE
            heard = findings.snr_db[row] > findings.snr_db.max() - ADOPTION_DB
            if self._evidence > bar and heard and not talkers[row].name:
                return Proposal("cover", self._device, self._closeness_db, self._table.version, talkers[row].id)
        return None

    def _explain(self, findings: Findings, rivals: Mean | None) -> Proposal | None:
        """Enough unexplained speech is a known talker who has walked over, a known talker after all, or a new one."""
        table = self._table
        bar = BIRTH_EVIDENCE if table.talkers else FIRST_EVIDENCE
        bar *= COUNTED_SHARE if len(table.talkers) < (self._talker_count or 0) else 1
        if self._evidence <= bar or self._relearning or self._rival_blocks < RIVAL_BLOCKS:
            return None
        if rivals and self._closeness_db < rivals.values[0] - RIVAL_MARGIN_DB and self._evidence <= bar * PATIENCE:
            return None
        like = findings.likeness()
        walked = (like.contrast_db - like.jump_db > WALK_TREND_DB) & (like.jump_db < WALK_JUMP_DB)
        for row in np.flatnonzero(walked & (like.correlation > WALK_CORRELATION)):
            talker = table.talkers[row]
            return None if talker.name else Proposal("lead", self._device, self._closeness_db, table.version, talker.id)
        complete = self._talker_count is not None and len(table.talkers) >= self._talker_count
        if complete or _same_talkers(like, min(1, self._evidence / STEADY_EVIDENCE)):
            return None
        return Proposal("new", self._device, self._closeness_db, table.version)

    def _merge(self, own: int, findings: Findings) -> Proposal | None:
        """Only the later talker's lead asks: it alone has heard the earlier one's speech from outside."""
        talkers, known = self._table.talkers, list(self._records.values())
        mine = known[own]
        if talkers[own].name or self._settled < self._reviewed + REVIEW_EVERY_BLOCKS:
            return None
        self._reviewed = self._settled
        # How long each earlier talker has been known beside this one. Those met together on joining are not judged.
        ages = {
            row: min(mine.age, known[row].age) for row in range(own) if mine.seen_found or known[row].age < mine.age
        }
        heard_for = np.array([min(mine.led_for, record.led_for) for record in known])  # with these two leads
        young = [row for row, age in ages.items() if age < YOUNG_BLOCKS and heard_for[row] > LEARNING_BLOCKS]
        if not young:
            return None
        together, overdue = np.array([record.together for record in known]), heard_for > ECHO_BLOCKS
        rows = [row for row in _same_talkers(findings.likeness(), together, overdue) if row in young]
        if not rows and ECHO_BLOCKS < mine.age < YOUNG_BLOCKS and mine.evidence < ECHO_EVIDENCE:
            rows = young
        if not rows:
            return None
        row = max(rows, key=findings.snr_db.__getitem__)
        score = mine.lately - known[row].lately
        return Proposal("merge", self._device, score, self._table.version, talkers[own].id, talkers[row].id)


def _same_talkers(like: Likeness, at_once: np.ndarray | float, overdue: np.ndarray | bool = False) -> list[int]:
    """The rows of the talkers from whose speech this device cannot tell the speech that it calls its own.

    `at_once`, from 0 to 1, is how steadily both seem to speak together. Once it is `overdue`, a talker whom the device
    has hardly heard apart from its own counts too.
    """
    seldom_heard = overdue & (like.contrast_db < ROUGH_CONTRAST_DB)
    same = np.where(like.their_blocks > SAME_LEAST_BLOCKS, like.contrast_db < SAME_CONTRAST_DB, seldom_heard)
    alike = like.correlation > SAME_CORRELATION + (AT_ONCE_CORRELATION - SAME_CORRELATION) * at_once
    return np.flatnonzero(same & alike & (like.own_blocks > SAME_LEAST_BLOCKS)).tolist()
