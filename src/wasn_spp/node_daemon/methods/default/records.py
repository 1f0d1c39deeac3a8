"""What one device has seen of each talker in the table since it first heard of them."""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from wasn_spp.dsp.likeness import KEPT_BLOCKS
from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.protocol.talkers import Table

ORPHAN_BLOCKS = 8  # a lead that has sent nothing for half a second has gone
_CLOSER_BLOCKS, _SPOKE_BLOCKS = 80, 200  # the memories of the running figures


def sureness(chance: float) -> float:
    """Evidence is counted in blocks of sure speech. A chance of one half or less counts for nothing."""
    return 2 * chance - 1 if chance > 0.5 else 0


class Moment(NamedTuple):
    """A block of speech, as this device and one talker's lead heard it."""

    here: np.ndarray  # see `likeness.SOUND`
    there: np.ndarray
    clock: int
    weight: float  # the chance that it is of the kind that it is kept as
    activity: float  # the talker's
    novelty: float  # this device's
    rivalry: float  # the summed activity of the other talkers
    closer_db: float


@dataclass(slots=True)
class Record:
    lead: str
    seen_found: bool  # and not met on joining a network
    age: int = 0  # in blocks of anybody's speech, with every lead present
    led_for: int = 0  # how much of that was under this lead
    missing: int = 0  # blocks since their lead was heard from
    clock: int = 0  # all blocks under this lead
    spoke: float = 0.0  # a fading count of the blocks in which they surely did
    # While this device hears them:
    compared: float = 0.0  # blocks
    closer_db: float = 0.0  # this device against the lead
    # The latest speech that the device calls its own, and the latest of theirs that it does not. Silence drops none.
    own: deque[Moment] = field(default_factory=partial(deque, maxlen=KEPT_BLOCKS))
    theirs: deque[Moment] = field(default_factory=partial(deque, maxlen=KEPT_BLOCKS))

    @property
    def orphaned(self) -> bool:
        return self.missing >= ORPHAN_BLOCKS


def followed(records: dict[int, Record], table: Table) -> dict[int, Record]:
    """The records for a changed table, in its order."""
    new = [talker.id for talker in table.talkers if talker.id not in records]
    seen_found, kept = new == [talker.id for talker in table.talkers[-1:]], {}
    for talker in table.talkers:
        old = records.get(talker.id) or Record(talker.lead, seen_found)
        kept[talker.id] = (
            old if old.lead == talker.lead else Record(talker.lead, old.seen_found, old.age, spoke=old.spoke)
        )
    return kept


def update(records: dict[int, Record], findings: Findings) -> None:
    for present, activities, shares, closer, novelty, sounds in zip(*findings.reported, strict=True):
        counts = all(present) and max([novelty, *activities]) > 0.5
        for row, record in enumerate(records.values()):
            record.clock += 1
            record.missing = 0 if present[row] else record.missing + 1
            if not counts:
                continue
            activity, share, closer_db = activities[row], shares[row], closer[row]
            record.age += 1
            record.led_for += 1
            record.spoke += sureness(activity) - record.spoke / _SPOKE_BLOCKS
            record.compared += share * (1 - record.compared / _CLOSER_BLOCKS)
            record.closer_db += (closer_db - record.closer_db) * share / (record.compared + 1e-9)
            if sounds is not None and max(novelty, activity) > 0.5:
                kind, weight = (record.own, novelty) if novelty > 0.5 else (record.theirs, activity * (1 - novelty))
                facts = record.clock, weight, activity, novelty, sum(activities) - activity, closer_db
                kind.append(Moment(sounds[0], sounds[row + 1], *facts))
