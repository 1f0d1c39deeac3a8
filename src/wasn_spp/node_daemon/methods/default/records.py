"""What one device has seen of each talker in the table since it first heard of them."""

from dataclasses import dataclass

from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.protocol.talkers import Table

ORPHAN_BLOCKS = 8  # a lead that has sent nothing for half a second has gone
_CLOSER_BLOCKS, _LATELY_BLOCKS, _TOGETHER_BLOCKS = 80, 100, 30  # the memories of the running means


def sureness(chance: float) -> float:
    """Evidence is counted in blocks of sure speech. A chance of one half or less counts for nothing."""
    return max(2 * chance - 1, 0)


@dataclass(slots=True)
class Record:
    lead: str
    seen_found: bool  # and not met on joining a network
    age: int = 0  # in blocks of anybody's speech, with every lead present
    led_for: int = 0  # how much of that was under this lead
    evidence: float = 0.0
    lately: float = 0.0  # the share of recent speech that was theirs
    together: float = 0.0  # the share that was theirs and this device's too
    missing: int = 0  # blocks since their lead was heard from
    closer_db: float = 0.0  # this device against the lead
    compared: float = 0.0  # blocks behind that

    @property
    def orphaned(self) -> bool:
        return self.missing >= ORPHAN_BLOCKS


def followed(records: dict[int, Record], table: Table) -> dict[int, Record]:
    """The records for a changed table, in its order."""
    new = [talker.id for talker in table.talkers if talker.id not in records]
    seen_found = new == [talker.id for talker in table.talkers[-1:]]
    records = {talker.id: records.get(talker.id) or Record(talker.lead, seen_found) for talker in table.talkers}
    for talker, record in zip(table.talkers, records.values(), strict=True):
        if record.lead != talker.lead:
            record.lead, record.missing, record.compared, record.led_for = talker.lead, 0, 0.0, 0
    return records


def update(records: dict[int, Record], findings: Findings) -> None:
    for present, activities, shares, closer, novelty in zip(
        findings.present, findings.activity, findings.share, findings.closer_db, findings.novelty, strict=True
    ):
        counts = all(present) and max(activities, default=0) > 0.5
        for record, here, activity, share, closer_db in zip(
            records.values(), present, activities, shares, closer, strict=True
        ):
            record.missing = 0 if here else record.missing + 1
            record.compared += share * (1 - record.compared / _CLOSER_BLOCKS)
            record.closer_db += (closer_db - record.closer_db) * share / (record.compared + 1e-9)
            record.evidence += (sure := sureness(activity))
            if counts:
                record.age += 1
                record.led_for += 1
                record.lately += (sure - record.lately) / _LATELY_BLOCKS
                record.together += (min(sure, sureness(novelty)) - record.together) / _TOGETHER_BLOCKS
