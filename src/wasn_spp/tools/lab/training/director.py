"""A table of talkers written from the truth, with the delays and mistakes that the real finder makes."""

import numpy as np

from wasn_spp.protocol.talkers import Proposal, Table
from wasn_spp.tools.lab.training.truth import Truth

_LEAD_ERROR_DB = 2.5
_HANDOVER_DB = 1.0
_PINNED_SHARE = 0.15  # of talkers, who are in the table before they speak
_DUPLICATE_SHARE = 0.15  # of scenes, in which one talker is found twice
_NOVEL_WITHIN_DB = 9.0  # a device this far below the nearest one should leave a new talker to others


class Director:
    def __init__(self, truth: Truth, rng: np.random.Generator) -> None:
        self._truth, self._rng = truth, rng
        seats = len(truth.homes)
        self._wait = rng.uniform(6, np.where(rng.random(seats) < 0.2, 120, 30))  # blocks of speech until found
        self._wait[rng.random(seats) < _PINNED_SHARE] = -1
        self._duplicate_at = rng.integers(truth.blocks) if rng.random() < _DUPLICATE_SHARE else -1
        self.changed = 0
        self.table = Table()
        self.seat_of: dict[int, int] = {}  # by talker id; a duplicate has none

    def advance(self, block: int) -> None:
        truth, rng = self._truth, self._rng
        self._wait -= truth.speaking[:, block]
        leads = {int(talker.lead) for talker in self.table.talkers}
        if block < self.changed + 8:
            return
        for seat in np.flatnonzero(self._wait < 0).tolist():
            taken = leads | set(np.delete(truth.homes, seat))
            gaps = {m: gap for m, gap in enumerate(truth.gap_db[seat, :, block]) if m not in taken}
            talker = next((t for t in self.table.talkers if self.seat_of.get(t.id) == seat), None)
            self._wait[seat] = rng.uniform(10, 70)
            if not gaps:
                continue
            if talker is None or 0 <= self._duplicate_at < block:
                self._write("new", min(gaps, key=lambda m: gaps[m] + rng.normal(0, _LEAD_ERROR_DB)), block)
                newest = self.table.talkers[-1]
                if talker is not None:  # of a talker's two leads, the nearer one speaks for them
                    self._duplicate_at = -1
                    if gaps[int(newest.lead)] > truth.gap_db[seat, int(talker.lead), block]:
                        return
                    del self.seat_of[talker.id]
                self.seat_of[newest.id] = seat
                return
            best = min(gaps, key=gaps.__getitem__)
            if gaps[best] + _HANDOVER_DB < truth.gap_db[seat, int(talker.lead), block]:
                self._write("lead", best, block, talker.id)
                return

    def unfound(self) -> list[int]:
        return [seat for seat in range(len(self._wait)) if seat not in self.seat_of.values()]

    def novelty(self, block: int) -> np.ndarray:
        """(devices,) what each scout should say: its own talker speaks, or one near it who is not in the table."""
        truth, unfound = self._truth, self.unfound()
        nearness = 1 - truth.gap_db[unfound, :, block] / _NOVEL_WITHIN_DB
        novelty = (nearness * truth.speaking[unfound, block, None]).max(0, initial=0)
        for talker in self.table.talkers:
            if talker.id in self.seat_of:
                lead = int(talker.lead)
                novelty[lead] = max(novelty[lead], truth.speaking[self.seat_of[talker.id], block])
        return novelty

    def _write(self, kind: str, device: int, block: int, talker: int = 0) -> None:
        proposal = Proposal("new" if kind == "new" else "lead", str(device), 0, self.table.version, talker)
        self.table, self.changed = self.table.apply(proposal), block
