"""The table of talkers: devices propose changes, the root alone writes them, and every node holds a copy."""

import zlib
from collections.abc import Iterable
from itertools import count
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

MAX_TALKERS = 16
MAX_ALIASES = 64  # older ones have long been applied by everyone who was listening
_SPACE = 1 << 24  # an id is number * _SPACE + a hash, so that the halves of a split network do not pick the same one

Name = Annotated[str, Meta(max_length=255)]
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]


class Talker(Struct, frozen=True, array_like=True):
    id: Count  # lower is older; number 0 is for pinned talkers
    lead: Name  # the device nearest to them
    name: Name = ""  # set by a pin, which also fixes the lead
    handovers: Count = 0
    home: Name = ""  # the lead that went missing, while another device covers for it

    @property
    def label(self) -> str:
        return self.name or f"t{self.id // _SPACE}"

    def handed_to(self, device: str, covering: bool = False) -> "Talker":
        home = self.home or (self.lead if covering else "")
        return replace(self, lead=device, handovers=self.handovers + 1, home="" if home == device else home)


class Proposal(Struct, frozen=True, array_like=True):
    """`new`: `device` leads a new talker. `lead`: it takes `talker` over. `merge`: `talker` is the same as `other`.

    `cover` is `lead` until the missing lead is back. Of two proposals of one kind, the higher score wins. A merge
    with a positive score also keeps `talker`'s lead.
    """

    kind: Literal["new", "lead", "cover", "merge"]
    device: Name
    score: float
    version: Count  # of the table that the device judged by
    talker: Count = 0
    other: Count = 0


def best(proposals: Iterable[Proposal | None]) -> Proposal | None:
    """The one proposal that a subtree sends up. The order of arrival makes no difference."""
    return max(filter(None, proposals), key=lambda p: (p.version, p.kind, p.score, p.device), default=None)


def _id(number: int, text: str) -> int:
    return number * _SPACE + zlib.crc32(text.encode()) % _SPACE


def _next_number(issued: int, talkers: Iterable[Talker]) -> int:
    """A pin may have taken a label such as t3."""
    taken = {talker.name for talker in talkers}
    return next(number for number in count(issued + 1) if f"t{number}" not in taken)


class Table(Struct, frozen=True, array_like=True):
    version: Count = 0
    talkers: Annotated[tuple[Talker, ...], Meta(max_length=MAX_TALKERS)] = ()  # in order of id
    aliases: Annotated[tuple[tuple[Count, Count], ...], Meta(max_length=MAX_ALIASES)] = ()  # (former id, its heir)
    issued: Count = 0  # the highest number ever given out

    @classmethod
    def pinned(cls, name: str, device: str) -> "Table":
        """What a device with a pin starts from; `union` spreads it."""
        return cls(talkers=(Talker(_id(0, name), device, name),))

    def led_by(self, device: str) -> Talker | None:
        for talker in self.talkers:
            if talker.lead == device:
                return talker
        return None

    def apply(self, proposal: Proposal | None) -> "Table":
        """The table after a proposal, or this same table if the proposal is stale or impossible."""
        if proposal is None or proposal.version != self.version:
            return self
        talkers = {talker.id: talker for talker in self.talkers}
        subject = talkers.get(proposal.talker)
        free = not self.led_by(proposal.device)
        aliases, issued = self.aliases, self.issued
        if proposal.kind == "new" and free and len(talkers) < MAX_TALKERS:
            issued = _next_number(issued, self.talkers)
            talkers[_id(issued, proposal.device)] = Talker(_id(issued, proposal.device), proposal.device)
        elif proposal.kind in ("lead", "cover") and free and subject and not subject.name:
            talkers[subject.id] = subject.handed_to(proposal.device, covering=proposal.kind == "cover")
        elif proposal.kind == "merge" and subject and proposal.other in talkers and proposal.other != subject.id:
            kept, gone = sorted((subject.id, proposal.other))
            if talkers.pop(gone).name:
                return self
            aliases += ((gone, kept),)
            if proposal.score > 0 and gone == subject.id and not talkers[kept].name:
                talkers[kept] = talkers[kept].handed_to(subject.lead)
        else:
            return self
        return Table(self.version + 1, tuple(talkers[key] for key in sorted(talkers)), aliases[-MAX_ALIASES:], issued)

    def union(self, other: "Table") -> "Table":
        """One table from two networks' tables, or this same table if the other adds nothing.

        Two talkers with one lead are one talker. Of two people with one label, the second is numbered afresh.
        """
        aliases = dict(other.aliases + self.aliases)
        issued = max(self.issued, other.issued)
        latest = {t.id: t for t in sorted(other.talkers + self.talkers, key=lambda t: (t.handovers, t.lead))}
        shared = {t.id: t for t in self.talkers if any(t.id == theirs.id for theirs in other.talkers)}
        if len({latest[key].lead for key in shared}) < len(shared):  # both sides tell them apart, so they stay two
            latest |= shared
        by_lead: dict[str, Talker] = {}
        for talker in (latest[key] for key in sorted(latest) if key not in aliases):
            if talker.lead in by_lead:
                aliases[talker.id] = by_lead[talker.lead].id
            elif any(talker.label == known.label for known in by_lead.values()):
                issued = _next_number(issued, latest.values())
                aliases[talker.id] = _id(issued, talker.lead)
                by_lead[talker.lead] = Talker(aliases[talker.id], talker.lead)
            else:
                by_lead[talker.lead] = talker
        talkers = tuple(sorted(by_lead.values(), key=lambda t: t.id))[:MAX_TALKERS]
        kept = tuple(sorted(aliases.items()))[-MAX_ALIASES:]
        if (talkers, set(kept), issued) == (self.talkers, set(self.aliases), self.issued):
            return self
        return Table(max(self.version, other.version) + 1, talkers, kept, issued)
