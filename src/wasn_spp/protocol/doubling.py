"""On a link that loses packets, every message goes over two connections, and the first to arrive counts.

TCP mends a loss, but holds up all that follows for 100 ms or more. Two connections seldom stall at once.
"""

from math import inf

SECOND = " again"  # after an endpoint, this names the second connection to it
_STALL_S = 0.06  # a message this much later than the quickest was held up
_STALL_MEMORY = 0.99  # per message: two stalls within about five seconds are no accident
_ROUGH_S = 30.0
_SILENT_S = 2.0


class Doubling:
    """One node's side of one link."""

    def __init__(self) -> None:
        self._stalls, self._stalled, self._rough_until = 0.0, False, -inf
        self._link, self._heard = "", -inf

    def note_first(self, now: float, late_s: float) -> None:
        """For each message on the first connection, also one that the second has already brought."""
        began, self._stalled = late_s > _STALL_S and not self._stalled, late_s > _STALL_S
        self._stalls = self._stalls * _STALL_MEMORY + began
        if began and self._stalls > 1.5:
            self._rough_until = now + _ROUGH_S

    def note_second(self, now: float, link: str) -> None:
        self._link, self._heard = link, now

    def rough(self, now: float) -> bool:
        return now < self._rough_until

    def answering(self, now: float) -> str | None:
        """For the side that was dialled: the second connection, while the other side uses it."""
        return self._link if now < self._heard + _SILENT_S else None
