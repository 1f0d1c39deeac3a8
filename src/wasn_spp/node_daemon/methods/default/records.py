"""What one device has seen of each talker in the table since it first heard of them."""

from dataclasses import dataclass

from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.protocol.talkers import Table

ORPHAN_BLOCKS = 8  # a lead that has sent nothing for half a second has gone
_CLOSER_BLOCKS, _OWN_BLOCKS, _ALONE_BLOCKS = 80, 16, 200  # the memories of the running means


def sureness(chance: float) -> float:
    """Evidence is counted in blocks of sure speech. A chance of one half or less counts for nothing."""
    return 2 * chance - 1 if chance > 0.5 else 0


@dataclass(slots=True)
class Record:
    lead: str
    seen_found: bool  # and not met on joining a network
    age: int = 0  # in blocks of anybody's speech, with every lead present
    led_for: int = 0  # how much of that was under this lead
    missing: int = 0  # blocks since their lead was heard from
    # Fading counts of blocks with sure speech: theirs, both theirs and this device's own, and one without the other
    spoke: float = 0.0
    together: float = 0.0
    they_alone: float = 0.0
    own_alone: float = 0.0
    # While this device hears them:
    compared: float = 0.0  # blocks
    closer_db: float = 0.0  # this device against the lead
    # While it hears speech that it calls its own:
    own_blocks: float = 0.0
    own_closer_db: float = 0.0
    own_activity: float = 0.0  # theirs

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
    for present, activities, shares, closer, novelty in zip(
        findings.present, findings.activity, findings.share, findings.closer_db, findings.reported_novelty, strict=True
    ):
        own, quiet = sureness(novelty), sureness(1 - novelty)
        counts = all(present) and (own or max(activities, default=0) > 0.5)
        for record, here, activity, share, closer_db in zip(
            records.values(), present, activities, shares, closer, strict=True
        ):
            record.missing = 0 if here else record.missing + 1
            if not counts:
                continue
            record.age += 1
            record.led_for += 1
            record.compared += share * (1 - record.compared / _CLOSER_BLOCKS)
            record.closer_db += (closer_db - record.closer_db) * share / (record.compared + 1e-9)
            sure, kept = sureness(activity), 1 - 1 / _ALONE_BLOCKS
            record.spoke = record.spoke * kept + sure
            record.together = record.together * kept + sure * own
            record.they_alone = record.they_alone * kept + sure * quiet
            record.own_alone = record.own_alone * kept + own * sureness(1 - activity)
            if own:
                record.own_blocks += own * (1 - record.own_blocks / _OWN_BLOCKS)
                record.own_closer_db += (closer_db - record.own_closer_db) * own / record.own_blocks
                record.own_activity += (activity - record.own_activity) * own / record.own_blocks
