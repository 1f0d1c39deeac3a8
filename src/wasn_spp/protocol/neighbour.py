"""What a node knows of one other node that it has a link to."""

from dataclasses import dataclass, field
from math import inf

from wasn_spp.protocol.clock import Floor
from wasn_spp.protocol.doubling import Doubling
from wasn_spp.protocol.messages import Message

_MAX_ONE_WAY_S = 0.1  # a longer round trip may be all in one direction, and must not push a clock far ahead
_FIT_ERROR_S = 0.01
_DELAY_SAMPLES = 3  # the first message may have waited for the connection
_DELAY_S = 0.35  # a link is as quick as its best round trip in the last one or two stretches of this length


@dataclass(eq=False, slots=True)
class Neighbour:
    id: int
    name: str
    link: str
    last: Message  # the last one that was not stale
    serial: int = -1
    seen: float = -inf  # when anything last came
    heard: float = -inf  # when `last` came
    lag_s: float = 0.0
    knows_us: bool = False
    sent: float = -inf
    sent_pulse: int = 0
    due: bool = False  # is owed a message
    ask: bool = False  # and should answer it
    misses: int = 0  # deadlines in a row that it did not report by
    slow: bool = False  # its link is far slower than our best
    reports: list[bytes] = field(default_factory=list)  # waiting for the next message
    inward: Floor = field(default_factory=Floor)
    outward: Floor = field(default_factory=Floor)
    delay_s: float | None = None  # one way, at best, lately
    trips_s: tuple[float, float] = (inf, inf)  # the best round trips, in this stretch and the one before
    stretch_ends: float = -inf
    doubling: Doubling = field(default_factory=Doubling)

    def note(self, now: float, own_id: int, message: Message) -> None:
        self.serial, self.seen, self.lag_s = message.serial, now, now - message.sent_s
        self.inward.add(now, self.lag_s)
        self.knows_us = message.receiver == own_id
        if self.knows_us:
            self.outward.add(now, message.lag_s)
            self._note_trip(now, self.lag_s + message.lag_s)  # the two clocks' offset cancels

    def _note_trip(self, now: float, trip_s: float) -> None:
        latest_s, earlier_s = self.trips_s
        if now > self.stretch_ends:
            latest_s, earlier_s = inf, latest_s if now < self.stretch_ends + _DELAY_S else inf
            self.stretch_ends = now + _DELAY_S
        self.trips_s = min(latest_s, trip_s), earlier_s
        if self.outward.count >= _DELAY_SAMPLES:
            self.delay_s = max(0.0, min(self.trips_s)) / 2

    def network_clock(self, now: float) -> tuple[float, float] | None:
        """The neighbour's network time at our `now`, and its skew against our clock; None while unknown."""
        if not self.outward.count:
            return None
        inward = self.inward.at(now)
        one_way_s = (inward + self.outward.at(now)) / 2
        if one_way_s < -_FIT_ERROR_S:  # one of the two clocks has stood still, as in a laptop's sleep
            self.inward, self.outward = Floor(), Floor()
            return None
        offset_s = inward - min(one_way_s, _MAX_ONE_WAY_S)
        time_s = self.last.time_s + (now - offset_s - self.last.sent_s) * (1 + self.last.skew)
        return time_s, self.last.skew - (self.inward.slope - self.outward.slope) / 2
