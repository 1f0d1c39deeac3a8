"""When one device asks for a new talker, for a talker's lead, or for two talkers to be merged."""

from collections.abc import Mapping
from math import exp
from operator import or_

import numpy as np

from wasn_spp.node_daemon.methods.default import records
from wasn_spp.node_daemon.methods.default.evidence import Hunch, Tally, evidence
from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.node_daemon.methods.default.records import Record
from wasn_spp.node_daemon.methods.default.referee import Question, Referee
from wasn_spp.node_daemon.methods.default.streams import RIVALS
from wasn_spp.protocol.average import Contribution, Mean
from wasn_spp.protocol.talkers import Proposal, Table

FIRST_DOUBT = 1.0  # log odds up to this count for nothing towards the first talker, whom no merge can take back
BIRTH_EVIDENCE = 5.0
COUNTED_SHARE = 0.7  # of that, while talkers whom the user has counted are still missing
RIVAL_EVIDENCE = 1.5  # from here on, a device tells the others how close it is
RIVAL_MARGIN_DB = 0.5
RIVAL_BLOCKS = 3  # until their answers are in
ALERT_EVIDENCE, ALERT_BLOCKS = 1.0, 10
STEADY_EVIDENCE = 20.0  # a device with this much hears its speech all the time
PATIENCE = 1.8  # a device that is not the closest needs this many times the evidence
SETTLE_BLOCKS = 6  # after the table changes, until the new lead's reports arrive
RELEARN_BLOCKS = 80  # after a lead goes or comes back, its talker looks new until the cross-talk is learned again

ADOPTION_DB = 6.0  # below the talker that the device hears best
CLOSER_DB = 8.0  # times the blocks compared: a device that seems this much closer than a lead asks the referee

# The referee's chances
SAME = 0.85  # above which unexplained speech is a known talker's
WALKED = 0.2  # above which it is taken for a walker's. A sitter who is found twice is merged, but a walker stays two
HUNCH_SAME, HUNCH_WALKED = 0.5, 0.15  # in place of those two, for a device that has only a hunch
NEARER = 0.88  # above which a device takes a talker over
WALKERS_BONUS = 0.3  # of the chance that they have walked is added to that. A sitter is served well enough as it is
MERGE = 0.46
DOUBT_REVIEWS = 7  # the chance for a merge is a mean over about this many, starting from 0

LEARNING_BLOCKS = 24  # until they have learned each other's cross-talk, two leads of one talker are both sure
YOUNG_BLOCKS = 500  # after 32 s of anybody's speech two talkers are never merged, however long one is silent
# Asking the referee costs as much as a whole block. So it is asked less often the less likely it is to say yes.
REVIEW_BLOCKS, IDLE_REVIEW_BLOCKS = 8, 32
UNLIKELY = 0.15
REFUSALS_PER_BLOCK = 3  # so many of them add a block to the wait


class Finder:
    def __init__(self, device: str, referee: Referee, talker_count: int | None = None) -> None:
        self._device, self._referee, self._talker_count = device, referee, talker_count
        self._table = Table()
        self._records: dict[int, Record] = {}
        self._settled, self._relearning, self._reviewed = SETTLE_BLOCKS, 0, 0
        self._refusals, self._suspicion = 0, 1.0  # of the present evidence; and the last chance for a merge
        self._novel = Tally()  # of unexplained speech, and this device's closeness to it
        self._hunch = Hunch()
        self._quiet_blocks = 0  # since the evidence last rose
        self._rival_blocks = 0  # for which the others have been told of it
        self._doubts: dict[int, float] = {}  # by row: that this talker is the one whom this device leads
        self.proposal: Proposal | None = None

    @property
    def alert(self) -> bool:
        """Whether each block should be judged as it comes: a talker may be about to be found, or has just been."""
        rising = ALERT_EVIDENCE < self._novel.evidence < STEADY_EVIDENCE and self._quiet_blocks < ALERT_BLOCKS
        return rising or bool(self._records and self._settled < ALERT_BLOCKS)

    def offer(self) -> dict[str, Contribution]:
        """Weighted so that the mean is about the closeness of the closest device that hears someone new."""
        if self._novel.evidence < RIVAL_EVIDENCE:
            self._rival_blocks = 0
            return {}
        self._rival_blocks += 1
        return {RIVALS: Contribution(np.array([self._novel.mean_db], "f4"), exp(self._novel.mean_db / 1.5), 0.25)}

    def consider(self, findings: Findings, means: Mapping[str, Mean], table: Table) -> None:
        self._update(findings, table)
        if own := table.led_by(self._device):
            self.proposal = self._merge(table.talkers.index(own), findings)
        elif self._settled > SETTLE_BLOCKS:
            self._gather(findings)
            self._hunch.gather(findings.reported)
            self.proposal = self._return() or self._cover(findings) or self._explain(findings, means.get(RIVALS))
        else:
            self.proposal = None

    def _gather(self, findings: Findings) -> None:
        """Not from blocks in which a lead is merely late: its talker would look new."""
        gone = [record.orphaned for record in self._records.values()]
        for present, novelty, closeness_db in zip(
            findings.reported.present, findings.novelty, findings.closeness_db, strict=True
        ):
            if all(map(or_, present, gone)):
                gain = evidence(novelty, 0 if self._records else FIRST_DOUBT)
                self._novel.add(gain, closeness_db)
                self._quiet_blocks = 0 if gain else self._quiet_blocks + 1

    def _update(self, findings: Findings, table: Table) -> None:
        troubles, blocks = self._troubles(), len(findings.novelty)
        self._settled += blocks
        if table != self._table:
            self._records, self._table = records.followed(self._records, table), table
            self._settled, self._reviewed, self._doubts, self._suspicion = 1, 0, {}, 1.0
            self._novel.evidence, self._hunch = 0.0, Hunch()
        records.update(self._records, findings)
        self._relearning = RELEARN_BLOCKS if troubles != self._troubles() else max(self._relearning - blocks, 0)

    def _troubles(self) -> list[tuple[int, str]]:
        """The rows of the talkers whose own lead has gone, with their leads of the moment."""
        return [(row, t.lead) for row, t in enumerate(self._table.talkers) if t.home or self._records[t.id].orphaned]

    def _return(self) -> Proposal | None:
        """This device is back after being covered for."""
        home = next((talker for talker in self._table.talkers if talker.home == self._device), None)
        return Proposal("lead", self._device, 0, self._table.version, home.id) if home else None

    def _cover(self, findings: Findings) -> Proposal | None:
        """Unexplained speech is that of a talker whose lead has gone, if this device used to hear them well.

        Only the first stand-in is chosen so. After that the referee can compare again, and tell a newcomer.
        """
        if self._novel.evidence <= RIVAL_EVIDENCE:
            return None
        snr_db = findings.snr_db
        for row in np.argsort(-snr_db):
            talker = self._table.talkers[row]
            if self._records[talker.id].orphaned and snr_db[row] > snr_db.max() - ADOPTION_DB and not talker.name:
                return Proposal("cover", self._device, self._novel.mean_db, self._table.version, talker.id)
        return None

    def _explain(self, findings: Findings, rivals: Mean | None) -> Proposal | None:
        """This device is nearer to a known talker than their lead is, or has heard enough of a new one."""
        table, known = self._table, self._records.values()
        convinced = self._is_convinced(rivals)
        self._refusals *= convinced
        if table.talkers:
            hunch = self._hunch.holds and self._novel.evidence < BIRTH_EVIDENCE and not self._relearning
            if convinced:
                wait = min(self._refusals // REFUSALS_PER_BLOCK, REVIEW_BLOCKS * 2)
            elif hunch:
                wait = REVIEW_BLOCKS
            elif any(record.closer_db * record.compared > CLOSER_DB for record in known):
                wait = IDLE_REVIEW_BLOCKS
            else:
                return None
            if not self._review_is_due(wait):
                return None
            self._refusals += 1
            same, nearer, walked = self._ask(findings, None)
            nearer = nearer + WALKERS_BONUS * walked
            if nearer[row := int(nearer.argmax())] > NEARER and not table.talkers[row].name:
                return Proposal("lead", self._device, float(nearer[row]), table.version, table.talkers[row].id)
            convinced &= bool(same.max() < SAME and walked.max() < WALKED)
            convinced |= bool(hunch and same.max() < HUNCH_SAME and walked.max() < HUNCH_WALKED)
        complete = self._talker_count is not None and len(table.talkers) >= self._talker_count
        return Proposal("new", self._device, self._novel.mean_db, table.version) if convinced and not complete else None

    def _is_convinced(self, rivals: Mean | None) -> bool:
        """Whether there is enough unexplained speech, and no closer device is about to claim it."""
        bar = BIRTH_EVIDENCE * (COUNTED_SHARE if len(self._records) < (self._talker_count or 0) else 1)
        if rivals and self._novel.mean_db < rivals.values[0] - RIVAL_MARGIN_DB:
            bar *= PATIENCE
        return self._novel.evidence > bar and not self._relearning and self._rival_blocks >= RIVAL_BLOCKS

    def _review_is_due(self, blocks: int) -> bool:
        if due := self._settled >= self._reviewed + blocks:
            self._reviewed = self._settled
        return due

    def _merge(self, own: int, findings: Findings) -> Proposal | None:
        """Only the later talker's lead asks: it alone has heard the earlier one's speech from outside."""
        talkers, known = self._table.talkers, list(self._records.values())
        mine = known[own]
        # Not talkers who were met together, on joining a network. Nor through a stand-in, which hears everyone alike.
        young = [
            row
            for row, record in enumerate(known[:own])
            if (mine.seen_found or record.age < mine.age)
            and not (talkers[row].home or talkers[own].home)
            and min(mine.age, record.age) < YOUNG_BLOCKS
            and min(mine.led_for, record.led_for) > LEARNING_BLOCKS
        ]
        wait = REVIEW_BLOCKS if self._suspicion > UNLIKELY else IDLE_REVIEW_BLOCKS
        if talkers[own].name or not young or not self._review_is_due(wait):
            return None
        same, nearer, _ = self._ask(findings, own)
        self._suspicion = same[young].max()
        for row in young:
            doubt = self._doubts.get(row, 0.0)
            self._doubts[row] = doubt + (same[row] - doubt) / DOUBT_REVIEWS
        if self._doubts[row := max(young, key=self._doubts.__getitem__)] < MERGE:
            return None
        score = float(nearer[row] - 0.5)
        return Proposal("merge", self._device, score, self._table.version, talkers[own].id, talkers[row].id)

    def _ask(self, findings: Findings, own: int | None) -> np.ndarray:
        """(3, talkers)"""
        return self._referee(Question(findings, list(self._records.values()), own, self._novel.evidence)).T
