"""The node: events in, messages and publications out, with no I/O. Every driver runs this same class."""

from collections import deque
from math import inf

from wasn_spp.dsp.stft import BLOCK_FRAMES, HOP_S, stft
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.counters import Counters
from wasn_spp.node_daemon.events import (
    Audio,
    AudioEnd,
    Condition,
    Event,
    Notice,
    Output,
    Peers,
    Received,
    Settings,
    Tick,
    Usage,
)
from wasn_spp.node_daemon.framing import Framer, LiveFramer
from wasn_spp.node_daemon.joining import create_member
from wasn_spp.node_daemon.methods.base import Method
from wasn_spp.node_daemon.pacing import ClockPace, Pace, Turn
from wasn_spp.node_daemon.published import Health, encode
from wasn_spp.node_daemon.publisher import Publisher
from wasn_spp.node_daemon.vitals import Vitals
from wasn_spp.protocol.live_member import LiveMember
from wasn_spp.protocol.messages import MARK, MAX_KEYS, MAX_MESSAGE_BYTES, Rejected
from wasn_spp.protocol.rounds import Result, Share
from wasn_spp.protocol.talkers import Table

_REPORT_S = 1.0
_WAITS_MS = [round(1000 * HOP_S * frame) for frame in range(BLOCK_FRAMES)]  # of each frame, for its block to end
_SHOWN_PEERS = 8
_OBSERVED_BLOCKS = 32  # more than can await their result


class Node:
    def __init__(self, settings: Settings, method: Method) -> None:
        self.settings, self.method = settings, method
        self.member = member = create_member(settings)
        self._framer = LiveFramer(settings.rate, member.clock) if settings.mode == "live" else Framer(settings.rate)
        blocks = inf if settings.blocks is None else settings.blocks
        self._pace = (
            ClockPace(self._framer, blocks, member) if isinstance(member, LiveMember) else Pace(self._framer, blocks)
        )
        self._awaits_subscriber = settings.await_subscriber and settings.mode == "fast"
        self._publisher = Publisher(settings)
        self._vitals = Vitals(settings, member, self._framer)
        self._counters = Counters(dropped=member.dropped)
        self._observed: deque[int] = deque(maxlen=_OBSERVED_BLOCKS)
        self._table = self.table  # of the last result
        self._devices, self._leaps = 1, 0
        self._notices: list[Notice] = []
        self._started: float | None = None
        self._now = 0.0
        self._report_at = -inf
        self.finished = False

    def step(self, now: float, event: Event) -> Output:
        """`now` is in seconds on any clock that never steps."""
        if self._started is None:
            self._started = self._pace.stamp(now)
            if self.settings.mode == "live":
                self.member.clock.set(now, 0.0)
        self._now = self.member.now = wake = now
        if isinstance(event, Tick):
            try:
                wake = self._tick(now)
            except Rejected:
                limits = f"{MAX_KEYS} keys and {MAX_MESSAGE_BYTES} bytes"
                raise UserError(f"the evidence of {self.settings.method} does not fit a message's {limits}") from None
        elif isinstance(event, Received) and event.payload.startswith(MARK):
            self.member.receive(now, *event)
        else:
            self._take(event)
        output = Output(self.member.outbox, self._publisher.outbox, self._notices, wake)
        self.member.outbox, self._publisher.outbox, self._notices = [], [], []
        return output

    def _take(self, event: Event) -> None:
        match event:
            case Audio():
                self._framer.add(event)
            case AudioEnd():
                self._framer.ended = True
            case Received(link, payload):
                self._subscribe(link, payload)
            case Peers(addresses):
                self.member.set_peers(addresses)
            case Condition(topic, text):
                self._vitals.conditions[topic] = text
            case Usage(cpu_s):
                self._vitals.note_usage(self._now, cpu_s)

    def _tick(self, now: float) -> float:
        """A block's whole path: cut and observe it, average it over the network, conclude and publish it."""
        member, pace, results = self.member, self._pace, self.member.rounds.results
        if pace.stamp(now) >= self._report_at:
            self._report()
        if self._is_held:
            return member.tick(now)
        if (due := pace.due(now)) <= now:
            self._observe(pace.take(now))
            due = pace.due(now)
        wake = member.tick(now)
        # Messages leave first, since others are waiting for them.
        if results and pace.may_conclude(results[0].block) and not member.outbox:
            self._conclude(results.popleft())
            due = pace.due(now) if due == inf else due
        if pace.block >= pace.blocks and not self.finished and pace.is_over(now):
            self._count_lost(int(pace.blocks))
            self.finished = True
            self._publisher.publish_end()
        return now if results and pace.may_conclude(results[0].block) else min(wake, due)

    def _observe(self, turn: Turn) -> None:
        spectra = None
        if turn.samples is not None:
            spectra = stft(turn.samples, self.settings.rate)
            self._vitals.hear(turn.samples)
        table = self._table if self.settings.mode == "fast" else self.table
        evidence = self.method.observe(turn.block, spectra, table)
        self._vitals.conditions["method"] = evidence.warning
        self._vitals.findings = evidence.findings or self._vitals.findings
        self._counters.lost_frames += BLOCK_FRAMES * turn.lost
        self._observed.append(turn.block)
        self.member.rounds.offer(turn.block, Share(evidence.contributions, evidence.proposal, not turn.lost))

    def _conclude(self, result: Result) -> None:
        if result.block not in self._observed:
            return
        wanted = self._publisher.wanted(result.table) if self._publisher.requests else ()
        try:
            decisions = self.method.conclude(result.block, result.means, result.table, wanted)
        except (ValueError, IndexError) as error:
            # A faulty device can send sound messages whose arrays have shapes that the method does not expect.
            if self.settings.mode != "live":
                raise
            self._counters.dropped["unusable"] += 1
            self.member.warn(f"{self.settings.method} could not use the network's evidence: {error}")
            return
        lost_blocks = self._count_lost(result.block)
        self._pace.concluded, self._table, self._devices = result.block, result.table, result.devices
        self._counters.blocks += 1
        self._counters.incomplete_blocks += not result.complete
        if self._publisher.requests:
            self._publisher.publish_block(result, decisions, lost_blocks)
        if (last_ms := self._pace.latency_ms(self._now, result.block)) is not None:
            for waited_ms in _WAITS_MS:
                self._counters.latency_ms[last_ms + waited_ms] += 1

    def _count_lost(self, block: int) -> int:
        """The blocks between the last result and `block`, unless a leap of the timeline lies between."""
        lost = block - self._pace.concluded - 1 if self._leaps == self.member.leaps else 0
        self._leaps = self.member.leaps
        self._counters.blocks += lost
        self._counters.incomplete_blocks += lost
        return lost

    def _subscribe(self, link: str, payload: bytes) -> None:
        linked = {text for neighbour in self.member.neighbours.values() for text in (neighbour.link, neighbour.name)}
        peers = [address for address, name in self.member.addresses.items() if address in linked or name in linked]
        try:
            self._publisher.subscribe(self._now, link, payload, tuple(peers[:_SHOWN_PEERS]))
        except Rejected as rejected:
            self._counters.dropped[str(rejected)] += 1
        self._declare_subscribers()

    def _declare_subscribers(self) -> None:
        self.member.subscribed, self.member.deciding = self._publisher.wants_health, bool(self._publisher.requests)

    def _report(self) -> None:
        member, publisher, stamp = self.member, self._publisher, self._pace.stamp(self._now)
        self._report_at = stamp + _REPORT_S
        publisher.expire(self._now)
        self._declare_subscribers()
        self._vitals.measure_levels()
        behind = f"{self.settings.method} cannot keep up on {self.settings.name}, so some of its audio goes unused"
        self._vitals.conditions["load"] = behind * member.overloaded
        if member.watched():
            member.spread((encode(self.health()),))
        reports, member.reports = member.reports, []
        for report in reports:
            try:
                publisher.note_health(stamp, report)
            except Rejected as rejected:
                self._counters.dropped[str(rejected)] += 1
        if member.subscribed:
            for name in publisher.publish_network(self._pace.time_s(self._now), stamp):
                member.warn_of_twin(name)
        self._notices += self._vitals.news(self._devices)

    def health(self) -> Health:
        time_s, uptime_s = self._pace.time_s(self._now), self._pace.stamp(self._now) - (self._started or 0.0)
        return self._vitals.health(time_s, uptime_s, self._counters.lost_frames, self.method.membership())

    def leave(self) -> list[tuple[str, bytes | None]]:
        """The last messages, which spare the neighbours a wait."""
        self.member.leave()
        return self.member.outbox

    @property
    def _is_held(self) -> bool:
        return not self.member.ready or (self._awaits_subscriber and not self._publisher.requests)

    @property
    def samples_needed(self) -> int | None:
        """How far the audio must reach for the next block; None if it does, or has ended."""
        return self._pace.samples_needed

    @property
    def counters(self) -> Counters:
        self._counters.sent_bytes, self._counters.sent_messages = self.member.sent_bytes, self.member.sent_messages
        return self._counters

    @property
    def table(self) -> Table:
        return self.member.rounds.table

    @property
    def is_root(self) -> bool:
        return self.member.rounds.parent is None

    @property
    def capture_delay_s(self) -> float:
        """How much later than the timeline this card delivers a sound. Applies from the next block."""
        return self._framer.delay_s

    @capture_delay_s.setter
    def capture_delay_s(self, delay_s: float) -> None:
        self._framer.delay_s = float(delay_s)
